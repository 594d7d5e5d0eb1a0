// SPDX-License-Identifier: GPL-2.0
#include "nee/record/recorded_code.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/env/sgx/enclave.hpp"
#include "nee/image/plain_names.hpp"

namespace nee {
namespace {

// In the first page, which no process maps.
constexpr Range MARKER = {0x800, 0x801}, STUB_MARKER = {0x810, 0x811};

} // namespace

RecordedCode::RecordedCode(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store,
			   RecordedFiles &files)
	: rewrite_(rewrite), store_(store), files_(files), timeline_(log)
{
	for (const CodeRecord &record : log) {
		const CodeUnit *unit = record.unit.get();

		if (record.type == CodeRecord::Type::Load && !unit->source->elf &&
		    runtime_of(*unit).compiles_in_pieces())
			pieces_[{unit->source.get(), unit->name}].push_back(unit);
	}
}

void RecordedCode::on_mapping(const nee_mapping &mapping)
{
	Process &process = processes_[mapping.pid];
	const Range range{mapping.start, mapping.start + mapping.size};
	const bool stubs = holds_probe_code(mapping.path);
	File *file = mapping.executable && !stubs ? files_.file_of(mapping) : nullptr;

	process.mapped.assign(range, {file, mapping.start - mapping.offset, mapping.time,
				      mapping.executable, is_enclave_device(mapping.path), stubs});
	process.announced.erase(range);
	if (file && holds_runtime(file->path) &&
	    !std::count(process.runtime_files.begin(), process.runtime_files.end(), file))
		process.runtime_files.push_back(file);
}

void RecordedCode::on_task(const nee_task &task)
{
	Process &process = processes_[task.pid];

	if (task.change == NEE_TASK_FORK) {
		const Process &parent = processes_[task.parent];

		process = {parent.mapped, parent.announced, {}, parent.runtime_files};
	} else if (task.change == NEE_TASK_EXEC) {
		// What was announced stays: perf keeps a process's maps across exec.
		process.mapped = {};
		process.runtime_files.clear();
	}
	if (task.change != NEE_TASK_EXIT) {
		process.threads.insert(task.tid);
	} else if (process.threads.erase(task.tid) && process.threads.empty()) {
		processes_.erase(task.pid);
		timeline_.forget(task.pid);
	}
}

void RecordedCode::add_mapping(pid_t pid, const Range &range, uint64_t offset,
			       const StoredFile &file)
{
	nee_mapping mapping = {};

	mapping.pid = pid;
	mapping.start = range.start;
	mapping.size = range.size();
	mapping.offset = offset;
	mapping.path = file.path.c_str();
	nee_rewrite_add_mapping(rewrite_, &mapping, file.build_id.data(), file.build_id.size());
}

// What a generated function refers to, as NAME or NAME+OFFSET; empty if that is not known.
std::string RecordedCode::name_of_target(pid_t pid, const CodeUnit &function, uint64_t address)
{
	const auto with_offset = [&](const std::string &name, uint64_t start) {
		return address == start ? name : name + format("+%#" PRIx64, address - start);
	};
	const auto *placed = timeline_.find(pid, address);
	const auto *mapped = processes_[pid].mapped.find(address);

	if (placed && !placed->unit->source->elf) {
		const CodeUnit &target = *placed->unit;
		const auto *own = timeline_.find(pid, function.start);
		// Code that came after the function was copied may stand where its target did.
		const bool meant = (own && placed->found <= own->found) ||
				   address == target.start + target.entry;

		return meant ? with_offset(target.name, target.start) : "";
	}
	const CodePlace place = placed ? CodePlace{placed->unit->source->elf, placed->unit->bias}
				: mapped && mapped->value.file
					? place_in_file(mapped->value, address)
					: CodePlace();
	const Symbol *symbol =
		place.elf ? place.elf->function_holding(address - place.bias) : nullptr;

	return symbol ? with_offset(demangle(symbol->name), symbol->address + place.bias) : "";
}

// perf gives each symbol a row, so a function's pieces must share one.
const CodeStore::Place &RecordedCode::store_function(pid_t pid, const CodeUnit &unit)
{
	if (!store_.find_function(unit)) {
		const auto pieces = pieces_.extract({unit.source.get(), unit.name});

		store_.add_function(
			pieces ? pieces.mapped() : std::vector{&unit},
			[&](uint64_t target) { return name_of_target(pid, unit, target); });
	}
	return *store_.find_function(unit);
}

// Fails if the address is in no executable part of the unit.
bool RecordedCode::announce(pid_t pid, const CodeUnit &unit, uint64_t address)
{
	auto &announced = processes_[pid].announced;

	if (!unit.source->elf) {
		const CodeStore::Place &place = store_function(pid, unit);

		add_mapping(pid, unit, place.offset, *place.file);
		announced.assign(unit, &unit);
		return true;
	}
	for (const Segment &segment : unit.source->elf->segments()) {
		uint64_t start = segment.address + unit.bias;
		Range range{start, start + segment.file_size};

		// Only part of a file may have been copied.
		range = {std::max(range.start, unit.start), std::min(range.end, unit.end)};
		if (!segment.executable() || !range.holds(address))
			continue;
		add_mapping(pid, range, segment.offset + range.start - start,
			    store_.add_image(*unit.source->elf, unit.source->kind));
		announced.assign(range, &unit);
		return true;
	}
	return false;
}

// Makes the reader take a mapping's names from the right file.
void RecordedCode::name_file(pid_t pid, const AddressMap<Mapped>::Piece &mapped)
{
	File &file = *mapped.value.file;
	StoredFile named{file.path, ""};

	if (files_.naming_of(file) == RecordedFiles::Naming::ByCopy)
		named = store_.add_image(*RecordedFiles::elf_of(file), "file");
	else if (files_.naming_of(file) == RecordedFiles::Naming::Lost)
		named.path += " (deleted)";
	add_mapping(pid, mapped, mapped.start - mapped.value.origin, named);
	processes_[pid].announced.assign(mapped, &file);
}

// Returns the nested code at the address, if any, and corrects the reader's picture of it.
const CodeUnit *RecordedCode::nested_code_at(pid_t pid, uint64_t address)
{
	Process &process = processes_[pid];
	const auto *placed = timeline_.find(pid, address);
	const auto *mapped = process.mapped.find(address);
	const auto *announced = process.announced.find(address);
	File *file = mapped ? mapped->value.file : nullptr;

	// An ELF file names its own code, unless an image was found within that mapping of it.
	// Other files, such as .NET's precompiled assemblies, leave that to their runtime.
	if (placed && file &&
	    (placed->unit->source->elf ? mapped->value.time > placed->found
				       : bool(RecordedFiles::elf_of(*file))))
		placed = nullptr;
	if (placed && ((announced && announced->value == placed->unit) ||
		       announce(pid, *placed->unit, address)))
		return placed->unit;
	if (file && (announced ? announced->value != file
			       : files_.naming_of(*file) != RecordedFiles::Naming::ByPath)) {
		name_file(pid, *mapped);
	} else if (announced && !file) {
		add_mapping(pid, *announced, announced->start, {"//anon", ""});
		process.announced.erase(*announced);
	}
	return nullptr;
}

void RecordedCode::show(pid_t pid, const Range &range, uint64_t offset, const StoredFile &file)
{
	auto &announced = processes_[pid].announced;

	if (!announced.find(range.start)) {
		add_mapping(pid, range, offset, file);
		announced.assign(range, &file);
	}
}

uint64_t RecordedCode::truncation_marker(pid_t pid)
{
	show(pid, MARKER, CodeStore::MARKER_OFFSET, store_.marker_file("stack", "[truncated]"));
	return MARKER.start;
}

uint64_t RecordedCode::name(pid_t pid, uint64_t address)
{
	const auto *mapped = processes_[pid].mapped.find(address);

	if (!mapped || !mapped->value.stubs) {
		nested_code_at(pid, address);
		return address;
	}
	show(pid, STUB_MARKER, CodeStore::MARKER_OFFSET,
	     store_.marker_file("probes", "[jump probe]"));
	return STUB_MARKER.start;
}

CodePlace RecordedCode::place_in_file(const Mapped &mapped, uint64_t address)
{
	const std::shared_ptr<const ElfImage> &elf = RecordedFiles::elf_of(*mapped.file);
	const uint64_t offset = address - mapped.origin;

	if (!elf)
		return {};
	for (const Segment &segment : elf->segments()) {
		if (offset - segment.offset < segment.file_size)
			return {elf, mapped.origin + segment.offset - segment.address};
	}
	return {};
}

CodePlace RecordedCode::place_in_generated(pid_t pid, const CodeUnit &function, uint64_t address)
{
	const Runtime &runtime = runtime_of(function);

	for (File *file : processes_[pid].runtime_files) {
		const std::shared_ptr<const ElfImage> &elf = RecordedFiles::elf_of(*file);
		const auto [jump, added] = interpreters_jumps_.try_emplace({&runtime, file});

		if (added && elf)
			jump->second = runtime.interpreters_jump(*elf);
		if (jump->second)
			return {elf, address - jump->second};
	}
	return rules_.place_of(function, address);
}

bool RecordedCode::in_enclave(pid_t pid, uint64_t address)
{
	const auto *mapped = processes_[pid].mapped.find(address);

	return mapped && mapped->value.enclave;
}

std::optional<CodePlace> RecordedCode::locate(pid_t pid, uint64_t address)
{
	if (const CodeUnit *unit = nested_code_at(pid, address))
		return unit->source->elf ? CodePlace{unit->source->elf, unit->bias}
					 : place_in_generated(pid, *unit, address);
	const auto *mapped = processes_[pid].mapped.find(address);

	if (!mapped || !mapped->value.executable)
		return std::nullopt;
	return mapped->value.file ? place_in_file(mapped->value, address) : CodePlace();
}

} // namespace nee

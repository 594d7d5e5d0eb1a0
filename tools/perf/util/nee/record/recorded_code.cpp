// SPDX-License-Identifier: GPL-2.0
#include "nee/record/recorded_code.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave.hpp"

namespace nee {

RecordedCode::RecordedCode(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store)
	: rewrite_(rewrite), store_(store), timeline_(log)
{
	files_["[vdso]"] = {"[vdso]", true, open_vdso()};
	// These were opened as the process saw them, in a container or before they were replaced.
	for (const CodeRecord &record : log) {
		const CodeSource *source = record.unit ? record.unit->source.get() : nullptr;

		if (!source || !source->mapped_file || record.type != CodeRecord::Type::Load)
			continue;
		files_[source->path] = {source->path, true, source->elf};
		loads_[{record.pid, base_name(source->path)}].push_back(&record);
	}
}

// By its place, since one path can name different files, and chroot gives one file two paths.
const CodeUnit *RecordedCode::unit_of(const nee_mapping &mapping) const
{
	const auto loads = loads_.find({mapping.pid, base_name(mapping.path)});
	const CodeUnit *unit = nullptr;

	if (!mapping.executable || loads == loads_.end())
		return nullptr;
	for (const CodeRecord *load : loads->second) {
		if (!load->unit->overlaps({mapping.start, mapping.start + mapping.size}))
			continue;
		unit = load->unit.get();
		if (load->time >= mapping.time)
			break;
	}
	return unit;
}

bool RecordedCode::is_at_path(File &file)
{
	if (!file.at_path) {
		const auto ours = ElfImage::open(file.path);
		const ElfImage &theirs = *file.elf;

		// A stripped file has the build id of the whole one.
		file.at_path = ours && (*ours)->build_id() == theirs.build_id() &&
			       (*ours)->bytes().size() == theirs.bytes().size() &&
			       (!theirs.build_id().empty() || (*ours)->bytes() == theirs.bytes());
	}
	return *file.at_path;
}

RecordedCode::File *RecordedCode::file_named(const std::string &path)
{
	if (auto known = files_.find(path); known != files_.end())
		return &known->second;
	bool device = starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/");

	if (!starts_with(path, "/") || starts_with(path, "//") || device ||
	    ends_with(path, " (deleted)"))
		return nullptr;
	return &(files_[path] = {path, false, nullptr});
}

void RecordedCode::on_mapping(const nee_mapping &mapping)
{
	Process &process = processes_[mapping.pid];
	Range range{mapping.start, mapping.start + mapping.size};
	const CodeUnit *unit = unit_of(mapping);
	File *file = nullptr;

	if (unit) {
		const std::shared_ptr<const ElfImage> &elf = unit->source->elf;

		file = &logged_files_
				.try_emplace({mapping.path, elf.get()},
					     File{mapping.path, true, elf})
				.first->second;
	} else if (mapping.executable) {
		file = file_named(mapping.path);
	}
	process.mapped.assign(range, {file, mapping.start - mapping.offset, mapping.time,
				      mapping.executable, is_enclave_device(mapping.path), unit});
	process.announced.erase(range);
}

void RecordedCode::on_task(const nee_task &task)
{
	Process &process = processes_[task.pid];

	if (task.change == NEE_TASK_FORK) {
		const Process &parent = processes_[task.parent];

		process = {parent.mapped, parent.announced, {}};
	} else if (task.change == NEE_TASK_EXEC) {
		// What was announced stays: perf keeps a process's maps across exec.
		process.mapped = {};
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

// Fails if the address is in no executable part of the unit.
bool RecordedCode::announce(pid_t pid, const CodeUnit &unit, uint64_t address)
{
	auto &announced = processes_[pid].announced;

	if (!unit.source->elf) {
		add_mapping(pid, unit, store_.add_function(unit), store_.function_file());
		announced.assign(unit, &unit);
		return true;
	}
	for (const Segment &segment : unit.source->elf->segments()) {
		uint64_t start = segment.address + unit.bias;
		Range range{start, start + segment.file_size};

		// Only part of a file may be mapped.
		if (unit.source->mapped_file)
			range = {std::max(range.start, unit.start), std::min(range.end, unit.end)};
		if (!segment.executable() || !range.holds(address))
			continue;
		add_mapping(pid, range, segment.offset + range.start - start,
			    store_.add_image(*unit.source->elf));
		announced.assign(range, &unit);
		return true;
	}
	return false;
}

const CodeUnit *RecordedCode::nested_code_at(pid_t pid, uint64_t address)
{
	Process &process = processes_[pid];
	const auto *placed = timeline_.find(pid, address);
	const auto *mapped = process.mapped.find(address);
	const auto *announced = process.announced.find(address);

	// A file names its own code, unless an image was found within that mapping of it.
	if (placed && mapped && mapped->value.file &&
	    (!placed->unit->source->elf || mapped->value.time > placed->found))
		placed = nullptr;
	const CodeUnit *unit = placed ? placed->unit : nullptr;

	if (!unit && mapped && mapped->value.unit && !is_at_path(*mapped->value.file))
		unit = mapped->value.unit;
	if (unit && ((announced && announced->value == unit) || announce(pid, *unit, address)))
		return unit;
	if (announced) {
		add_mapping(pid, *announced, announced->start, {"//anon", ""});
		process.announced.erase(*announced);
	}
	return nullptr;
}

CodePlace RecordedCode::place_in_file(const Mapped &mapped, uint64_t address)
{
	File &file = *mapped.file;
	uint64_t offset = address - mapped.origin;

	if (!std::exchange(file.opened, true)) {
		if (auto elf = ElfImage::open(file.path))
			file.elf = *elf;
	}
	if (!file.elf)
		return {};
	for (const Segment &segment : file.elf->segments()) {
		if (offset - segment.offset < segment.file_size)
			return {file.elf, mapped.origin + segment.offset - segment.address};
	}
	return {};
}

bool RecordedCode::in_enclave(pid_t pid, uint64_t address)
{
	const auto *mapped = processes_[pid].mapped.find(address);

	return mapped && mapped->value.enclave;
}

std::optional<CodePlace> RecordedCode::locate(pid_t pid, uint64_t address)
{
	if (const CodeUnit *unit = nested_code_at(pid, address))
		return CodePlace{unit->source->elf, unit->bias,
				 !unit->source->elf && address == unit->start + unit->entry};
	const auto *mapped = processes_[pid].mapped.find(address);

	if (!mapped || !mapped->value.executable)
		return std::nullopt;
	return mapped->value.file ? place_in_file(mapped->value, address) : CodePlace();
}

} // namespace nee

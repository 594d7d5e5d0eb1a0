// SPDX-License-Identifier: GPL-2.0
#include "nee/output/recorded_code.h"

#include "nee/env/enclave.h"
#include "nee/text.h"

namespace nee {

RecordedCode::RecordedCode(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store)
	: rewrite_(rewrite), store_(store), timeline_(log)
{
	files_["[vdso]"] = {"[vdso]", true, open_vdso()};
	// These were opened as the process saw them, in a container or before they were replaced.
	for (const CodeRecord &record : log) {
		const CodeSource *source = record.unit ? record.unit->source.get() : nullptr;

		if (source && source->mapped_file)
			files_[source->path] = {source->path, true, source->elf};
	}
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
	Range range = {mapping.start, mapping.start + mapping.size};

	process.mapped.assign(range, {mapping.executable ? file_named(mapping.path) : nullptr,
				      mapping.start - mapping.offset, mapping.time,
				      mapping.executable, is_enclave_device(mapping.path)});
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
		Range range = {start, start + segment.file_size};

		if (!segment.executable() || !range.holds(address))
			continue;
		add_mapping(pid, range, segment.offset, store_.add_image(*unit.source->elf));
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
	if (placed && ((announced && announced->value == placed->unit) ||
		       announce(pid, *placed->unit, address)))
		return placed->unit;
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

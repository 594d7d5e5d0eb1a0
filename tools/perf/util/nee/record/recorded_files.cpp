// SPDX-License-Identifier: GPL-2.0
#include "nee/record/recorded_files.hpp"

#include <algorithm>
#include <ctime>
#include <sys/stat.h>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/unwind.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr const char *VDSO = "[vdso]";

bool leads_to_file(std::string_view path)
{
	const bool device = starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/");

	return starts_with(path, "/") && !starts_with(path, "//") && !device &&
	       !ends_with(path, " (deleted)");
}

int64_t as_monotonic(const timespec &time)
{
	timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return monotonic_ns() + (time.tv_sec - now.tv_sec) * NS_PER_SECOND + time.tv_nsec -
	       now.tv_nsec;
}

// Whether the reader, who opens the path as we do, will get this file.
bool is_at_path(const ElfImage &elf, const std::string &path)
{
	if (elf.is_unchanged_at(path))
		return true;
	const auto other = ElfImage::open(path);

	// A stripped file has the build id of the whole one.
	return other && (*other)->build_id() == elf.build_id() && (*other)->size() == elf.size() &&
	       (!elf.build_id().empty() || (*other)->bytes() == elf.bytes());
}

bool is_stripped(const ElfImage &elf)
{
	const std::vector<Section> sections = sections_of(elf.handle());

	return std::none_of(sections.begin(), sections.end(),
			    [](const Section &section) { return section.sh_type == SHT_SYMTAB; });
}

} // namespace

RecordedFiles::RecordedFiles(const CodeLog &log, uint64_t started) : started_(started)
{
	const std::shared_ptr<const ElfImage> vdso = open_vdso();

	// perf finds the vDSO only in its build-id cache, which a recording may have to do without.
	at_paths_[VDSO] = {VDSO, vdso, vdso ? Naming::ByCopy : Naming::ByPath};
	for (const CodeRecord &record : log) {
		if (record.type != CodeRecord::Type::Load || !record.unit->source->mapped_file)
			continue;
		const std::string &path = record.unit->source->path;

		loads_by_process_[{record.pid, base_name(path)}].push_back(&record);
		loads_by_path_[path].push_back(&record);
	}
}

// By its place, since one path can name different files, and chroot gives one file two paths.
const CodeRecord *RecordedFiles::load_in_process(const nee_mapping &mapping) const
{
	const auto loads = loads_by_process_.find({mapping.pid, base_name(mapping.path)});
	const CodeRecord *found = nullptr;

	if (loads == loads_by_process_.end())
		return nullptr;
	for (const CodeRecord *load : loads->second) {
		if (!load->unit->overlaps({mapping.start, mapping.start + mapping.size}))
			continue;
		found = load;
		if (load->time >= mapping.time)
			break;
	}
	return found;
}

// For a process that the log has missed, as it can one that is short-lived.
const CodeRecord *RecordedFiles::load_elsewhere(const nee_mapping &mapping)
{
	const auto found = loads_by_path_.find(mapping.path);

	if (found == loads_by_path_.end())
		return nullptr;
	const Loads &loads = found->second;
	const auto next = std::partition_point(loads.begin(), loads.end(), [&](const auto *load) {
		return load->time < mapping.time;
	});
	const CodeRecord *before = next == loads.begin() ? nullptr : next[-1];
	const CodeRecord *after = next == loads.end() ? nullptr : *next;

	if (before && after && before->unit->source->elf == after->unit->source->elf)
		return before;
	// The path means another file to us, as a container's does.
	if (!is_replaced(mapping) && inode_at(mapping.path).number != mapping.inode)
		return before ? before : after;
	return nullptr;
}

const RecordedFiles::Inode &RecordedFiles::inode_at(const std::string &path)
{
	const auto [inode, added] = inodes_.try_emplace(path);
	struct stat status;

	if (added && !stat(path.c_str(), &status))
		inode->second = {status.st_ino, as_monotonic(status.st_ctim),
				 as_monotonic(status.st_mtim)};
	return inode->second;
}

// ctime alone also moves for a new hard link, such as perf's build-id cache makes.
bool RecordedFiles::is_replaced(const nee_mapping &mapping)
{
	const Inode &inode = inode_at(mapping.path);
	const int64_t mapped = std::max(mapping.time, started_);

	return inode.changed > mapped && (inode.modified > mapped || inode.number != mapping.inode);
}

RecordedFiles::File *RecordedFiles::file_of(const nee_mapping &mapping)
{
	const std::string path = mapping.path;
	const CodeRecord *load = load_in_process(mapping);

	if (load || (load = load_elsewhere(mapping))) {
		const std::shared_ptr<const ElfImage> &elf = load->unit->source->elf;

		return &logged_.try_emplace({path, elf.get()}, File{path, elf}).first->second;
	}
	// A 32-bit process has another vDSO than ours.
	if (path == VDSO ? mapping.start <= UINT32_MAX : !leads_to_file(path))
		return nullptr;
	if (path != VDSO && is_replaced(mapping))
		return &replaced_.try_emplace(path, File{path, nullptr}).first->second;
	return &at_paths_.try_emplace(path, File{path}).first->second;
}

const std::shared_ptr<const ElfImage> &RecordedFiles::elf_of(File &file)
{
	if (!file.elf) {
		const auto opened = ElfImage::open(file.path);

		file.elf = opened ? *opened : nullptr;
	}
	return *file.elf;
}

RecordedFiles::Naming RecordedFiles::naming_of(File &file)
{
	if (file.naming)
		return *file.naming;
	const auto replaced = replaced_.find(file.path);

	// What is not ELF, such as a JIT's file, has no names to mistake.
	if (replaced != replaced_.end() && &replaced->second == &file &&
	    ElfImage::open(file.path)) {
		warnings_.push_back(file.path + " was replaced before it could be read, so some "
						"samples in it have no names");
		return *(file.naming = Naming::Lost);
	}
	const ElfImage *elf = elf_of(file).get();

	if (!elf)
		return *(file.naming = Naming::ByPath);
	if (is_stripped(*elf))
		elf->download_debug_file();
	file.naming = elf->has_names_unknown_to_perf() || !is_at_path(*elf, file.path)
			      ? Naming::ByCopy
			      : Naming::ByPath;
	warnings_.insert(warnings_.end(), elf->debug_problems().begin(),
			 elf->debug_problems().end());
	return *file.naming;
}

} // namespace nee

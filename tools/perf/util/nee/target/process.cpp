// SPDX-License-Identifier: GPL-2.0
#include "nee/target/process.hpp"

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstring>
#include <elf.h>
#include <fcntl.h>
#include <filesystem>
#include <map>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/target/status_file.hpp"

namespace nee {
namespace {

// Counted from the state, which follows the command's name.
enum StatField {
	STAT_PARENT = 1,
	STAT_FLAGS = 6,
	STAT_CHILD_FAULTS = 8,
	STAT_START_TICKS = 19,
	STAT_START_STACK = 25,
	STAT_IGNORED_SIGNALS = 30,
	STAT_EXIT_CODE = 49
};

constexpr uint64_t FORKED_WITHOUT_EXEC = 0x40; // the kernel's PF_FORKNOEXEC

constexpr uint64_t PAGE_PRESENT_OR_SWAPPED = 3ULL << 62;

std::pair<uint64_t, uint64_t> parse_hex_pair(std::string_view text, char separator)
{
	const size_t at = text.find(separator);
	return {parse_hex(text.substr(0, at)).value_or(0),
		parse_hex(text.substr(at + 1)).value_or(0)};
}

Mapping parse_mapping(std::string_view line)
{
	Mapping mapping{};
	std::tie(mapping.start, mapping.end) = parse_hex_pair(take_word(line), '-');
	const std::string_view permissions = take_word(line);
	mapping.writable = contains(permissions, "w");
	mapping.executable = contains(permissions, "x");
	mapping.shared = contains(permissions, "s");
	mapping.offset = parse_hex(take_word(line)).value_or(0);
	const auto [major, minor] = parse_hex_pair(take_word(line), ':');
	mapping.device = major << 32 | minor;
	mapping.inode = parse_number(take_word(line)).value_or(0);
	mapping.path = trim(line);
	// The stubs of jump probes are no code of the process's own.
	mapping.executable &= !starts_with(mapping.path, "/memfd:perf-nee:");
	return mapping;
}

bool has_inode(const Result<Fd> &file, uint64_t inode)
{
	struct stat status;
	return file && !fstat(file->get(), &status) && status.st_ino == inode;
}

// Processes with the same root folder share one descriptor for it, as there may be thousands.
std::shared_ptr<Fd> shared_root(Fd root)
{
	static std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<Fd>>
		known; // by mount and inode
	struct statx status;
	if (statx(root.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status))
		return std::make_shared<Fd>(std::move(root));

	for (auto entry = known.begin(); entry != known.end();)
		entry = entry->second.expired() ? known.erase(entry) : std::next(entry);
	std::weak_ptr<Fd> &entry = known[{status.stx_mnt_id, status.stx_ino}];
	std::shared_ptr<Fd> shared = entry.lock();
	if (!shared)
		entry = shared = std::make_shared<Fd>(std::move(root));
	return shared;
}

} // namespace

Result<ProcessStat> read_process_stat(pid_t pid)
{
	const std::string text = NEE_TRY(read_file(format("/proc/%d/stat", pid)));
	const size_t name_start = text.find('(') + 1, name_end = text.rfind(')');
	if (name_end == std::string::npos || name_end + 2 >= text.size())
		return Error{format("there is no process %d", pid), ESRCH};
	std::string_view rest = std::string_view(text).substr(name_end + 1);
	uint64_t fields[STAT_EXIT_CODE + 1];
	for (uint64_t &field : fields)
		field = parse_number(take_word(rest)).value_or(0);
	const int status = int(fields[STAT_EXIT_CODE]);
	return ProcessStat{text.substr(name_start, name_end - name_start),
			   text[name_end + 2],
			   pid_t(fields[STAT_PARENT]),
			   fields[STAT_START_TICKS],
			   fields[STAT_START_STACK],
			   fields[STAT_CHILD_FAULTS],
			   bool(fields[STAT_IGNORED_SIGNALS] >> (SIGCHLD - 1) & 1),
			   bool(fields[STAT_FLAGS] & FORKED_WITHOUT_EXEC),
			   WIFSIGNALED(status) && !WEXITSTATUS(status) ? WTERMSIG(status) : 0};
}

pid_t process_of(pid_t tid)
{
	const Result<std::string> status = read_file(format("/proc/%d/status", tid));
	return status ? status_number(*status, "Tgid:") : 0;
}

size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	// This is several times quicker, but cannot reach an enclave or what may not be read.
	const iovec local{buffer, size}, remote{reinterpret_cast<void *>(address), size};
	if (process_vm_readv(tid, &local, 1, &remote, 1, 0) == ssize_t(size))
		return size;
	return std::max<ssize_t>(pread(open_memory(tid, O_RDONLY).get(), buffer, size, address), 0);
}

Status write_memory(pid_t tid, uint64_t address, std::string_view bytes)
{
	errno = EIO; // for a short write
	const Fd memory = open_memory(tid, O_WRONLY);
	if (!memory ||
	    pwrite(memory.get(), bytes.data(), bytes.size(), address) != ssize_t(bytes.size()))
		return fail_errno("cannot write at %#" PRIx64 " in process %d", address, tid);
	return {};
}

Fd open_memory(pid_t tid, int access)
{
	return Fd(open(format("/proc/%d/mem", tid).c_str(), access | O_CLOEXEC));
}

Result<Process> Process::open(pid_t id, MemoryReader reader)
{
	const Result<std::string> status = read_file(format("/proc/%d/status", id));
	if (!status && (status.error().code == ENOENT || status.error().code == ESRCH))
		return Error{format("there is no process %d", id), ESRCH};
	NEE_CHECK(status);

	Process process{};
	process.pid_ = process.live_thread_ = status_number(*status, "Tgid:");
	const pid_t inner = status_number(*status, "NStgid:");
	process.inner_pid_ = inner ? inner : process.pid_;
	process.owner_ = status_number(*status, "Uid:");
	process.reader_ = reader ? std::move(reader) : read_memory;

	const Result<std::string> maps = process.read_maps();
	if (!maps && (maps.error().code == EACCES || maps.error().code == EPERM))
		return Error{
			format("process %d is not yours to trace: permission denied; run as its user or as root",
			       id),
			EACCES};
	process.reload_mappings();
	if (process.gone_)
		return Error{format("process %d has exited, or is a kernel thread", id), ESRCH};
	return process;
}

std::string Process::proc_path(const std::string &entry) const
{
	return format("/proc/%d/%s", live_thread_, entry.c_str());
}

std::string Process::proc_link(const std::string &entry) const
{
	std::error_code ignored;
	return std::filesystem::read_symlink(proc_path(entry), ignored);
}

Result<std::string> Process::read_maps()
{
	Result<std::string> text = read_file(proc_path("maps"));
	if (text && !text->empty())
		return text;
	for (const pid_t thread : threads_of(pid_)) {
		live_thread_ = thread;
		text = read_file(proc_path("maps"));
		if (!text ? text.error().code == EACCES : !text->empty())
			break;
	}
	return text;
}

void Process::reload_mappings()
{
	Result<std::string> text = read_maps();
	gone_ = !text || text->empty();
	if (gone_ || *text == maps_text_)
		return;
	// A process that dies meanwhile leaves a short list. It loses its program with its memory,
	// and its root only after that has all been freed.
	Fd root(::open(proc_path("root").c_str(), O_PATH | O_CLOEXEC));
	if (root_ && (!root || (access(proc_path("exe").c_str(), F_OK) && errno == ENOENT)))
		return;
	root_ = shared_root(std::move(root));

	maps_text_ = std::move(*text);
	mappings_.clear();
	for (std::string_view rest = maps_text_; !rest.empty();)
		mappings_.push_back(parse_mapping(take_line(rest)));
	mappings_version_++;
}

const Mapping *Process::mapping_at(uint64_t address) const
{
	const auto next = std::partition_point(mappings_.begin(), mappings_.end(),
					       [&](const Mapping &m) { return m.end <= address; });
	return next != mappings_.end() && next->holds(address) ? &*next : nullptr;
}

std::vector<Mapping> Process::mappings_in(const Range &range) const
{
	const auto first =
		std::partition_point(mappings_.begin(), mappings_.end(),
				     [&](const Mapping &m) { return m.end <= range.start; });
	return {first, std::partition_point(first, mappings_.end(),
					    [&](const Mapping &m) { return m.start < range.end; })};
}

std::optional<Executable> Process::executable() const
{
	const Result<std::string> vector = read_file(proc_path("auxv"));
	struct stat status;
	if (!vector || stat(proc_path("exe").c_str(), &status))
		return std::nullopt;
	Executable program{};
	program.file.device = uint64_t(major(status.st_dev)) << 32 | minor(status.st_dev);
	program.file.inode = status.st_ino;
	program.file.path = real_path(proc_path("exe"));
	Elf64_auxv_t item;
	for (size_t at = 0; at + sizeof(item) <= vector->size(); at += sizeof(item)) {
		memcpy(&item, vector->data() + at, sizeof(item));
		if (item.a_type == AT_ENTRY)
			program.entry = item.a_un.a_val;
	}
	return program;
}

std::string Process::read(const Range &range) const
{
	std::string bytes(range.size(), '\0');
	bytes.resize(reader_(live_thread_, range.start, bytes.data(), bytes.size()));
	return bytes;
}

std::vector<Range> Process::populated(const Range &range) const
{
	const Fd pagemap(::open(proc_path("pagemap").c_str(), O_RDONLY | O_CLOEXEC));
	if (!pagemap)
		return {range};

	std::vector<Range> parts;
	uint64_t entries[4096];
	for (uint64_t address = range.start & -PAGE_BYTES; address < range.end;) {
		const uint64_t pages = std::min<uint64_t>(
			(range.end - address - 1) / PAGE_BYTES + 1, std::size(entries));
		if (pread(pagemap.get(), entries, pages * sizeof(*entries),
			  address / PAGE_BYTES * sizeof(*entries)) !=
		    ssize_t(pages * sizeof(*entries)))
			break;
		for (uint64_t page = 0; page < pages; page++, address += PAGE_BYTES) {
			if (!(entries[page] & PAGE_PRESENT_OR_SWAPPED))
				continue;
			if (parts.empty() || parts.back().end != address)
				parts.push_back({address, address});
			parts.back().end += PAGE_BYTES;
		}
	}
	return parts;
}

Result<Fd> Process::open_file(const std::string &path, bool follow_link) const
{
	if (!root_ || !*root_)
		return Error{format("process %d has no root folder", pid_), ENOENT};
	return open_regular(path, root_->get(), follow_link);
}

Result<Fd> Process::open_mapped(const Mapping &mapping) const
{
	// Only root may use map_files, and a path may have come to name another file.
	const std::string entry =
		format("map_files/%" PRIx64 "-%" PRIx64, mapping.start, mapping.end);
	if (Result<Fd> file = open_regular(proc_path(entry)))
		return file;
	if (Result<Fd> file = open_file(mapping.path); has_inode(file, mapping.inode))
		return file;
	if (Result<Fd> file = open_regular(proc_path("exe")); has_inode(file, mapping.inode))
		return file;
	return fail("cannot open %s, which process %d has mapped", mapping.path.c_str(), pid_);
}

ElfImage::Opener Process::opener() const
{
	return [root = root_](const std::string &path) {
		Result<Fd> theirs = open_regular(path, root->get());
		return theirs ? std::move(theirs) : open_regular(path);
	};
}

} // namespace nee

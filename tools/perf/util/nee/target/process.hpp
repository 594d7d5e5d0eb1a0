/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_PROCESS_HPP
#define PERF_NEE_TARGET_PROCESS_HPP

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// A line of /proc/PID/maps.
struct Mapping : Range {
	uint64_t offset = 0;
	uint64_t device = 0;
	uint64_t inode = 0; // zero for anonymous memory
	bool writable = false;
	bool executable = false;
	bool shared = false;
	std::string path;

	bool same_file(const Mapping &other) const
	{
		return inode && inode == other.inode && device == other.device;
	}
};

// From /proc/PID/stat.
struct ProcessStat {
	std::string name;
	char state; // the letter that ps shows
	pid_t parent;
	uint64_t start_ticks;
	uint64_t start_stack;  // changes at exec
	uint64_t child_faults; // grows when it collects a child
	bool ignores_children; // SIGCHLD is ignored, so it collects none
	bool forked;	       // and has not exec'd since
	int fatal_signal;      // or zero; it means something only once the process is exiting
};

// The file that a process has exec'd.
struct Executable {
	Mapping file;	// without a range
	uint64_t entry; // in the process
};

Result<ProcessStat> read_process_stat(pid_t pid);
// Zero if there is no such thread.
pid_t process_of(pid_t tid);
// Returns the bytes read.
size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size);
// Even to code, of which the process then has its own copy.
Status write_memory(pid_t tid, uint64_t address, std::string_view bytes);
// /proc/TID/mem, which stays with the program that the thread has now. Sets errno on failure.
Fd open_memory(pid_t tid, int access);

// A live process between two execs, seen through /proc.
class Process {
public:
	// Returns the bytes read.
	using MemoryReader =
		std::function<size_t(pid_t tid, uint64_t address, void *buffer, size_t size)>;

	// `id` is any of its threads. Fails if the process is gone or not ours to
	// inspect. Without a `reader`, memory is read from /proc/PID/mem.
	static Result<Process> open(pid_t id, MemoryReader reader = nullptr);

	pid_t pid() const { return pid_; }
	// The pid in the process's own namespace.
	pid_t inner_pid() const { return inner_pid_; }
	// A thread that was alive when the mappings were read; the first may not be.
	pid_t live_thread() const { return live_thread_; }
	uid_t owner() const { return owner_; }
	// Whether the last reload found no address space. The mappings stay as they were.
	bool gone() const { return gone_; }

	void reload_mappings();
	const std::vector<Mapping> &mappings() const { return mappings_; }
	// Moves on whenever a reload finds a difference.
	uint64_t mappings_version() const { return mappings_version_; }
	const Mapping *mapping_at(uint64_t address) const;
	// Those that overlap the range.
	std::vector<Mapping> mappings_in(const Range &range) const;
	std::optional<Executable> executable() const;

	// Shorter than the range if part of it cannot be read.
	std::string read(const Range &range) const;
	// The parts of a private anonymous mapping that have ever been touched.
	std::vector<Range> populated(const Range &range) const;

	// Of a thread that is alive, since those of a leader that has exited are empty.
	std::string proc_path(const std::string &entry) const;
	// A container's paths mean other files to us, so the link is not resolved any further.
	std::string proc_link(const std::string &entry) const;

	// Opens a regular file as the process sees it, even once it has gone.
	Result<Fd> open_file(const std::string &path, bool follow_link = true) const;
	Result<Fd> open_mapped(const Mapping &mapping) const;
	// For debug files: as the process sees them, or else as we do.
	ElfImage::Opener opener() const;

private:
	Result<std::string> read_maps();

	pid_t pid_ = 0;
	pid_t inner_pid_ = 0;
	pid_t live_thread_ = 0;
	uid_t owner_ = 0;
	bool gone_ = false;
	MemoryReader reader_;
	std::shared_ptr<Fd> root_;
	std::string maps_text_;
	std::vector<Mapping> mappings_;
	uint64_t mappings_version_ = 0;
};

} // namespace nee

#endif

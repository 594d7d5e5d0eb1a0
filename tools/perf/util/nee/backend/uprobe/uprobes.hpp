/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_UPROBE_UPROBES_HPP
#define PERF_NEE_BACKEND_UPROBE_UPROBES_HPP

#include <map>
#include <string>
#include <vector>

#include "nee/bpf/site_program.hpp"
#include "nee/target/process.hpp"

namespace nee {

// The file behind a mapping, if that is what the mapping runs.
class ProbedFile {
public:
	static Result<ProbedFile> open(const Process &process, const Mapping &mapping);

	const Mapping &mapping() const { return mapping_; }
	std::string path() const;
	uint64_t offset_of(uint64_t address) const;
	// What the file has for the instruction at `address`, and a little more.
	std::string bytes_at(uint64_t address) const;
	// By the test of perf_callchain_user().
	bool looks_like_entry(uint64_t address) const;
	// A uprobe runs the file's instruction, whatever the process has put in its place.
	Status check_unchanged(const Process &process, uint64_t address) const;
	Result<uint64_t> semaphore_offset(uint64_t semaphore) const;

private:
	Mapping mapping_;
	Fd file_;
	ElfImage::Opener opener_;
	mutable std::shared_ptr<const ElfImage> elf_;
};

// Uprobes on one file, in all threads of one process. They last as long as this does.
class Uprobes {
public:
	struct Point {
		uint64_t offset;
		uint64_t semaphore; // its offset, or zero
		uint32_t row;
	};

	// All are planted, or none. Each runs the statements.
	static Result<std::shared_ptr<Uprobes>>
	plant(const Process &process, const ProbedFile &file, const std::vector<Point> &points,
	      const Expression &statements, SitePrograms &programs);
	Uprobes() = default;
	Uprobes(const Uprobes &) = delete;
	Uprobes &operator=(const Uprobes &) = delete;
	~Uprobes();

	// False once the thread that they were planted through has exited, if that ends them.
	bool serve(const Process &process) const
	{
		return !thread_ || thread_ == process.live_thread();
	}
	// For a child of the tool.
	void disown() { links_.clear(); }

private:
	std::vector<Fd> links_;
	pid_t thread_ = 0;
};

// What uprobes have replaced, so that code reads as it would without them.
class ReplacedBytes {
public:
	// The kernel plants a uprobe in every mapping of its place in the file.
	void note(const Process &process, const ProbedFile &file, uint64_t address);
	void restore(pid_t pid, uint64_t address, char *bytes, size_t size) const;
	// For an address at which the process has put a copy of the file's code.
	void heal_copy(const Process &process, uint64_t address) const;
	void forget(pid_t pid) { originals_.erase(pid); }

private:
	std::map<pid_t, std::map<uint64_t, std::string>> originals_;
};

} // namespace nee

#endif

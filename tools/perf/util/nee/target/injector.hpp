/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Has a stopped thread make system calls. The code for that (arch/x86_64/stubs/injected_code.hpp)
 * is put in the slack between the end of the vDSO, or of a file's text, and the end of its page.
 * Goroutines have too little stack to keep anything there.
 */
#ifndef PERF_NEE_TARGET_INJECTOR_HPP
#define PERF_NEE_TARGET_INJECTOR_HPP

#include "nee/arch/x86_64/stubs/injected_code.hpp"
#include "nee/target/stopped_process.hpp"
#include "nee/target/thread_stopper.hpp"

namespace nee {

class Injector {
public:
	// Where the code can go. `process` has the mappings of `stopped`.
	static Result<uint64_t> find_slack(const Process &process, StoppedProcess &stopped);

	// Borrows the thread, and gives it back as it was when it is destroyed.
	static Result<std::unique_ptr<Injector>> open(StoppedProcess &stopped,
						      const TracerSocket &tracer, pid_t tid,
						      uint64_t slack, std::string_view text);
	Injector(const Injector &) = delete;
	Injector &operator=(const Injector &) = delete;
	~Injector();

	// The calls that map() or unmap() makes, and those that undo them.
	static std::vector<FilteredCall> calls_to_map(const MemoryRequest &request);
	static std::vector<FilteredCall> calls_to_unmap();
	// `text` was the request's name.
	Result<Range> map(const MemoryRequest &request);
	Status unmap(const Range &range);

	pid_t tid() const { return original_.tid; }
	// They differ from those at the stop if it has had a signal to take.
	const user_regs_struct &registers() const { return original_.registers; }

private:
	Injector(StoppedProcess &stopped, const TracerSocket &tracer, const StopReply &original,
		 uint64_t slack, std::string_view text);

	Result<uint64_t> call(const char *name, long number, std::array<uint64_t, 4> arguments);
	Result<Range> mmap(const MemoryRequest &request);
	Result<Range> map_shared(const MemoryRequest &request);

	StoppedProcess &stopped_;
	const TracerSocket &tracer_;
	const StopReply original_;
	const uint64_t slack_;
	const arch::InjectedCode code_;
	std::string replaced_;
	int fd_ = -1;	    // in the target
	bool lost_ = false; // the thread did not come back, and will need the code
};

} // namespace nee

#endif

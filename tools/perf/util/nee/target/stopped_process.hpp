/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A process whose threads are all kept out of user mode, so that its code can be patched,
 * and in which the tool can map and unmap memory. If the tool dies at any instant, every
 * thread goes on as if it had not been stopped.
 */
#ifndef PERF_NEE_TARGET_STOPPED_PROCESS_HPP
#define PERF_NEE_TARGET_STOPPED_PROCESS_HPP

#include <functional>
#include <memory>
#include <vector>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/target/process.hpp"

namespace nee {

struct MemoryRequest {
	uint64_t size = 0;
	uint64_t address = 0;	 // unless it is zero, exactly there; EEXIST if that is in use
	bool executable = false; // and not writable; or else writable
	// Null for private memory, which a forked child finds zeroed unless it is executable. Or
	// else the memory is a shared memfd of this name, which `prepare` gets, empty and sealable,
	// before it is mapped.
	const char *name = nullptr;
	std::function<Status(const Fd &)> prepare = {};
	bool populated = false; // so that no first touch of a page faults
	bool replaces = false;	// what is at `address`, in one step
};

class StoppedProcess {
public:
	// Fails, saying why, if it has another tracer (EBUSY), or we lack the right. Signals that
	// would stop the tool wait until the process has been let go, which the destructor does.
	// `process` must outlive the result, and must not be stopped already.
	static Result<std::unique_ptr<StoppedProcess>> stop(const Process &process);
	virtual ~StoppedProcess() = default;

	struct Thread {
		pid_t tid;
		uint64_t thread_pointer; // zero if it has none, or if that is not known
		uint64_t other_pointer;	 // the base of a segment that the C library leaves alone
	};

	struct Context {
		arch::RegisterValues registers;
		bool in_signal_frame;
	};

	virtual std::vector<Thread> threads() const = 0;
	// Of each thread, and as in arch::SignalFrame, of each signal that it may be handling.
	virtual std::vector<Context> contexts() = 0;
	// In ascending order, every address at which a thread may go on other than by returning
	// from a call: where it stands, and where each signal that it is handling interrupted it.
	virtual Result<std::vector<uint64_t>> resume_points() = 0;

	// These have a thread make system calls, and fail if seccomp might not allow them.
	// The process is left with no new descriptor.
	virtual Result<Range> map(const MemoryRequest &request) = 0;
	virtual Status unmap(const Range &range) = 0;
	// Whether seccomp is known to allow the system call in every thread, with any arguments.
	virtual bool allows(long system_call) = 0;

	// Code too, and as it really is, with any breakpoints.
	virtual size_t read(uint64_t address, void *buffer, size_t size) = 0;
	virtual Status write(uint64_t address, std::string_view bytes) = 0;
};

// Stops the process for it only if the kernel lets nobody but a tracer write there. So it must
// not be stopped already.
Status write_code(const Process &process, uint64_t address, std::string_view bytes);

} // namespace nee

#endif

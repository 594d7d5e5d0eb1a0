/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hook is a probe of the tool's own, which holds a thread of the target until the tool
 * has looked at the code that it has just made. Environments ask for hooks, and the back
 * end's watch provides them. Without hooks, new code is found by polling, and so late.
 */
#ifndef PERF_NEE_ENV_HOOKS_HPP
#define PERF_NEE_ENV_HOOKS_HPP

#include "nee/expr/operand.hpp"
#include "nee/target/process.hpp"

namespace nee {

// An instruction that a runtime passes as it publishes code. The thread waits
// there until that code has been armed.
struct Hook {
	// The system call that the hook stands before, for a watch that holds only at those.
	enum class Call {
		None,
		OpenOfMap, // of a path that starts with PERF_MAP_PREFIX
		Write	   // to `fd`, or any if that is negative; the values are its arguments
	};
	static constexpr std::string_view PERF_MAP_PREFIX = "/tmp/perf-";

	uint64_t address;
	uint64_t semaphore = 0;
	Expression program = {}; // statements, as for LWFP_IOC_ADD_PROGRAM; or none
	Call call{Call::None};
	int fd = -1;
};

struct HookHit {
	uint64_t address;
	uint64_t values[3]; // what the program emitted; zero where unknown
};

// A forked child that is followed keeps its parent's.
class Hooks {
public:
	virtual ~Hooks() = default;

	// Succeeds if it is there already.
	virtual Status add_hook(pid_t tid, const Hook &hook) = 0;
	virtual void remove_hook(pid_t tid, uint64_t address) = 0;
};

// A probe whose name may be that of a generated function.
struct ProbedName {
	std::string name;
	bool literal = false;	   // it is no glob
	bool only_counted = false; // its hits carry nothing, and its functions have one row
	bool with_exits = false;
};

// How generated code is followed, in all processes.
struct RuntimeSetup {
	bool wanted = true;
	bool recorded = false; // functions are to be copied
	// Only a probe by name is worth the hooks that make counts exact.
	bool names_probed = false;
	Hooks *hooks = nullptr; // null if there is only polling
	std::vector<ProbedName> probed = {};

	bool add_hook(const Process &process, const Hook &hook) const
	{
		return hooks && hooks->add_hook(process.live_thread(), hook);
	}

	void remove_hook(const Process &process, uint64_t address) const
	{
		if (hooks)
			hooks->remove_hook(process.live_thread(), address);
	}
};

} // namespace nee

#endif

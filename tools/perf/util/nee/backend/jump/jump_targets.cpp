// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/jump_targets.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/jump/stores/own_cost.hpp"

namespace nee {
namespace {

bool kernel_copies_memory()
{
	char byte = 0;
	const iovec one{&byte, 1};
	return process_vm_readv(getpid(), &one, 1, &one, 1, 0) == 1;
}

} // namespace

JumpTarget &JumpTargets::of(const Process &process)
{
	process_of_[process.live_thread()] = process.pid();
	const auto found = targets_.find(process.pid());
	return found != targets_.end()
		       ? found->second
		       : targets_.emplace(process.pid(),
					  JumpTarget{PatchedProcess(owner_, may_span_)})
				 .first->second;
}

const JumpTarget *JumpTargets::find(pid_t tid) const
{
	const auto process = process_of_.find(tid);
	const auto target = targets_.find(process == process_of_.end() ? tid : process->second);
	return target == targets_.end() ? nullptr : &target->second;
}

void JumpTargets::scan(const Process &process)
{
	JumpTarget &target = of(process);
	target.patched.scan(process);
	target.held_by_debugger = target.patched.has_stubs() && target.debugger.holds(process);
	if (target.library != CLibrary::Awaited || process.gone())
		return;
	Pause pause(process);
	look_for_library(pause, target);
	if (target.library == CLibrary::Unguarded)
		target.scratch->forbid_system_calls();
}

void JumpTargets::fork(pid_t parent, const Process &child)
{
	const auto found = targets_.find(parent);
	if (found == targets_.end() || targets_.count(child.pid()))
		return;
	JumpTarget copy{found->second.patched.fork(child), found->second.hazards.fork()};
	if (found->second.scratch && found->second.scratch->is_in(child)) {
		copy.scratch = found->second.scratch;
		copy.library = found->second.library;
		copy.may_ask_ids = found->second.may_ask_ids;
		copy.may_read = found->second.may_read;
	}
	targets_.emplace(child.pid(), std::move(copy));
}

void JumpTargets::exit(pid_t pid)
{
	targets_.erase(pid);
	watched_.erase(pid);
	process_of_.erase(pid);
}

void JumpTargets::look_for_library(Pause &pause, JumpTarget &target)
{
	target.library = guard_c_library(pause, target.patched, *target.scratch, libraries_);
}

Status JumpTargets::provide(Pause &pause, const StubNeeds &needs)
{
	const Process &process = pause.process();
	JumpTarget &target = of(process);
	if (needs.clock)
		NEE_CHECK(check_tsc());
	NEE_CHECK(target.hazards.check(process, needs));
	if (!watched_.count(process.pid()))
		NEE_CHECK(janitor_.watch(process.pid()));
	watched_.insert(process.pid());
	if (needs.scratch && !target.scratch)
		target.scratch = NEE_TRY(Scratch::map(pause.mapper(), owner_));
	if (!needs.clock && !needs.ids && !needs.reads)
		return {};

	// With the guards in place first, no filter can come between this check and the stubs.
	if (!target.library) {
		pause.release();
		look_for_library(pause, target);
		StoppedProcess &stopped = *NEE_TRY(pause.hold());
		target.may_ask_ids =
			stopped.allows(arch::SYS_GETTID) && stopped.allows(arch::SYS_GETPID);
		target.may_read =
			stopped.allows(arch::SYS_PROCESS_VM_READV) && kernel_copies_memory();
	}
	if (needs.clock && !target.scratch->allows_clock())
		return fail("a jump tells the time by the TSC, which the process has given up");
	if (!needs.ids && !needs.reads)
		return {};
	const char *purpose = needs.reads ? "read memory" : "tell threads apart";
	if (!target.may_ask_ids || (needs.reads && !target.may_read) ||
	    !target.scratch->allows_system_calls())
		return fail("a jump would %s by a system call, which seccomp may forbid", purpose);
	if (target.library == CLibrary::Unguarded ||
	    (needs.reads && target.library == CLibrary::Go))
		return fail(
			"a jump would %s by a system call, and could not tell if seccomp came to forbid that",
			purpose);
	return {};
}

const Timing &JumpTargets::timing()
{
	if (!timing_)
		timing_.emplace(measure_timing(clock_));
	clock_.observe();
	return *timing_;
}

} // namespace nee

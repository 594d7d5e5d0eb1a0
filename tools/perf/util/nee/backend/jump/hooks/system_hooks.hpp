/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The hooks that stand in for a kernel's notices. They go around the system calls that bring in
 * code, fork, exec and exit, in the files that make those for a program: the C library, the
 * dynamic linker, and a program that is static or written in Go.
 */
#ifndef PERF_NEE_BACKEND_JUMP_HOOKS_SYSTEM_HOOKS_HPP
#define PERF_NEE_BACKEND_JUMP_HOOKS_SYSTEM_HOOKS_HPP

#include "nee/arch/x86_64/stubs/stub_hook.hpp"
#include "nee/backend/watch.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {

// The key of a runtime's hook is its address, which is none of these.
enum SystemKey : uint64_t {
	BEFORE_CALL = 1, // the values are its number and, if they matter, three arguments
	NEW_CODE,	 // the values are its address and length
	FORKED		 // in the child
};

// What is lost without a hook.
enum class HookRole {
	Spare, // nothing that polling does not find
	Maps,
	Execs,
	Guard // no hook is safe, since seccomp may come to forbid its system calls
};

struct SystemHook {
	uint64_t address = 0; // linked; zero if it is needed and has no place
	HookRole role{};
	arch::HookStub stub = {}; // without its mailbox and patience
	Range window = {};	  // one instruction, if it is not for a WindowFinder to choose
};

struct SystemHooks {
	std::vector<SystemHook> hooks;
	// They see the program's own system calls, and not only the dynamic linker's.
	bool cover_program = false;
};

// Whether it is one of those files. This is quick.
bool makes_system_calls(const ElfImage &elf);
SystemHooks system_hooks_for(const ElfImage &elf, const WatchOptions &options);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Changes the arguments and environment of a process that is held just after its exec, by making
 * it exec the same program again. The kernel then lays out the stack and /proc as it always does.
 * Only memory is written, so any way of holding the process will do, and the write that makes
 * the change is a single one, so it does not matter when the tool dies.
 */
#ifndef PERF_NEE_TARGET_RESTART_HPP
#define PERF_NEE_TARGET_RESTART_HPP

#include <string>
#include <vector>

#include "nee/target/process.hpp"

namespace nee {

// What exec gives a program.
struct Invocation {
	std::vector<std::string> arguments;
	std::vector<std::string> environment; // NAME=VALUE
};

// Empty if it cannot be read.
Invocation read_invocation(const Process &process);

// The process must not have run since its exec. It execs again once it is released, and if the
// kernel refuses that, it runs as it was.
Status restart_with(const Process &process, const Invocation &wanted);

} // namespace nee

#endif

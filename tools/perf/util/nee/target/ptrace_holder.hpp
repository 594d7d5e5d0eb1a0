/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Without LWFP, a launched command is held by ptrace. The tracer is a process of
 * its own, so that the command's signals never wait for the tool, and its death
 * lets everything go.
 */
#ifndef PERF_NEE_TARGET_PTRACE_HOLDER_HPP
#define PERF_NEE_TARGET_PTRACE_HOLDER_HPP

#include <atomic>

#include "nee/backend/watch.hpp"
#include "nee/target/process.hpp"

namespace nee {

// To the tool. The notice's id is the thread that is held, or zero.
struct HolderMessage {
	Notice notice{};
	bool maps_unheld; // no notice: from now on, its `pid` brings in code without any
};

// To the holder.
struct HolderRequest {
	enum class Type {
		Release,
		AddHook,
		RemoveHook
	};

	Type type{};
	pid_t tid;
	uint64_t address = 0;
	Hook::Call call = Hook::Call::None;
	int fd = -1;
};

struct HolderSetup {
	pid_t root;
	bool inherit;
	unsigned hold_ms;
	int socket;
	const std::atomic<bool> *code_awaited; // in memory shared with the tool
};

// Sends the errno of seizing the root, or zero, and then messages until the tool has gone.
void run_holder(const HolderSetup &setup);

} // namespace nee

#endif

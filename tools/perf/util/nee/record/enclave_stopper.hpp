/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Without LWFP, a sample cannot see into an enclave. So a process of its own stops
 * the enclave's threads now and then, and notes where each was. A thread is traced
 * only while it is read, and ptrace lets it go if that process dies.
 */
#ifndef PERF_NEE_RECORD_ENCLAVE_STOPPER_HPP
#define PERF_NEE_RECORD_ENCLAVE_STOPPER_HPP

#include <asm/perf_regs.h>
#include <cstdint>

namespace nee {

// In the file, it is followed by the host's stack and then by SsaReader's frames.
struct EnclaveStop {
	uint64_t time;
	uint32_t pid, tid;
	uint64_t base;
	uint32_t stack_size, frames_size;
	uint64_t host_regs[PERF_REG_X86_64_MAX];
};

struct StopperSetup {
	uint64_t rate; // stops in a second of a thread's own time
	uint64_t enclave_stack_bytes;
	uint64_t host_stack_bytes;
	int file;
	// It brings each pid to begin with, and its negation to end with it.
	int socket;
};

// The answer to a shutdown of the socket.
struct StopperTotals {
	uint64_t stops;
	uint64_t held_ns;
	char trouble[256]; // the first, or empty
};

// In a process that has all signals blocked, and no children.
void run_stopper(const StopperSetup &setup);

} // namespace nee

#endif

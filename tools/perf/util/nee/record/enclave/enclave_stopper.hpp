/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Without LWFP, a sample cannot see into an enclave. So a process of its own stops
 * the enclave's threads now and then, and notes where each was. A thread is traced
 * only while it is read, and ptrace lets it go if that process dies.
 */
#ifndef PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STOPPER_HPP
#define PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STOPPER_HPP

#include <cstdint>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/target/tracer_process.hpp"

namespace nee {

// In the file, it is followed by the host's stack and then by SsaReader's frames.
struct EnclaveStop {
	uint64_t time;
	uint32_t pid, tid;
	uint64_t base;
	uint32_t stack_size, frames_size;
	uint64_t host_regs[arch::REGISTER_SLOTS];
};

struct StopperSetup {
	uint64_t rate; // stops in a second of a thread's own time
	uint64_t enclave_stack_bytes;
	uint64_t host_stack_bytes;
	int file;
};

// The answer to a shutdown of the socket.
struct StopperTotals {
	uint64_t stops;
	uint64_t held_ns;
	char trouble[256]; // the first, or empty
};

// The main function of a TracerProcess. The tool sends it the pid of each process to sample,
// and the negated pid when that process has no enclave any more.
void run_stopper(const StopperSetup &setup, TracerLoop &loop);

} // namespace nee

#endif

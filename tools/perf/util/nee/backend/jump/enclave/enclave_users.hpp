/* SPDX-License-Identifier: GPL-2.0 */
// Who may be running an enclave's code, and where.
#ifndef PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_USERS_HPP
#define PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_USERS_HPP

#include "nee/target/stopped_process.hpp"

namespace nee {

bool is_in_enclave(const Process &process, uint64_t address);

// The threads of a stopped process that are inside an enclave, or out on one of Gramine's ocalls.
struct EnclaveThreads {
	struct Thread {
		uint64_t address = 0;				      // zero in an ocall
		std::optional<arch::RegisterValues> system_call = {}; // as in GramineThread
	};

	std::vector<Thread> threads;
	// As in StoppedProcess: those of their SSA frames, and of the frames that exception
	// handlers have copied to their stacks.
	std::vector<uint64_t> resume_points;
};

// Fails with EAGAIN if a thread is at a point where its state cannot be read.
Result<EnclaveThreads> read_enclave_threads(const Process &process, StoppedProcess &stopped);

// A fork does not copy an enclave. These are the other processes that can enter this one.
std::vector<Process> sharers_of_enclave(const Process &process, uint64_t address);

} // namespace nee

#endif

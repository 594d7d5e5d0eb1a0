/* SPDX-License-Identifier: GPL-2.0 */
// Who may be running an enclave's code, and where.
#ifndef PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_USERS_HPP
#define PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_USERS_HPP

#include "nee/target/stopped_process.hpp"

namespace nee {

bool is_in_enclave(const Process &process, uint64_t address);

// As StoppedProcess::resume_points(), for the threads that were inside an enclave: those of their
// SSA frames, and of the frames that exception handlers have copied to their stacks.
Result<std::vector<uint64_t>> resume_points_in_enclaves(const Process &process,
							StoppedProcess &stopped);

// A fork does not copy an enclave. These are the other processes that can enter this one.
std::vector<Process> sharers_of_enclave(const Process &process, uint64_t address);

} // namespace nee

#endif

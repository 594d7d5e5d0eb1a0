/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a thread of Gramine's will go on, when no SSA frame says so. Gramine runs the program's
 * signal handlers inside the enclave, and they make system calls. So a thread that is out on an
 * ocall may have been interrupted at any instruction.
 */
#ifndef PERF_NEE_ENV_SGX_GRAMINE_THREADS_HPP
#define PERF_NEE_ENV_SGX_GRAMINE_THREADS_HPP

#include "nee/env/sgx/enclave_threads.hpp"

namespace nee {

struct GramineThread {
	// The program's registers as it made the system call that it is in. After a call that
	// starts a program or a child, they stay until that makes its first.
	std::optional<arch::RegisterValues> system_call;
	// From the stack pointer of that call, and from that of the ocall.
	std::vector<std::string> stacks;
};

// The TCS of a thread with this base of GS in the host, if the thread is Gramine's.
std::optional<uint64_t> gramine_tcs(const SsaReader &reader, uint64_t host_gs_base);
// The thread must be stopped. Nothing unless that is the TCS of one of Gramine's.
std::optional<GramineThread> read_gramine_thread(const SsaReader &reader, uint64_t tcs,
						 uint64_t most_stack);

} // namespace nee

#endif

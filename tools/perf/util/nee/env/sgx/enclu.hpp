/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLU_HPP
#define PERF_NEE_ENV_SGX_ENCLU_HPP

#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

// An ENCLU in a host's code that can be an EENTER. It cannot be probed itself.
struct EnclaveGate {
	uint64_t before;    // the instruction that leads to it
	uint64_t after;	    // where an EEXIT comes back to, by custom
	bool always_enters; // or else that depends on RAX at `before`
};

// Finds those that a symbol leads to, since nothing else says where instructions start.
std::vector<EnclaveGate> find_enclave_gates(const ElfImage &elf);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLU_HPP
#define PERF_NEE_ENV_SGX_ENCLU_HPP

#include <vector>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/image/elf.hpp"

namespace nee {

struct EnclaveGates {
	// Those that a symbol or an unwind table leads to, since nothing else says where
	// instructions start.
	std::vector<EnclaveGate> known;
	bool has_others = false; // or so its bytes suggest
};

EnclaveGates find_enclave_gates(const ElfImage &elf);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLAVE_HPP
#define PERF_NEE_ENV_SGX_ENCLAVE_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/target/process.hpp"

namespace nee {

// An SGX enclave in some process, or a runtime's simulation of one.
struct Enclave : Range {
	enum class Mode {
		Debug,
		Production,
		Simulation
	};

	Mode mode{Mode::Debug};
	uint64_t threads = 0; // zero if unknown
	bool initialized = true;

	const char *mode_name() const;
};

// What the kernel knows of one process.
struct EnclaveTable {
	std::vector<Enclave> enclaves;
	uint64_t evictions = 0;
};

using EnclaveLister = std::function<Result<EnclaveTable>(pid_t tid)>;

// Why nothing can look into a production enclave, and what to do about it.
extern const char *const PRODUCTION_ENCLAVE;

bool machine_has_sgx();
bool is_enclave_device(std::string_view path);
bool maps_enclave(const Process &process);

} // namespace nee

#endif

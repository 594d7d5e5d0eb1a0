/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLAVE_MAPPINGS_HPP
#define PERF_NEE_ENV_SGX_ENCLAVE_MAPPINGS_HPP

#include <map>
#include <vector>

#include "nee/env/sgx/enclave.hpp"

namespace nee {

// Works out a process's enclaves on a kernel that does not list them, from the
// mappings of the driver and from what debug access can read there.
class EnclaveMappings {
public:
	// An enclave grows from one call to the next while its runtime maps it.
	std::vector<Enclave> survey(const Process &process);

private:
	// What was read in one mapping. It is not read again, since that takes EPC.
	struct Contents {
		bool readable = false;
		std::vector<uint64_t> bases; // of the enclave, by each TCS that it holds
	};

	Contents examine(const Process &process, const Mapping &mapping);
	void refresh(const Process &process);

	std::map<std::pair<uint64_t, uint64_t>, Contents> known_; // by start and end
	uint64_t pages_tried_ = 0;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLAVES_HPP
#define PERF_NEE_ENV_SGX_ENCLAVES_HPP

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nee/env/sgx/debugger_lists.hpp"
#include "nee/env/sgx/enclave_search.hpp"

namespace nee {

// What the enclaves of all processes share.
struct EnclaveSetup {
	// An enclave that has been seen, whether or not it is still there.
	struct Sighting : Enclave {
		bool has_image = false; // beyond that of a library OS's loader
	};

	EnclaveLister list; // without one, they are worked out from the mappings
	bool names_wanted = true;
	std::vector<std::shared_ptr<Sighting>> sightings;
	std::map<std::shared_ptr<const ElfImage>, std::vector<ListHead>> list_heads;

	// One for each enclave whose code has had no names.
	std::vector<std::string> warnings() const;
	bool has_debug_enclave(const Process &process) const;
};

// The ELF images in a process's enclaves: those of `images` that are there, and
// those that its runtime lists. It must be refreshed after the mapped files.
std::unique_ptr<Environment> follow_enclaves(std::shared_ptr<EnclaveSetup> setup,
					     std::shared_ptr<const RuntimeSetup> runtimes,
					     std::vector<PatternRef> images);

} // namespace nee

#endif

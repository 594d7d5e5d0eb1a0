/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_ENCLAVE_LISTING_HPP
#define PERF_NEE_OUTPUT_ENCLAVE_LISTING_HPP

#include <string>
#include <vector>

#include "nee/env/sgx/enclave.hpp"

namespace nee {

// An enclave, as perf nee list shows it.
struct EnclaveListing {
	Enclave enclave{};
	std::vector<std::string> images;

	std::string text() const;
	std::string json() const;
};

} // namespace nee

#endif

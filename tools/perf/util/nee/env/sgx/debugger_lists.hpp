/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_DEBUGGER_LISTS_HPP
#define PERF_NEE_ENV_SGX_DEBUGGER_LISTS_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/env/sgx/enclave.hpp"

// The lists of loaded images that enclave runtimes keep for debuggers, in the
// host's memory. The target can put anything there, at any moment.

namespace nee {

enum class EnclaveSdk {
	OpenEnclave,
	IntelSdk,
	Gramine
};

// The variable that points to a list's first node.
struct ListHead {
	EnclaveSdk runtime{};
	uint64_t address;
};

struct ListedImage {
	uint64_t bias;
	Range path; // where its text is; a NUL can end it sooner
	// The enclave, if the image is the main one of a simulation. Its size may be zero.
	std::optional<Enclave> simulation;
};

struct DebuggerList {
	std::vector<ListedImage> images;
	bool too_long = false;
};

// At the addresses they were linked at.
std::vector<ListHead> find_list_heads(const ElfImage &elf);
void read_debugger_list(const Process &process, const ListHead &head, DebuggerList &list);
std::string read_path(const Process &process, const ListedImage &image);
// The size that Intel's SDK has signed an image's enclave for; or zero.
uint64_t signed_size(const ElfImage &elf);

} // namespace nee

#endif

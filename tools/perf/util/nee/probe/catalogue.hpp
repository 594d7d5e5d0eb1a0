/* SPDX-License-Identifier: GPL-2.0 */
/* What can be probed in some code: the rows of perf nee list and perf nee usdt. */
#ifndef PERF_NEE_PROBE_CATALOGUE_HPP
#define PERF_NEE_PROBE_CATALOGUE_HPP

#include <optional>
#include <string>
#include <vector>

#include "nee/env/process_code.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// One ELF image, or all the generated code of one source. The names last as long as its units.
struct ImageListing {
	const CodeSource *source;
	Range range{};
	std::vector<Symbol> symbols;
};

// In address order. A pattern is a name, a part of one or a glob, and leaves out the images in
// which it matches nothing.
std::vector<ImageListing> list_images(const std::vector<CodeRef> &units,
				      const std::optional<std::string> &pattern);

struct EnclaveListing {
	Enclave enclave{};
	std::vector<std::string> images;
};

std::vector<EnclaveListing> list_enclaves(const ProcessCode &code, const EnvironmentSetup &setup);

struct UsdtSite {
	struct Argument {
		Field field{};
		std::string operand; // as the note has it
	};

	std::string provider;
	std::string name;
	uint64_t address = 0;
	uint64_t semaphore = 0;			 // its address; zero if there is none
	std::optional<uint16_t> semaphore_count; // in a live process
	std::vector<Argument> arguments;
};

// The sites of one ELF image, by name and then by address.
struct UsdtListing {
	const CodeSource *source;
	std::vector<UsdtSite> sites;
};

// A pattern is what -e takes, or any part of PROVIDER:NAME. `process` is null for a file. Notes
// that cannot be read are added to `problems`.
std::vector<UsdtListing> list_usdt_sites(const std::vector<CodeRef> &units, const Process *process,
					 std::string_view pattern,
					 std::vector<std::string> &problems);

} // namespace nee

#endif

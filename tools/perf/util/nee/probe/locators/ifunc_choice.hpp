/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which implementation of an IFUNC a process has chosen. The dynamic linker writes it into the
 * slots through which the function is called, so it is known only once one has been relocated.
 */
#ifndef PERF_NEE_PROBE_LOCATORS_IFUNC_CHOICE_HPP
#define PERF_NEE_PROBE_LOCATORS_IFUNC_CHOICE_HPP

#include <map>
#include <unordered_map>

#include "nee/env/process_code.hpp"
#include "nee/image/named_functions.hpp"

namespace nee {

// The slots through which files call functions of other files, read as they are needed.
class Imports {
public:
	// As linked.
	std::vector<uint64_t> slots_for(const std::shared_ptr<const ElfImage> &elf,
					std::string_view name);

private:
	std::map<std::shared_ptr<const ElfImage>,
		 std::unordered_multimap<std::string_view, uint64_t>>
		files_;
};

// An address in the process. `unit` holds the IFUNC, whose symbol is `name`.
std::optional<uint64_t> chosen_implementation(const ProcessCode &code, const CodeUnit &unit,
					      std::string_view name, const Ifunc &ifunc,
					      Imports &imports);

} // namespace nee

#endif

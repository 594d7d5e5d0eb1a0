/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_FUNCTION_DIES_HPP
#define PERF_NEE_IMAGE_DWARF_FUNCTION_DIES_HPP

#include <elfutils/libdw.h>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

namespace nee {

// Visits the functions of a unit, and is told the namespaces and classes around each, as in
// "ns::box::". With `nested`, it visits those within other functions too.
void for_each_function(Dwarf_Die unit, bool nested,
		       const std::function<void(Dwarf_Die, const std::string &scope)> &visit);

// The die that the clones and inlined copies of a function all refer to.
Dwarf_Die abstract_instance_of(Dwarf_Die function);
// Where a function or an inlined copy is entered; zero if it has no code, or a linker dropped it.
uint64_t entry_address_of(Dwarf_Die function);
// Null if it has none, as in C, and in g++'s functions with internal linkage.
const char *linkage_name_of(Dwarf_Die function);

// Names functions for a NamePattern.
class FunctionNames {
public:
	// Its linkage name, or else its name with the namespaces and classes around it.
	std::string of(Dwarf_Die function);

private:
	// For each unit that was asked about, the scopes of those that have no linkage name.
	std::map<const Dwarf_CU *, std::unordered_map<const void *, std::string>> scopes_;
};

} // namespace nee

#endif

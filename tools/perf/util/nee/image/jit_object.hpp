/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_JIT_OBJECT_HPP
#define PERF_NEE_IMAGE_JIT_OBJECT_HPP

#include <string>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

struct JitFunction : Range {
	std::string name;
	std::string code = {}; // before relocation; empty if the object does not hold it
};

// The functions in an ELF object that a runtime made for a debugger. Its sections
// have the addresses that they have in the process.
Result<std::vector<JitFunction>> functions_in_object(std::string bytes);

} // namespace nee

#endif

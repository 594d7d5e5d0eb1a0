/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_PARAMETERS_HPP
#define PERF_NEE_IMAGE_DWARF_PARAMETERS_HPP

#include <map>
#include <memory>

#include "nee/expr/operand.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// Finds the parameters and results of functions in DWARF, which it reads as needed.
// The members of a small struct are operands of their own, such as "point.x".
//
// `elf` may be null. `function` and `address` are as in a process where the file is
// `bias` from where it was linked. A function without DWARF has no operands.
class Parameters {
public:
	Parameters();
	~Parameters();

	// At the instruction at `address`, before it runs.
	Operands at(const std::shared_ptr<const ElfImage> &elf, uint64_t bias,
		    const Symbol &function, uint64_t address);
	// "retval", at any of the function's return instructions.
	Operands result(const std::shared_ptr<const ElfImage> &elf, uint64_t bias,
			const Symbol &function);

private:
	class File;

	File &file_for(const std::shared_ptr<const ElfImage> &elf);

	std::map<const ElfImage *, std::unique_ptr<File>> files_;
};

} // namespace nee

#endif

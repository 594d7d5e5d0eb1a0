/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_USDT_USDT_HPP
#define PERF_NEE_IMAGE_USDT_USDT_HPP

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nee/expr/operand.hpp"
#include "nee/image/elf.hpp"
#include "nee/image/linked_symbols.hpp"

namespace nee {

// One site of a USDT probe. Add the load bias to its addresses.
struct UsdtNote {
	std::string provider;
	std::string name;
	std::string full_name; // PROVIDER:NAME
	std::string arguments; // as the compiler wrote them
	uint64_t address = 0;
	uint64_t semaphore = 0; // zero if there is none
};

// What a file's .note.stapsdt says.
class UsdtProbes {
public:
	explicit UsdtProbes(std::shared_ptr<const ElfImage> image);

	// In the file's order. A name repeats where its function was inlined.
	const std::vector<UsdtNote> &notes() const { return notes_; }
	// The file, the place and the cause, for the first few notes that were left out.
	const std::vector<std::string> &problems() const { return problems_; }

	// arg1 and so on, for a copy of the file that is `bias` above its linked address.
	Operands operands(const UsdtNote &note, uint64_t bias) const;

private:
	// False if the file has no section for them.
	bool read_notes(const ElfImage &file);

	std::shared_ptr<const ElfImage> image_;
	LinkedSymbols symbols_;
	std::vector<UsdtNote> notes_;
	std::vector<std::string> problems_;
};

} // namespace nee

#endif

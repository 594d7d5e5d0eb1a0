/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_LINKED_SYMBOLS_HPP
#define PERF_NEE_IMAGE_LINKED_SYMBOLS_HPP

#include <optional>
#include <string_view>
#include <unordered_map>

#include "nee/image/dwarf/static_symbols.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// Resolves a symbol in an assembler operand, such as a USDT argument, as the linker would have.
class LinkedSymbols {
public:
	explicit LinkedSymbols(const ElfImage &image) : image_(image) {}

	// NAME, NAME@tpoff or NAME@dtpoff, as the code at the linked address `user` means it,
	// in a copy of the file that is `bias` above where it was linked.
	Result<uint64_t> resolve(std::string_view symbol, uint64_t user, uint64_t bias) const;

private:
	Result<uint64_t> value_of(std::string_view name, uint64_t user) const;

	const ElfImage &image_;
	// Filled at the first use. A name that has several values has none here.
	mutable std::unordered_map<std::string_view, std::optional<uint64_t>> values_;
	mutable std::optional<StaticSymbols> statics_;
};

} // namespace nee

#endif

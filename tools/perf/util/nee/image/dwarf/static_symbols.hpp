/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_STATIC_SYMBOLS_HPP
#define PERF_NEE_IMAGE_DWARF_STATIC_SYMBOLS_HPP

#include <map>
#include <optional>
#include <string_view>

#include "nee/image/elf.hpp"

namespace nee {

// Tells apart the symbols of one name, by the source file that each belongs to.
class StaticSymbols {
public:
	// The image must outlive this.
	explicit StaticSymbols(const ElfImage &image);

	// The value of the name in the source file that the code at `address` came from.
	// That file is known for a static function, and with DWARF for any.
	std::optional<uint64_t> seen_from(uint64_t address, std::string_view name) const;

private:
	// The index of an STT_FILE symbol, which the file's local symbols follow.
	using Source = int;
	static constexpr Source GLOBAL = 0, UNKNOWN = -1;

	struct Code {
		uint64_t end;
		Source source{};
	};

	void read_symbols(Elf *elf);
	void read_units(const DebugInfo &debug_info);

	std::map<std::pair<Source, std::string_view>, uint64_t> values_;
	std::map<std::string_view, Source> sources_; // by base name; UNKNOWN if it repeats
	std::map<uint64_t, Code> functions_, units_; // by their start
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_FLOW_SLOTS_HPP
#define PERF_NEE_IMAGE_FLOW_SLOTS_HPP

#include <functional>
#include <string_view>

#include "nee/image/elf.hpp"

namespace nee {

// A word that the dynamic linker fills with an address.
struct Slot {
	enum class Kind {
		Pointer,  // to `value`
		Resolved, // to what the IFUNC resolver at `value` returns
		Import	  // to the symbol `name`
	};

	Kind kind{};
	uint64_t address;
	uint64_t value;
	std::string_view name;
	bool is_function = false; // of an import
};

void for_each_slot(const ElfImage &elf, const std::function<void(const Slot &)> &visit);

} // namespace nee

#endif

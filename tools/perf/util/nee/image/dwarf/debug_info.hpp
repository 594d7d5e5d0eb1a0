/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_DEBUG_INFO_HPP
#define PERF_NEE_IMAGE_DWARF_DEBUG_INFO_HPP

#include <elfutils/libdw.h>
#include <memory>
#include <optional>
#include <vector>

#include "nee/image/debug_files.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// All the DWARF of one image, wherever it is kept: in the file or its debug file, compressed or
// not, and in the files that dwz and -gsplit-dwarf move parts of it to. It comes from
// ElfImage::debug_info(), and its dies live as long as that image. Addresses are as linked.
class DebugInfo {
public:
	// Null if the image has no DWARF that can be read.
	static std::unique_ptr<DebugInfo> read(const ElfImage &image, Complain complain);
	~DebugInfo();

	Dwarf *handle() const;
	// The die of each compilation unit, with the split unit in place of its skeleton. This
	// opens every .dwo file. dwz's partial units, which hold no code, are left out.
	const std::vector<Dwarf_Die> &units() const;
	// These open only the unit that they need.
	std::optional<Dwarf_Die> unit_at(uint64_t address) const;
	// The function whose own code has the address, and not one that is inlined there.
	std::optional<Dwarf_Die> function_at(uint64_t address) const;
	// The call frame information, from .eh_frame or .debug_frame, that has the address; or
	// null.
	Dwarf_CFI *frames_at(uint64_t address) const;

private:
	struct Parts;

	explicit DebugInfo(std::unique_ptr<Parts> parts);

	std::unique_ptr<Parts> parts_;
};

} // namespace nee

#endif

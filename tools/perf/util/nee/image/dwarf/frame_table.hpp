/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_FRAME_TABLE_HPP
#define PERF_NEE_IMAGE_DWARF_FRAME_TABLE_HPP

#include <optional>
#include <vector>

#include "nee/image/elf.hpp"

struct Dwarf_CFI_s;

namespace nee {

// Whether a function has anything on the stack besides its return address.
enum class FrameState {
	Unknown,
	Standing,
	Gone
};

// How a function's caller is found, at some instruction of it.
enum class CallerRule {
	Unknown,      // .eh_frame does not cover the instruction
	FramePointer, // in the frame record that the frame pointer points to
	Signal,	      // in a signal frame
	Outermost,    // there is no caller
	Other
};

// What .eh_frame says of an image's functions, which stripping leaves alone.
class FrameTable {
public:
	explicit FrameTable(const ElfImage &elf);
	FrameTable(const FrameTable &) = delete;
	FrameTable &operator=(const FrameTable &) = delete;
	~FrameTable();

	// The function, or the separate part of one, that holds the address.
	std::optional<Range> part_at(uint64_t address) const;
	// Where the unwinder can resume that part, for a catch or a destructor.
	std::vector<uint64_t> landing_pads(uint64_t address) const;
	FrameState frame_at(uint64_t address) const;
	CallerRule caller_rule_at(uint64_t address) const;
	// Whether the function that holds the address sets up a frame and never takes it down.
	bool never_returns(uint64_t address) const;

private:
	struct Entry : Range {
		uint64_t exception_table;
	};

	std::vector<Entry> read_entries() const;
	const Entry *entry_at(uint64_t address) const;

	const ElfImage &elf_;
	Dwarf_CFI_s *rules_;
	mutable std::optional<std::vector<Entry>> entries_; // by address; read on first use
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a walk through machine code needs to know besides the instructions: the bytes, where
 * functions start and end, the unwind rules, and what the dynamic linker puts in each slot. A file
 * has all of these, and generated code only its bytes.
 */
#ifndef PERF_NEE_IMAGE_FLOW_CODE_MAP_HPP
#define PERF_NEE_IMAGE_FLOW_CODE_MAP_HPP

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/image/dwarf/frame_table.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// A function, or a piece that the compiler has split from one.
struct CodePart : Range {
	std::string_view name; // empty if only .eh_frame knows of it

	bool is_cold() const;
};

class CodeMap {
public:
	virtual ~CodeMap() = default;

	// Shorter than the range if part of it cannot be read.
	virtual std::string read(const Range &range) const = 0;
	// A pointer, as it is once relocated.
	virtual std::optional<uint64_t> pointer_at(uint64_t address) const;
	virtual std::optional<CodePart> part_at(uint64_t) const { return std::nullopt; }
	virtual FrameState frame_at(uint64_t) const { return FrameState::Unknown; }
	virtual std::vector<uint64_t> landing_pads(uint64_t) const { return {}; }
	// The function that the dynamic linker puts in this slot; or empty.
	virtual std::string_view import_at(uint64_t) const { return {}; }
	// Whether the address is in compiled Go that keeps its goroutine in a register (1.17 on).
	virtual bool is_go(uint64_t) const { return false; }
	// Whether it is linked at a fixed address, so that a constant can be a pointer.
	virtual bool is_fixed() const { return false; }
	// Generated code has entries that no jump leads to, which only its runtime knows.
	virtual bool is_generated() const = 0;
};

// At linked addresses. The image must outlive it.
std::unique_ptr<CodeMap> map_image(const ElfImage &elf);
std::unique_ptr<CodeMap> map_generated_code(std::function<std::string(const Range &)> read);

} // namespace nee

#endif

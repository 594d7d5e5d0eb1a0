/* SPDX-License-Identifier: GPL-2.0 */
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

// What is known of some code without decoding it. By default, only its bytes.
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
	// Whether it is Go's, of 1.17 or later, and so has its goroutine in %r14.
	virtual bool is_go(uint64_t) const { return false; }
	// Whether it is linked at a fixed address, so that a constant can be a pointer.
	virtual bool is_fixed() const { return false; }
	// A runtime enters its code at places that only its own tables know.
	virtual bool is_generated() const = 0;
};

// At linked addresses. The image must outlive it.
std::unique_ptr<CodeMap> map_image(const ElfImage &elf);
std::unique_ptr<CodeMap> map_generated_code(std::function<std::string(const Range &)> read);

} // namespace nee

#endif

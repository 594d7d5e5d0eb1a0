// SPDX-License-Identifier: GPL-2.0
/*
 * V8 frees compiled JavaScript without notice, and gives its memory to other code,
 * which its map need not list. The heap itself tells what is there now:
 *
 *   InstructionStream (executable)        Code
 *     map                                   map
 *     code  ------------------------------> ...
 *     ...                                   instruction_start --.
 *     instructions  <-------------------------------------------'
 *                                           flags, with the tier
 *                                           instruction_size
 *
 * Memory is allocated upwards, so whatever comes to cover a function's instructions
 * has first overwritten its header, or has a header of its own in the same place.
 * A function that is garbage, but still whole, passes, and is harmless to write to.
 */
#include "nee/env/runtimes/v8/v8_heap.hpp"

#include <array>
#include <map>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr uint64_t POINTER_TAG = 1;
constexpr uint64_t STREAM_CODE = 8; // the field after the map

// node 20 exports no offset for these fields of a Code.
constexpr uint64_t NODE20_STREAM_HEADER = 16;
constexpr uint64_t NODE20_INSTRUCTIONS = 40, NODE20_FLAGS = 48, NODE20_SIZE = 56;

} // namespace

V8Heap::V8Heap(const ProcessCode &code)
{
	// V8 maps its builtins a second time. That smaller copy of the file has no data.
	for (const CodeRef &image : code.images()) {
		if ((!image_ || image->size() > image_->size()) &&
		    address_of(*image, "v8dbg_HeapObjectTag"))
			image_ = image;
	}
	if (!image_)
		return;
	std::map<std::string_view, uint64_t> addresses;
	for_each_symbol(*image_, [&](const Symbol &symbol) {
		if (std::string_view name = symbol.name; consume(name, "v8dbg_"))
			addresses[name] = symbol.address;
	});
	// Zero, which none of them is, if it is missing.
	const auto constant = [&](std::string_view name) -> uint64_t {
		return value_at<uint32_t>(code.process(), addresses[name]).value_or(0);
	};

	map_type_ = constant("class_Map__instance_type__uint16_t");
	bytecode_start_ = constant("class_BytecodeArray__data__uintptr_t");
	stream_type_ = constant("type_InstructionStream__INSTRUCTION_STREAM_TYPE");
	stream_instructions_ = constant("class_InstructionStream__instruction_start__uintptr_t");
	code_type_ = constant("type_Code__CODE_TYPE");
	code_instructions_ = constant("class_Code__instruction_start__Address");
	code_size_ = constant("class_Code__instruction_size__int");
	code_flags_ = constant("class_Code__flags__uint32_t");
	kind_mask_ = constant("CodeKindFieldMask");
	baseline_kind_ = constant("CodeKindBaseline");
	if (!code_flags_ && stream_instructions_ == NODE20_STREAM_HEADER) {
		code_instructions_ = NODE20_INSTRUCTIONS;
		code_flags_ = NODE20_FLAGS;
		code_size_ = NODE20_SIZE;
	}
	// Before node 20, the Code is itself the header of its instructions.
	if (!stream_type_)
		code_instructions_ = constant("class_Code__instruction_start__uintptr_t");
	known_ = constant("TaggedSize") == sizeof(uint64_t) && !constant("CodeKindFieldShift") &&
		 map_type_ && bytecode_start_ && code_type_ && code_instructions_ && code_size_ &&
		 code_flags_ && kind_mask_ && baseline_kind_;
}

bool V8Heap::has_type(const Process &process, uint64_t object, uint64_t type) const
{
	const uint64_t map = word_at(process, object);
	return (map & POINTER_TAG) &&
	       value_at<uint16_t>(process, map - POINTER_TAG + map_type_) == type;
}

bool V8Heap::holds_code(const Process &process, const Range &instructions, V8Name::Kind tier) const
{
	uint64_t code = instructions.start - code_instructions_;
	if (stream_type_) {
		const uint64_t stream = instructions.start - stream_instructions_;
		code = word_at(process, stream + STREAM_CODE) - POINTER_TAG;
		if (!has_type(process, stream, stream_type_) ||
		    word_at(process, code + code_instructions_) != instructions.start)
			return false;
	}
	if (!has_type(process, code, code_type_) ||
	    value_at<uint32_t>(process, code + code_size_) != instructions.size())
		return false;

	// The optimising compilers' kinds follow Sparkplug's, and all others precede it.
	const uint64_t kind =
		value_at<uint32_t>(process, code + code_flags_).value_or(0) & kind_mask_;
	return (kind == baseline_kind_) == (tier == V8Name::Kind::Baseline) &&
	       (kind > baseline_kind_) == (tier == V8Name::Kind::Optimised);
}

// Such a function starts with SwitchOnGeneratorState REGISTER, [0], [CASES]. Opcodes
// change between versions, but that one is among the last, and no other of those
// that can come first takes a local register, which is negative, and then a zero.
bool V8Heap::is_resumable(const Process &process, uint64_t bytecode) const
{
	constexpr uint8_t WIDE_PREFIX = 0, FIRST_LATE_OPCODE = 0xa0, NEGATIVE = 0x80;
	const auto bytes =
		value_at<std::array<uint8_t, 6>>(process, bytecode - POINTER_TAG + bytecode_start_);
	if (!bytes)
		return false;
	const std::array<uint8_t, 6> &at = *bytes;
	if (at[0] == WIDE_PREFIX)
		return at[1] >= FIRST_LATE_OPCODE && at[3] >= NEGATIVE && !at[4] && !at[5];
	return at[0] >= FIRST_LATE_OPCODE && at[1] >= NEGATIVE && !at[2] && at[3];
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * V8 frees compiled JavaScript without notice, and gives its memory to other code,
 * which its map need not list. The heap itself tells what is there now:
 *
 *   InstructionStream (executable)        Code
 *     map                                   map
 *     code  ------------------------------> bytecode, or deoptimisation data
 *     ...                                   instruction_start --.
 *     instructions  <-------------------------------------------'
 *                                           flags, with the tier
 *                                           instruction_size
 *
 * Memory is allocated upwards, so whatever comes to cover a function's instructions
 * has first overwritten its header, or has a header of its own in the same place.
 * A function that is garbage, but still whole, passes, and is harmless to write to.
 *
 * Optimised code names its function in its deoptimisation data. Sparkplug's code names
 * only its bytecode, and nothing leads from bytecode back to the function.
 */
#include "nee/env/runtimes/v8/v8_heap.hpp"

#include <algorithm>

#include "nee/base/utf16.hpp"

namespace nee {
namespace {

using namespace v8;

constexpr uint64_t WORD = sizeof(uint64_t), WEAK_TAG = 2;
constexpr uint64_t FIRST_FIELD = 8; // the one after the map
constexpr uint64_t ARRAY_LENGTH = 8, ARRAY_BODY = 16, ODDBALL_KIND = 40;
constexpr uint32_t UNCACHED_EXTERNAL = 16; // a string that has no pointer to its characters
constexpr uint64_t MAX_ARRAY_BYTES = 16 << 20, MAX_CODE_BYTES = 4 << 20;
constexpr uint32_t REGEXP_KIND = 3;
constexpr int MAX_STRING_PARTS = 64;

} // namespace

uint64_t V8Roots::map_for(uint32_t type) const
{
	for (const auto &[map, its_type] : types) {
		if (its_type == type)
			return map;
	}
	return 0;
}

uint64_t V8Heap::field(uint64_t pointer, uint64_t offset) const
{
	return is_pointer(pointer) ? word_at(process_, pointer - POINTER_TAG + offset) : 0;
}

std::string V8Heap::bytes(uint64_t pointer, uint64_t offset, uint64_t size) const
{
	const uint64_t start = pointer - POINTER_TAG + offset;
	return start + size > start ? process_.read({start, start + size}) : std::string();
}

std::optional<uint32_t> V8Heap::type_of_map(uint64_t map) const
{
	if (!is_pointer(map))
		return std::nullopt;
	const auto [entry, added] = types_.try_emplace(map);
	if (added)
		entry->second = value_at<uint16_t>(process_, map - POINTER_TAG + layout_.map_type);
	return entry->second;
}

std::optional<V8Object> V8Heap::object(uint64_t pointer) const
{
	V8Object found{pointer};
	if (!is_pointer(pointer))
		return std::nullopt;
	bytes(pointer, 0, found.bytes.size()).copy(found.bytes.data(), found.bytes.size());
	const auto type = type_of_map(found.field(0));
	found.type = type.value_or(0);
	return type ? std::optional(found) : std::nullopt;
}

std::optional<V8Object> V8Heap::object(uint64_t pointer, uint32_t type) const
{
	const auto found = object(pointer);
	return found && found->type == type ? found : std::nullopt;
}

uint64_t V8Heap::element(const V8Object &array, uint64_t index) const
{
	const uint64_t offset = ARRAY_BODY + index * WORD;
	if (int64_t(index) < 0 || int64_t(index) >= array.smi(ARRAY_LENGTH))
		return 0;
	return ~WEAK_TAG &
	       (offset < array.bytes.size() ? array.field(offset) : field(array.pointer, offset));
}

std::optional<std::string> V8Heap::byte_array(uint64_t pointer) const
{
	const auto array = object(pointer);
	if (!array || array->field<uint32_t>(ARRAY_LENGTH) ||
	    uint64_t(array->smi(ARRAY_LENGTH)) > MAX_ARRAY_BYTES)
		return std::nullopt;
	const size_t size = array->smi(ARRAY_LENGTH);
	std::string contents = bytes(pointer, ARRAY_BODY, size);
	return contents.size() == size ? std::optional(std::move(contents)) : std::nullopt;
}

// Appends that part of a string, and spends one of the budget for each object.
bool V8Heap::append(uint64_t pointer, Range part, int &budget, std::u16string &text) const
{
	if (part.start >= part.end)
		return true;
	const auto string = object(pointer);
	if (--budget < 0 || !string || string->type >= FIRST_NON_STRING ||
	    part.end > string->field<uint32_t>(STRING_LENGTH))
		return false;
	const uint64_t first = string->field(STRING_BODY), second = string->field(STRING_SECOND);
	const uint32_t shape = string->type & SHAPE_MASK;

	if (shape == ROPE) {
		const uint64_t cut = field(first, STRING_LENGTH) & UINT32_MAX;
		return append(first, {part.start, std::min(part.end, cut)}, budget, text) &&
		       append(second,
			      {std::max(part.start, cut) - cut, std::max(part.end, cut) - cut},
			      budget, text);
	}
	if (shape & INDIRECT) {
		const uint64_t skip = shape == SLICE ? second >> SMI_SHIFT : 0;
		return append(first, {part.start + skip, part.end + skip}, budget, text);
	}
	if (shape == EXTERNAL && (string->type & UNCACHED_EXTERNAL))
		return false;
	const bool one_byte = string->type & ONE_BYTE;
	const uint64_t start = shape == EXTERNAL ? second : pointer - POINTER_TAG + STRING_BODY;
	const std::u16string units = code_units(
		bytes(start + POINTER_TAG, part.start << !one_byte, part.size() << !one_byte),
		one_byte);
	text += units;
	return units.size() == part.size();
}

std::optional<std::u16string> V8Heap::string(uint64_t pointer, uint64_t most) const
{
	const auto whole = object(pointer);
	const uint64_t length = whole ? whole->field<uint32_t>(STRING_LENGTH) : 0;
	std::u16string text;
	int budget = MAX_STRING_PARTS;
	if (!whole || whole->type >= FIRST_NON_STRING || length > most ||
	    !append(pointer, {0, length}, budget, text))
		return std::nullopt;
	return text;
}

std::optional<V8Code> V8Heap::code_at(uint64_t start) const
{
	// Before node 20, the Code is itself the header of its instructions.
	uint64_t pointer = start - layout_.code_start + POINTER_TAG;
	if (layout_.types.stream) {
		const auto stream =
			object(start - layout_.stream_header + POINTER_TAG, layout_.types.stream);
		pointer = stream ? stream->field(FIRST_FIELD) : 0;
	}
	const auto code = object(pointer, layout_.types.code);
	if (!code || (layout_.types.stream && code->field(layout_.code_start) != start))
		return std::nullopt;

	// Maglev's kind and then TurboFan's follow Sparkplug's, and all others precede it.
	const uint32_t kind = code->field<uint32_t>(layout_.code_flags) & layout_.kind_mask;
	return V8Code{{start, start + code->field<uint32_t>(layout_.code_size)},
		      kind > layout_.baseline_kind    ? V8Name::Kind::Optimised
		      : kind == layout_.baseline_kind ? V8Name::Kind::Baseline
						      : V8Name::Kind::Other,
		      kind == layout_.baseline_kind + 1,
		      kind == REGEXP_KIND,
		      *code};
}

std::vector<uint64_t> V8Heap::code_starts(const Range &memory) const
{
	const std::string contents = process_.read(memory);
	std::vector<uint64_t> starts;

	for (uint64_t at = CODE_ALIGNMENT - layout_.stream_header; at + 2 * WORD <= contents.size();
	     at += CODE_ALIGNMENT) {
		// Instructions seldom look like two addresses, so few maps are read in vain.
		const auto [map, code] = *value_in<std::array<uint64_t, 2>>(contents, at);
		if (is_pointer(code) && !((map | code) >> 47) &&
		    type_of_map(map) == layout_.types.stream)
			starts.push_back(memory.start + at + layout_.stream_header);
	}
	return starts;
}

// The nearest header before the address is the only one that can be its own.
std::optional<V8Code> V8Heap::code_holding(uint64_t address) const
{
	uint64_t end = address & -CODE_ALIGNMENT;

	// No read crosses into an earlier page of the heap, whose end may be unmapped.
	for (uint64_t size = PAGE_BYTES; end > HEAP_PAGE_BYTES && address - end < MAX_CODE_BYTES;
	     size *= 2) {
		const uint64_t start =
			std::max(end - std::min(end, size), (end - 1) & -HEAP_PAGE_BYTES);
		std::vector<uint64_t> starts = code_starts({start, end});
		if (!starts.empty()) {
			const auto code = code_at(starts.back());
			return code && code->holds(address) ? code : std::nullopt;
		}
		end = start;
	}
	return std::nullopt;
}

V8Roots V8Heap::roots(const V8Code &code) const
{
	const uint64_t own_map = code.object.field(0), map_of_maps = field(own_map, 0);
	const uint64_t start = own_map & -HEAP_PAGE_BYTES;
	const std::string page = process_.read({start, start + HEAP_PAGE_BYTES});
	V8Roots roots{};

	for (uint64_t at = 0; at + WORD <= page.size(); at += WORD) {
		const uint64_t pointer = start + at + POINTER_TAG;
		const auto type = value_in<uint16_t>(page, at + layout_.map_type);
		if (type && value_in<uint64_t>(page, at) == map_of_maps)
			roots.types[pointer] = *type;
	}
	const std::pair<const char *, uint64_t> kinds[] = {
		{"false", 0}, {"true", 1}, {"null", 3}, {"undefined", layout_.undefined_kind}};
	for (uint64_t at = 0; at + WORD <= page.size(); at += WORD) {
		const auto map = roots.types.find(*value_in<uint64_t>(page, at));
		if (map == roots.types.end() || map->second != layout_.types.oddball)
			continue;
		for (const auto &[word, kind] : kinds) {
			if (value_in<uint64_t>(page, at + ODDBALL_KIND) == kind << SMI_SHIFT)
				roots.constants.emplace(word, start + at + POINTER_TAG);
		}
	}
	return roots;
}

// Bytecode is wrapped if its function has a copy of the interpreter's entry.
uint64_t V8Heap::unwrap_bytecode(uint64_t pointer) const
{
	const auto data = object(pointer);
	if (data && data->type == layout_.types.interpreter_data)
		return data->field(FIRST_FIELD);
	return data && data->type == layout_.types.bytecode ? pointer : 0;
}

uint64_t V8Heap::bytecode_of(const V8Object &shared) const
{
	const auto data = object(shared.field(FIRST_FIELD));
	if (data && data->type == layout_.types.code)
		return unwrap_bytecode(data->field(layout_.release->code_data));
	return !data				      ? 0
	       : data->type == layout_.types.bytecode ? data->pointer
						      : unwrap_bytecode(data->pointer);
}

uint64_t V8Heap::bytecode_of(const V8Code &baseline) const
{
	return unwrap_bytecode(baseline.object.field(layout_.release->code_data));
}

std::optional<V8Object> V8Heap::deoptimisation_data(const V8Code &optimised) const
{
	return object(optimised.object.field(layout_.release->code_data));
}

uint64_t V8Heap::shared_of(const V8Code &optimised) const
{
	const auto data = deoptimisation_data(optimised);
	const uint64_t pointer = data ? element(*data, layout_.own_function) : 0;
	return layout_.types.shared_wrapper ? field(pointer, FIRST_FIELD) : pointer;
}

bool V8Heap::is_deoptimised(const V8Code &code) const
{
	return code.tier == V8Name::Kind::Optimised &&
	       (code.object.field(layout_.code_flags) >> layout_.release->deoptimised_bit & 1);
}

bool V8Heap::is_for_loop(const V8Code &code) const
{
	const auto data =
		code.tier == V8Name::Kind::Optimised ? deoptimisation_data(code) : std::nullopt;
	if (!data)
		return false;
	// It is -1 in other code.
	const uint64_t offset = field(data->pointer, ARRAY_BODY + layout_.osr_offset * WORD);
	return !uint32_t(offset) && int64_t(offset) > 0;
}

// Such a function starts with SwitchOnGeneratorState REGISTER, [0], [CASES]. Opcodes
// change between versions, but that one is among the last, and no other of those
// that can come first takes a local register, which is negative, and then a zero.
bool V8Heap::is_resumable(uint64_t bytecode) const
{
	constexpr uint8_t WIDE_PREFIX = 0, FIRST_LATE_OPCODE = 0xa0, NEGATIVE = 0x80;
	const auto start = value_at<std::array<uint8_t, 6>>(
		process_, bytecode - POINTER_TAG + layout_.bytecode_start);
	if (!start)
		return false;
	const std::array<uint8_t, 6> &at = *start;
	if (at[0] == WIDE_PREFIX)
		return at[1] >= FIRST_LATE_OPCODE && at[3] >= NEGATIVE && !at[4] && !at[5];
	return at[0] >= FIRST_LATE_OPCODE && at[1] >= NEGATIVE && !at[2] && at[3];
}

} // namespace nee

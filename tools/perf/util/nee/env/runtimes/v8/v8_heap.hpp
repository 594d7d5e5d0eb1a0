/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_HEAP_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_HEAP_HPP

#include <array>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/v8/v8_layout.hpp"
#include "nee/env/runtimes/v8/v8_names.hpp"

namespace nee {

// What all of V8's releases have in common, on x86-64 and without compressed pointers.
namespace v8 {

// A word is a pointer to an object plus one, or else a small integer (a Smi) in its top half.
constexpr uint64_t POINTER_TAG = 1, SMI_SHIFT = 32;
constexpr uint64_t HEAP_PAGE_BYTES = 256 << 10, CODE_ALIGNMENT = 64;
// Fields of strings. A rope's first part, a slice's parent and a thin string's target
// all stand where a flat string has its characters.
constexpr uint32_t STRING_LENGTH = 12, STRING_BODY = 16, STRING_SECOND = 24;
// Bits of a string's instance type.
constexpr uint32_t FIRST_NON_STRING = 128, ONE_BYTE = 8, SHAPE_MASK = 7, INDIRECT = 1;
constexpr uint32_t FLAT = 0, ROPE = 1, EXTERNAL = 2, SLICE = 3, THIN = 5;
constexpr uint32_t NUMBER_VALUE = 8;

constexpr bool is_pointer(uint64_t word)
{
	return (word & 7) == POINTER_TAG;
}

} // namespace v8

// The start of an object, as it was at one moment.
struct V8Object {
	uint64_t pointer = 0; // tagged
	uint32_t type = 0;
	std::array<char, 112> bytes{}; // zero where they cannot be read

	template <typename T = uint64_t>
	T field(uint64_t offset) const
	{
		return value_in<T>({bytes.data(), bytes.size()}, offset).value_or(0);
	}
	int32_t smi(uint64_t offset) const { return field<int32_t>(offset + sizeof(int32_t)); }
};

// Instructions in the heap.
struct V8Code : Range {
	V8Name::Kind tier{};
	bool is_maglev = false, is_regexp = false;
	V8Object object{};
};

// The objects that never move, and so tell a probe what a value is. All are tagged pointers.
struct V8Roots {
	std::unordered_map<uint64_t, uint32_t> types;	// by map
	std::map<std::string_view, uint64_t> constants; // true, false, null and undefined

	// Zero if there is none.
	uint64_t map_for(uint32_t type) const;
};

// Reads the objects of a running V8. Each is checked for its type, and each size is bounded,
// so a heap that changes yields nothing, or a stale object that was once whole. It remembers
// the types of maps, which can move: use one for a few milliseconds only.
class V8Heap {
public:
	V8Heap(const Process &process, const V8Layout &layout) : process_(process), layout_(layout)
	{
	}

	const V8Layout &layout() const { return layout_; }
	// These two need only V8Layout::knows_code, and the rest a V8Layout::release.
	std::optional<V8Code> code_at(uint64_t start) const;
	// Whether bytecode, given by its tagged pointer, is a generator's or an async function's.
	bool is_resumable(uint64_t bytecode) const;

	std::optional<V8Object> object(uint64_t pointer) const;
	std::optional<V8Object> object(uint64_t pointer, uint32_t type) const;
	// A word of an object that need not have a map any more.
	uint64_t field(uint64_t pointer, uint64_t offset) const;
	std::string bytes(uint64_t pointer, uint64_t offset, uint64_t size) const;
	// An element of any kind of fixed array, made strong; zero past its end.
	uint64_t element(const V8Object &array, uint64_t index) const;
	// The contents of any kind of byte array.
	std::optional<std::string> byte_array(uint64_t pointer) const;
	// A string's UTF-16 code units. Nothing if it has more than `most`.
	std::optional<std::u16string> string(uint64_t pointer, uint64_t most) const;

	// The code that has an instruction there.
	std::optional<V8Code> code_holding(uint64_t address) const;
	// The starts of all that may be code in executable memory, for code_at().
	std::vector<uint64_t> code_starts(const Range &memory) const;
	// From the read-only page that has this code's map.
	V8Roots roots(const V8Code &code) const;

	// These take and give tagged pointers, and give zero if there is no such object.
	// A "shared" is a SharedFunctionInfo: the part of a function that its closures share.
	uint64_t bytecode_of(const V8Object &shared) const;
	uint64_t bytecode_of(const V8Code &baseline) const;
	uint64_t shared_of(const V8Code &optimised) const;
	std::optional<V8Object> deoptimisation_data(const V8Code &optimised) const;

	// Whether V8 has discarded optimised code, which stays in the heap until it is collected.
	bool is_deoptimised(const V8Code &code) const;
	// Whether it was compiled for on-stack replacement: to take over a call in a loop.
	bool is_for_loop(const V8Code &code) const;

private:
	std::optional<uint32_t> type_of_map(uint64_t map) const;
	uint64_t unwrap_bytecode(uint64_t pointer) const;
	bool append(uint64_t pointer, Range part, int &budget, std::u16string &text) const;

	const Process &process_;
	const V8Layout &layout_;
	mutable std::unordered_map<uint64_t, std::optional<uint32_t>> types_;
};

} // namespace nee

#endif

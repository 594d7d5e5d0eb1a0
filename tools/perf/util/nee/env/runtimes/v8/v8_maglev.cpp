// SPDX-License-Identifier: GPL-2.0
/*
 * Maglev writes no table of source positions. But V8 may have to deoptimise a frame while it waits
 * for a call, so it knows which inlined function made each call:
 *
 *   return address --(safepoint table)--> deoptimisation exit --(relocations)--> inlined call
 *
 * Nothing says whose the instructions between calls are. The formats are those of node 24; node 20
 * and 22 are built without Maglev.
 */
#include "nee/env/runtimes/v8/v8_maglev.hpp"

#include <cstring>

namespace nee {
namespace {

using namespace v8;

constexpr uint32_t KNOWN_V8 = 13;
constexpr uint64_t STREAM_RELOCATIONS = 16;
constexpr int FIRST_EXIT_RELOCATION = 17;
constexpr uint64_t SAFEPOINT_COUNT = 4, SAFEPOINT_HEADER_BYTES = 16, MAX_SAFEPOINTS = 1 << 16;

// The kinds of relocation that describe an exit, counted from the first. Each exit has four.
enum ExitRelocation {
	SCRIPT_OFFSET,
	INLINED_CALL,
	REASON,
	EXIT_NUMBER,
	LONG_STEP = 5 // this stands before any relocation that is far from the last
};

// The inlined call of each exit in turn; negative for the code's own function. Relocations are
// written from their last byte backwards. One that has no data is a byte, or two if it is rare.
std::vector<int> calls_of_exits(std::string relocations)
{
	constexpr uint8_t RARE = 3, KIND_SHIFT = 2, CONTINUES = 0x80;
	const auto take = [&](size_t bytes) {
		uint32_t value = 0;
		for (size_t at = 0; at < bytes && !relocations.empty(); at++) {
			value |= uint32_t(uint8_t(relocations.back())) << 8 * at;
			relocations.pop_back();
		}
		return value;
	};
	std::vector<int> calls;
	int call = -1, due = SCRIPT_OFFSET;

	while (!relocations.empty()) {
		const uint32_t head = take(1);
		if ((head & RARE) != RARE)
			continue;
		const int kind = int(head >> KIND_SHIFT) - FIRST_EXIT_RELOCATION;
		while (take(1) >= CONTINUES && kind == LONG_STEP)
			continue;
		if (kind < SCRIPT_OFFSET || kind > EXIT_NUMBER)
			continue;
		const uint32_t data = take(kind == REASON ? 1 : sizeof(int32_t));
		if (kind != due || (kind == EXIT_NUMBER && data != calls.size()))
			return {};
		if (kind == INLINED_CALL)
			call = int(data);
		if (kind == EXIT_NUMBER)
			calls.push_back(call);
		due = kind == EXIT_NUMBER ? SCRIPT_OFFSET : kind + 1;
	}
	return calls;
}

uint32_t number_in(std::string_view bytes, size_t offset, size_t size)
{
	uint32_t value = 0;
	memcpy(&value, bytes.data() + offset, std::min(size, sizeof(value)));
	return value;
}

} // namespace

std::map<uint64_t, int> inlined_calls_by_return(const V8Heap &heap, const V8Code &code)
{
	const uint64_t header = heap.layout().stream_header;
	const uint64_t stream = code.start - header + POINTER_TAG;
	const auto relocations = heap.byte_array(heap.field(stream, STREAM_RELOCATIONS));
	if (!relocations || heap.layout().release->major != KNOWN_V8)
		return {};
	const std::vector<int> calls = calls_of_exits(*relocations);

	// The safepoints follow the instructions. Their header gives the size of each field.
	const uint64_t table = header + code.size();
	const uint64_t shape = heap.field(stream, table + SAFEPOINT_COUNT);
	const uint32_t count = uint32_t(shape), has_exits = shape >> 32 & 1;
	const size_t registers = shape >> 33 & 7, address = shape >> 36 & 7, exit = shape >> 39 & 7;
	const size_t size = address + exit + address + 1 + registers;
	if (!has_exits || count > MAX_SAFEPOINTS)
		return {};
	const std::string entries =
		heap.bytes(stream, table + SAFEPOINT_HEADER_BYTES, count * size);
	std::map<uint64_t, int> found;

	for (size_t at = 0; at + size <= entries.size(); at += size) {
		const uint32_t offset = number_in(entries, at, address);
		const uint32_t number = number_in(entries, at + address, exit); // from 1, or none
		if (!offset || offset > code.size() || number > calls.size())
			return {};
		if (number && calls[number - 1] >= 0)
			found[offset] = calls[number - 1];
	}
	return found;
}

} // namespace nee

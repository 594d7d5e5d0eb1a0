// SPDX-License-Identifier: GPL-2.0
/*
 * A walk from a method's entry would miss its exception handlers, which only tables lead to, and
 * would take a jump to the deoptimiser for an exit. But every exit takes the frame down with the
 * same two instructions, so those are searched for. What follows them is one of:
 *
 *   cmp N(%r15),%rsp; ja poll; ret      where poll jumps to a stub that returns after a safepoint
 *   jmp STUB                            with an exception
 *
 * A method that may have used the stack's reserve first branches over a check of that.
 */
#include "nee/env/runtimes/hotspot/compiled_exits.hpp"

#include <algorithm>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/env/runtimes/hotspot/compiled_frames.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {
namespace {

using Kind = arch::Encoding::Kind;

constexpr uint64_t LINK_BYTES = 16; // the return address and the frame pointer
constexpr unsigned MAX_STEPS = 8;

// add $N,%rsp; pop %rbp
std::string epilogue_for(uint32_t size)
{
	const bool is_short = size <= INT8_MAX;

	return std::string(is_short ? "\x48\x83\xc4" : "\x48\x81\xc4")
		.append(reinterpret_cast<const char *>(&size), is_short ? 1 : sizeof(size))
		.append("\x5d");
}

// Adds the exit that the code at `next` leads to; `by_jump` is its kind if it is a jump.
bool follow(const Range &method, std::string_view code, uint64_t next, Exit::Kind by_jump,
	    Exits &exits)
{
	const auto at = [&](uint64_t address) {
		return method.holds(address)
			       ? arch::encoding_of(code.substr(address - method.start))
			       : arch::Encoding();
	};
	const auto add = [&](uint64_t address, Exit::Kind kind) {
		exits.list.push_back({address, kind, StackLevel::Same, {}});
		return true;
	};

	for (unsigned steps = 0; steps < MAX_STEPS; steps++) {
		const arch::Encoding instruction = at(next);
		const uint64_t after = next + instruction.size;

		if (!instruction)
			return false;
		if (instruction.kind == Kind::Jump && instruction.size == JUMP_BYTES)
			return !method.holds(instruction.target(next)) && add(next, by_jump);
		if (instruction.kind == Kind::Return)
			return add(next, Exit::Kind::Return);
		if (instruction.kind != Kind::Plain && instruction.kind != Kind::Branch)
			return false;
		if (instruction.kind == Kind::Branch && at(after) &&
		    at(after).kind == Kind::Return) {
			add(after, Exit::Kind::Return);
			by_jump = Exit::Kind::Return;
		}
		next = instruction.kind == Kind::Branch ? instruction.target(next) : after;
	}
	return false;
}

} // namespace

std::optional<Exits> compiled_exits(const Process &process, const HotspotUnit &unit)
{
	if (!unit.layout().why_no_details.empty() || unit.size() > MAX_FUNCTION_BYTES)
		return std::nullopt;
	const auto method = JavaMethods(process, unit.layout()).method_at(unit.method());
	const uint64_t frame = CompiledFrames(process, unit.layout(), unit.blob).frame_bytes();
	const std::string code = process.read(unit);

	if (!method || method->is_native() || frame <= LINK_BYTES || code.size() != unit.size())
		return std::nullopt;
	const std::string epilogue = epilogue_for(frame - LINK_BYTES);
	Exits exits{};

	for (size_t at = 0; (at = code.find(epilogue, at)) != std::string::npos;) {
		at += epilogue.size();
		if (!follow(unit, code, unit.start + at, Exit::Kind::TailCall, exits))
			exits.doubt = "it has an epilogue of an unknown form";
	}
	std::sort(exits.list.begin(), exits.list.end(),
		  [](const Exit &one, const Exit &other) { return one.address < other.address; });
	return exits;
}

} // namespace nee

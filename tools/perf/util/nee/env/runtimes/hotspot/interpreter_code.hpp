/* SPDX-License-Identifier: GPL-2.0 */
/*
 * HotSpot generates its interpreter once, as a row of codelets: one for each bytecode, and one for
 * each kind of method's entry. An entry gets the Method in %rbx and the caller's stack pointer in
 * %r13. It leaves the arguments where they are, as the first local variables, and builds a frame
 * below them.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_INTERPRETER_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_INTERPRETER_CODE_HPP

#include <vector>

#include "nee/env/runtimes/hotspot/hotspot_layout.hpp"

namespace nee {

// Offsets from an interpreted frame's frame pointer.
constexpr int64_t CALLERS_STACK_POINTER = -8, FRAMES_METHOD = -24, FRAMES_BYTECODE = -64,
		  FIXED_FRAME_END = -72;

struct Codelet : Range {
	std::string description;
	std::string code;

	// For the entry of a method: where it pops the return address into %rax, and where it
	// pushes that again, just before the frame pointer. Both are zero if it builds no frame.
	bool is_entry = false;
	uint64_t pops_return = 0, pushes_return = 0;
	// For a return: the code after its frame has gone, and where that pops the return address
	// into %r13. The caller's stack pointer is then in %rbx.
	Range leaving = {};
	uint64_t leaves_by = 0;

	// The first place with those bytes; zero if there is none.
	uint64_t find(std::string_view bytes, uint64_t from = 0) const;
};

class InterpreterCode : public Range {
public:
	// Nothing until the JVM has generated all of it. It needs the layout's details.
	static std::optional<InterpreterCode> read(const Process &process,
						   const HotspotLayout &layout);

	// Both may be null.
	const Codelet *codelet_at(uint64_t address) const;
	const Codelet *codelet_for(std::string_view description) const;

private:
	std::vector<Codelet> codelets_;
};

} // namespace nee

#endif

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

#include "nee/env/runtimes/hotspot/java_methods.hpp"

namespace nee {

// Offsets from an interpreted frame's frame pointer.
constexpr int64_t CALLERS_STACK_POINTER = -8, FRAMES_METHOD = -24, FRAMES_BYTECODE = -64,
		  FIXED_FRAME_END = -72;

struct Codelet : Range {
	std::string description;
	std::string code; // from its start, where it has a header
	uint64_t first_instruction = 0;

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

	// Each may be null.
	const Codelet *codelet_at(uint64_t address) const;
	const Codelet *entry_for(const JavaMethod &method) const;
	const Codelet *exit_for(const JavaMethod &method) const;
	const Codelet *exception_handler() const { return codelet_for("exception handling"); }

private:
	const Codelet *codelet_for(std::string_view description) const;

	std::vector<Codelet> codelets_;
};

// Instructions that each call passes once, and at each of which there is room for a jump. The frame
// has its caller's stack pointer, %rbx is the Method and %r14 points to its local variables.
std::vector<uint64_t> entry_sites(const Codelet &entry);
// The same for a return, or for an exception that a method does not catch. The frame is still
// whole, and any result is in its register.
std::vector<uint64_t> exit_sites(const Codelet &exit);

} // namespace nee

#endif

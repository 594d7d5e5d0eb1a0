/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the instructions at which a call of a function ends, by following its control flow. They
 * are probed in place, so no return address is ever rewritten. exits.cpp describes the method.
 */
#ifndef PERF_NEE_IMAGE_FLOW_EXITS_HPP
#define PERF_NEE_IMAGE_FLOW_EXITS_HPP

#include <string>
#include <vector>

#include "nee/expr/operand.hpp"
#include "nee/image/flow/code_map.hpp"

namespace nee {

constexpr uint64_t MAX_FUNCTION_BYTES = 4 << 20;

// Where the stack pointer can be, if not where it was at the entry.
enum class StackLevel : uint8_t {
	Same,
	Deeper,	  // the frame may still stand
	Shallower // the return address may have been moved up over the arguments
};

// An instruction at which a call can end.
struct Exit {
	enum class Kind {
		Return,
		TailCall,
		Loop,	 // no end, but a jump to the first instruction, which looks like a new call
		Handover // a tail call that goes on with the same call; only a caller can know that
	};

	uint64_t address = 0;
	Kind kind{Kind::Return};
	StackLevel level = StackLevel::Same;
	Expression condition; // unless empty, it happens only if this is not zero
};

struct Exits {
	std::vector<Exit> list; // by address
	std::string doubt;	// why the list may be incomplete; empty if it is complete
	// What to use for the stack pointer, if the stack can be moved during a call.
	Expression stack_position = {};
};

// Follows the control flow from the function's first byte. If its range is empty,
// the map is asked for its end. Bytes that may be data are never given as an exit.
// `parts` are code elsewhere that is known to be the function's own.
Result<Exits> find_exits(const CodeMap &map, Range function, std::vector<Range> parts = {});

} // namespace nee

#endif

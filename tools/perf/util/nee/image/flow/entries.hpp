/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The ways, other than a call, in which control reaches a function's first instruction: Go's
 * restart after its stack check, another function that passes its own call on, and an IFUNC.
 * Loops are found with the exits.
 */
#ifndef PERF_NEE_IMAGE_FLOW_ENTRIES_HPP
#define PERF_NEE_IMAGE_FLOW_ENTRIES_HPP

#include <optional>
#include <vector>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/image/flow/exits.hpp"

namespace nee {

// A Go function that grows its stack, or yields, starts again from its first instruction.
// This is the instruction after that check, where the arguments and the stack are as they were.
std::optional<uint64_t> past_stack_check(const CodeMap &map, const Range &function);

// A call or a jump from one function to another that is known statically.
struct Transfer {
	Step step{};
	uint64_t target;	 // zero if it goes through the PLT or the GOT
	std::string_view import; // the name that it is then bound to
	bool always;		 // no branch comes before it
};

// Empty unless the function is instructions from end to end.
std::vector<Transfer> transfers_from(const CodeMap &map, const Range &function);

// What an IFUNC's resolver takes the address of, and so may return.
struct ResolverChoices {
	std::vector<Range> functions;
	std::vector<uint64_t> imports; // the slots of other files' symbols, data included
};

ResolverChoices choices_of(const CodeMap &map, uint64_t resolver);

} // namespace nee

#endif

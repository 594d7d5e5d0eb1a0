/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Windows in a generated function. Its runtime may read and patch its operands, enter it where
 * no jump leads, and handle its faults by their address. So by default little is moved, and a
 * runtime vouches for more.
 */
#ifndef PERF_NEE_IMAGE_FLOW_GENERATED_WINDOWS_HPP
#define PERF_NEE_IMAGE_FLOW_GENERATED_WINDOWS_HPP

#include <map>
#include <memory>

#include "nee/image/flow/window_search.hpp"

namespace nee {

// Whether nothing can want to read or patch it: it has no operand that could be an address, and
// is no nop, which may be waiting to become a jump.
bool is_plainly_movable(const arch::Encoding &instruction, uint64_t address);

struct GeneratedFunction {
	uint64_t start = 0;
	std::string code;
	uint64_t spare_bytes =
		0;	    // the last of `code`, which follow the function and are never used
	bool unrun = false; // as in JumpWindow
	WindowRules rules;  // is_plainly_movable() unless `allows` is set
	CodeSurvey::Joins joins = {};
};

std::shared_ptr<const WindowFinder> windows_in_generated(GeneratedFunction function);

// For a runtime that knows its few shapes of code by sight: a window or a refusal for each site.
std::shared_ptr<const WindowFinder> given_windows(std::map<uint64_t, Result<JumpWindow>> windows);

// It refuses every site.
std::shared_ptr<const WindowFinder> no_windows(const char *reason);

} // namespace nee

#endif

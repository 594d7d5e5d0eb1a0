/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sites that see each call of one function once.
 *
 * A hit at the first instruction may be no call: a loop can jump back to it, and another of the
 * name's functions can pass its own call on. Such a jump gets a site too, which never counts, but
 * sets a mark keyed by the stack pointer. The entry does not count if it finds that mark. To time
 * calls needs no marks, since CallPairs sees all the hits.
 */
#ifndef PERF_NEE_PROBE_LOCATORS_CALL_SITES_HPP
#define PERF_NEE_PROBE_LOCATORS_CALL_SITES_HPP

#include "nee/image/named_functions.hpp"
#include "nee/probe/locators/locator.hpp"

namespace nee {

// These are at linked addresses. Unless `slot` is zero, the function is an IFUNC's implementation
// and counts only while that slot in the process holds its address.
Plan plan_calls(NamedFunctions &file, const NamedFunction &function, uint64_t slot);
// With `both_ends`, it has the entry and the jumps to it as well.
Result<Plan> plan_returns(NamedFunctions &file, const NamedFunction &function, uint64_t slot,
			  bool both_ends);

// These are at addresses in the process. `entry` is where the function's Runtime counts a call.
Plan plan_generated_calls(const Process &process, const Range &function, SitePlan entry);
// From exits that have been found, with the entry if there is one.
Result<Plan> plan_exits(std::string_view name, const Exits &exits, std::optional<SitePlan> entry);

} // namespace nee

#endif

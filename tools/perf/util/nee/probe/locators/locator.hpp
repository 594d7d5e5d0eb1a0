/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A Locator turns one kind of event into sites, in two steps. matches() is asked about each unit
 * of code that appears, and lists what the event names there. plan() is asked about each match
 * that proves to be live code, and gives the instructions to probe.
 */
#ifndef PERF_NEE_PROBE_LOCATORS_LOCATOR_HPP
#define PERF_NEE_PROBE_LOCATORS_LOCATOR_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/env/process_code.hpp"
#include "nee/expr/operand.hpp"
#include "nee/image/flow/exits.hpp"
#include "nee/image/flow/jump_window.hpp"
#include "nee/image/name_pattern.hpp"
#include "nee/probe/event_spec.hpp"

namespace nee {

// A function or USDT site that a probe's name fits, at its address in the process.
struct Match {
	Symbol symbol{};
	Fit fit{};
	size_t index = 0; // for the locator, to find the match again in plan()
};

// Where a site stands in a call. The only instruction of a function is both ends.
struct SiteRole {
	bool entry = false;
	bool exit = false;
	bool tail_call = false; // an exit by a jump, so the result is still to come
	bool loop = false;	// no exit, but a jump to an entry at which the same call goes on
	StackLevel level = StackLevel::Same;
};

struct SitePlan {
	uint64_t address = 0;
	SiteRole role;
	uint64_t semaphore = 0;
	Expression condition; // unless empty, a hit counts only if this is not zero
	Operands operands{};
	Expression stack_position = {};	   // as Exits::stack_position
	const void *inlined_die = nullptr; // the InlinedDie, if it enters an inlined copy
	std::shared_ptr<const WindowFinder> windows = nullptr; // as in SiteRequest
	bool resumes = false; // where its condition fails, a suspended call goes on to some exit
};

struct Plan {
	std::vector<SitePlan> sites;	       // no two at one address
	std::vector<std::string> warnings;     // they do not bear on the count
	std::vector<std::string> inexact = {}; // why these sites cannot give the number of calls
};

class Locator {
public:
	virtual ~Locator() = default;

	// The names in the result last as long as the unit and the locator.
	virtual std::vector<Match> matches(const CodeUnit &unit) = 0;
	// For a match that is live code. Operands are needed only if `with_operands`.
	virtual Result<Plan> plan(const ProcessCode &code, const CodeUnit &unit, const Match &match,
				  bool with_operands) = 0;
	// Explains that nothing matched. `searched` has the names that may have been meant.
	virtual std::string why_unknown(const std::vector<const ProcessCode *> &searched) const = 0;
};

// Whether the source is one that @IMAGE names; any is, if there was none.
class ImageChoice {
public:
	explicit ImageChoice(const std::string &image);

	bool admits(const CodeSource &source) const;

private:
	std::string name_;
	std::string path_;
};

// For elwfp:0xADDRESS@IMAGE.
std::unique_ptr<Locator> locate_by_address(const ProbeSpec &spec);
// For elwfp:NAME. It calls locate_by_address() if the event has an address.
std::unique_ptr<Locator> locate_by_name(const EventSpec &event);
// For usdt:PROVIDER:NAME.
std::unique_ptr<Locator> locate_usdt(const EventSpec &event);

} // namespace nee

#endif

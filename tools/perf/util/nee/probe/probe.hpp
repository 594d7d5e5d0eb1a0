/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_PROBE_HPP
#define PERF_NEE_PROBE_PROBE_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/backend/router.hpp"
#include "nee/env/process_code.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/hit_layout.hpp"
#include "nee/probe/locators/locator.hpp"
#include "nee/probe/probe_status.hpp"
#include "nee/probe/scope.hpp"

namespace nee {

// One elwfp: or usdt: event, in all processes. Its locator says where a match's sites are, and
// the probe adds the event's filter and values to make requests of them for its set.
class Probe {
public:
	static Result<std::unique_ptr<Probe>> create(const EventSpec &event, Router &router,
						     bool inherit);

	const ProbeSpec &spec() const { return *event_.probe; }
	RoutedSet &set() const { return *set_; }
	ProbeStatus &status() { return status_; }

	// Whether it is an address in the process, which no locator has to find.
	bool is_bare_address() const { return spec().address && spec().image.empty(); }
	// Whether its hits stand for calls of a function, and not for one instruction.
	bool counts_calls() const;
	ProbedName probed_name() const;
	// The names in them last as long as the unit.
	std::vector<Match> matches(const CodeUnit &unit);
	// The sites for a match that is live code.
	Result<std::vector<SiteRequest>> requests(const ProcessCode &code, const CodeUnit &unit,
						  const Match &match);
	// Whether a bare address that is in this mapping is the code that it first was. In
	// another program, the same address is other code.
	bool means_same_code(const Mapping &mapping);
	Result<SiteRequest> request_at_address(const ProcessCode &code);
	// Empty if hits are only counted.
	const HitLayouts &layouts() const { return layouts_; }
	// NO_FUNCTION, unless the event is by function.
	size_t function_of(const CodeUnit &unit, const Symbol &symbol);
	const FunctionTable &functions() const { return functions_; }
	// Both are for one address, and only the first is armed.
	void share_site(const SiteRequest &armed, const SiteRequest &other);

	bool armed() const { return status_.armed(); }
	// Whether waiting cannot help: its code is there and cannot be probed.
	bool unresolvable() const { return !armed() && status_.first_refusal(); }
	// Fails if its count would mean nothing. `searched` is where to look for
	// the names that may have been meant.
	Status check(const std::vector<const ProcessCode *> &searched) const;
	void mark_inexact(const std::string &cause) { status_.mark_inexact(cause); }
	// Why its count may not be the number of calls; empty if it is exact.
	std::string inexact() const;
	Marks take_marks();
	std::vector<std::string> warnings() const;
	// Which back ends it used and, if `verbose`, what it matched.
	std::vector<std::string> notes(bool verbose) const;

private:
	explicit Probe(const EventSpec &event);
	Result<SiteRequest> request(const Scope &scope, const Symbol &symbol, size_t function);
	bool needs_operands() const;
	Status check_in_interpreter(const Scope &scope) const;
	std::string why_unarmed(const std::vector<const ProcessCode *> &searched) const;
	SetReport set_report() const;
	std::vector<std::string> labelled(std::vector<std::string> lines) const;

	EventSpec event_;
	bool filter_by_site_ = false;
	ImageChoice image_;
	bool image_seen_ = false;
	std::optional<Mapping> first_mapping_; // of a bare address
	std::unique_ptr<Locator> locator_;
	std::unique_ptr<RoutedSet> set_;
	HitLayouts layouts_;
	FunctionTable functions_;
	ProbeStatus status_;
};

} // namespace nee

#endif

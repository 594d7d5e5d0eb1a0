/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_PROBE_HPP
#define PERF_NEE_PROBE_PROBE_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/env/process_code.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/hit_layout.hpp"
#include "nee/probe/locator.hpp"
#include "nee/probe/scope.hpp"

namespace nee {

// What has become of a probe, in all processes.
struct Outcome {
	bool armed = false;
	bool image_seen = false;
	std::string data_match;	       // a name that fits, and is not code
	std::string indirect_match;    // one that is an IFUNC
	bool indirect_by_name = false; // and was not merely swept up by a glob
	std::optional<Error> refusal;  // the first
	uint64_t refused = 0;
	uint64_t late = 0; // sites whose code could run before they were armed
	uint64_t longest_gap = 0;
	uint64_t outranked = 0;		     // sites given up for a closer match
	std::optional<Mapping> address_home; // where an address was first armed
	std::vector<std::string> doubts;     // the first few
	uint64_t doubted = 0;
};

// One elwfp: or usdt: event: what it matches, and how it has fared.
class Probe {
public:
	static Result<std::unique_ptr<Probe>> create(const EventSpec &event, Backend &backend,
						     bool inherit);

	const ProbeSpec &spec() const { return *event_.probe; }
	ProbeSet &set() const { return *set_; }
	Outcome &outcome() { return outcome_; }

	// The names in them last as long as the unit.
	std::vector<Match> matches(const CodeUnit &unit);
	// The sites for a match that is live code.
	Result<std::vector<SiteRequest>> requests(const ProcessCode &code, const CodeUnit &unit,
						  const Match &match);
	// The site of a probe by address.
	Result<SiteRequest> request_at_address(const ProcessCode &code);
	// Empty if hits are only counted.
	const HitLayouts &layouts() const { return layouts_; }

	// Whether waiting cannot help: its code is there and cannot be probed.
	bool hopeless() const;
	// Fails if its count would mean nothing. `searched` is where to look for
	// the names that may have been meant.
	Status check(const std::vector<const ProcessCode *> &searched) const;
	std::vector<std::string> warnings() const;

	void mark_inexact(const std::string &cause);
	// Why its count may not be the number of calls; empty if it is exact.
	std::string inexact() const;

private:
	explicit Probe(const EventSpec &event);
	Result<SiteRequest> request(const Scope &scope, const Symbol &symbol);
	std::string why_unarmed(const std::vector<const ProcessCode *> &searched) const;

	EventSpec event_;
	bool filter_by_site_ = false;
	ImageChoice image_;
	std::unique_ptr<Locator> locator_;
	std::unique_ptr<ProbeSet> set_;
	HitLayouts layouts_;
	Outcome outcome_;
	std::vector<std::string> inexact_;
};

} // namespace nee

#endif

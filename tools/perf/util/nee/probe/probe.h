/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_PROBE_H
#define PERF_NEE_PROBE_PROBE_H

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/env/process_code.h"
#include "nee/image/name_pattern.h"
#include "nee/probe/backend.h"
#include "nee/probe/event_spec.h"

namespace nee {

// A symbol that a probe's name fits, at its address in the process.
struct Match {
	Symbol symbol;
	Fit fit;
};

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
};

// One elwfp: event: what it matches, and how it has fared.
class Probe {
public:
	Probe(const EventSpec &event, std::unique_ptr<ProbeSet> set);

	const ProbeSpec &spec() const { return spec_; }
	ProbeSet &set() const { return *set_; }
	Outcome &outcome() { return outcome_; }

	// The names in them last as long as the unit.
	std::vector<Match> matches(const CodeUnit &unit);

	// Whether waiting cannot help: its code is there and cannot be probed.
	bool hopeless() const;
	// Fails if its count would mean nothing. `searched` is where to look for
	// the names that may have been meant.
	Status check(const std::vector<const ProcessCode *> &searched) const;
	std::vector<std::string> warnings() const;

private:
	bool in_wanted_image(const CodeSource &source) const;
	std::string why_unarmed(const std::vector<const ProcessCode *> &searched) const;
	std::string why_unknown(const std::vector<const ProcessCode *> &searched) const;

	std::string text_;
	ProbeSpec spec_;
	NamePattern pattern_;
	std::string image_path_;
	std::unique_ptr<ProbeSet> set_;
	std::map<std::shared_ptr<const ElfImage>, std::vector<Match>> linked_matches_;
	Outcome outcome_;
};

} // namespace nee

#endif

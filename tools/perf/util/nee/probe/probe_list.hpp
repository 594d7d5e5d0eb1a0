/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_PROBE_LIST_HPP
#define PERF_NEE_PROBE_PROBE_LIST_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/probe/enclave_events.hpp"
#include "nee/probe/event.hpp"
#include "nee/probe/probe.hpp"

namespace nee {

// The probes and enclave events of a run, and what there is to tell the user about them.
class ProbeList {
public:
	// The code in which to look for the names that may have been meant.
	using Searched = std::vector<const ProcessCode *>;

	// Without a router, no probe is made.
	static Result<ProbeList> create(const std::vector<EventSpec> &events, Router *router,
					bool inherit);

	const std::vector<std::unique_ptr<Probe>> &all() const { return probes_; }
	// Those that are listed, in the order given.
	const std::vector<Event> &events() const { return events_; }
	// Null unless an enclave: event was requested.
	EnclaveEvents *enclave_events() const { return enclave_events_.get(); }

	// Turns on the sources of code that the probes could match.
	void choose_sources(EnvironmentSetup &setup) const;
	// The names, as typed, that may be of generated functions.
	std::vector<std::string> generated_names() const;
	bool all_armed() const;

	// For a target that has just been attached to. With `wait`, a name may be missing as yet.
	// `hint` is a warning that may explain a missing name.
	Status check_attached(const Searched &searched, bool wait, const std::string &hint) const;
	// At the end of a run. A missing image explains the names that are missing with it.
	std::vector<Error> errors(const Searched &searched, bool image_missing) const;
	std::vector<std::string> warnings() const;
	std::vector<std::string> notes(bool verbose) const;

private:
	Status check_enclave_events() const;

	std::vector<Event> events_;
	std::vector<std::unique_ptr<Probe>> probes_;
	std::unique_ptr<EnclaveEvents> enclave_events_;
};

} // namespace nee

#endif

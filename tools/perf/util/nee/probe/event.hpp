/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_EVENT_HPP
#define PERF_NEE_PROBE_EVENT_HPP

#include <string>

#include "nee/backend/backend.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/hit_layout.hpp"

namespace nee {

class EnclaveEvents;
class Probe;
class RoutedSet;

// Why a probe's figures may be wrong. Each cause is empty if they are exact.
struct Marks {
	struct Function {
		size_t number; // in Event::functions()
		bool armed;
		std::string cause;
	};

	std::string whole; // of all its hits together
	// For EventSpec::by_function.
	std::string shared; // what may concern any function
	std::vector<Function> functions;
};

// One of a session's events, as those who measure it see it. It lasts as long as the session.
class Event {
public:
	Event(EventSpec spec, Probe *probe, EnclaveEvents *enclave)
		: spec_(std::move(spec)), probe_(probe), enclave_(enclave)
	{
	}

	const EventSpec &spec() const { return spec_; }
	// Null unless it is a probe.
	SiteSet *sites() const;
	RoutedSet *routed_sites() const;
	// For decode_hit(), if it is a probe. It grows as sites are armed.
	const HitLayouts &layouts() const;
	// If it is a probe. It grows in the same way.
	const FunctionTable &functions() const;
	// Null unless it is an enclave: event.
	EnclaveEvents *enclave() const { return enclave_; }

	// Whether its figures mean something, and if not, why.
	Status check() const;
	// Why its figures so far may be wrong; empty if they are exact.
	std::string inexact() const;
	// The same for the figures since the last call, if it is a probe. A gap that has closed is
	// then forgotten, and a site that is still missing is not.
	Marks take_marks() const;

private:
	EventSpec spec_;
	Probe *probe_;
	EnclaveEvents *enclave_;
};

} // namespace nee

#endif

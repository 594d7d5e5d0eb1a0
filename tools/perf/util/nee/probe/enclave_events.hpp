/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_ENCLAVE_EVENTS_HPP
#define PERF_NEE_PROBE_ENCLAVE_EVENTS_HPP

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nee/backend/router.hpp"
#include "nee/env/process_code.hpp"
#include "nee/env/sgx/enclave_calls.hpp"
#include "nee/env/sgx/enclu.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// The event that gives a sample its enclave's side, if it would work on the target. The
// target need not have an enclave yet.
std::optional<RecordedEvent> enclave_state_event(const Target &target, uint64_t stack_bytes);
// For a target that has an enclave, or a command that may come to.
void add_default_enclave_events(const Target &target, std::vector<EventSpec> &events);

// Puts a site's refusal in the terms of the enclave that it is in, if it is in one.
Error explain_in_enclave(const Process &process, uint64_t address, const Error &refusal);

// Whether it is of EENTER or EEXIT.
bool counts_transitions(EnclaveCount count);

// The enclave:* events of one run. The kernel sees no EENTER or EEXIT, so those
// are counted by sites on either side of the host's ENCLU.
class EnclaveEvents {
public:
	static Result<std::unique_ptr<EnclaveEvents>>
	create(Router &router, const std::vector<EventSpec> &specs, bool inherit);

	// After each scan of a process.
	void update(const ProcessCode &code);
	// The process is about to end, or has become another program already.
	void forget(pid_t pid, bool still_there);

	bool enclave_seen() const { return enclave_seen_; }
	// Adds what it needs to `opener`. Returns what reads the total once that has opened.
	std::function<Result<uint64_t>()> count(EnclaveCount kind, const std::string &name,
						EventOpener &opener);

	// If the events are for more than a count, the sites whose hits are entries and exits.
	RoutedSet *transitions() const { return transitions_.get(); }
	static std::optional<Transition> transition_in(std::string_view hit);
	const EnclaveCalls &calls_of(pid_t pid) const;

	// Fails if the count would mean nothing.
	Status check(const EventSpec &event) const;
	// What there is to say of these totals.
	std::optional<std::string> doubt(std::optional<uint64_t> ecalls,
					 std::optional<uint64_t> exits) const;

private:
	struct Host {
		pid_t thread = 0;
		uint64_t mappings_version = 0;
		uint64_t first_evictions = 0;
		uint64_t evictions = 0;
		uint64_t most_threads = 0;
		bool has_enclave = false;
		std::vector<SideExit> side_exits;
	};

	explicit EnclaveEvents(EnclaveMonitor &monitor) : monitor_(monitor) {}

	uint64_t evictions();
	void refresh(Host &host);
	void arm_all(const ProcessCode &code, Host &host);
	void arm(const Process &process, const std::shared_ptr<const ElfImage> &elf, uint64_t bias,
		 Host &host);
	void add(const Process &process, uint64_t address, Transition::Kind kind,
		 bool filtered = false);

	EnclaveMonitor &monitor_;
	std::unique_ptr<SiteSet> entries_, filtered_entries_, exits_;
	std::unique_ptr<RoutedSet> transitions_;
	std::map<pid_t, EnclaveCalls> calls_; // they outlast their processes, as hits come late
	Expression is_eenter_;
	std::shared_ptr<const ElfImage> vdso_;
	std::map<std::shared_ptr<const ElfImage>, EnclaveGates> gates_;
	std::map<pid_t, Host> hosts_;
	uint64_t past_evictions_ = 0;
	uint64_t most_threads_ = 0; // of all hosts together
	bool enclave_seen_ = false;
	bool sites_wanted_ = false;
	bool armed_ = false;
	std::optional<Error> refusal_;
};

} // namespace nee

#endif

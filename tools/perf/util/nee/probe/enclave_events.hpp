/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_ENCLAVE_EVENTS_HPP
#define PERF_NEE_PROBE_ENCLAVE_EVENTS_HPP

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/env/process_code.hpp"
#include "nee/env/sgx/enclu.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// An event of one of the kernel's enclave sources, if it would work on the target.
// The target need not have an enclave yet.
std::optional<perf_event_attr> enclave_source_for(const Target &target, lwfp_source source);

// For a target that has an enclave, or a command that may come to.
void add_default_enclave_events(const Target &target, std::vector<EventSpec> &events);

// Puts a site's refusal in the terms of the enclave that it is in, if it is in one.
Error explain_in_enclave(const Process &process, uint64_t address, const Error &refusal);

// The enclave:* events of one run. The kernel sees no EENTER or EEXIT, so those
// are counted by sites on either side of the host's ENCLU.
class EnclaveEvents {
public:
	static Result<std::unique_ptr<EnclaveEvents>>
	create(Backend &backend, const std::vector<EventSpec> &specs, bool inherit);

	// After each look at a program.
	void update(const ProcessCode &code);
	// The program is about to end, or has been replaced already.
	void forget(pid_t pid, bool still_there);

	bool enclave_seen() const { return enclave_seen_; }
	// The events whose sum is the count; none for evictions.
	std::vector<perf_event_attr> counting_events(EnclaveCount count) const;
	uint64_t evictions();
	// Fails if the count would mean nothing.
	Status check(const EventSpec &event) const;
	// What there is to say of these totals.
	std::optional<std::string> doubt(std::optional<uint64_t> ecalls,
					 std::optional<uint64_t> exits) const;

private:
	struct Program {
		pid_t thread = 0;
		uint64_t mappings_version = 0;
		uint64_t first_evictions = 0;
		uint64_t evictions = 0;
	};

	explicit EnclaveEvents(Backend &backend) : backend_(backend) {}

	void refresh(Program &program);
	void arm(const Process &process, const std::shared_ptr<const ElfImage> &elf, uint64_t bias);
	void add(ProbeSet &set, const Process &process, uint64_t address);

	Backend &backend_;
	std::unique_ptr<ProbeSet> entries_, filtered_entries_, exits_;
	std::shared_ptr<const ElfImage> vdso_;
	std::map<std::shared_ptr<const ElfImage>, std::vector<EnclaveGate>> gates_;
	std::map<pid_t, Program> programs_;
	uint64_t past_evictions_ = 0;
	uint64_t most_threads_ = 0;
	bool enclave_seen_ = false;
	bool sites_wanted_ = false;
	bool armed_ = false;
	std::optional<Error> refusal_;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The processor's counters stop while a thread is in an enclave, unless it is a debug one
 * and has opted in. No runtime does that by itself.
 */
#ifndef PERF_NEE_PROBE_ENCLAVE_COUNTERS_HPP
#define PERF_NEE_PROBE_ENCLAVE_COUNTERS_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/probe/session.hpp"

namespace nee {

bool stops_in_enclaves(const perf_event_attr &attr);

// The event to sample when none is given, or empty for perf's own choice. `enclaves` is
// nothing for a target that has yet to start.
std::string event_for_enclaves(const std::optional<std::vector<Enclave>> &enclaves,
			       bool can_opt_in);
// The same for a target on this machine.
std::string event_for_enclaves(const Target &target);

// While it lives, it keeps the counters running in the target's enclaves, where it can.
class EnclaveCounters {
public:
	// Null if the machine has no SGX, or the target is the whole system.
	static std::unique_ptr<EnclaveCounters> open(Session &session, const Target &target);

	// Why hardware counts may be short; empty if they are not.
	std::string doubt() const;

private:
	TargetEventRef opt_in_;
	std::shared_ptr<bool> enclave_seen_ = std::make_shared<bool>(); // without that
};

} // namespace nee

#endif

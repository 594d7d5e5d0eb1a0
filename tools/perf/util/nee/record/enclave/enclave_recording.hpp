/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_ENCLAVE_ENCLAVE_RECORDING_HPP
#define PERF_NEE_RECORD_ENCLAVE_ENCLAVE_RECORDING_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/base/pending_file.hpp"
#include "nee/probe/enclave_counters.hpp"
#include "nee/probe/session.hpp"
#include "nee/record/enclave/enclave_stopper.hpp"
#include "nee/record/sampler.hpp"

namespace nee {

// The bytes of an enclave's stack that --call-graph asks for: as much as of the
// host's if a size was given, and otherwise twice perf's default.
uint64_t enclave_stack_bytes(std::string_view call_graph);
// Whether enclaves would have to be sampled by stopping their threads.
bool stops_enclaves(const Target &target);

// Keeps hardware counters running in the target's enclaves. If stops_enclaves(), it also runs
// the stopper, from the moment that the target has a debug enclave.
class EnclaveRecording {
public:
	// Just before the session runs. Its file goes beside `output`.
	EnclaveRecording(Session &session, const Target &target, std::vector<EventSpec> events,
			 const SamplingOptions &sampling, std::string output);
	EnclaveRecording(const EnclaveRecording &) = delete;
	EnclaveRecording &operator=(const EnclaveRecording &) = delete;

	// The stopper's file, or -1 until there is an enclave.
	int stops() const { return file_ ? file_->fd() : -1; }
	// Once the session has run.
	void finish();
	// Both are for the user, after finish().
	const std::vector<std::string> &warnings() const { return warnings_; }
	const std::vector<std::string> &notes() const { return notes_; }

private:
	void follow_hosts();
	bool check_events();
	Status start_stopper();

	Session &session_;
	std::vector<EventSpec> events_;
	StopperSetup setup_;
	std::string output_;
	bool enclave_seen_ = false;
	std::unique_ptr<EnclaveCounters> counters_; // if a hardware event is sampled
	Status started_;
	std::vector<pid_t> hosts_;
	std::optional<PendingFile> file_;
	std::unique_ptr<TracerProcess> stopper_;
	std::vector<std::string> warnings_, notes_;
};

} // namespace nee

#endif

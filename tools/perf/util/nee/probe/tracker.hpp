/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_TRACKER_HPP
#define PERF_NEE_PROBE_TRACKER_HPP

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/probe/code_log.hpp"
#include "nee/probe/enclave_events.hpp"
#include "nee/probe/sites.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// Follows the code of a process and its descendants, and keeps the probes armed on it.
class Tracker {
public:
	static constexpr uint64_t POLL_MS = 10;

	// `pid` is running already if the target names it; otherwise it is about to exec.
	static Result<std::unique_ptr<Tracker>>
	open(pid_t pid, const Target &target, const std::vector<EventSpec> &events, bool keep_log);
	~Tracker();

	// Negative if there is only polling.
	int notice_fd() const { return watch_ ? watch_->fd() : -1; }
	void take_notices();
	void poll();
	// Takes a last look, and holds no thread from then on.
	void finish();
	// Holds no thread from now on, and only polls.
	void close_watch();
	// In a child of the tool: lets go of the watch, and of sites that are not LWFP's.
	void leave_in_child();

	// Null for an event that is not a probe.
	const Probe *probe(size_t event) const { return probes_[event].get(); }
	// Null if no event is one of those.
	EnclaveEvents *enclave_events() const { return enclave_events_.get(); }
	std::vector<pid_t> debug_enclave_hosts() const;
	Status check(size_t event) const;
	std::vector<Error> errors() const;
	std::vector<std::string> warnings() const;
	// Which back ends each probe used, unless that was LWFP alone.
	std::vector<std::string> notes() const;
	const CodeLog &log() const { return log_; }

private:
	struct Program {
		ProcessCode code;
		std::vector<Sites> sites;
		uint64_t start_stack;
		uint64_t last_look;
		bool before_exec = false; // it is still a copy of this tool
		std::optional<uint64_t> child_faults = std::nullopt;
	};

	Tracker();
	Status create_probes(const std::vector<EventSpec> &events);
	Status open_watch(const Program &root, bool running);
	bool holds_maps(pid_t pid) const { return watch_ && watch_->holds_maps(pid); }
	bool awaits_code() const;
	Status check_enclave_events() const;
	Status attach(const Target &target);
	Result<Program> open_program(pid_t pid, bool newborn);
	Program *find(pid_t pid);
	void look(Program &program, ScanReason reason, const Range &fresh = {});
	void apply(Program &program, const Findings &findings, ScanReason reason);
	void handle(const Notice &notice);
	void follow_exec(pid_t pid, bool held);
	void follow_exec_if_due(pid_t pid);
	void follow_fork(pid_t pid, pid_t parent, bool held);
	void retire(pid_t pid);
	void find_children_and_execs();
	void note_unheld_child(pid_t parent);
	void record(CodeRecord record);
	void warn(const std::string &warning);

	pid_t root_ = 0;
	bool inherit_ = true;
	bool keep_log_ = false;
	bool verbose_ = false;
	bool notices_lost_ = false;
	unsigned polls_ = 0;
	uint64_t last_poll_ = 0;
	EnvironmentSetup setup_;
	std::unique_ptr<Router> router_;
	std::unique_ptr<Watch> watch_;
	std::vector<std::unique_ptr<Probe>> probes_;
	std::vector<EventSpec> events_;
	std::unique_ptr<EnclaveEvents> enclave_events_;
	std::map<pid_t, Program> programs_;
	// Kept to explain unknown names with.
	std::optional<ProcessCode> exited_root_, exited_child_;
	std::vector<pid_t> known_pids_;
	std::string newest_pid_;
	std::vector<std::string> warnings_;
	CodeLog log_;
};

} // namespace nee

#endif

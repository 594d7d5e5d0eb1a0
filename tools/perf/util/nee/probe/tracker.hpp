/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tracker follows a process and its descendants, and keeps the probes armed on their code.
 *
 * It decides which processes there are, and when the CodeScanner scans each: at every poll
 * and, if there is a Watch, while a thread is held at an exec, a fork or a new mapping, so
 * that no call is missed. Without a watch, polling finds those too, but late.
 * Whatever cannot be followed in time goes to BlindSpots.
 */
#ifndef PERF_NEE_PROBE_TRACKER_HPP
#define PERF_NEE_PROBE_TRACKER_HPP

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/env/runtimes/launch_flags.hpp"
#include "nee/probe/blind_spots.hpp"
#include "nee/probe/code_scanner.hpp"
#include "nee/probe/target.hpp"
#include "nee/target/process_poller.hpp"

namespace nee {

class Tracker {
public:
	static constexpr uint64_t POLL_MS = 10;

	// `root` is running already if the target names it; otherwise it is about to exec.
	// The router and the probes must outlive the tracker.
	static Result<std::unique_ptr<Tracker>> open(pid_t root, const Target &target,
						     Router &router, const ProbeList &probes,
						     bool keep_log);

	// Negative if there is only polling.
	int notice_fd() const { return watch_ ? watch_->fd() : -1; }
	// Returns whether it has taken all.
	bool take_notices();
	// A `thorough` poll also does what is done only now and then.
	void poll(bool thorough = false);
	// Holds no thread from now on, and only polls.
	void close_watch();
	void before_exit(std::function<void(pid_t)> handler) { before_exit_ = std::move(handler); }
	// Scans each process a last time. If the run ends because the root has, any other
	// process has been cut short.
	void finish(bool root_ended);

	std::vector<pid_t> debug_enclave_hosts() const;
	// After finish(): images that were never found, and probes that were never armed.
	std::vector<Error> errors() const;
	// Those that belong to no one probe.
	std::vector<std::string> warnings() const { return scanner_.warnings(); }
	// The settings that launched runtimes were given; empty if none.
	std::string runtime_flags() const { return launch_flags_ ? launch_flags_->summary() : ""; }
	const CodeLog &log() const { return scanner_.log(); }
	void shorten_log(uint64_t time) { scanner_.shorten_log(time); }

private:
	Tracker(pid_t root, bool inherit, Router &router, const ProbeList &probes, bool keep_log);

	Status launch();
	Status attach(bool wait);
	Status attach_to(pid_t pid);
	void attach_to_descendants();
	Status open_watch(const Process &root, bool running);
	bool holds_maps(pid_t pid) const { return watch_ && watch_->holds_maps(pid); }
	bool files_held(pid_t pid) const { return holds_maps(pid) && !notices_lost_; }
	Coverage coverage(pid_t pid) const;
	bool awaits_code() const;

	std::vector<pid_t> pids() const;
	TrackedProcess *find(pid_t pid);
	Result<Process> open_process(pid_t pid);
	TrackedProcess &track(Process process, bool newborn);
	void give_up(pid_t pid, const Error &cause);

	void scan(TrackedProcess &tracked, ScanReason reason, const Range &fresh = {});
	void check_access(const TrackedProcess &tracked) const;

	void handle(const Notice &notice);
	void follow_exec(pid_t pid, bool held);
	bool restarts(const Process &process);
	void follow_fork(pid_t pid, pid_t parent, bool held);
	void follow_unannounced(pid_t pid);
	void follow_exit(pid_t pid, const Range &trap);
	void retire(pid_t pid, bool runs_on = false);
	void follow_exiting(TrackedProcess &tracked);

	void poll_processes(bool thorough, bool distrust_watch = false);
	void find_children(bool distrust_watch = false);
	void follow_overdue_children(bool last);
	void let_children_settle();
	void follow_exec_if_due(pid_t pid);
	bool expects_child_of(pid_t parent) const;

	const pid_t root_;
	const bool inherit_;
	Router &router_;
	const ProbeList &probes_;
	BlindSpots blind_spots_;
	CodeScanner scanner_;
	std::optional<LaunchFlags> launch_flags_; // unset if runtimes are left alone
	std::unique_ptr<Watch> watch_;
	std::function<void(pid_t)> before_exit_ = [](pid_t) {};
	bool notices_lost_ = false;
	ProcessPoller poller_;
	unsigned polls_ = 0;
	uint64_t last_poll_ = monotonic_ns();
	std::map<pid_t, TrackedProcess> processes_;
	// Children that polling has found, and that may yet announce themselves.
	struct Expected {
		pid_t parent;
		uint64_t since;
	};
	std::map<pid_t, Expected> expected_;
	// An unknown name is explained from the code of the root and of the last child to exit.
	std::optional<ProcessCode> exited_root_, exited_child_;
};

} // namespace nee

#endif

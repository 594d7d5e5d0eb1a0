/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_SESSION_HPP
#define PERF_NEE_PROBE_SESSION_HPP

#include <memory>
#include <string>
#include <sys/resource.h>
#include <vector>

#include "nee/base/event_loop.hpp"
#include "nee/base/result.hpp"
#include "nee/probe/code_log.hpp"
#include "nee/probe/event.hpp"
#include "nee/probe/target.hpp"
#include "nee/target/interrupts.hpp"
#include "nee/target/threads.hpp"

namespace nee {

class Command;
class EnclaveEvents;
class ProbeList;
class Router;
class Tracker;

// One run over a target: open(), open_on_threads(), run(), read the results.
//
// While it lives, SIGINT, SIGTERM and SIGHUP are blocked and go to its loop. With
// a command, the first is passed on to it and the second ends the run; without
// one, the first ends the run.
class Session {
public:
	// Forks the command and holds it before exec. Makes a set of sites for each event that
	// is a probe, and arms a target that is running already. With no probes, it follows the
	// target's code only if `keep_log` is set. The target's BPF programs are attached from
	// now until run() returns.
	static Result<std::unique_ptr<Session>>
	open(const Target &target, const std::vector<EventSpec> &events, bool keep_log);
	// The same with these back ends, and not those that the target names.
	static Result<std::unique_ptr<Session>> open(const Target &target,
						     const std::vector<EventSpec> &events,
						     bool keep_log, std::unique_ptr<Router> router);
	// A command that has not been started never is. One that has runs on; see await_command().
	~Session();

	// The process to measure; zero for the whole system.
	pid_t pid() const { return pid_; }
	// The processes on which events must be opened, as they are now: pid() first and then,
	// if it is running already, its descendants. Never the tool, nor what the tool started.
	std::vector<pid_t> processes() const;
	// Has `open` put inherited events on each thread of processes(), as attach_to_threads()
	// does. A launched command is one thread, and the whole system is thread -1.
	Status open_on_threads(const ThreadOpener &open) const;
	// One for each that open() was given, in the same order.
	const std::vector<Event> &events() const;
	SiteSet *probe_set(size_t index) const
	{
		return index < events().size() ? events()[index].sites() : nullptr;
	}
	// Null unless an enclave: event was requested.
	EnclaveEvents *enclave_events() const;

	// Reads a target's memory as it is without the probes.
	const Process::MemoryReader &reader() const;

	// The processes that have a debug enclave just now, in ascending order.
	std::vector<pid_t> debug_enclave_hosts() const;
	// From now on the command is never held, and is followed as an attached process is.
	void stop_tracing();

	// As in EventLoop. stop() makes run() return, and leaves the command running.
	void on_readable(int fd, EventLoop::Handler handler)
	{
		loop_.on_readable(fd, std::move(handler));
	}
	void forget(int fd) { loop_.forget(fd); }
	void every(uint64_t period_ms, EventLoop::Handler handler)
	{
		loop_.every(period_ms, std::move(handler));
	}
	void stop() { loop_.stop(); }
	// Calls it for each process that is held as it exits, when its memory can still be read.
	void before_exit(std::function<void(pid_t)> handler);

	// Runs the loop, without starting the command, until `fd` is readable or
	// closed. Call it for any long wait before run(): the target may be held.
	// Fails if a signal ends the wait.
	Status wait_readable(int fd);
	// Starts the command and runs the loop until it ends or, if there is none,
	// the target does; or until a signal or stop(). No thread is held afterwards.
	Status run();

	// In a child that was forked after open(): closes whatever could keep the target
	// held or its sites armed, and unblocks the signals.
	void leave_in_child();

	// The rest is for after run().
	// The command's as a shell would give it; zero if there is none, or it is still running.
	int exit_status() const;
	bool interrupted() const { return interrupted_; }
	// Probes that were never armed, and images that were never found.
	std::vector<Error> errors() const;
	// What the user should know besides the marks on the rows.
	std::vector<std::string> warnings() const;
	// Which back ends each probe used and, if the target is verbose, what it matched.
	std::vector<std::string> notes() const;
	// Why the command could not be started, if it could not.
	const Status &launch_status() const { return launch_status_; }
	const CodeLog &log() const;
	// At any time; see forget_before().
	void shorten_log(uint64_t time);

private:
	Session();
	Status follow(const Target &target, const std::vector<EventSpec> &events, bool keep_log);
	void start_command();
	Status watch_for_end();
	void take_end();
	void take_interrupt();

	pid_t pid_ = 0;
	bool attached_ = false;
	bool inherit_ = true;
	bool verbose_ = false;
	std::unique_ptr<Command> command_;
	std::unique_ptr<Router> router_;
	std::unique_ptr<ProbeList> probes_;
	std::unique_ptr<Tracker> tracker_; // null if no code is followed
	std::vector<BpfLinks> links_;
	EventLoop loop_;
	Interrupts interrupts_;
	Fd end_; // readable once the command, or else the target, has ended
	rlimit callers_descriptors_;
	Status launch_status_;
	bool target_ended_ = false;
	bool interrupted_ = false;
};

} // namespace nee

#endif

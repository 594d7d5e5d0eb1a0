// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/session.hpp"

#include <algorithm>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "nee/probe/bpf_probes.hpp"
#include "nee/probe/tracker.hpp"
#include "nee/target/command.hpp"
#include "nee/target/process_tree.hpp"

namespace nee {
namespace {

// Every event takes a descriptor for every thread.
void allow_most_descriptors()
{
	rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

} // namespace

Session::Session()
{
	sigprocmask(SIG_SETMASK, nullptr, &callers_signals_);
	getrlimit(RLIMIT_NOFILE, &callers_descriptors_);
}

Session::~Session()
{
	// A watch would hold the command as it exits.
	tracker_.reset();
	command_.reset();
	unblock_signals();
	setrlimit(RLIMIT_NOFILE, &callers_descriptors_);
}

Result<std::unique_ptr<Session>> Session::open(const Target &target,
					       const std::vector<EventSpec> &events, bool keep_log)
{
	std::unique_ptr<Session> session(new Session);
	if (target.pid)
		session->pid_ = NEE_TRY(Process::open(target.pid)).pid();
	if (session->pid_ == getpid())
		return fail("process %d is perf nee itself", target.pid);
	session->attached_ = target.pid;
	session->inherit_ = target.inherit;
	if (!target.command.empty())
		session->command_ = NEE_TRY(Command::fork(target.command));
	if (target.launched())
		session->pid_ = session->command_->pid();

	allow_most_descriptors();
	NEE_CHECK(session->watch_for_end());
	NEE_CHECK(session->follow(target, NEE_TRY(with_programs(target, events)), keep_log));
	for (const auto &object : target.bpf)
		session->links_.push_back(NEE_TRY(object->attach()));
	NEE_CHECK(session->block_signals());
	return session;
}

std::vector<pid_t> Session::processes() const
{
	if (!pid_)
		return {};
	if (!attached_ || !inherit_)
		return {pid_};
	std::vector<pid_t> tree = process_tree(pid_);
	tree.erase(std::remove_if(tree.begin() + 1, tree.end(), std::not_fn(may_inspect)),
		   tree.end());
	return tree;
}

Status Session::open_on_threads(const ThreadOpener &open) const
{
	constexpr pid_t ALL_THREADS = -1;
	if (!attached_)
		return open({pid_ ? pid_ : ALL_THREADS});
	return attach_to_threads([this] { return processes(); }, open);
}

Status Session::block_signals()
{
	sigset_t signals;
	sigemptyset(&signals);
	for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
		// nohup asks for a hang-up to mean nothing.
		struct sigaction action;
		if (signal != SIGHUP || sigaction(signal, nullptr, &action) ||
		    action.sa_handler != SIG_IGN)
			sigaddset(&signals, signal);
	}
	sigprocmask(SIG_BLOCK, &signals, nullptr);
	signals_.reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
	if (!signals_)
		return fail_errno("signalfd");
	on_readable(signals_.get(), [this] { take_signal(); });
	return {};
}

void Session::unblock_signals()
{
	sigprocmask(SIG_SETMASK, &callers_signals_, nullptr);
}

void Session::take_signal()
{
	signalfd_siginfo signal;
	if (read(signals_.get(), &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signals_seen_++ || !command_ || !command_->started())
		return stop();
	// The terminal sends its signals to the command as well.
	if (signal.ssi_code != SI_KERNEL || getpgid(command_->pid()) != getpgrp())
		kill(command_->pid(), signal.ssi_signo);
}

Status Session::watch_for_end()
{
	const pid_t pid = command_ ? command_->pid() : pid_;
	if (!pid)
		return {};
	end_ = open_pidfd(pid);
	if (!end_)
		return fail_errno("cannot wait for process %d", pid);
	on_readable(end_.get(), [this] {
		forget(end_.get());
		if (command_)
			command_->reap();
		stop();
	});
	return {};
}

Status Session::follow(const Target &target, const std::vector<EventSpec> &events, bool keep_log)
{
	const bool has_probes =
		std::any_of(events.begin(), events.end(),
			    [](const EventSpec &event) { return event.probe || event.enclave; });
	const pid_t root = pid_ || !command_ ? pid_ : command_->pid();
	if (!root || (!has_probes && !keep_log && target.images.empty()))
		return {};
	tracker_ = NEE_TRY(Tracker::open(root, target, events, keep_log));
	if (const int notices = tracker_->notice_fd(); notices >= 0)
		on_readable(notices, [this, notices] {
			tracker_->take_notices();
			if (tracker_->notice_fd() < 0)
				forget(notices);
		});
	every(Tracker::POLL_MS, [this] { tracker_->poll(); });
	return {};
}

void Session::on_readable(int fd, std::function<void()> handler)
{
	readers_.push_back({fd, std::move(handler)});
}

void Session::forget(int fd)
{
	readers_.erase(std::remove_if(readers_.begin(), readers_.end(),
				      [fd](const Reader &reader) { return reader.fd == fd; }),
		       readers_.end());
}

void Session::every(uint64_t period_ms, std::function<void()> handler)
{
	const uint64_t period = period_ms * NS_PER_MS;
	timers_.push_back({period, monotonic_ns() + period, std::move(handler)});
}

// Handlers may add and forget others, so each is looked up and copied before it runs.
Status Session::turn()
{
	std::vector<pollfd> waits;
	for (const Reader &reader : readers_)
		waits.push_back({reader.fd, POLLIN, 0});
	const uint64_t now = monotonic_ns();
	uint64_t wait = 3600 * NS_PER_SECOND;
	for (const Timer &timer : timers_)
		wait = std::min(wait, timer.due - std::min(timer.due, now));
	const timespec timeout{time_t(wait / NS_PER_SECOND), long(wait % NS_PER_SECOND)};
	if (ppoll(waits.data(), waits.size(), &timeout, nullptr) < 0 && errno != EINTR)
		return fail_errno("poll");

	for (const pollfd &ready : waits) {
		const auto reader = std::find_if(readers_.begin(), readers_.end(),
						 [&](const Reader &r) { return r.fd == ready.fd; });
		if (ready.revents && reader != readers_.end())
			Reader(*reader).handler();
	}
	for (size_t index = 0; index < timers_.size() && !stopped_; index++) {
		Timer &timer = timers_[index];
		const uint64_t time = monotonic_ns();
		if (time < timer.due)
			continue;
		timer.due += ((time - timer.due) / timer.period + 1) * timer.period;
		Timer(timer).handler();
	}
	return {};
}

Status Session::wait_readable(int fd)
{
	bool ready = false;
	on_readable(fd, [&] { ready = true; });
	Status status{};
	while (status && !ready && !interrupted())
		status = turn();
	forget(fd);
	return status && !ready ? fail("interrupted") : status;
}

void Session::start_command()
{
	command_->start();
	// Waiting for exec here would deadlock with the hold that follows it.
	on_readable(command_->exec_fd(), [this] {
		forget(command_->exec_fd());
		launch_status_ = command_->exec_result();
		if (tracker_)
			tracker_->poll();
	});
}

Status Session::run()
{
	if (command_ && !stopped_)
		start_command();
	Status status{};
	while (status && !stopped_)
		status = turn();
	links_.clear();
	if (tracker_) {
		forget(tracker_->notice_fd());
		timers_.clear();
		tracker_->finish();
	}
	return status;
}

void Session::leave_in_child()
{
	if (tracker_)
		tracker_->leave_in_child();
	if (command_)
		command_->disown();
	signals_.reset();
	end_.reset();
	unblock_signals();
}

const ProbeSet *Session::probe_set(size_t index) const
{
	const Probe *probe = tracker_ ? tracker_->probe(index) : nullptr;
	return probe ? &probe->set() : nullptr;
}

const HitLayouts &Session::layouts(size_t index) const
{
	return tracker_->probe(index)->layouts();
}

Status Session::check_event(size_t index) const
{
	return tracker_ ? tracker_->check(index) : Status();
}

std::string Session::inexact(size_t index) const
{
	const Probe *probe = tracker_ ? tracker_->probe(index) : nullptr;
	return probe ? probe->inexact() : std::string();
}

EnclaveEvents *Session::enclave_events() const
{
	return tracker_ ? tracker_->enclave_events() : nullptr;
}

std::vector<pid_t> Session::debug_enclave_hosts() const
{
	return tracker_ ? tracker_->debug_enclave_hosts() : std::vector<pid_t>();
}

void Session::stop_tracing()
{
	forget(tracker_->notice_fd());
	tracker_->close_watch();
}

int Session::exit_status() const
{
	return command_ ? command_->exit_status() : 0;
}

std::vector<Error> Session::errors() const
{
	return tracker_ ? tracker_->errors() : std::vector<Error>();
}

std::vector<std::string> Session::warnings() const
{
	return tracker_ ? tracker_->warnings() : std::vector<std::string>();
}

std::vector<std::string> Session::notes() const
{
	return tracker_ ? tracker_->notes() : std::vector<std::string>();
}

const CodeLog &Session::log() const
{
	static const CodeLog NOTHING;
	return tracker_ ? tracker_->log() : NOTHING;
}

} // namespace nee

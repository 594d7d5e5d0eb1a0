// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/session.hpp"

#include <algorithm>
#include <sys/resource.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/new_maps.hpp"
#include "nee/probe/bpf_probes.hpp"
#include "nee/probe/tracker.hpp"
#include "nee/target/command.hpp"
#include "nee/target/process_tree.hpp"

namespace nee {
namespace {

// perf's own mem:ADDRESS:x would never be hit at an instruction that a jump has displaced.
bool has_code_breakpoint(const std::vector<EventSpec> &events)
{
	return std::any_of(events.begin(), events.end(), [](const EventSpec &event) {
		const size_t at = event.text.find("mem:");
		return !event.probe && at != event.text.npos &&
		       contains(event.text.substr(at), ":x");
	});
}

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

Session::Session() : probes_(std::make_unique<ProbeList>())
{
	getrlimit(RLIMIT_NOFILE, &callers_descriptors_);
}

Session::~Session()
{
	// The watch would hold a command that is killed before it has started.
	tracker_.reset();
	Command::let_run(std::move(command_));
	setrlimit(RLIMIT_NOFILE, &callers_descriptors_);
}

Result<std::unique_ptr<Session>> Session::open(const Target &target,
					       const std::vector<EventSpec> &events, bool keep_log)
{
	return open(target, events, keep_log, nullptr);
}

Result<std::unique_ptr<Session>> Session::open(const Target &target,
					       const std::vector<EventSpec> &events, bool keep_log,
					       std::unique_ptr<Router> router)
{
	std::unique_ptr<Session> session(new Session);
	session->router_ = std::move(router);
	if (target.pid)
		session->pid_ = NEE_TRY(Process::open(target.pid)).pid();
	if (session->pid_ == getpid())
		return fail("process %d is perf nee itself", target.pid);
	session->attached_ = target.pid;
	session->inherit_ = target.inherit;
	session->verbose_ = target.verbose;
	if (!target.command.empty())
		session->command_ = NEE_TRY(Command::fork(target.command));
	if (target.launched())
		session->pid_ = session->command_->pid();

	allow_most_descriptors();
	NEE_CHECK(session->watch_for_end());
	NEE_CHECK(session->follow(target, NEE_TRY(with_programs(target, events)), keep_log));
	for (const auto &object : target.bpf)
		session->links_.push_back(NEE_TRY(object->attach()));
	NEE_CHECK(session->interrupts_.open());
	session->on_readable(session->interrupts_.fd(),
			     [self = session.get()] { self->take_interrupt(); });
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

void Session::take_interrupt()
{
	const std::optional<Interrupt> interrupt = interrupts_.take();
	if (!interrupt)
		return;
	interrupted_ = true;
	if (!command_ || !command_->pass_on(*interrupt))
		stop();
}

Status Session::watch_for_end()
{
	const pid_t pid = command_ ? command_->pid() : pid_;
	if (!pid)
		return {};
	end_ = open_pidfd(pid);
	if (!end_)
		return fail_errno("cannot wait for process %d", pid);
	on_readable(end_.get(), [this] { take_end(); });
	return {};
}

void Session::take_end()
{
	forget(end_.get());
	target_ended_ = !attached_ || !command_;
	// Until it is reaped, /proc still says how it ended.
	if (tracker_ && target_ended_)
		tracker_->poll(true);
	if (command_)
		command_->reap();
	stop();
}

Status Session::follow(const Target &target, const std::vector<EventSpec> &events, bool keep_log)
{
	const bool has_probes =
		std::any_of(events.begin(), events.end(),
			    [](const EventSpec &event) { return event.probe || event.enclave; });
	const pid_t root = pid_ || !command_ ? pid_ : command_->pid();
	const bool tracked = root && (has_probes || keep_log || !target.images.empty());
	if (tracked && !router_)
		router_ = NEE_TRY(Router::open(target.backend, has_code_breakpoint(events)));
	*probes_ = NEE_TRY(ProbeList::create(events, router_.get(), target.inherit));
	if (!tracked)
		return {};
	tracker_ = NEE_TRY(Tracker::open(root, target, *router_, *probes_, keep_log));
	if (const int notices = tracker_->notice_fd(); notices >= 0)
		on_readable(notices, [this, notices] {
			tracker_->take_notices();
			if (tracker_->notice_fd() < 0)
				forget(notices);
		});
	every(Tracker::POLL_MS, [this] { tracker_->poll(); });
	// Without probes, nothing may hold a runtime until its map has been read.
	if (const auto maps = has_probes ? nullptr : std::make_shared<NewMaps>(root);
	    maps && maps->fd() >= 0)
		on_readable(maps->fd(), [this, maps] {
			if (maps->take())
				tracker_->poll();
		});
	return {};
}

Status Session::wait_readable(int fd)
{
	bool ready = false;
	on_readable(fd, [&] { ready = true; });
	Status status{};
	while (status && !ready && !interrupted())
		status = loop_.turn();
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
	if (command_ && !loop_.stopped())
		start_command();
	auto status = loop_.run();
	links_.clear();
	if (tracker_) {
		forget(tracker_->notice_fd());
		tracker_->finish(target_ended_);
	}
	return status;
}

void Session::leave_in_child()
{
	if (tracker_) {
		tracker_->close_watch();
		router_->disown();
	}
	if (command_)
		command_->disown();
	end_.reset();
	interrupts_.close();
}

const std::vector<Event> &Session::events() const
{
	return probes_->events();
}

EnclaveEvents *Session::enclave_events() const
{
	return probes_->enclave_events();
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

const Process::MemoryReader &Session::reader() const
{
	return router_->reader();
}

void Session::before_exit(std::function<void(pid_t)> handler)
{
	if (tracker_)
		tracker_->before_exit(std::move(handler));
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
	std::vector<std::string> lines =
		tracker_ ? tracker_->warnings() : std::vector<std::string>();
	for (const std::string &line : probes_->warnings())
		lines.push_back(line);
	return lines;
}

std::vector<std::string> Session::notes() const
{
	std::vector<std::string> lines = probes_->notes(verbose_);
	if (const std::string flags = tracker_ ? tracker_->runtime_flags() : ""; !flags.empty())
		lines.insert(lines.begin(), flags);
	return lines;
}

void Session::shorten_log(uint64_t time)
{
	if (tracker_)
		tracker_->shorten_log(time);
}

const CodeLog &Session::log() const
{
	static const CodeLog NOTHING;
	return tracker_ ? tracker_->log() : NOTHING;
}

} // namespace nee

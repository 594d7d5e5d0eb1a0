// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/tracker.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "nee/target/process_tree.hpp"

namespace nee {
namespace {

// How long a tool that has been stopped can keep a thread waiting.
constexpr unsigned ATTACHED_HOLD_MS = 5000;
constexpr unsigned LAUNCHED_HOLD_MS = 60000;
// With a watch, only munmap and some deaths come without notice.
constexpr unsigned POLLS_PER_RELOAD = 25;
constexpr unsigned NOTICES_PER_TURN = 16;

// Nothing of a 32-bit process lies above 4 GiB, where a 64-bit one has its stack.
bool is_32_bit(const Process &process)
{
	return !process.mappings().empty() && process.mappings().back().end <= 1ULL << 32;
}

} // namespace

Tracker::Tracker(pid_t root, bool inherit, Router &router, const ProbeList &probes, bool keep_log)
	: root_(root), inherit_(inherit), router_(router), probes_(probes), blind_spots_(probes),
	  scanner_(router, probes, blind_spots_, keep_log)
{
}

Result<std::unique_ptr<Tracker>> Tracker::open(pid_t root, const Target &target, Router &router,
					       const ProbeList &probes, bool keep_log)
{
	std::unique_ptr<Tracker> tracker(
		new Tracker(root, target.inherit, router, probes, keep_log));
	NEE_CHECK(tracker->scanner_.set_up(target.images));
	const LaunchWishes wishes{probes.generated_names(), keep_log, target.stacks};
	if (!target.pid && target.runtime_flags && (wishes.samples || !wishes.probed.empty()))
		tracker->launch_flags_.emplace(wishes);
	NEE_CHECK(target.pid ? tracker->attach(target.wait) : tracker->launch());
	return tracker;
}

Status Tracker::launch()
{
	poller_.skip_existing();
	TrackedProcess &root = track(NEE_TRY(open_process(root_)), true);
	root.before_exec = true;
	return open_watch(root.process(), false);
}

Status Tracker::attach(bool wait)
{
	NEE_CHECK(attach_to(root_));
	if (inherit_)
		attach_to_descendants();

	if (const auto missing = scanner_.setup().missing_images(); !missing.empty() && !wait)
		return missing.front();
	ProbeList::Searched searched;
	for (const auto &[pid, tracked] : processes_)
		searched.insert(pid == root_ ? searched.begin() : searched.end(), &tracked.code);
	const std::vector<std::string> hints = warnings();
	return probes_.check_attached(searched, wait, hints.empty() ? "" : hints.front());
}

// The watch comes before the scan, so that no mapping falls between the two.
Status Tracker::attach_to(pid_t pid)
{
	TrackedProcess &tracked = track(NEE_TRY(open_process(pid)), false);
	if (pid == root_)
		NEE_CHECK(open_watch(tracked.process(), true));
	else if (watch_ && !tracked.is_32_bit)
		NEE_CHECK(watch_->add(tracked.process().live_thread()));
	tracked.last_scan = 0;
	tracked.process().reload_mappings();
	scan(tracked, {ALL_ADDRESSES});
	return {};
}

// A child that was forked once its parent was watched announces itself. So each round needs
// only the children of those that the round before began to watch. Without a watch, one round
// is enough, since polling finds the rest.
void Tracker::attach_to_descendants()
{
	std::set<pid_t> attached = {root_};
	do {
		std::set<pid_t> parents = std::exchange(attached, {});
		const std::vector<ProcessPoller::Child> children = poller_.new_children();
		take_notices();
		for (const auto &[pid, parent] : children) {
			if (find(pid) || !parents.count(parent))
				continue;
			parents.insert(pid);
			if (const auto status = attach_to(pid))
				attached.insert(pid);
			else if (status.error().code == ESRCH)
				retire(pid);
			else
				give_up(pid, status.error());
		}
	} while (watch_ && !attached.empty());
	poller_.skip_collected();
}

Status Tracker::open_watch(const Process &root, bool running)
{
	// ptrace is too much for a live server, and for a run that needs nothing armed or found.
	const bool cheap = router_.watches_cheaply();
	if (!cheap && (running || (!awaits_code() && !launch_flags_)))
		return {};

	WatchOptions options{root.live_thread(), inherit_,
			     running ? ATTACHED_HOLD_MS : LAUNCHED_HOLD_MS};
	options.data_mappings = std::any_of(probes_.all().begin(), probes_.all().end(),
					    [](const auto &probe) { return probe->spec().usdt; });
	options.execs_only = !cheap && !awaits_code();
	auto watch = router_.watch(options);
	if (watch)
		watch_ = std::move(*watch);
	else if (!cheap)
		scanner_.warn("the command will not wait for its code to be armed: " +
			      watch.error().message);
	else if (!probes_.all().empty() || probes_.enclave_events())
		return watch.error();
	scanner_.setup().runtimes->hooks = options.execs_only ? nullptr : watch_.get();
	return {};
}

void Tracker::close_watch()
{
	if (watch_)
		poller_.skip_collected();
	scanner_.setup().runtimes->hooks = nullptr;
	watch_.reset();
}

bool Tracker::awaits_code() const
{
	return !probes_.all_armed() ||
	       std::any_of(scanner_.setup().images.begin(), scanner_.setup().images.end(),
			   [](const auto &image) { return !image->found; });
}

TrackedProcess *Tracker::find(pid_t pid)
{
	const auto found = processes_.find(pid);
	return found == processes_.end() ? nullptr : &found->second;
}

Result<Process> Tracker::open_process(pid_t pid)
{
	if (pid != root_)
		NEE_CHECK(check_spare_descriptors());
	return Process::open(pid, router_.reader());
}

// In the place of whatever had the pid. A `newborn` program has not run yet.
TrackedProcess &Tracker::track(Process process, bool newborn)
{
	poller_.follow(process);
	TrackedProcess tracked{{std::move(process), scanner_.setup(), newborn}, {}, last_poll_};
	tracked.is_32_bit = is_32_bit(tracked.process());
	for (const auto &probe : probes_.all())
		tracked.sites.emplace_back(*probe);
	const pid_t pid = tracked.pid();
	return processes_.insert_or_assign(pid, std::move(tracked)).first->second;
}

void Tracker::give_up(pid_t pid, const Error &cause)
{
	blind_spots_.unfollowed(pid, cause);
	if (probes_.all().empty() && cause.code != ESRCH)
		scanner_.warn("the code of a process was not followed: " + cause.message);
	retire(pid);
}

void Tracker::scan(TrackedProcess &tracked, ScanReason reason, const Range &fresh)
{
	reason.files_held = files_held(tracked.pid());
	scanner_.scan(tracked, reason, fresh);
	if (watch_)
		watch_->await_code(awaits_code());
}

// A process that turns non-dumpable keeps its sites, but its new code cannot be found.
void Tracker::check_access(const TrackedProcess &tracked) const
{
	if (tracked.process().gone() && !may_inspect(tracked.pid()))
		blind_spots_.unfollowed(tracked.pid(), {{}, EACCES});
}

void Tracker::take_notices()
{
	std::optional<Notice> notice;
	for (unsigned count = 0; count < NOTICES_PER_TURN && watch_ && (notice = watch_->next());
	     count++) {
		handle(*notice);
		watch_->release(*notice);
	}
	if (watch_ && watch_->ended())
		close_watch();
}

void Tracker::handle(const Notice &notice)
{
	TrackedProcess *tracked = find(notice.pid);
	switch (notice.type) {
	case Notice::Type::Exec:
		follow_unannounced(notice.pid);
		return follow_exec(notice.pid, true);
	case Notice::Type::Fork:
		return follow_fork(notice.pid, notice.parent, true);
	case Notice::Type::Exit:
		follow_unannounced(notice.pid);
		return follow_exit(notice.pid, notice.range);
	case Notice::Type::Map:
		// The kernel has refused its second exec, and it runs as it was.
		if (launch_flags_ && launch_flags_->is_restarting(notice.pid))
			return follow_exec(notice.pid, true);
		if (!tracked || tracked->before_exec)
			return;
		tracked->process().reload_mappings();
		check_access(*tracked);
		return scan(*tracked, {notice.range}, notice.range);
	case Notice::Type::Hook:
		if (!tracked)
			return;
		check_access(*tracked);
		scanner_.follow_hook(*tracked, notice.hit, files_held(notice.pid));
		return watch_->await_code(awaits_code());
	case Notice::Type::Lost:
		if (notice.pid)
			return give_up(notice.pid, {"it ran a program that may not be traced"});
		notices_lost_ = true;
		blind_spots_.lost_notices(root_);
		for (auto &[pid, each] : processes_) {
			each.process().reload_mappings();
			each.code.expire();
		}
		poller_.skip_collected();
		return poll_processes();
	}
}

// A watch need not announce a child that shares its parent's memory, as that of vfork does.
void Tracker::follow_unannounced(pid_t pid) const
{
	if (processes_.count(pid))
		return;
	if (const Result<ProcessStat> stat = read_process_stat(pid))
		blind_spots_.late_child(pid, stat->parent);
}

void Tracker::follow_exec(pid_t pid, bool held)
{
	router_.exit(pid);
	Result<Process> process = open_process(pid);
	// A process that is killed while it is held has run nothing.
	if (!process && held && process.error().code == ESRCH)
		return retire(pid);
	if (!process)
		return give_up(pid, process.error());
	if (probes_.enclave_events())
		probes_.enclave_events()->forget(pid, false);

	auto old = processes_.extract(pid);
	scanner_.log({CodeRecord::Type::Exec, pid, old ? old.mapped().last_scan : last_poll_,
		      monotonic_ns(), nullptr});
	TrackedProcess &tracked = track(std::move(*process), held);
	if (old && old.mapped().before_exec) {
		// It knows which part of a perf map was there before the launch.
		tracked.code = std::move(old.mapped().code);
		tracked.process().reload_mappings();
	}
	tracked.before_exec = held && restarts(tracked.process());
	if (!tracked.before_exec)
		scan(tracked, {held ? ALL_ADDRESSES : Range()});
}

// Whether a process that is held at its exec will exec again, with a runtime's flags.
bool Tracker::restarts(const Process &process)
{
	const Result<bool> again = launch_flags_ ? launch_flags_->follow_exec(process) : false;
	if (!again)
		scanner_.warn(again.error().message);
	return again && *again;
}

void Tracker::follow_fork(pid_t pid, pid_t parent_pid, bool held)
{
	TrackedProcess *parent = find(parent_pid);
	if (!parent)
		return follow_exec(pid, held);
	Result<Process> child = open_process(pid);
	if (!child && held && child.error().code == ESRCH)
		return;
	if (!child)
		return give_up(pid, child.error());

	if (!held) {
		blind_spots_.late_child(pid, parent_pid);
		// Its parent's sites would be planted in another program's code.
		if (const Result<ProcessStat> stat = read_process_stat(pid); stat && !stat->forked)
			return follow_exec(pid, false);
	}
	// The child has the code that its parent has published since the last scan.
	scan(*parent, {});
	router_.fork(parent_pid, *child);
	poller_.follow_fork(pid, parent_pid);
	if (launch_flags_)
		launch_flags_->follow_fork(pid, parent_pid);
	scanner_.log(
		{CodeRecord::Type::Fork, pid, last_poll_, monotonic_ns(), nullptr, parent_pid});
	TrackedProcess forked{parent->code.fork(std::move(*child)), parent->sites, last_poll_,
			      false, parent->is_32_bit};
	TrackedProcess &tracked = processes_.insert_or_assign(pid, std::move(forked)).first->second;
	if (!held)
		return;
	ScanReason reason{ALL_ADDRESSES};
	reason.forked = true;
	scan(tracked, reason);
}

void Tracker::follow_exit(pid_t pid, const Range &trap)
{
	// The run may end before the root's last child has had the CPU time to announce itself.
	if (watch_ && pid == root_ && inherit_ && find(pid)) {
		for (const auto &[child, parent] : poller_.new_children()) {
			if (thread_state(child, child) == 'R')
				follow_fork(child, parent, false);
		}
	}
	if (const TrackedProcess *tracked = find(pid))
		blind_spots_.check_death(*tracked, trap);
	retire(pid);
}

// Scans the process a last time, and forgets it.
void Tracker::retire(pid_t pid, bool runs_on)
{
	poller_.forget(pid);
	TrackedProcess *tracked = find(pid);
	if (!tracked)
		return;
	const uint64_t earliest = tracked->last_scan;
	tracked->process().reload_mappings();
	if (!holds_maps(pid))
		check_access(*tracked);
	tracked->code.expire();
	scan(*tracked, {});
	for (Sites &sites : tracked->sites)
		sites.verify(tracked->code);
	scanner_.check_names(*tracked, pid == root_);
	if (launch_flags_)
		launch_flags_->clean_up(tracked->process(), !runs_on);
	router_.exit(pid);
	if (probes_.enclave_events())
		probes_.enclave_events()->forget(pid, true);
	scanner_.log({CodeRecord::Type::Exit, pid, earliest, monotonic_ns(), nullptr});
	(pid == root_ ? exited_root_ : exited_child_) = std::move(tracked->code);
	processes_.erase(pid);
}

// Finds the forks and execs that a watch would have announced.
void Tracker::poll_processes()
{
	const auto follow_exec_if_due = [this](pid_t pid) {
		if (const TrackedProcess *tracked = find(pid);
		    tracked && poller_.has_execd(tracked->process()))
			follow_exec(pid, false);
	};
	if (inherit_) {
		for (const auto &[pid, parent] : poller_.new_children()) {
			follow_exec_if_due(parent);
			follow_fork(pid, parent, false);
		}
	}
	for (const pid_t pid : pids()) {
		if (inherit_ && poller_.missed_child(pid))
			blind_spots_.missed_child(pid);
		follow_exec_if_due(pid);
	}
}

void Tracker::poll()
{
	const uint64_t start = monotonic_ns();
	if (!watch_)
		poll_processes();
	const bool reload = ++polls_ % POLLS_PER_RELOAD == 0;

	for (const pid_t pid : pids()) {
		TrackedProcess &tracked = *find(pid);
		if (tracked.before_exec)
			continue;
		if (reload || !holds_maps(pid))
			tracked.process().reload_mappings();
		if (!tracked.process().gone())
			scan(tracked, {});
		else if (const Result<Process> again = Process::open(pid);
			 !again && again.error().code == ESRCH)
			follow_exit(pid, {});
		else if (!again && !holds_maps(pid))
			blind_spots_.unfollowed(pid, again.error());
	}
	last_poll_ = start;
}

void Tracker::finish(bool root_ended)
{
	take_notices();
	if (!watch_)
		poll_processes();
	for (const pid_t pid : pids()) {
		if (root_ended && pid != root_)
			blind_spots_.outlives(*find(pid));
		retire(pid, !root_ended || pid != root_);
	}
	close_watch();
}

std::vector<pid_t> Tracker::pids() const
{
	std::vector<pid_t> pids;
	for (const auto &[pid, tracked] : processes_)
		pids.push_back(pid);
	return pids;
}

std::vector<pid_t> Tracker::debug_enclave_hosts() const
{
	std::vector<pid_t> hosts;
	for (const auto &[pid, tracked] : processes_) {
		if (scanner_.setup().enclaves->has_debug_enclave(tracked.process()))
			hosts.push_back(pid);
	}
	return hosts;
}

std::vector<Error> Tracker::errors() const
{
	ProbeList::Searched searched;
	for (const auto *code : {&exited_root_, &exited_child_}) {
		if (*code)
			searched.push_back(&**code);
	}
	std::vector<Error> errors = scanner_.setup().missing_images();
	for (const Error &error : probes_.errors(searched, !errors.empty()))
		errors.push_back(error);
	return errors;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/tracker.hpp"

#include <algorithm>
#include <cerrno>
#include <set>
#include <unistd.h>

#include "nee/env/sgx/gramine.hpp"
#include "nee/target/process_tree.hpp"

namespace nee {
namespace {

// How long a tool that has been stopped can keep a thread waiting.
constexpr unsigned ATTACHED_HOLD_MS = 5000;
constexpr unsigned LAUNCHED_HOLD_MS = 60000;
// With a watch, only munmap and some deaths come without notice.
constexpr unsigned POLLS_PER_RELOAD = 25;
constexpr unsigned NOTICES_PER_TURN = 16;
// How long a new child has to announce itself, if it is asleep and if it may need CPU time.
constexpr uint64_t ASLEEP_GRACE_NS = 200 * NS_PER_MS, RUNNING_GRACE_NS = 2 * NS_PER_SECOND;
constexpr uint64_t SETTLING_NS = 500 * NS_PER_MS;
constexpr uint64_t FILLING_NS = 100 * NS_PER_MS;
constexpr useconds_t SETTLING_STEP_US = 2000;

// Nothing of a 32-bit process lies above 4 GiB, where a 64-bit one has its stack.
bool is_32_bit(const Process &process)
{
	return !process.mappings().empty() && process.mappings().back().end <= 1ULL << 32;
}

// A program that swaps its text fills the new memory, and then announces it with mprotect. A poll
// that came between the two could not tell that the copy has yet to run.
bool is_filling_text(const TrackedProcess &tracked)
{
	return tracked.unfilled.size() && monotonic_ns() - tracked.unfilled_since < FILLING_NS;
}

bool has_hooks(Watch &watch, pid_t pid)
{
	const Status added = watch.add(pid);
	return !added && added.error().code == EEXIST;
}

struct GramineHost {
	explicit GramineHost(const ProcessCode &code)
	{
		for (const CodeRef &image : code.images())
			is_one |=
				!image->source->mapped_file && Gramine::is_pal(*image->source->elf);
	}

	bool is_one = false;
};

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
	auto process = NEE_TRY(open_process(pid));
	if (pid == root_)
		NEE_CHECK(open_watch(process, true));
	else if (watch_ && !is_32_bit(process))
		NEE_CHECK(watch_->add(process.live_thread()));
	TrackedProcess &tracked = track(std::move(process), false);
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
			else if (status.error().code == EEXIST)
				expected_[pid] = {parent, monotonic_ns()};
			else if (status.error().code != ESRCH)
				give_up(pid, status.error());
		}
	} while (std::any_of(attached.begin(), attached.end(),
			     [&](pid_t pid) { return coverage(pid) != Coverage::None; }));
	poller_.skip_collected();
}

Status Tracker::open_watch(const Process &root, bool running)
{
	// Without LWFP a watch changes the target, which a run with nothing to arm does not need.
	const bool cheap = router_.watches_cheaply();
	if (!cheap && !awaits_code() && !launch_flags_)
		return {};

	WatchOptions options{root.live_thread(), inherit_,
			     running ? ATTACHED_HOLD_MS : LAUNCHED_HOLD_MS};
	options.data_mappings = std::any_of(probes_.all().begin(), probes_.all().end(),
					    [](const auto &probe) { return probe->spec().usdt; });
	options.execs_only = !cheap && !awaits_code();
	options.running = running;
	options.code_of = [this](pid_t pid) { return find(pid) ? &find(pid)->code : nullptr; };
	auto watch = router_.watch(options);
	if (watch)
		watch_ = std::move(*watch);
	else if (!cheap && !running)
		scanner_.warn("the command will not wait for its code to be armed: " +
			      watch.error().message);
	else if (cheap && (!probes_.all().empty() || probes_.enclave_events()))
		return watch.error();
	scanner_.setup().runtimes->hooks = options.execs_only ? nullptr : watch_.get();
	scanner_.use_watch(watch_.get());
	return {};
}

void Tracker::close_watch()
{
	if (watch_)
		poller_.skip_collected();
	scanner_.setup().runtimes->hooks = nullptr;
	scanner_.use_watch(nullptr);
	watch_.reset();
}

// A runtime that was given flags can make more code of a name that is armed already.
bool Tracker::awaits_code() const
{
	return !probes_.all_armed() || (!probes_.all().empty() && !runtime_flags().empty()) ||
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
	expected_.erase(process.pid());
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
	if (tracked.replaced)
		return;
	reason.files_held = files_held(tracked.pid());
	scanner_.scan(tracked, reason, fresh);
	// The scan has put the watch's hooks in, and files may have been mapped just before that.
	if (!reason.files_held && files_held(tracked.pid())) {
		tracked.process().reload_mappings();
		scanner_.scan(tracked, {}, {});
	}
	if (watch_)
		watch_->await_code(awaits_code());
}

// A process that turns non-dumpable keeps its sites, but its new code cannot be found.
void Tracker::check_access(const TrackedProcess &tracked) const
{
	if (tracked.process().gone() && !may_inspect(tracked.pid()))
		blind_spots_.unfollowed(tracked.pid(), {{}, EACCES});
}

bool Tracker::take_notices()
{
	std::optional<Notice> notice;
	for (unsigned count = 0; count < NOTICES_PER_TURN && watch_ && (notice = watch_->next());
	     count++) {
		handle(*notice);
		watch_->release(*notice);
	}
	if (watch_ && watch_->ended())
		close_watch();
	return !notice;
}

void Tracker::handle(const Notice &notice)
{
	// A child that was made without the C library's fork() is heard of only now.
	const bool in_place = notice.type == Notice::Type::Map || notice.type == Notice::Type::Hook;
	const pid_t parent =
		expected_.count(notice.pid) ? expected_[notice.pid].parent : notice.parent;
	if (in_place && parent && !find(notice.pid))
		follow_fork(notice.pid, parent, false);

	TrackedProcess *tracked = find(notice.pid);
	switch (notice.type) {
	case Notice::Type::Exec:
		follow_unannounced(notice.pid);
		return follow_exec(notice.pid, true);
	case Notice::Type::Fork:
		return follow_fork(notice.pid, parent, true);
	case Notice::Type::Exit:
		before_exit_(notice.pid);
		follow_unannounced(notice.pid);
		return follow_exit(notice.pid, notice.range);
	case Notice::Type::Exiting:
		before_exit_(notice.pid);
		return tracked ? follow_exiting(*tracked) : follow_unannounced(notice.pid);
	case Notice::Type::Unseen:
		if (!tracked && parent)
			follow_fork(notice.pid, parent, false);
		return blind_spots_.unfollowed(notice.pid, {notice.why});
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
		return poll_processes(true, true);
	}
}

// A watch need not announce a child that shares its parent's memory, as that of vfork does.
// Gramine's loader starts every child without the C library.
Coverage Tracker::coverage(pid_t pid) const
{
	const Coverage covered = watch_ ? watch_->coverage(pid) : Coverage::None;
	const auto tracked = covered == Coverage::Most ? processes_.find(pid) : processes_.end();
	return tracked != processes_.end() && tracked->second.code.cached<GramineHost>().is_one
		       ? Coverage::None
		       : covered;
}

void Tracker::follow_unannounced(pid_t pid)
{
	expected_.erase(pid);
	if (processes_.count(pid))
		return;
	if (const Result<ProcessStat> stat = read_process_stat(pid))
		blind_spots_.late_child(pid, stat->parent);
}

void Tracker::follow_exec(pid_t pid, bool held)
{
	if (const TrackedProcess *tracked = find(pid); tracked && tracked->unfilled.size())
		blind_spots_.late_copy(*tracked, tracked->unfilled);
	router_.exit(pid);
	if (watch_)
		watch_->forget(pid);
	Result<Process> process = open_process(pid);
	// A process that is killed while it is held has run nothing.
	if (!process && held && process.error().code == ESRCH)
		return retire(pid);
	if (!process)
		return give_up(pid, process.error());
	if (probes_.enclave_events())
		probes_.enclave_events()->forget(pid, false);

	auto old = processes_.extract(pid);
	if (old)
		old.mapped().copied_sites.report(true);
	scanner_.log({CodeRecord::Type::Exec, pid, old ? old.mapped().last_scan : last_poll_,
		      monotonic_ns(), nullptr});
	TrackedProcess &tracked = track(std::move(*process), held);
	if (old && old.mapped().before_exec) {
		// It knows which part of a perf map was there before the launch.
		tracked.code = std::move(old.mapped().code);
		tracked.process().reload_mappings();
	}
	tracked.before_exec = held && restarts(tracked.process());
	if (tracked.before_exec)
		watch_->expect_exec(pid);
	else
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
	expected_.erase(pid);
	TrackedProcess *parent = find(parent_pid);
	// A child that has its parent's jumps cannot be armed afresh.
	if (!parent && watch_ && watch_->coverage(pid) == Coverage::None && has_hooks(*watch_, pid))
		return give_up(pid, {"its parent had ended"});
	if (!parent)
		return follow_exec(pid, held);
	Result<Process> child = open_process(pid);
	if (!child && held && child.error().code == ESRCH)
		return;
	if (!child)
		return give_up(pid, child.error());

	if (!held) {
		if (coverage(parent_pid) == Coverage::None)
			blind_spots_.unhooked_child(pid);
		else
			blind_spots_.late_child(pid, parent_pid);
		// Its parent's sites would be planted in another program's code.
		if (const Result<ProcessStat> stat = read_process_stat(pid); stat && !stat->forked)
			return follow_exec(pid, false);
	}
	// The child has the code that its parent has published since the last scan.
	scan(*parent, {});
	router_.fork(parent_pid, *child);
	if (watch_)
		watch_->fork(parent_pid, *child);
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
	if (coverage(pid) == Coverage::All && pid == root_ && inherit_ && find(pid)) {
		for (const auto &[child, parent] : poller_.new_children()) {
			if (thread_state(child, child) == 'R')
				follow_fork(child, parent, false);
		}
	}
	if (const TrackedProcess *tracked = find(pid))
		blind_spots_.check_death(*tracked, trap);
	// A child gets its sites from its parent's.
	if (coverage(pid) == Coverage::Most && find(pid) && !find(pid)->exiting)
		find_children();
	if (!expects_child_of(pid))
		retire(pid);
}

// Its other threads run on, so it keeps its sites. But this is the last chance to read it.
void Tracker::follow_exiting(TrackedProcess &tracked)
{
	tracked.exiting = true;
	tracked.process().reload_mappings();
	tracked.code.expire();
	scan(tracked, {});
	for (Sites &sites : tracked.sites)
		sites.verify(tracked.code);
	find_children();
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
	tracked->copied_sites.report(true);
	scanner_.check_names(*tracked, pid == root_);
	if (launch_flags_)
		launch_flags_->clean_up(tracked->process(), !runs_on);
	router_.exit(pid);
	if (watch_)
		watch_->forget(pid);
	if (probes_.enclave_events())
		probes_.enclave_events()->forget(pid, true);
	scanner_.log({CodeRecord::Type::Exit, pid, earliest, monotonic_ns(), nullptr});
	(pid == root_ ? exited_root_ : exited_child_) = std::move(tracked->code);
	processes_.erase(pid);
}

void Tracker::follow_exec_if_due(pid_t pid)
{
	if (const TrackedProcess *tracked = find(pid);
	    tracked && poller_.has_execd(tracked->process()))
		follow_exec(pid, false);
}

void Tracker::find_children(bool distrust_watch)
{
	if (!inherit_)
		return;
	for (const auto &[pid, parent] : poller_.new_children()) {
		if (!distrust_watch &&
		    (expected_.count(parent) || coverage(parent) != Coverage::None)) {
			expected_.try_emplace(pid, Expected{parent, monotonic_ns()});
			continue;
		}
		follow_exec_if_due(parent);
		follow_fork(pid, parent, false);
	}
}

void Tracker::follow_overdue_children(bool last)
{
	if (expected_.empty() || !(take_notices() || last))
		return;
	for (const auto &[pid, child] : std::map(expected_)) {
		const char state = thread_state(pid, pid);
		const uint64_t grace =
			state == 'R' || state == 'D' ? RUNNING_GRACE_NS : ASLEEP_GRACE_NS;
		if (!state || state == 'Z') {
			expected_.erase(pid);
			blind_spots_.late_child(pid, child.parent);
		} else if (last || (monotonic_ns() - child.since > grace &&
				    coverage(pid) != Coverage::All)) {
			follow_fork(pid, child.parent, false);
		}
	}
}

bool Tracker::expects_child_of(pid_t parent) const
{
	return std::any_of(expected_.begin(), expected_.end(),
			   [&](const auto &child) { return child.second.parent == parent; });
}

// Finds the forks and execs that no watch has announced. Few get past a watch's hooks.
void Tracker::poll_processes(bool thorough, bool distrust_watch)
{
	const auto covered = [&](pid_t pid) {
		return distrust_watch ? Coverage::None : coverage(pid);
	};
	const auto is_due = [&](pid_t pid) {
		return covered(pid) == Coverage::None ||
		       (thorough && covered(pid) == Coverage::Most);
	};
	if (const std::vector<pid_t> all = pids(); std::any_of(all.begin(), all.end(), is_due))
		find_children(distrust_watch);
	follow_overdue_children(false);
	for (const pid_t pid : pids()) {
		if (!is_due(pid))
			continue;
		if (inherit_ && poller_.missed_child(pid) && covered(pid) == Coverage::None)
			blind_spots_.missed_child(pid);
		follow_exec_if_due(pid);
	}
}

void Tracker::poll(bool thorough)
{
	const uint64_t start = monotonic_ns();
	thorough |= ++polls_ % POLLS_PER_RELOAD == 0;
	poll_processes(thorough);

	for (const pid_t pid : pids()) {
		if (!find(pid) || find(pid)->before_exec || is_filling_text(*find(pid)))
			continue;
		TrackedProcess &tracked = *find(pid);
		const uint64_t version = tracked.process().mappings_version();
		if (thorough || tracked.exiting || !holds_maps(pid))
			tracked.process().reload_mappings();
		if (version != tracked.process().mappings_version())
			tracked.replaced = poller_.has_execd(tracked.process());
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

// A helper often ends just after the command, or is about to sleep. It need not then be taken
// for a child that has outlived the run.
void Tracker::let_children_settle()
{
	const auto is_busy = [&](const auto &entry) {
		const auto &[pid, tracked] = entry;
		const char state = thread_state(pid, tracked.process().live_thread());
		return pid != root_ && (state == 'R' || state == 'D' || state == 't') &&
		       std::none_of(
			       tracked.sites.begin(), tracked.sites.end(),
			       [](const Sites &sites) { return sites.armed_in(ALL_ADDRESSES); });
	};
	const uint64_t deadline = monotonic_ns() + SETTLING_NS;
	while (!probes_.all().empty() && monotonic_ns() < deadline &&
	       std::any_of(processes_.begin(), processes_.end(), is_busy)) {
		usleep(SETTLING_STEP_US);
		take_notices();
	}
}

void Tracker::finish(bool root_ended)
{
	take_notices();
	if (root_ended)
		let_children_settle();
	poll_processes(true);
	follow_overdue_children(true);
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

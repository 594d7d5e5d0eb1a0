// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/tracker.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime_flags.hpp"

namespace nee {
namespace {

// How long a tool that has been stopped can keep a thread waiting.
constexpr unsigned ATTACHED_HOLD_MS = 5000;
constexpr unsigned LAUNCHED_HOLD_MS = 60000;
// With a watch, only munmap and some deaths come without notice.
constexpr unsigned POLLS_PER_RELOAD = 25;
constexpr unsigned NOTICES_PER_TURN = 16;
constexpr size_t MAX_WARNINGS = 20;

uint64_t start_stack_of(const Process &process)
{
	const Result<ProcessStat> stat = read_process_stat(process.live_thread());
	return stat ? stat->start_stack : 0;
}

// Whether code that a perf map or HotSpot lists could match.
bool may_name_listed_code(const ProbeSpec &spec)
{
	return !spec.usdt && !spec.address &&
	       (spec.image.empty() || spec.image == "perf-map" || spec.image == "hotspot" ||
		ends_with(spec.image, ".map"));
}

// Adds the flag that the runtime lacks, where that may be why nothing matched.
Error with_advice(Probe &probe, Error cause, const std::vector<const ProcessCode *> &searched)
{
	if (probe.unresolvable() || !may_name_listed_code(probe.spec()))
		return cause;
	for (const ProcessCode *code : searched) {
		if (const std::string advice = how_to_publish(*code); !advice.empty())
			return {cause.message + "; " + advice, cause.code};
	}
	return cause;
}

} // namespace

Tracker::Tracker() = default;
Tracker::~Tracker() = default;

Result<std::unique_ptr<Tracker>> Tracker::open(pid_t pid, const Target &target,
					       const std::vector<EventSpec> &events, bool keep_log)
{
	std::unique_ptr<Tracker> tracker(new Tracker);
	tracker->root_ = pid;
	tracker->inherit_ = target.inherit;
	tracker->keep_log_ = keep_log;
	tracker->verbose_ = target.verbose;
	tracker->setup_ = NEE_TRY(EnvironmentSetup::load(target.images));
	tracker->router_ = NEE_TRY(Router::open(target.backend));
	NEE_CHECK(tracker->create_probes(events));
	NEE_CHECK(tracker->attach(target));
	return tracker;
}

Status Tracker::create_probes(const std::vector<EventSpec> &events)
{
	setup_.enclaves->list = router_->enclave_lister();
	setup_.enclaves->names_wanted = keep_log_ || !setup_.images.empty();
	setup_.runtimes->wanted = keep_log_;
	events_ = events;
	for (const EventSpec &event : events) {
		probes_.emplace_back();
		if (!event.probe && !event.enclave)
			continue;
		if (event.enclave) {
			if (!enclave_events_)
				enclave_events_ =
					NEE_TRY(EnclaveEvents::create(*router_, events, inherit_));
			continue;
		}
		setup_.enclaves->names_wanted = true;
		setup_.runtimes->wanted |= !event.probe->usdt;
		setup_.runtimes->names_probed |= may_name_listed_code(*event.probe);
		probes_.back() = NEE_TRY(Probe::create(event, *router_, inherit_));
	}
	return {};
}

Status Tracker::attach(const Target &target)
{
	const bool running = target.pid;
	known_pids_ = list_ids("/proc");
	last_poll_ = monotonic_ns();
	Program &program =
		programs_.emplace(root_, NEE_TRY(open_program(root_, !running))).first->second;

	NEE_CHECK(open_watch(program, running));
	program.before_exec = !running;
	if (!running)
		return {};

	program.last_look = 0;
	if (const Result<ProcessStat> stat = read_process_stat(root_))
		program.child_faults = stat->child_faults;
	program.code.process().reload_mappings();
	look(program, {ALL_ADDRESSES});
	for (const auto &probe : probes_) {
		if (probe && !probe->set().check_room())
			return probe->check({});
	}
	// A missing image explains the names that are missing with it.
	if (const auto missing = setup_.missing_images(); !missing.empty() && !target.wait)
		return missing.front();
	for (const auto &probe : probes_) {
		const Status usable = probe && (!target.wait || probe->unresolvable())
					      ? probe->check({&program.code})
					      : Status();
		if (usable)
			continue;
		const std::vector<std::string> causes =
			probe->unresolvable() ? warnings_ : warnings();
		const std::string cause = causes.empty() ? "" : " (" + causes.front() + ")";
		return with_advice(*probe, {usable.error().message + cause}, {&program.code});
	}
	return target.wait ? Status() : check_enclave_events();
}

Status Tracker::open_watch(const Program &root, bool running)
{
	// ptrace is too much for a live server, and for a run that needs nothing armed or found.
	const bool cheap = router_->watches_cheaply();
	if (!cheap && (running || !awaits_code()))
		return {};

	auto watch = router_->watch({root.code.process().live_thread(), inherit_,
				     running ? ATTACHED_HOLD_MS : LAUNCHED_HOLD_MS});
	if (watch)
		watch_ = std::move(*watch);
	else if (!cheap)
		warn("the command will not wait for its code to be armed: " +
		     watch.error().message);
	else if (!root.sites.empty() || enclave_events_)
		return watch.error();
	setup_.runtimes->hooks = watch_.get();
	return {};
}

bool Tracker::awaits_code() const
{
	return std::any_of(probes_.begin(), probes_.end(),
			   [](const auto &probe) { return probe && !probe->armed(); }) ||
	       std::any_of(setup_.images.begin(), setup_.images.end(),
			   [](const auto &image) { return !image->found; });
}

Status Tracker::check(size_t event) const
{
	if (events_[event].enclave)
		return enclave_events_->check(events_[event]);
	return probes_[event] ? probes_[event]->check({}) : Status();
}

std::vector<pid_t> Tracker::debug_enclave_hosts() const
{
	std::vector<pid_t> hosts;
	for (const auto &[pid, program] : programs_) {
		if (setup_.enclaves->has_debug_enclave(program.code.process()))
			hosts.push_back(pid);
	}
	return hosts;
}

Status Tracker::check_enclave_events() const
{
	for (const EventSpec &event : events_) {
		if (event.enclave && !event.by_default)
			NEE_CHECK(enclave_events_->check(event));
	}
	return {};
}

Result<Tracker::Program> Tracker::open_program(pid_t pid, bool newborn)
{
	auto process = NEE_TRY(Process::open(pid, router_->reader()));
	const uint64_t start_stack = start_stack_of(process);
	Program program{{std::move(process), setup_, newborn}, {}, start_stack, last_poll_};
	for (const auto &probe : probes_) {
		if (probe)
			program.sites.emplace_back(*probe);
	}
	return program;
}

Tracker::Program *Tracker::find(pid_t pid)
{
	const auto found = programs_.find(pid);
	return found == programs_.end() ? nullptr : &found->second;
}

void Tracker::look(Program &program, ScanReason reason, const Range &fresh)
{
	const uint64_t start = monotonic_ns();
	const auto findings = program.code.refresh(fresh);
	reason.since = std::exchange(program.last_look, start);
	router_->remap(program.code.process(), reason.held);
	apply(program, findings, reason);
	if (enclave_events_ && !program.before_exec)
		enclave_events_->update(program.code);
}

void Tracker::apply(Program &program, const Findings &findings, ScanReason reason)
{
	reason.since = std::min(reason.since, findings.unseen_since);
	reason.files_held = holds_maps(program.code.process().pid()) && !notices_lost_;

	const pid_t pid = program.code.process().pid();
	const uint64_t found = monotonic_ns();
	for (const auto &[added, unit] : findings.changes) {
		if (added && unit->born)
			record({CodeRecord::Type::Load, pid, unit->born, unit->born, unit});
		else if (!program.before_exec || !unit->source->mapped_file)
			record({added ? CodeRecord::Type::Load : CodeRecord::Type::Unload, pid,
				reason.since, found, unit});
	}
	for (const std::string &warning : findings.warnings)
		warn(warning);
	if (program.before_exec)
		return;
	for (Sites &sites : program.sites)
		sites.update(program.code, findings.changes, reason);
	if (watch_)
		watch_->await_code(awaits_code());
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
	switch (notice.type) {
	case Notice::Type::Exec:
		return follow_exec(notice.pid, true);
	case Notice::Type::Fork:
		return follow_fork(notice.pid, notice.parent, true);
	case Notice::Type::Exit:
		return retire(notice.pid);
	case Notice::Type::Map:
		if (Program *program = find(notice.pid); program && !program->before_exec) {
			program->code.process().reload_mappings();
			look(*program, {notice.range}, notice.range);
		}
		return;
	case Notice::Type::Hook:
		if (Program *program = find(notice.pid))
			apply(*program, program->code.follow_hook(notice.hit),
			      {Range(), program->last_look});
		return;
	case Notice::Type::Lost:
		notices_lost_ = true;
		warn("the target could not wait for its new code to be armed; calls may have been missed");
		for (auto &[pid, program] : programs_) {
			program.code.process().reload_mappings();
			program.code.expire();
		}
		return find_children_and_execs();
	}
}

void Tracker::follow_exec(pid_t pid, bool held)
{
	Program *old = find(pid);
	router_->exit(pid);
	Result<Program> program = open_program(pid, held);
	if (!program)
		return;
	if (enclave_events_)
		enclave_events_->forget(pid, false);
	record({CodeRecord::Type::Exec, pid, old ? old->last_look : last_poll_, monotonic_ns(),
		nullptr});
	if (old && old->before_exec) {
		// It knows which part of a perf map was there before the launch.
		program->code = std::move(old->code);
		program->code.process().reload_mappings();
	}
	look(programs_.insert_or_assign(pid, std::move(*program)).first->second,
	     {held ? ALL_ADDRESSES : Range()});
}

void Tracker::follow_fork(pid_t pid, pid_t parent_pid, bool held)
{
	Program *parent = find(parent_pid);
	if (!parent)
		return follow_exec(pid, held);
	Result<Process> child = Process::open(pid, router_->reader());
	if (!child)
		return;
	// The child has the code that its parent has listed since our last look.
	look(*parent, {});
	router_->fork(parent_pid, *child);
	if (!held)
		note_unheld_child(parent_pid);
	record({CodeRecord::Type::Fork, pid, last_poll_, monotonic_ns(), nullptr, parent_pid});
	Program program{parent->code.fork(std::move(*child)), parent->sites, parent->start_stack,
			last_poll_};
	ScanReason reason{held ? ALL_ADDRESSES : Range()};
	reason.forked = true;
	if (Program &added = programs_.insert_or_assign(pid, std::move(program)).first->second;
	    held)
		look(added, reason);
}

void Tracker::retire(pid_t pid)
{
	Program *program = find(pid);
	if (!program)
		return;
	const uint64_t earliest = program->last_look;
	program->code.process().reload_mappings();
	program->code.expire();
	look(*program, {});
	for (Sites &sites : program->sites)
		sites.verify(program->code);
	router_->exit(pid);
	if (enclave_events_)
		enclave_events_->forget(pid, true);
	record({CodeRecord::Type::Exit, pid, earliest, monotonic_ns(), nullptr});
	(pid == root_ ? exited_root_ : exited_child_) = std::move(program->code);
	programs_.erase(pid);
}

// What a watch would have told us.
void Tracker::find_children_and_execs()
{
	const Result<std::string> load = read_file("/proc/loadavg");
	const std::string newest = load ? load->substr(load->rfind(' ') + 1) : "";
	if (inherit_ && std::exchange(newest_pid_, newest) != newest) {
		const std::vector<pid_t> known = std::exchange(known_pids_, list_ids("/proc"));
		for (const pid_t pid : known_pids_) {
			if (find(pid) || std::binary_search(known.begin(), known.end(), pid))
				continue;
			if (const Result<ProcessStat> stat = read_process_stat(pid);
			    stat && find(stat->parent)) {
				follow_exec_if_due(stat->parent);
				follow_fork(pid, stat->parent, false);
			}
		}
	}
	for (const auto &[pid, program] : programs_)
		follow_exec_if_due(pid);
}

void Tracker::follow_exec_if_due(pid_t pid)
{
	Program &program = *find(pid);
	const Result<ProcessStat> stat = read_process_stat(program.code.process().live_thread());
	if (!stat)
		return;
	// A child can come and go between two looks.
	if (program.child_faults.value_or(stat->child_faults) != stat->child_faults)
		note_unheld_child(pid);
	program.child_faults = stat->child_faults;
	if (stat->start_stack && stat->start_stack != program.start_stack)
		follow_exec(pid, false);
}

void Tracker::note_unheld_child(pid_t parent)
{
	const auto lacks_sites = [&](const auto &probe) {
		return probe && probe->set().manages(parent, ALL_ADDRESSES);
	};
	if (inherit_ && std::any_of(probes_.begin(), probes_.end(), lacks_sites))
		warn("a child process ran before it could be armed, so its calls may have been missed; without LWFP, only a launched command's children wait");
}

void Tracker::poll()
{
	const uint64_t start = monotonic_ns();
	if (!watch_)
		find_children_and_execs();
	const bool reload = ++polls_ % POLLS_PER_RELOAD == 0;

	std::vector<pid_t> gone;
	for (auto &[pid, program] : programs_) {
		if (program.before_exec)
			continue;
		if (reload || !holds_maps(pid))
			program.code.process().reload_mappings();
		if (program.code.process().gone())
			gone.push_back(pid);
		else
			look(program, {});
	}
	for (const pid_t pid : gone) {
		const Result<Process> again = Process::open(pid);
		if (again)
			continue;
		if (again.error().code == EACCES)
			warn(format(
				"process %d may no longer be traced, so its new code was not followed",
				pid));
		retire(pid);
	}
	last_poll_ = start;
}

void Tracker::finish()
{
	if (!watch_)
		find_children_and_execs();
	while (!programs_.empty())
		retire(programs_.begin()->first);
	close_watch();
}

void Tracker::leave_in_child()
{
	close_watch();
	router_->disown();
}

void Tracker::close_watch()
{
	setup_.runtimes->hooks = nullptr;
	watch_.reset();
}

void Tracker::record(CodeRecord record)
{
	if (keep_log_)
		log_.push_back(std::move(record));
}

void Tracker::warn(const std::string &warning)
{
	if (warnings_.size() < MAX_WARNINGS &&
	    std::find(warnings_.begin(), warnings_.end(), warning) == warnings_.end())
		warnings_.push_back(warning);
}

std::vector<Error> Tracker::errors() const
{
	std::vector<Error> errors = setup_.missing_images();
	const bool images_explain_it = !errors.empty();
	std::vector<const ProcessCode *> searched;
	for (const auto *code : {&exited_root_, &exited_child_}) {
		if (*code)
			searched.push_back(&**code);
	}
	for (size_t event = 0; event < probes_.size(); event++) {
		const auto &probe = probes_[event];
		if (!probe || (images_explain_it && !probe->unresolvable()))
			continue;
		if (!probe->set().check_room())
			errors.push_back(probe->check({}).error());
		else if (const Status usable = probe->check(searched); !usable)
			errors.push_back(with_advice(*probe, usable.error(), searched));
	}
	if (const Status usable = check_enclave_events(); !usable)
		errors.push_back(usable.error());
	return errors;
}

std::vector<std::string> Tracker::warnings() const
{
	std::vector<std::string> lines = warnings_;
	for (const std::string &line : setup_.enclaves->warnings())
		lines.push_back(line);
	for (const auto &probe : probes_) {
		for (const std::string &line :
		     probe ? probe->warnings() : std::vector<std::string>())
			lines.push_back(line);
	}
	return lines;
}

std::vector<std::string> Tracker::notes() const
{
	std::vector<std::string> lines;
	for (const auto &probe : probes_) {
		for (const std::string &line :
		     probe ? probe->notes(verbose_) : std::vector<std::string>())
			lines.push_back(line);
	}
	return lines;
}

} // namespace nee

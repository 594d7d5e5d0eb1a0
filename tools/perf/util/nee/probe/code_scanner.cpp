// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/code_scanner.hpp"

#include <algorithm>
#include <ctime>
#include <fcntl.h>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/sgx/gramine.hpp"

namespace nee {
namespace {

constexpr size_t MAX_WARNINGS = 20;

// Whether they have the PAL of an enclave that has yet to load its program.
bool starts_gramine(const Findings &findings)
{
	bool has_pal = false, has_program = false;
	for (const auto &[added, unit] : findings.changes) {
		if (!added || std::string_view(unit->source->kind) != "enclave")
			continue;
		if (Gramine::is_pal(*unit->source->elf))
			has_pal = true;
		else
			has_program |= !Gramine::is_library_os(*unit);
	}
	return has_pal && !has_program;
}

// The unmapped addresses around a generated function. Empty unless it lies wholly in them.
Range hole_around(const Process &process, const CodeUnit &unit)
{
	const std::vector<Mapping> &all = process.mappings();
	const auto next = std::partition_point(
		all.begin(), all.end(), [&](const Mapping &one) { return one.end <= unit.start; });
	if (unit.source->elf || process.gone() || next == all.end() || next->start < unit.end)
		return {};
	return {next == all.begin() ? 0 : std::prev(next)->end, next->start};
}

} // namespace

Status check_spare_descriptors()
{
	Fd spare[32];
	spare[0].reset(open("/", O_PATH | O_CLOEXEC));
	for (size_t at = 1; at < std::size(spare) && spare[at - 1]; at++)
		spare[at].reset(fcntl(spare[0].get(), F_DUPFD_CLOEXEC, 0));
	return *std::rbegin(spare) ? Status() : fail_errno("cannot open a file");
}

Status CodeScanner::set_up(const std::vector<ImageSpec> &images)
{
	setup_ = NEE_TRY(EnvironmentSetup::load(images));
	setup_.enclaves->list = router_.enclave_lister();
	setup_.enclaves->names_wanted = keep_log_ || !images.empty();
	setup_.runtimes->wanted = setup_.runtimes->recorded = keep_log_;
	probes_.choose_sources(setup_);
	return {};
}

void CodeScanner::scan(TrackedProcess &tracked, ScanReason reason, const Range &fresh)
{
	const uint64_t start = monotonic_ns();
	const auto findings = tracked.code.refresh(fresh);
	reason.since = std::exchange(tracked.last_scan, start);
	// A site that was planted now would be overwritten by the text that is on its way.
	if (findings.fresh_is_unfilled)
		reason.held = {};
	tracked.unfilled = findings.fresh_is_unfilled ? fresh : Range();
	for (const auto &[added, copy] : findings.copies) {
		if (added && !reason.held.overlaps(*copy))
			blind_spots_.late_copy(tracked, *copy);
	}
	if (tracked.is_32_bit)
		blind_spots_.scan_32_bit(tracked.process());
	tracked.copied_sites.heal(tracked.process(), tracked.sites, fresh);
	tracked.copied_sites.report(false);
	router_.remap(tracked.process(), reason.held);
	if (watch_ && !tracked.before_exec)
		watch_->follow(tracked.code);
	apply(tracked, findings, reason);
	if (probes_.enclave_events() && !tracked.before_exec)
		probes_.enclave_events()->update(tracked.code);
	if (tracked.unfilled.size())
		tracked.unfilled_since = monotonic_ns();
}

void CodeScanner::follow_hook(TrackedProcess &tracked, const HookHit &hit, bool files_held)
{
	apply(tracked, tracked.code.follow_hook(hit), {Range(), tracked.last_scan, files_held});
}

void CodeScanner::apply(TrackedProcess &tracked, const Findings &findings, ScanReason reason)
{
	const pid_t pid = tracked.pid();
	reason.since = std::min(reason.since, findings.unseen_since);

	const uint64_t found = monotonic_ns();
	for (const auto *changes : {&findings.changes, &findings.copies}) {
		for (const auto &[added, unit] : *changes) {
			if (!unit->has_own_code)
				continue;
			const auto type = added ? CodeRecord::Type::Load : CodeRecord::Type::Unload;
			if (added && keep_log_)
				copy_function(tracked.process(), *unit);
			if (const Range hole =
				    added ? Range() : hole_around(tracked.process(), *unit);
			    hole.size())
				log_unmapped(
					{CodeRecord::Type::Unmap, pid, reason.since, found, unit},
					hole);
			else if (added && unit->born)
				log({type, pid, unit->born, unit->born, unit});
			else if (!tracked.before_exec || !unit->source->mapped_file)
				log({type, pid, reason.since, found, unit});
		}
	}
	for (const std::string &warning : findings.warnings)
		warn(warning);
	if (const Status spare = findings.warnings.empty() ? Status() : check_spare_descriptors();
	    !spare)
		blind_spots_.unfollowed(pid, spare.error());
	if (tracked.before_exec)
		return;

	note_unseen_calls(tracked, findings);
	for (Sites &sites : tracked.sites) {
		sites.update(tracked.code, findings.changes, reason);
		// The sites in text that has been swapped may have gone with the original.
		for (const auto &[added, copy] : findings.copies) {
			if (added && sites.armed_in(*copy))
				sites.update(tracked.code, {}, {*copy, reason.since});
		}
		// Without LWFP nothing holds it, and it may end before the next look finds its
		// code.
		if (starts_gramine(findings) && !router_.enclave_monitor() &&
		    !sites.armed_in(ALL_ADDRESSES))
			sites.probe().status().mark_gap(format(
				"Gramine started its program in process %d before that could be armed",
				pid));
	}
}

void CodeScanner::note_unseen_calls(const TrackedProcess &tracked, const Findings &findings)
{
	for (const auto &[added, unit] : findings.changes) {
		if (!added || unit->callable || unit->source->elf)
			continue;
		const std::string cause = runtime_of(*unit).why_calls_go_unseen(*unit);
		if (cause.empty())
			continue;
		blind_spots_.unseen_calls(tracked, cause);
		warn(keep_log_ ? "the recording lacks some of a runtime's own functions: " + cause
			       : cause);
	}
}

void CodeScanner::check_names(const TrackedProcess &tracked, bool is_root)
{
	// A helper that ran only briefly has too few samples to matter.
	constexpr long LEAST_NS = 200 * NS_PER_MS;
	clockid_t clock;
	timespec used;
	if (!keep_log_ || tracked.before_exec ||
	    (!is_root &&
	     (clock_getcpuclockid(tracked.pid(), &clock) || clock_gettime(clock, &used) ||
	      (!used.tv_sec && used.tv_nsec < LEAST_NS))))
		return;
	if (const std::string advice = how_to_name_samples(tracked.code); !advice.empty())
		warn("the recording lacks a runtime's own functions: " + advice);
}

void CodeScanner::log(CodeRecord record)
{
	if (keep_log_)
		log_.push_back(std::move(record));
}

// V8 keeps its code from a child, which would otherwise add a record for each of its functions.
void CodeScanner::log_unmapped(CodeRecord record, const Range &hole)
{
	const CodeRecord *last = log_.empty() ? nullptr : &log_.back();
	if (!keep_log_ || (last && last->type == record.type && last->time == record.time &&
			   last->pid == record.pid && last->unit->start == hole.start))
		return;
	record.unit = std::make_shared<CodeUnit>(CodeUnit{hole, record.unit->source, 0, {}});
	log_.push_back(std::move(record));
}

void CodeScanner::warn(const std::string &warning)
{
	if (warnings_.size() < MAX_WARNINGS &&
	    std::find(warnings_.begin(), warnings_.end(), warning) == warnings_.end())
		warnings_.push_back(warning);
}

std::vector<std::string> CodeScanner::warnings() const
{
	std::vector<std::string> lines = warnings_;
	for (const std::string &line : setup_.enclaves->warnings())
		lines.push_back(line);
	return lines;
}

} // namespace nee

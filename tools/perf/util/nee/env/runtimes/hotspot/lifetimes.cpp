// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/lifetimes.hpp"

#include <algorithm>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

// Every collector advances this as it starts to unload, and only then.
constexpr std::string_view UNLOADINGS = "_ZN17DependencyContext25_cleaning_epoch_monotonicE";
constexpr std::string_view SWEEPS = "_ZN14NMethodSweeper11_traversalsE";
// It advances as a safepoint starts, and again just before the threads go on.
constexpr std::string_view SAFEPOINTS = "_ZN20SafepointSynchronize18_safepoint_counterE";
constexpr std::string_view REDEFINITIONS = "_ZN11JvmtiExport19_redefinition_countE";

// For an unknown number of passes. Two leave an era in which nothing was seen.
constexpr uint64_t SEVERAL = 2;

std::string thread_file(const Process &process, pid_t tid, const char *name)
{
	const auto text = read_file(format("/proc/%d/task/%d/%s", process.pid(), tid, name));

	return text ? *text : "";
}

pid_t find_vm_thread(const Process &process)
{
	for (const pid_t tid : threads_of(process.pid())) {
		if (thread_file(process, tid, "comm") == "VM Thread\n")
			return tid;
	}
	return 0;
}

} // namespace

void Eras::advance(uint64_t passes, uint64_t before, uint64_t after)
{
	if (passes)
		eras_.push_back({current().number + passes, after, after});
	else
		eras_.back().end = before;
}

std::vector<Eras::Era>::const_iterator Eras::first_lasting_to(uint64_t time) const
{
	return std::partition_point(eras_.begin(), eras_.end(),
				    [&](const Era &era) { return era.end < time; });
}

Eras::Candidates Eras::at(uint64_t time) const
{
	const auto era = first_lasting_to(time);

	if (era == eras_.end())
		return {current().number, UINT64_MAX};
	if (time > era->start)
		return {era->number, era->number};
	return {era == eras_.begin() ? 0 : era[-1].number, era->number};
}

void Eras::forget_before(uint64_t time)
{
	if (const auto era = first_lasting_to(time); era != eras_.begin())
		eras_.erase(eras_.begin(), era - 1);
}

Lifetimes::Lifetimes(const CodeUnit &libjvm)
	: addresses_{address_of(libjvm, UNLOADINGS).value_or(0),
		     address_of(libjvm, SWEEPS).value_or(0),
		     address_of(libjvm, SAFEPOINTS).value_or(0),
		     address_of(libjvm, REDEFINITIONS).value_or(0)}
{
}

std::optional<Lifetimes::Passes> Lifetimes::count_passes(const Process &process)
{
	const auto sweeps = addresses_.sweeps ? value_at<uint64_t>(process, addresses_.sweeps) : 0;
	const auto safepoints = value_at<uint64_t>(process, addresses_.safepoints);
	const auto redefinitions = value_at<uint64_t>(process, addresses_.redefinitions);
	const auto unloadings = value_at<uint64_t>(process, addresses_.unloadings);

	if (!sweeps || !safepoints || !redefinitions || !unloadings)
		return std::nullopt;
	const Counters old =
		std::exchange(counts_, {*unloadings, *sweeps, *safepoints / 2, *redefinitions});
	const uint64_t unloaded = counts_.unloadings - old.unloadings;

	// The old version of a method is kept for as long as any code was compiled from it.
	return Passes{unloaded + counts_.sweeps - old.sweeps,
		      unloaded + (counts_.redefinitions ? counts_.safepoints - old.safepoints : 0)};
}

// A stripped JVM does not say where its counters are. But each pass needs the VM thread, which
// otherwise sleeps, to stop the other threads.
std::optional<Lifetimes::Passes> Lifetimes::watch_vm_thread(const Process &process)
{
	if (!vm_thread_)
		vm_thread_ = find_vm_thread(process);
	const std::string status = thread_file(process, vm_thread_, "status");
	const size_t start = status.find("\nvoluntary_ctxt_switches:");

	if (start == status.npos)
		return std::nullopt;
	const std::string switches =
		status.substr(start, status.find('\n', status.find("nonvoluntary", start)) - start);
	const bool slept = std::exchange(vm_thread_switches_, switches) == switches &&
			   contains(status, "\nState:\tS");

	return slept ? Passes{0, 0} : Passes{SEVERAL, SEVERAL};
}

bool Lifetimes::poll(const Process &process)
{
	const bool has_counters =
		addresses_.unloadings && addresses_.safepoints && addresses_.redefinitions;
	const uint64_t before = monotonic_ns();
	const auto passes = has_counters ? count_passes(process) : watch_vm_thread(process);
	const uint64_t after = monotonic_ns();

	if (passes) {
		code_.advance(passes->of_code, before, after);
		methods_.advance(passes->of_methods, before, after);
	}
	return passes.has_value();
}

void Lifetimes::forget_before(uint64_t time)
{
	code_.forget_before(time);
	methods_.forget_before(time);
}

} // namespace nee

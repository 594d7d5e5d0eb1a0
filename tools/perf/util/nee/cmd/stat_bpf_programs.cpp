// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <deque>

#include "nee/base/text.hpp"
#include "nee/bpf/attach_points.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/stat.hpp"
#include "nee/output/program_runs.hpp"
#include "nee/probe/session.hpp"

namespace nee {
namespace {

constexpr uint64_t LOOK_FOR_PROGRAMS_MS = 20;

class WatchedProgram {
public:
	WatchedProgram(LoadedProgram program, bool timed)
		: program_(std::move(program)),
		  timer_(timed ? RunTimer::attach(program_) : Result<RunTimer>(Error()))
	{
	}

	// The runs since the last call, or else since it was loaded.
	Result<ProgramRuns::Row> take_runs()
	{
		const RunTotals totals = program_.totals(), last = std::exchange(totals_, totals);
		ProgramRuns::Row row = {program_,
					{totals.runs - last.runs, totals.ns - last.ns,
					 totals.skipped - last.skipped},
					{},
					{}};
		if (!timer_) {
			if (!timer_.error().message.empty())
				row.note = "no percentiles: " + timer_.error().message;
			return row;
		}
		FineHistogram fresh = std::exchange(times_, NEE_TRY(timer_->read()));
		for (uint32_t bucket = 0; bucket < FineHistogram::BUCKETS; bucket++)
			fresh.counts[bucket] = times_.counts[bucket] - fresh.counts[bucket];
		row.times = fresh.percentiles();
		return row;
	}

private:
	LoadedProgram program_;
	Result<RunTimer> timer_;
	RunTotals totals_;
	FineHistogram times_;
};

class ProgramStat {
public:
	ProgramStat(StatOptions options, ProgramChoice choice)
		: options_(std::move(options)), choice_(std::move(choice)), output_(options_)
	{
	}

	Result<int> run()
	{
		const auto session = NEE_TRY(Session::open(options_.target, {}, false));
		const Fd counting = NEE_TRY(enable_run_totals());
		NEE_CHECK(add_new_programs());
		NEE_CHECK(choice_.check_all_found(options_.target.launched() ||
						  options_.target.wait));
		floor_ = NEE_TRY(RunFloor::measure(timed()));
		NEE_CHECK(output_.open());

		NEE_CHECK(take_runs());
		start_ = last_;
		repeat(*session, LOOK_FOR_PROGRAMS_MS, &ProgramStat::add_new_programs);
		if (options_.interval_ms)
			repeat(*session, options_.interval_ms, &ProgramStat::print);
		NEE_CHECK(session->run());
		if (!session->launch_status())
			return report_outcome(*session);

		NEE_CHECK(add_new_programs());
		if (programs_.empty()) {
			NEE_CHECK(choice_.check_all_found());
			return fail("no BPF program was loaded");
		}
		NEE_CHECK(print());
		output_.print_maps();
		NEE_CHECK(output_.status());
		NEE_CHECK(choice_.check_all_found());
		return report_outcome(*session);
	}

private:
	bool timed() const { return !options_.no_percentiles; }

	void repeat(Session &session, uint64_t period_ms, Status (ProgramStat::*step)())
	{
		session.every(period_ms, [this, step, &session] {
			if (const Status done = (this->*step)(); !done)
				output_.give_up(done.error());
			if (!output_.status())
				session.stop();
		});
	}

	// The kernel counts a program's runs from its load, so none is lost by finding it late.
	Status add_new_programs()
	{
		const size_t known = programs_.size();
		NEE_CHECK(for_each_loaded_program(
			[this](LoadedProgram program) {
				newest_ = program.id;
				if (!RunTimer::is_ours(program) && choice_.takes(program))
					programs_.emplace_back(std::move(program), timed());
			},
			newest_));
		tail_calls_known_ &= programs_.size() == known;
		return {};
	}

	Result<ProgramRuns> take_runs()
	{
		const uint64_t now = monotonic_ns();
		ProgramRuns runs = {{}, floor_, now - std::exchange(last_, now)};
		for (WatchedProgram &program : programs_)
			runs.rows.push_back(NEE_TRY(program.take_runs()));

		if (!std::exchange(tail_calls_known_, true))
			tail_calls_.merge(tail_call_points());
		for (ProgramRuns::Row &row : runs.rows) {
			if (tail_calls_.count(row.program.id))
				row.note = "tail calls to it count in their callers";
		}
		return runs;
	}

	Status print()
	{
		const ProgramRuns runs = NEE_TRY(take_runs());
		const CountFormat &style = options_.format;
		const double seconds = double(last_ - start_) / NS_PER_SECOND;

		if (!style.json && style.separator.empty())
			output_.print(
				format("\n BPF programs, on all CPUs, after %.3f seconds:\n\n",
				       seconds) +
				runs.table() + "\n" + (printed_ ? "" : runs.floor_text() + "\n"));
		else if (options_.interval_ms)
			output_.print(style.interval(last_ - start_, runs.counts()));
		else
			output_.print(style.totals("", runs.counts(), {}, 1));
		printed_ = true;
		return {};
	}

	StatOptions options_;
	ProgramChoice choice_;
	StatOutput output_;
	std::deque<WatchedProgram> programs_;
	uint32_t newest_ = 0;
	AttachPoints tail_calls_;
	bool tail_calls_known_ = false;
	RunFloor floor_;
	uint64_t start_ = 0;
	uint64_t last_ = 0;
	bool printed_ = false;
};

} // namespace

Result<int> stat_bpf_programs(StatOptions options)
{
	if (!options.events.empty() || options.latency || !options.by.empty() ||
	    options.repeat != 1)
		return fail("--bpf-prog cannot be used with -e, -r, --by or --latency");
	ProgramChoice choice = NEE_TRY(ProgramChoice::parse(options.bpf_programs));
	return ProgramStat(std::move(options), std::move(choice)).run();
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/program_runs.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "nee/bpf/attach_points.hpp"
#include "nee/hookcost/run_timer.hpp"

namespace nee {
namespace {

constexpr uint64_t SCAN_MS = 20;

class WatchedProgram {
public:
	WatchedProgram(LoadedProgram program, bool timed)
		: program_(std::move(program)),
		  timer_(timed ? RunTimer::attach(program_) : Result<RunTimer>(Error()))
	{
	}

	// The runs since the last call, or else since it was loaded.
	Result<CountRow> take_row(const RunFloor &floor, uint64_t span_ns)
	{
		const RunTotals totals = program_.totals(), last = std::exchange(totals_, totals);
		const Histogram times = timer_ ? NEE_TRY(timer_->take_times()) : Histogram();
		const uint64_t runs = totals.runs - last.runs;
		// The timer's cost is an estimate, so it may take a run down to the floor and no
		// further.
		const double measured = double(totals.ns - last.ns);
		const double own_ns =
			std::max(measured - double(times.count()) * double(floor.timer_ns),
				 std::min(measured, double(runs) * double(floor.mean_ns)));

		ProgramFigures figures;
		figures.id = program_.id;
		if (runs)
			figures.mean_ns = std::llround(own_ns / double(runs));
		figures.cpu_percent = 100 * own_ns / double(std::max<uint64_t>(span_ns, 1));
		if (times.count()) {
			figures.p50_ns = times.percentile(50);
			figures.p99_ns = times.percentile(99);
		}
		figures.skipped = totals.skipped - last.skipped;
		if (!timer_ && !timer_.error().message.empty())
			figures.note = "no percentiles: " + timer_.error().message;

		CountRow row(program_.name, runs, span_ns);
		row.program = std::move(figures);
		return row;
	}

private:
	LoadedProgram program_;
	Result<RunTimer> timer_; // an empty error if none was wanted
	RunTotals totals_;
};

class ProgramRuns final : public Measurement {
public:
	ProgramRuns(ProgramChoice choice, bool timed) : choice_(std::move(choice)), timed_(timed) {}

	Status start(Session &session, const Target &target) override
	{
		counting_ = NEE_TRY(enable_run_totals());
		NEE_CHECK(scan());
		NEE_CHECK(choice_.check_all_found(target.launched() || target.wait));
		floor_ = NEE_TRY(RunFloor::measure(timed_));
		session.every(SCAN_MS, [this, &session] {
			if (scanned_ = scan(); !scanned_)
				session.stop();
		});
		Report before_the_start;
		return take_rows(before_the_start);
	}

	Status stop() override
	{
		NEE_CHECK(scanned_);
		NEE_CHECK(scan());
		if (!programs_.empty())
			return {};
		NEE_CHECK(choice_.check_all_found());
		return fail("no BPF program was loaded");
	}

	Status take_rows(Report &report) override
	{
		report.program_floor = {floor_.mean_ns, floor_.p50_ns, floor_.timer_ns};
		for (WatchedProgram &program : programs_)
			report.events.push_back(
				{NEE_TRY(program.take_row(floor_, report.span_ns))});

		if (!std::exchange(tail_calls_known_, true))
			tail_calls_.merge(tail_call_points());
		for (EventRows &rows : report.events) {
			ProgramFigures &program = *rows.front().program;
			if (tail_calls_.count(program.id))
				program.note = "tail calls to it count in their callers";
		}
		return {};
	}

	Status check() const override { return choice_.check_all_found(); }

private:
	// The kernel counts a program's runs from its load, so none is lost by finding it late.
	Status scan()
	{
		const size_t known = programs_.size();
		NEE_CHECK(for_each_loaded_program(
			[this](LoadedProgram program) {
				newest_ = program.id;
				if (!RunTimer::is_ours(program) && choice_.takes(program))
					programs_.emplace_back(std::move(program), timed_);
			},
			newest_));
		tail_calls_known_ &= programs_.size() == known;
		return {};
	}

	ProgramChoice choice_;
	bool timed_;
	Fd counting_; // the kernel keeps RunTotals while this is open
	std::deque<WatchedProgram> programs_;
	uint32_t newest_ = 0;
	Status scanned_;
	AttachPoints tail_calls_;
	bool tail_calls_known_ = false;
	RunFloor floor_;
};

} // namespace

std::unique_ptr<Measurement> measure_program_runs(ProgramChoice choice, bool percentiles)
{
	return std::make_unique<ProgramRuns>(std::move(choice), percentiles);
}

} // namespace nee

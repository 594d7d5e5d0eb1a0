// SPDX-License-Identifier: GPL-2.0
#include <cstdio>

#include "nee/base/text.hpp"
#include "nee/cmd/bench.hpp"
#include "nee/cmd/commands.hpp"

namespace nee {

Result<BenchOutput> BenchOutput::open(const BenchOptions &options, const Bench &bench)
{
	BenchOutput output(options, bench);
	if (!options.save.empty())
		output.samples_.emplace(NEE_TRY(SampleFile::create(options.save)));
	return output;
}

std::string BenchOutput::layout(const BenchRow &row) const
{
	if (options_.json)
		return report_.json(row);
	if (!options_.hooks)
		return report_.text(row);
	return (rows_ ? "" : report_.table_heading(options_.method.rounds)) +
	       BenchReport::table_line(row);
}

Status BenchOutput::add(BenchRow row, const std::string &label, const Timings &timings)
{
	if (row.unavailable.empty())
		row.overhead = Overhead::of(timings);
	// The warnings wait for the first result, so that an error in the input is the only line.
	for (size_t index = 0; !rows_ && index < report_.bench.warnings().size(); index++)
		print_warning(report_.bench.warnings()[index]);
	if (fputs(layout(row).c_str(), stdout) < 0 || fflush(stdout))
		return fail_errno("cannot write the results");
	rows_++;
	if (options_.limit && row.unavailable.empty())
		check_limit(row);
	if (!samples_)
		return {};
	NEE_CHECK(samples_->add(row.workload, label, false, timings.detached));
	return samples_->add(row.workload, label, true, timings.attached);
}

void BenchOutput::check_limit(const BenchRow &row)
{
	const Overhead &overhead = row.overhead;
	const double most = options_.limit->ns_for(overhead);

	if (overhead.exceeds(most)) {
		over_limit_ = true;
		// Noise can leave the mean's estimate below a limit that the typical call is over.
		const Shift &added =
			overhead.mean.estimate > most ? overhead.mean : overhead.typical;
		print_error(fail("%s adds %.1f ns to %s, and --max-overhead allows %.1f ns",
				 row.hook.c_str(), added.estimate, row.workload.c_str(), most));
	} else if (overhead.mean.high > most) {
		print_warning(format("%s may add up to %.1f ns to %s, which is over the %.1f ns "
				     "allowed; more --calls would tell",
				     row.hook.c_str(), overhead.mean.high, row.workload.c_str(),
				     most));
	}
}

Result<int> BenchOutput::finish()
{
	if (samples_)
		NEE_CHECK(samples_->commit());
	return over_limit_ ? 1 : 0;
}

} // namespace nee

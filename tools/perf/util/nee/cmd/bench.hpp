/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_BENCH_HPP
#define PERF_NEE_CMD_BENCH_HPP

#include "nee/hookcost/bench_samples.hpp"
#include "nee/output/bench_report.hpp"

namespace nee {

// The most that a hook may add.
struct OverheadLimit {
	double value;
	bool percent; // of the baseline's p50; otherwise nanoseconds

	static Result<OverheadLimit> parse(const char *text);
	double ns_for(const Overhead &overhead) const;
};

struct BenchOptions {
	std::string workload; // empty if none was named
	Method method{};
	std::string object;
	std::string attach_command;
	std::string detach_command;
	std::string baseline;
	std::string save;
	std::string file;
	std::string packet;
	uint64_t port = 0;
	std::optional<OverheadLimit> limit;
	bool hooks = false;
	bool no_check = false;
	bool json = false;
	bool verbose = false;
};

Result<BenchOptions> parse_bench_options(int argc, const char **argv);

// Prints each result as it comes, saves its samples, and holds it to the limit.
class BenchOutput {
public:
	static Result<BenchOutput> open(const BenchOptions &options, const Bench &bench);

	// `label` names the hook in the file of samples.
	Status add(BenchRow row, const std::string &label, const Timings &timings);
	// Returns the exit status.
	Result<int> finish();

private:
	BenchOutput(const BenchOptions &options, const Bench &bench)
		: options_(options), report_{bench}
	{
	}
	std::string layout(const BenchRow &row) const;
	void check_limit(const BenchRow &row);

	const BenchOptions &options_;
	BenchReport report_;
	std::optional<SampleFile> samples_;
	size_t rows_ = 0;
	bool over_limit_ = false;
};

// Times the workload with the hook and without. It takes more rounds than were asked for if
// those leave it open whether the hook is within --max-overhead.
Result<Timings> time_hook(const BenchOptions &options, Bench &bench, Workload &workload,
			  BenchHook &hook);

// Does the work of --hooks.
Status bench_hook_kinds(const BenchOptions &options, Bench &bench, BenchOutput &output);

} // namespace nee

#endif

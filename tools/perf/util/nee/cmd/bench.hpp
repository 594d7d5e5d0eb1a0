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

	// `label` names the hook among the samples.
	Status add(const BenchRow &row, const std::string &label, const Timings &timings);
	// Returns the exit status.
	Result<int> finish();

private:
	BenchOutput(const BenchOptions &options, const Bench &bench)
		: options_(options), report_{bench, options.method}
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

// --hooks.
Status bench_hook_kinds(Bench &bench, const Method &method, BenchOutput &output);

} // namespace nee

#endif

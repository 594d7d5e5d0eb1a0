// SPDX-License-Identifier: GPL-2.0
#include <cinttypes>
#include <cmath>

#include "nee/base/text.hpp"
#include "nee/cmd/bench.hpp"
#include "nee/cmd/options.hpp"

namespace nee {
namespace {

Status check(const BenchOptions &options)
{
	const bool commands = !options.attach_command.empty();
	const bool foreign = commands || !options.baseline.empty();
	const std::string &workload = options.workload;

	if (commands == options.detach_command.empty())
		return fail("--attach and --detach need each other");
	if (options.hooks + !options.object.empty() + commands + !options.baseline.empty() > 1)
		return fail("give only one of --bpf, --attach, --baseline and --hooks");
	if (options.hooks && !workload.empty())
		return fail("--hooks has its own workloads");
	if (workload == "xdp" && foreign)
		return fail("xdp runs a program itself, and takes it from --bpf");
	if (options.port && !options.packet.empty())
		return fail("--port and --packet cannot be used together");
	if ((options.port || !options.packet.empty()) && workload != "xdp")
		return fail("--port and --packet are for the workload xdp");
	if (!options.file.empty() && workload != "openat")
		return fail("--file is for the workload openat");
	if (options.method.calls < options.method.rounds * Method::LEAST_CALLS_A_ROUND)
		return fail("%" PRIu64 " rounds need -n %" PRIu64 " or more", options.method.rounds,
			    options.method.rounds * Method::LEAST_CALLS_A_ROUND);
	return {};
}

} // namespace

Result<OverheadLimit> OverheadLimit::parse(const char *text)
{
	char *end;
	const double value = strtod(text, &end);
	const std::string unit = lower_case(trim(end));
	const std::pair<const char *, double> units[] = {{"", 1},     {"%", 1},	   {"ns", 1},
							 {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}};

	for (const auto &[name, scale] : units) {
		if (unit == name && end != text && std::isfinite(value) && value >= 0)
			return OverheadLimit{value * scale, unit == "%"};
	}
	return fail("--max-overhead takes a time or a share, such as 50ns, 1.5us or 10%%, not '%s'",
		    text);
}

double OverheadLimit::ns_for(const Overhead &overhead) const
{
	return percent ? double(overhead.baseline.p50) * value / 100 : value;
}

Result<BenchOptions> parse_bench_options(int argc, const char **argv)
{
	BenchOptions options;
	Method &method = options.method;
	uint64_t cpu = CPU_SETSIZE;
	const auto set_limit = [&](const char *text) -> Status {
		options.limit = NEE_TRY(OverheadLimit::parse(text));
		return {};
	};
	const Usage usage{"perf nee bench [openat|getppid|read|connect|send|xdp] [<options>]",
			  "perf nee bench --hooks [<options>]"};
	const std::vector<Option> table = {
		text_option(0, "bpf", "file", "measure the programs of this BPF object",
			    options.object),
		text_option(0, "attach", "command", "measure the hook that this command attaches",
			    options.attach_command),
		text_option(0, "detach", "command", "the command that detaches it",
			    options.detach_command),
		text_option(0, "baseline", "file", "compare this machine now with a file of --save",
			    options.baseline),
		flag_option(0, "hooks", "measure a counting program on each kind of hook",
			    options.hooks),
		number_option('n', "calls", "n", "calls with the hook, and again without (100000)",
			      method.calls, 1, Method::MAX_CALLS),
		number_option('r', "rounds", "n", "rounds to divide them into (10)", method.rounds,
			      LEAST_ROUNDS, MAX_ROUNDS),
		number_option('C', "cpu", "n", "the CPU to run on", cpu, 0, CPU_SETSIZE - 1),
		{0, "max-overhead", "time|percent", "exit with 1 if the hook adds more on average",
		 set_limit},
		text_option(0, "save", "file", "write every sample, as CSV", options.save),
		flag_option(0, "no-check", "do not check that a BPF program fires",
			    options.no_check),
		text_option(0, "file", "path", "openat: the file to open", options.file),
		number_option(0, "port", "n", "xdp: the UDP port that the packet is for (9)",
			      options.port, 1, UINT16_MAX),
		text_option(0, "packet", "file", "xdp: an Ethernet frame to use instead",
			    options.packet),
		flag_option('j', "json", "print one JSON object a line", options.json),
		flag_option('v', "verbose", "show the verifier's log of a refusal",
			    options.verbose),
	};
	const auto operands = NEE_TRY(parse_options(argc, argv, usage, table, false));

	if (operands.size() > 1)
		return fail(
			"bench takes one workload: openat, getppid, read, connect, send or xdp");
	if (!operands.empty())
		options.workload = lower_case(trim(operands[0]));
	else if (options.port || !options.packet.empty())
		options.workload = "xdp";
	else if (!options.file.empty())
		options.workload = "openat";
	if (cpu < CPU_SETSIZE)
		method.cpu = cpu;
	NEE_CHECK(check(options));
	return options;
}

} // namespace nee

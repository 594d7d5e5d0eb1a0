// SPDX-License-Identifier: GPL-2.0
#include <cstdio>
#include <string_view>
#include <unistd.h>
#include <vector>

#include "nee/base/system.hpp"
#include "nee/bridge/command_line.h"
#include "nee/cmd/commands.hpp"
#include "nee/target/command.hpp"

extern "C" {
#include "builtin.h"
}

namespace {

// A distribution's perf runs ours as perf-nee, and may be too old to read what we record.
nee::Result<int> hand_over(int argc, const char **argv)
{
	std::vector<const char *> command(argv, argv + argc + 1);

	// perf puts the folder of argv[0] on PATH, so a script such as archive runs this perf too.
	const std::string self = nee::real_path("/proc/self/exe");
	const std::string name = self.substr(0, self.rfind('/') + 1) + "perf";

	command.insert(command.begin(), name.c_str());
	execv("/proc/self/exe", const_cast<char **>(command.data()));
	return nee::fail_errno("cannot run perf %s", argv[0]);
}

struct Subcommand {
	const char *name;
	const char *summary;
	nee::Result<int> (*run)(int argc, const char **argv);
};

constexpr Subcommand SUBCOMMANDS[] = {
	{"list", "show the images and names that can be probed", nee::cmd_list},
	{"usdt", "show USDT probes and their arguments", nee::cmd_usdt},
	{"stat", "count calls, beside perf's own events", nee::cmd_stat},
	{"record", "sample calls or CPU time into perf.data", nee::cmd_record},
	{"export", "write a recording as a flame graph, or for another viewer", nee::cmd_export},
	{"diff", "show what grew and shrank between two recordings", nee::cmd_diff},
	{"trace", "print each hit as it happens, with its arguments", nee::cmd_trace},
	{"bench", "measure the latency that a hook adds", nee::cmd_bench},
	{"doctor", "show what this machine and this user can do", nee::cmd_doctor},
	{"report", "run this perf's report", hand_over},
	{"script", "run this perf's script", hand_over},
	{"annotate", "run this perf's annotate", hand_over},
	{"archive", "run this perf's archive", hand_over},
};

nee::Result<int> dispatch(int argc, const char **argv)
{
	const std::string_view name = argc > 1 ? argv[1] : "";
	for (const Subcommand &subcommand : SUBCOMMANDS) {
		if (name == subcommand.name)
			return subcommand.run(argc - 1, argv + 1);
	}
	if (name == "--list-cmds") {
		for (const Subcommand &subcommand : SUBCOMMANDS)
			printf("%s ", subcommand.name);
		return 0;
	}
	if (!name.empty() && name != "-h" && name != "--help")
		return nee::fail("'%s' is not a subcommand; see perf nee -h", argv[1]);

	printf("\n Usage: perf nee <subcommand> [<options>]\n\n");
	for (const Subcommand &subcommand : SUBCOMMANDS)
		printf("    %-8s %s\n", subcommand.name, subcommand.summary);
	printf("\n See 'perf nee <subcommand> -h' and 'perf help nee'.\n\n");
	return name.empty() ? nee::EXIT_TOOL_FAILED : 0;
}

} // namespace

int cmd_nee(int argc, const char **argv)
{
	nee_note_command_line(argc, argv);
	const nee::Result<int> status = dispatch(argc, argv);
	if (!status)
		nee::print_error(status.error());
	fflush(stdout);
	const int commands = nee::await_command();
	if (!status)
		return nee::EXIT_TOOL_FAILED;
	return *status ? *status : commands;
}

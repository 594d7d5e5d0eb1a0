/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_OPTIONS_HPP
#define PERF_NEE_CMD_OPTIONS_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/target.hpp"

namespace nee {

struct Option {
	char short_name;	// or 0
	const char *long_name;	// or nullptr
	const char *value_name; // nullptr if it takes no value
	const char *help;
	std::function<Status(const char *value)> apply;
};

Option flag_option(char short_name, const char *long_name, const char *help, bool &flag);
Option text_option(char short_name, const char *long_name, const char *value_name, const char *help,
		   std::string &text);
// A whole number from `least` to `most`.
Option number_option(char short_name, const char *long_name, const char *value_name,
		     const char *help, uint64_t &number, uint64_t least, uint64_t most);
// -p and --image.
std::vector<Option> process_options(Target &target);

// One line for each form of the subcommand.
using Usage = std::vector<const char *>;

// argv[0] is the subcommand's name. Returns the operands; with `command_follows`,
// everything from the first one on.
Result<std::vector<std::string>> parse_options(int argc, const char **argv, Usage forms,
					       const std::vector<Option> &options,
					       bool command_follows);

// TARGET and EVENTS, which every subcommand that measures shares.
struct RunOptions {
	Target target{};
	std::vector<EventSpec> events; // in the order typed; may be empty
};

// Parses those and the subcommand's `own` options, and refuses what conflicts. With
// `reads_buffers`, the objects of --bpf are loaded as ObjectBuffers needs them.
Result<RunOptions> parse_run_options(int argc, const char **argv, Usage forms,
				     std::vector<Option> own, bool reads_buffers = false);

} // namespace nee

#endif

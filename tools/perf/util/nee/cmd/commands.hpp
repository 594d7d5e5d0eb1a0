/* SPDX-License-Identifier: GPL-2.0 */
/* The subcommands, and the messages that they all print. */
#ifndef PERF_NEE_CMD_COMMANDS_HPP
#define PERF_NEE_CMD_COMMANDS_HPP

#include <string>

#include "nee/base/result.hpp"
#include "nee/bridge/options.h"

namespace nee {

constexpr int EXIT_TOOL_FAILED = NEE_EXIT_TOOL_FAILED;

// Each takes its own name as argv[0] and returns the exit status. An Error is
// printed by the caller, and the status is then EXIT_TOOL_FAILED.
Result<int> cmd_bench(int argc, const char **argv);
Result<int> cmd_diff(int argc, const char **argv);
Result<int> cmd_doctor(int argc, const char **argv);
Result<int> cmd_export(int argc, const char **argv);
Result<int> cmd_list(int argc, const char **argv);
Result<int> cmd_record(int argc, const char **argv);
Result<int> cmd_stat(int argc, const char **argv);
Result<int> cmd_trace(int argc, const char **argv);
Result<int> cmd_usdt(int argc, const char **argv);

class Session;
class Writer;
struct InexactEvent;

// These write to standard error, with the text made safe for a terminal.
void print_error(const Error &error);
void print_warning(const std::string &warning);
void print_inexact(const InexactEvent &mark, const Writer &writer);

// Prints a finished session's warnings and errors. Returns the exit status.
int report_outcome(const Session &session);

} // namespace nee

#endif

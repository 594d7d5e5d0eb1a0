// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.hpp"

#include <cstdio>

#include "nee/base/text.hpp"
#include "nee/output/writer.hpp"
#include "nee/probe/session.hpp"

namespace nee {

void print_error(const Error &error)
{
	fprintf(stderr, "perf nee: %s\n", printable(error.message).c_str());
}

void print_warning(const std::string &warning)
{
	print_error({"warning: " + warning});
}

void print_inexact(const InexactEvent &mark, const Writer &writer)
{
	std::string line;
	writer.write(line, mark);
	fputs(line.c_str(), stderr);
}

int report_outcome(const Session &session)
{
	if (!session.launch_status()) {
		print_error(session.launch_status().error());
		return session.exit_status();
	}
	for (const std::string &note : session.notes())
		print_error({note});
	for (const std::string &warning : session.warnings())
		print_warning(warning);
	const std::vector<Error> errors = session.errors();
	for (const Error &error : errors)
		print_error(error);
	return errors.empty() ? session.exit_status() : EXIT_TOOL_FAILED;
}

} // namespace nee

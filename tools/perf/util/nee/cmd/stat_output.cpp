// SPDX-License-Identifier: GPL-2.0
#include <cstdio>
#include <ctime>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/cmd/bpf_options.hpp"
#include "nee/cmd/stat.hpp"

namespace nee {

Status StatOutput::open()
{
	if (options_.output.empty() || options_.output == "-" || file_)
		return {};
	const int mode = options_.append ? O_APPEND : O_TRUNC;
	file_.reset(::open(options_.output.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | mode,
			   DEFFILEMODE));
	if (!file_)
		return fail_errno("cannot write %s", options_.output.c_str());
	const time_t now = time(nullptr);
	if (!options_.format.json)
		print(format("# started on %s\n", ctime(&now)));
	return status_;
}

void StatOutput::print(const std::string &text)
{
	if (status_ && dprintf(file_ ? file_.get() : STDERR_FILENO, "%s", text.c_str()) < 0)
		status_ = fail_errno("cannot write the counts");
}

void StatOutput::print_rows(uint64_t elapsed_ns, const Result<std::vector<CountRow>> &rows)
{
	Average seconds;
	seconds.add(double(elapsed_ns) / NS_PER_SECOND);
	if (!rows)
		give_up(rows.error());
	else if (options_.interval_ms)
		print(options_.format.interval(elapsed_ns, *rows));
	else
		print(options_.format.totals(subject_of(options_.target), *rows, seconds, 1));
}

void StatOutput::print_maps()
{
	const Result<std::string> lines = bpf_map_lines(options_.target, options_.format);
	if (lines)
		print(*lines);
	else
		give_up(lines.error());
}

void StatOutput::give_up(const Error &cause)
{
	if (status_)
		status_ = cause;
}

std::string subject_of(const Target &target)
{
	if (target.pid)
		return format("process id '%d'", target.pid);
	if (target.system_wide)
		return "'system wide'";
	std::string words;
	for (const std::string &word : target.command)
		words += (words.empty() ? "" : " ") + word;
	return "'" + words + "'";
}

} // namespace nee

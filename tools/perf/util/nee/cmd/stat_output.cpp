// SPDX-License-Identifier: GPL-2.0
#include <cstdio>
#include <ctime>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/cmd/stat.h"
#include "nee/text.h"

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

// SPDX-License-Identifier: GPL-2.0
#include "nee/output/output_file.hpp"

#include <cerrno>
#include <climits>
#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nee {
namespace {

bool is_fifo(int fd)
{
	struct stat status;
	return !fstat(fd, &status) && S_ISFIFO(status.st_mode);
}

} // namespace

OutputFile::OutputFile(int stream, const char *what)
	: stream_(stream), what_(what), is_pipe_(is_fifo(stream))
{
}

Status OutputFile::redirect(const std::string &path, bool append)
{
	if (path.empty() || path == "-")
		return {};
	file_.reset(open(path.c_str(),
			 O_WRONLY | O_CREAT | O_CLOEXEC | (append ? O_APPEND : O_TRUNC),
			 DEFFILEMODE));
	if (!file_)
		return fail_errno("cannot write %s", path.c_str());
	is_pipe_ = is_fifo(file_.get());
	return {};
}

Status OutputFile::write(std::string_view lines) const
{
	while (!lines.empty()) {
		// The command's output could land in the middle of a longer write to a pipe.
		const size_t last =
			is_pipe_ ? lines.rfind('\n', PIPE_BUF - 1) : std::string_view::npos;
		const size_t size = last < lines.size() ? last + 1 : lines.size();
		const ssize_t written = ::write(fd(), lines.data(), size);
		pollfd room = {fd(), POLLOUT, 0};
		if (written >= 0)
			lines.remove_prefix(written);
		else if (errno == EAGAIN) // a command such as node has made it non-blocking
			poll(&room, 1, -1);
		else if (errno != EINTR)
			return fail_errno("cannot write %s", what_);
	}
	return {};
}

// exec() keeps a signal ignored, but resets one that has a handler.
void survive_failed_writes()
{
	for (const int number : {SIGPIPE, SIGXFSZ}) {
		if (signal(number, [](int) {}) == SIG_IGN)
			signal(number, SIG_IGN);
	}
}

} // namespace nee

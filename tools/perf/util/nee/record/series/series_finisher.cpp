// SPDX-License-Identifier: GPL-2.0
#include "nee/record/series/series_finisher.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {

void SeriesFinisher::start(const Job &job)
{
	answer_.reset(memfd_create("answer", MFD_CLOEXEC));
	fflush(nullptr);
	const pid_t pid = answer_ ? fork() : -1;

	if (pid < 0)
		status_ = fail_errno("cannot start to finish a recording");
	if (pid) {
		pid_ = std::max(pid, 0);
		return;
	}
	const Status done = job(tasks_);
	const std::string &answer = done ? tasks_ : done.error().message;
	const bool told =
		write(answer_.get(), answer.data(), answer.size()) == ssize_t(answer.size());

	fflush(nullptr);
	_exit(done && told ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool SeriesFinisher::busy()
{
	reap(WNOHANG);
	return pid_;
}

void SeriesFinisher::reap(int options)
{
	int ended = 0;

	if (!pid_ || !TEMP_FAILURE_RETRY(waitpid(pid_, &ended, options)))
		return;
	Result<std::string> answer = read_file(format("/proc/self/fd/%d", answer_.get()));

	pid_ = 0;
	answer_.reset();
	if (answer && !ended)
		tasks_ = std::move(*answer);
	else if (status_ && WIFSIGNALED(ended))
		status_ = fail("cannot finish a recording: %s", strsignal(WTERMSIG(ended)));
	else if (status_)
		status_ = answer ? Error{*answer} : answer.error();
}

} // namespace nee

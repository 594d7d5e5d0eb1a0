// SPDX-License-Identifier: GPL-2.0
#include "nee/record/perf_child.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <sstream>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {

Result<PerfChild> PerfChild::start(const std::vector<std::string> &arguments, const Main &main)
{
	PerfChild child;
	pid_t parent = getpid();

	child.name_ = arguments.front();
	child.output_.reset(memfd_create("messages", MFD_CLOEXEC));
	// So that the file can be emptied under the child.
	fcntl(child.output_.get(), F_SETFL, O_APPEND);
	fflush(nullptr);
	pid_t pid = child.output_ ? fork() : -1;

	if (pid < 0)
		return fail_errno("cannot start perf %s", child.name_.c_str());
	child.pid_ = pid;
	if (pid)
		return child;

	std::vector<const char *> argv;

	for (const std::string &argument : arguments)
		argv.push_back(argument.c_str());
	argv.push_back(nullptr);
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(child.output_.get(), STDOUT_FILENO);
	dup2(child.output_.get(), STDERR_FILENO);
	int status = getppid() == parent ? main(arguments.size(), argv.data()) : EXIT_FAILURE;

	fflush(nullptr);
	_exit(status ? EXIT_FAILURE : EXIT_SUCCESS);
}

PerfChild::PerfChild(PerfChild &&other) noexcept
	: name_(std::move(other.name_)), pid_(std::exchange(other.pid_, 0)), status_(other.status_),
	  output_(std::move(other.output_))
{
}

PerfChild::~PerfChild()
{
	if (pid_ && !kill(pid_, SIGKILL))
		waitpid(pid_, nullptr, 0);
}

void PerfChild::terminate() const
{
	if (pid_)
		kill(pid_, SIGTERM);
}

void PerfChild::switch_output() const
{
	if (pid_)
		kill(pid_, SIGUSR2);
}

Status PerfChild::wait()
{
	if (pid_)
		TEMP_FAILURE_RETRY(waitpid(pid_, &status_, 0));
	pid_ = 0;
	if (!status_)
		return {};
	std::string text = format("perf %s failed:", name_.c_str());

	for (const std::string &line : messages())
		text += " " + line;
	if (WIFSIGNALED(status_))
		text += format(" %s", strsignal(WTERMSIG(status_)));
	return Error{text};
}

std::vector<std::string> PerfChild::messages() const
{
	auto text = read_file(format("/proc/self/fd/%d", output_.get()));
	std::istringstream stream(text ? *text : "");
	std::vector<std::string> lines;

	for (std::string line; getline(stream, line);) {
		std::string_view words = trim(line);

		// A bad option is followed by perf's usage, which is not ours.
		if (starts_with(words, "Usage: ") || starts_with(words, "Run 'perf list'"))
			break;
		// A thread or a process that has exited leaves nothing to record.
		if (starts_with(words, "WARNING: Ignored "))
			continue;
		// At a switch, perf record tries to rename a file that has no name.
		if (starts_with(words, "Failed to rename "))
			continue;
		// Only perf sched reads the part of the header that comes from this file.
		if (words == "Failed to open /proc/schedstat")
			continue;
		if (!words.empty() && words != "Error:" && !starts_with(words, "[ perf "))
			lines.emplace_back(words);
	}
	return lines;
}

std::vector<std::string> PerfChild::take_messages()
{
	std::vector<std::string> lines = messages();
	[[maybe_unused]] const int emptied = ftruncate(output_.get(), 0);

	return lines;
}

} // namespace nee

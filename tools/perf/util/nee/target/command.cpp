// SPDX-License-Identifier: GPL-2.0
#include "nee/target/command.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/base/event_loop.hpp"

namespace nee {
namespace {

constexpr int EXIT_CANNOT_RUN = 126;
constexpr int EXIT_NOT_FOUND = 127;
constexpr int EXIT_SIGNALLED = 128;

std::unique_ptr<Command> left_running;

[[noreturn]] void run_when_told(int channel, const std::vector<std::string> &words)
{
	std::vector<char *> arguments;
	for (const std::string &word : words)
		arguments.push_back(const_cast<char *>(word.c_str()));
	arguments.push_back(nullptr);

	// Without LWFP another child of the tool traces us, which Yama must be told.
	prctl(PR_SET_PTRACER, getppid());
	char go;
	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(EXIT_CANNOT_RUN);
	execvp(arguments[0], arguments.data());
	const int code = errno;
	send(channel, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

} // namespace

Result<std::unique_ptr<Command>> Command::fork(const std::vector<std::string> &words)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno("socketpair");
	Fd ours(ends[0]);
	const Fd theirs(ends[1]);

	// If our caller ignores it, there would be no status to collect.
	signal(SIGCHLD, SIG_DFL);
	const pid_t pid = ::fork();
	if (pid < 0)
		return fail_errno("cannot start %s", words[0].c_str());
	if (!pid) {
		ours.reset();
		run_when_told(theirs.get(), words);
	}

	std::unique_ptr<Command> command(new Command);
	command->program_ = words[0];
	command->pid_ = pid;
	command->channel_ = std::move(ours);
	return command;
}

Command::~Command()
{
	if (pid_ && !started_ && !status_ && !kill(pid_, SIGKILL))
		reap();
}

void Command::let_run(std::unique_ptr<Command> command)
{
	if (command && command->running())
		left_running = std::move(command);
}

void Command::start()
{
	started_ = true;
	send(channel_.get(), "", 1, MSG_NOSIGNAL);
}

Status Command::exec_result()
{
	int code;
	if (read(channel_.get(), &code, sizeof(code)) != sizeof(code))
		return {};
	errno = code;
	return fail_errno("cannot run %s", program_.c_str());
}

bool Command::pass_on(const Interrupt &interrupt)
{
	if (status_)
		return false;
	if (!started_ || std::exchange(interrupted_, true)) {
		kill(pid_, started_ ? SIGTERM : SIGKILL);
		status_ = EXIT_SIGNALLED + SIGTERM;
		return false;
	}
	if (!interrupt.from_terminal || getpgid(pid_) != getpgrp())
		kill(pid_, interrupt.signal);
	return true;
}

void Command::reap()
{
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) == pid_)
		status_ =
			WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
}

void Command::disown()
{
	pid_ = 0;
	channel_.reset();
}

int await_command()
{
	const std::unique_ptr<Command> command = std::move(left_running);
	const Fd end = command ? open_pidfd(command->pid()) : Fd();
	Interrupts interrupts{};
	if (!end || !interrupts.open())
		return 0;
	if (isatty(STDERR_FILENO))
		fprintf(stderr, "perf nee: waiting for process %d, which runs on unmeasured\n",
			command->pid());

	EventLoop loop;
	loop.on_readable(end.get(), [&] {
		command->reap();
		loop.stop();
	});
	loop.on_readable(interrupts.fd(), [&] {
		if (const auto interrupt = interrupts.take();
		    interrupt && !command->pass_on(*interrupt))
			loop.stop();
	});
	return loop.run() ? command->exit_status() : 0;
}

} // namespace nee

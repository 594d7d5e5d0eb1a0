/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_COMMAND_HPP
#define PERF_NEE_TARGET_COMMAND_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"
#include "nee/target/interrupts.hpp"

namespace nee {

// A child process that waits for start() before it runs its program.
class Command {
public:
	static Result<std::unique_ptr<Command>> fork(const std::vector<std::string> &words);
	// Ends the child only if it has not been started.
	~Command();
	// If it is still running, keeps it for await_command().
	static void let_run(std::unique_ptr<Command> command);

	pid_t pid() const { return pid_; }
	void start();
	// Readable once exec has succeeded or failed; exec_result() then says which.
	int exec_fd() const { return channel_.get(); }
	Status exec_result();

	// The first interrupt goes to the command, and the second terminates it. Returns
	// whether to go on waiting for it.
	bool pass_on(const Interrupt &interrupt);
	// Collects the status of a child that has ended.
	void reap();
	// As a shell gives it. Zero while it runs.
	int exit_status() const { return status_.value_or(0); }
	// For another child of ours, to which this one is nothing.
	void disown();

private:
	Command() = default;
	bool running() const { return pid_ && started_ && !status_; }

	std::string program_;
	pid_t pid_ = 0;
	Fd channel_;
	bool started_ = false;
	bool interrupted_ = false;
	std::optional<int> status_;
};

// For just before the tool exits: waits for a command that its run has left running, as
// after a closed pipe or a full disk. To exit first could end the command, along with its
// terminal, service or container. Returns its exit status, or zero if there is none.
int await_command();

} // namespace nee

#endif

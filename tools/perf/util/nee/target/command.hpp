/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_COMMAND_HPP
#define PERF_NEE_TARGET_COMMAND_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// A child process that waits for start() before it runs its program.
class Command {
public:
	static Result<std::unique_ptr<Command>> fork(const std::vector<std::string> &words);
	// Ends the child if it has not ended.
	~Command();

	pid_t pid() const { return pid_; }
	void start();
	bool started() const { return started_; }
	// Readable once exec has succeeded or failed; exec_result() then says which.
	int exec_fd() const { return channel_.get(); }
	Status exec_result();

	// Collects the status of a child that has ended.
	void reap();
	// As a shell gives it. One that is still running is about to get SIGTERM.
	int exit_status() const;
	// For another child of ours, to which this one is nothing.
	void disown();

private:
	Command() = default;

	std::string program_;
	pid_t pid_ = 0;
	Fd channel_;
	bool started_ = false;
	std::optional<int> status_;
};

} // namespace nee

#endif

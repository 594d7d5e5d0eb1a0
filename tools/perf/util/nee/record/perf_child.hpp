/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PERF_CHILD_HPP
#define PERF_NEE_RECORD_PERF_CHILD_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// One of perf's own commands, in a child process. The terminal's signals do not
// reach it, its messages are kept for us to pass on, and it ends when we do.
class PerfChild {
public:
	// Runs in the child, and returns its exit status. argv ends with a null.
	using Main = std::function<int(int argc, const char **argv)>;

	// arguments[0] is the command's name.
	static Result<PerfChild> start(const std::vector<std::string> &arguments, const Main &main);
	PerfChild(PerfChild &&other) noexcept;
	~PerfChild();

	pid_t pid() const { return pid_; }
	// Sends SIGTERM, at which perf record completes its file.
	void terminate() const;
	// Sends SIGUSR2, at which perf record --switch-output starts another.
	void switch_output() const;
	// Waits for it to end, unless it has. If it failed, the error has its messages on one line.
	Status wait();
	// The lines that it wrote, less perf's reports of progress.
	std::vector<std::string> messages() const;
	// The same, which are then forgotten.
	std::vector<std::string> take_messages();

private:
	PerfChild() = default;

	std::string name_;
	pid_t pid_ = 0; // zero once reaped
	int status_ = 0;
	Fd output_;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_SYSTEM_HPP
#define PERF_NEE_BASE_SYSTEM_HPP

#include <cstdint>
#include <string>
#include <sys/types.h>
#include <utility>
#include <vector>

#include "nee/base/result.hpp"

struct perf_event_attr;

namespace nee {

// Owns a file descriptor.
class Fd {
public:
	Fd() = default;
	explicit Fd(int fd) : fd_(fd) {}
	Fd(Fd &&other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
	Fd &operator=(Fd &&other) noexcept
	{
		reset(std::exchange(other.fd_, -1));
		return *this;
	}
	~Fd() { reset(); }

	explicit operator bool() const { return fd_ >= 0; }
	int get() const { return fd_; }
	void reset(int fd = -1);

private:
	int fd_ = -1;
};

constexpr uint64_t NS_PER_MS = 1000000;
constexpr uint64_t NS_PER_SECOND = 1000000000;
constexpr uint64_t PAGE_BYTES = 4096;

// CLOCK_MONOTONIC, in nanoseconds.
uint64_t monotonic_ns();

Result<std::string> read_file(const std::string &path);
// Opens a regular file for reading, with `root` standing for "/" if it is not
// negative. Never waits for a FIFO and never opens a device.
Result<Fd> open_regular(const std::string &path, int root = -1, bool follow_link = true);
// The entries of a folder of /proc that are numbers, in ascending order.
std::vector<pid_t> list_ids(const std::string &folder);
// In ascending order.
std::vector<pid_t> threads_of(pid_t pid);
// The letter that ps shows, such as R or D; 0 if the thread has gone.
char thread_state(pid_t pid, pid_t tid);
// Absolute and without links; or as it is, if there is no such file.
std::string real_path(const std::string &path);

// Both are close-on-exec, and set errno on failure.
Fd open_pidfd(pid_t pid);
Fd open_perf_event(const perf_event_attr &attr, pid_t tid, int cpu = -1, int group = -1);

} // namespace nee

#endif

// SPDX-License-Identifier: GPL-2.0
#include "nee/output/line_writer.hpp"

#include <cerrno>
#include <climits>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nee {
namespace {

constexpr size_t MOST_UNWRITTEN = 1 << 20;

} // namespace

bool is_pipe(int fd)
{
	struct stat status;
	return !fstat(fd, &status) && S_ISFIFO(status.st_mode);
}

LineWriter::LineWriter(int fd) : fd_(fd), is_pipe_(is_pipe(fd)), thread_([this] { run(); }) {}

void LineWriter::send(std::string &lines)
{
	if (lines.empty())
		return;
	const std::lock_guard lock(mutex_);
	unwritten_ += lines.size();
	queued_ += lines;
	lines.clear();
	changed_.notify_all();
}

bool LineWriter::full()
{
	const std::lock_guard lock(mutex_);
	return unwritten_ > MOST_UNWRITTEN;
}

Status LineWriter::status()
{
	const std::lock_guard lock(mutex_);
	return status_;
}

void LineWriter::wait(uint64_t ms)
{
	std::unique_lock lock(mutex_);
	changed_.wait_for(lock, std::chrono::milliseconds(ms), [this] { return !unwritten_; });
}

Status LineWriter::finish()
{
	if (std::unique_lock lock(mutex_); !std::exchange(finished_, true)) {
		changed_.notify_all();
		lock.unlock();
		thread_.join();
	}
	return status();
}

void LineWriter::run()
{
	std::unique_lock lock(mutex_);
	for (;;) {
		changed_.wait(lock, [this] { return finished_ || !queued_.empty(); });
		if (queued_.empty())
			return;
		const std::string lines = std::exchange(queued_, {});
		if (status_) {
			lock.unlock();
			const Status written = write_all(lines);
			lock.lock();
			status_ = written;
		}
		unwritten_ -= lines.size();
		changed_.notify_all();
	}
}

Status LineWriter::write_all(std::string_view lines) const
{
	while (!lines.empty()) {
		// The command's output could land in the middle of a longer write to a pipe.
		const size_t last =
			is_pipe_ ? lines.rfind('\n', PIPE_BUF - 1) : std::string_view::npos;
		const size_t size = last < lines.size() ? last + 1 : lines.size();
		const ssize_t written = write(fd_, lines.data(), size);
		pollfd room = {fd_, POLLOUT, 0};
		if (written >= 0)
			lines.remove_prefix(written);
		else if (errno == EAGAIN) // a command such as node has made it non-blocking
			poll(&room, 1, -1);
		else if (errno != EINTR)
			return fail_errno("cannot write the trace");
	}
	return {};
}

} // namespace nee

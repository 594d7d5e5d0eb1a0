// SPDX-License-Identifier: GPL-2.0
#include "nee/output/line_writer.hpp"

#include <utility>

namespace nee {
namespace {

constexpr size_t MOST_UNWRITTEN = 1 << 20;

} // namespace

LineWriter::LineWriter(const OutputFile &file) : file_(file), thread_([this] { run(); }) {}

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
			const Status written = file_.write(lines);
			lock.lock();
			status_ = written;
		}
		unwritten_ -= lines.size();
		changed_.notify_all();
	}
}

} // namespace nee

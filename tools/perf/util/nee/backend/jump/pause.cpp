// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/pause.hpp"

#include <algorithm>
#include <cerrno>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t LONGEST_STOP = 10 * NS_PER_MS;
constexpr unsigned LEAST_STEPS = 256;
constexpr useconds_t BETWEEN_STOPS_US = 1000;
// Each wait is half as long again as the last, and together they take about a third of a second.
constexpr unsigned MOST_WAITS = 20;
constexpr useconds_t FIRST_WAIT_US = 50;
// Each is twice the last, and together they take four seconds.
constexpr unsigned MOST_LOADER_WAITS = 12;
constexpr useconds_t FIRST_LOADER_WAIT_US = 1000;

bool has_point_in(const std::vector<uint64_t> &points, const Range &range)
{
	const auto first = std::lower_bound(points.begin(), points.end(), range.start);
	return first != points.end() && *first < range.end;
}

} // namespace

Result<StoppedProcess *> Pause::hold()
{
	if (!stopped_ && !refusal_) {
		since_ = monotonic_ns();
		if (auto stopped = StoppedProcess::stop(process_))
			stopped_ = std::move(*stopped);
		else
			refusal_ = stopped.error();
	}
	if (refusal_)
		return *refusal_;
	return stopped_.get();
}

void Pause::release()
{
	stopped_.reset();
	resume_points_.reset();
	enclave_threads_.reset();
}

void Pause::release_if_long()
{
	if (!stopped_ || monotonic_ns() - since_ < LONGEST_STOP)
		return;
	// With thousands of threads, a stop takes that long by itself, and must get some work done.
	if (++steps_ < LEAST_STEPS)
		return;
	steps_ = 0;
	release();
	usleep(BETWEEN_STOPS_US);
}

bool Pause::wait_for_threads()
{
	release();
	if (waits_ == MOST_WAITS)
		return false;
	useconds_t time = FIRST_WAIT_US;
	for (unsigned wait = waits_++; wait; wait--)
		time += time / 2;
	usleep(time);
	return true;
}

bool Pause::wait_for_loader()
{
	release();
	if (loader_waits_ == MOST_LOADER_WAITS)
		return false;
	usleep(FIRST_LOADER_WAIT_US << loader_waits_++);
	return true;
}

Result<bool> Pause::may_resume_in(const Range &range)
{
	const auto unless_unknown = [](const Error &error) {
		return error.code == EAGAIN ? Result<bool>(true) : error;
	};
	StoppedProcess *stopped = NEE_TRY(hold());
	if (is_in_enclave(process_, range.start)) {
		const Result<const EnclaveThreads *> inside = enclave_threads();
		return inside ? has_point_in((*inside)->resume_points, range)
			      : unless_unknown(inside.error());
	}
	if (!resume_points_)
		resume_points_ = stopped->resume_points();
	return *resume_points_ ? has_point_in(**resume_points_, range)
			       : unless_unknown(resume_points_->error());
}

Result<const EnclaveThreads *> Pause::enclave_threads()
{
	StoppedProcess *stopped = NEE_TRY(hold());
	if (!enclave_threads_)
		enclave_threads_ = read_enclave_threads(process_, *stopped);
	if (!*enclave_threads_)
		return enclave_threads_->error();
	return &**enclave_threads_;
}

Mapper Pause::mapper()
{
	return [this](const MemoryRequest &request) -> Result<Range> {
		return NEE_TRY(hold())->map(request);
	};
}

// Only a signal's handler can park a task in the middle of a function.
WindowLimits Pause::window_limits(uint32_t needed)
{
	if (!limits_) {
		const auto status = read_file(format("/proc/%d/status", process_.live_thread()));
		limits_.emplace();
		limits_->has_run = !status || !contains(*status, "SigCgt:\t0000000000000000");
		limits_->shadow_stack = status && contains(*status, "x86_Thread_features:\tshstk");
	}
	limits_->needed = needed;
	return *limits_;
}

CodeReader Pause::reader()
{
	return [this](uint64_t address, void *buffer, size_t size) {
		return stopped_ ? stopped_->read(address, buffer, size)
				: read_memory(process_.live_thread(), address, buffer, size);
	};
}

Status Pause::write(uint64_t address, std::string_view bytes)
{
	if (bytes.empty())
		return {};
	if (stopped_)
		return stopped_->write(address, bytes);
	// The kernel may let only a tracer write to code.
	Status written = write_memory(process_.live_thread(), address, bytes);
	if (written || written.error().code != EIO)
		return written;
	return NEE_TRY(hold())->write(address, bytes);
}

Status Pause::add_to_semaphore(uint64_t address, int step)
{
	uint16_t count = 0;
	if (reader()(address, &count, sizeof(count)) != sizeof(count))
		return fail("its semaphore cannot be read");
	if (!count && step < 0)
		return {};
	count += step;
	return write(address, {reinterpret_cast<const char *>(&count), sizeof(count)});
}

} // namespace nee

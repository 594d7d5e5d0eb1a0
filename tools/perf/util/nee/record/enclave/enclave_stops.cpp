// SPDX-License-Identifier: GPL-2.0
#include "nee/record/enclave/enclave_stops.hpp"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t LEAST_REACH_NS = 20 * NS_PER_MS, MOST_REACH_NS = NS_PER_SECOND;
constexpr uint64_t GAPS_IN_REACH = 4;
constexpr size_t MAX_SAMPLES_A_STOP = 2;

} // namespace

EnclaveStops::~EnclaveStops()
{
	if (!bytes_.empty())
		munmap(const_cast<char *>(bytes_.data()), bytes_.size());
}

uint64_t EnclaveStops::drop_before(int file, uint64_t first, uint64_t time)
{
	for (EnclaveStop stop{};
	     pread(file, &stop, sizeof(stop), off_t(first)) == sizeof(stop) && stop.time < time;)
		first += sizeof(stop) + stop.stack_size + stop.frames_size;
	fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, off_t(first));
	return first;
}

Status EnclaveStops::load(int file, uint64_t first)
{
	const off_t size = lseek(file, 0, SEEK_END);
	void *memory = size ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;

	if (memory == MAP_FAILED)
		return fail_errno("cannot read the state of the enclave's threads");
	bytes_ = {static_cast<const char *>(memory), size_t(size)};
	loaded_ = true;

	EnclaveStop stop;
	for (size_t at = first, next; at + sizeof(stop) <= bytes_.size(); at = next) {
		memcpy(&stop, &bytes_[at], sizeof(stop));
		next = at + sizeof(stop) + stop.stack_size + stop.frames_size;
		// A full disk cuts the last one short.
		if (next > bytes_.size())
			break;
		bases_[{stop.pid, stop.host_regs[arch::TCS_REGISTER]}] = stop.base;
		threads_[{stop.tid, stop.base}].stops.push_back({stop.time, at});
		stop_count_++;
	}
	for (auto &[key, thread] : threads_)
		thread.reach_ns = reach_of(thread.stops);
	return {};
}

// Stops that come at their usual pace stand fairly for the samples between them. Before they have
// begun, or while they are held up, the nearest would show other code than was running.
uint64_t EnclaveStops::reach_of(const std::vector<Entry> &stops)
{
	std::vector<uint64_t> gaps = {0};

	for (size_t at = 1; at < stops.size(); at++)
		gaps.push_back(stops[at].time - stops[at - 1].time);
	const auto median = gaps.begin() + ptrdiff_t(gaps.size() / 2);

	std::nth_element(gaps.begin(), median, gaps.end());
	return std::clamp(GAPS_IN_REACH * *median, LEAST_REACH_NS, MOST_REACH_NS);
}

const EnclaveStops::Entry *EnclaveStops::nearest(const nee_sample &sample) const
{
	const auto base = bases_.find({sample.pid, sample.user_regs[arch::TCS_REGISTER]});
	const auto thread =
		base == bases_.end() ? threads_.end() : threads_.find({sample.tid, base->second});

	if (thread == threads_.end())
		return nullptr;
	const std::vector<Entry> &stops = thread->second.stops;
	const auto distance = [&](const Entry &stop) {
		return std::max(stop.time, sample.time) - std::min(stop.time, sample.time);
	};
	auto next = std::partition_point(stops.begin(), stops.end(), [&](const Entry &stop) {
		return stop.time < sample.time;
	});

	if (next == stops.end() || (next != stops.begin() && distance(next[-1]) < distance(*next)))
		--next;
	return distance(*next) <= thread->second.reach_ns ? &*next : nullptr;
}

std::string_view EnclaveStops::substitute(nee_sample &sample)
{
	const Entry *stop = nearest(sample);

	if (!stop)
		return {};
	memcpy(&current_, &bytes_[stop->offset], sizeof(current_));
	const std::string_view rest = bytes_.substr(stop->offset + sizeof(current_));

	sample_count_++;
	sample.user_regs = current_.host_regs;
	sample.stack = rest.data();
	sample.stack_size = current_.stack_size;
	sample.needs_unwinding = true;
	sample.chain_size = 0;
	return rest.substr(current_.stack_size, current_.frames_size);
}

std::optional<std::string> EnclaveStops::warning() const
{
	if (sample_count_ <= MAX_SAMPLES_A_STOP * stop_count_)
		return std::nullopt;
	return format("the %zu samples in enclaves repeat the stacks of only %zu stops; record for "
		      "longer, or lower -F",
		      sample_count_, stop_count_);
}

} // namespace nee

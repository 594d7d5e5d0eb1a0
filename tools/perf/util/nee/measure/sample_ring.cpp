// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/sample_ring.hpp"

#include <algorithm>
#include <cerrno>
#include <sys/mman.h>

#include "nee/measure/perf_events.hpp"

namespace nee {
namespace {

constexpr size_t LARGEST_RING = 4 << 20;
constexpr size_t USUAL_RING = 512 << 10; // what kernel.perf_event_mlock_kb allows by default
constexpr size_t SMALLEST_RING = 32 << 10;
constexpr size_t ALL_RINGS = 32 << 20;

std::vector<int> online_cpus()
{
	const auto dummy = parse_perf_events("dummy", {});
	return dummy ? dummy->front()->cpus : std::vector<int>();
}

} // namespace

Result<std::vector<SampleRing>> SampleRing::open_all()
{
	size_t size = LARGEST_RING;
	for (const size_t cpus = online_cpus().size();
	     size > USUAL_RING && size * cpus > ALL_RINGS;)
		size /= 2;
	for (;; size /= 2) {
		Result<std::vector<SampleRing>> rings = open_each(size);
		if (rings || size == SMALLEST_RING ||
		    (rings.error().code != EPERM && rings.error().code != ENOMEM))
			return rings;
	}
}

Result<std::vector<SampleRing>> SampleRing::open_each(size_t size)
{
	perf_event_attr attr = dummy_event();
	attr.disabled = 1;
	attr.use_clockid = 1;
	attr.clockid = RING_CLOCK;
	attr.watermark = 1;
	attr.wakeup_watermark = size / 8;

	std::vector<SampleRing> rings;
	for (const int cpu : online_cpus()) {
		SampleRing ring;
		ring.cpu_ = cpu;
		ring.fd_ = open_perf_event(attr, 0, cpu);
		if (!ring.fd_)
			return fail_errno(
				"cannot open a buffer for samples (see kernel.perf_event_paranoid)");
		void *memory = mmap(nullptr, PAGE_BYTES + size, PROT_READ | PROT_WRITE, MAP_SHARED,
				    ring.fd(), 0);
		if (memory == MAP_FAILED)
			return fail_errno(
				"cannot map a buffer for samples (see kernel.perf_event_mlock_kb)");
		ring.page_ = static_cast<perf_event_mmap_page *>(memory);
		rings.push_back(std::move(ring));
	}
	if (rings.empty())
		return fail("cannot tell which CPUs are online");
	return rings;
}

SampleRing::SampleRing(SampleRing &&other) noexcept
	: cpu_(other.cpu_), fd_(std::move(other.fd_)), page_(std::exchange(other.page_, nullptr))
{
}

SampleRing::~SampleRing()
{
	if (page_)
		munmap(page_, page_->data_offset + page_->data_size);
}

void SampleRing::take(std::string &records)
{
	const char *data = reinterpret_cast<const char *>(page_) + page_->data_offset;
	const uint64_t head = __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE);
	const uint64_t start = page_->data_tail % page_->data_size;
	const uint64_t size = head - page_->data_tail;
	const uint64_t before_wrap = std::min<uint64_t>(size, page_->data_size - start);

	records.append(data + start, before_wrap).append(data, size - before_wrap);
	__atomic_store_n(&page_->data_tail, head, __ATOMIC_RELEASE);
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/hit_ring.hpp"

#include <algorithm>
#include <cstring>

#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/backend/jump/stub_region.hpp"

namespace nee {
namespace {

constexpr uint64_t BURST_HITS = 1 << 17;
constexpr uint64_t MOST_SHARD_BYTES = 32 << 20, MOST_BYTES = 128 << 20;
// A stub reaches its CPU's ring by a 32-bit offset.
constexpr uint64_t MOST_ASKED_BYTES = 64 << 20;
// Room for the longest hit to run on past the last cell.
constexpr uint64_t SLACK_BYTES = arch::MOST_HIT_BYTES - RING_CELLS + PAGE_BYTES;
// A thread that has not finished its hit by then was killed, or left it from a signal's handler.
constexpr uint64_t LONGEST_STALL = NS_PER_SECOND;
constexpr uint64_t CELLS_BETWEEN_RELEASES = 1024;
constexpr uint32_t CPU_MASK = 0xfff;

uint32_t stride_for(uint32_t cells)
{
	return RING_CELLS + (cells << CELL_SHIFT) + SLACK_BYTES;
}

const char *bytes_at(const std::vector<uint64_t> &hit, size_t offset)
{
	return reinterpret_cast<const char *>(hit.data()) + offset;
}

template <typename T>
T field(const std::vector<uint64_t> &hit, size_t offset)
{
	T value;
	memcpy(&value, bytes_at(hit, offset), sizeof(value));
	return value;
}

} // namespace

Result<std::shared_ptr<HitRing>> HitRing::map(const Mapper &mapper, const Owner &owner,
					      uint32_t cells_each, uint64_t bytes)
{
	const uint64_t most = std::min(MOST_SHARD_BYTES, MOST_BYTES / shard_count()) >> CELL_SHIFT;
	const uint64_t wanted = bytes ? std::min(bytes, MOST_ASKED_BYTES) >> CELL_SHIFT
				      : std::clamp(most, BURST_HITS, BURST_HITS * cells_each);
	uint32_t cells = 1;
	while (cells < std::max<uint64_t>(wanted, arch::MOST_HIT_BYTES >> CELL_SHIFT))
		cells *= 2;
	const uint64_t size = HEADER_BYTES + uint64_t(shard_count()) * stride_for(cells);
	return std::make_shared<HitRing>(
		NEE_TRY(SharedBlock::map(mapper, owner.name_for("hits"), size)), cells);
}

HitRing::HitRing(SharedBlock block, uint32_t cells)
	: HitStore(std::move(block)), cells_(cells), shards_(shard_count())
{
}

Result<std::shared_ptr<HitRing>> HitRing::replace(const Mapper &mapper, const Owner &owner) const
{
	const Mapper in_place = [&](MemoryRequest request) {
		request.address = block_.range().start;
		request.replaces = true;
		return mapper(request);
	};
	auto ring = std::make_shared<HitRing>(
		NEE_TRY(SharedBlock::map(in_place, owner.name_for("hits"), block_.range().size())),
		cells_);
	ring->sites_ = sites_;
	return ring;
}

uint64_t HitRing::shard_at(uint64_t index) const
{
	return HEADER_BYTES + index * stride_for(cells_);
}

uint64_t HitRing::cell_at(uint64_t index, uint64_t position) const
{
	return shard_at(index) + RING_CELLS + ((position & (cells_ - 1)) << CELL_SHIFT);
}

uint32_t HitRing::add_site(uint64_t address, uint64_t cookie, arch::HitShape shape)
{
	sites_.push_back({address, cookie, std::move(shape)});
	return sites_.size() - 1;
}

void HitRing::emit(arch::StubBody &body, uint32_t number, uint64_t period) const
{
	if (period > 1)
		body.skip_all_but_one_in(period, block_.address(shard_at(0) + RING_SEEN));
	body.stream({block_.address(shard_at(0)), stride_for(cells_), shard_count()}, cells_,
		    number, sites_[number].shape);
}

uint64_t HitRing::drain(const std::function<void(const DirectHit &)> &take,
			const TimingSource &source)
{
	const Timing &timing = source();
	uint64_t lost = 0;
	for (uint64_t index = 0; index < shards_.size(); index++)
		lost += drain_shard(index, take, timing);
	return lost;
}

uint64_t HitRing::drain_shard(uint64_t index, const std::function<void(const DirectHit &)> &take,
			      const Timing &timing)
{
	Shard &shard = shards_[index];
	const uint64_t ring = shard_at(index);
	const uint64_t head = block_.load(ring + RING_HEAD);
	// Its writers would find it full or empty for ever, so start again from where it is.
	if (head - shard.tail > cells_) {
		found_.scribbled = true;
		block_.store(ring + RING_TAIL, shard.tail = head);
		return 0;
	}

	uint64_t lost = 0, released = shard.tail;
	// A hit that was dropped before this found the ring full up to the old tail.
	const auto release = [&] {
		block_.store(ring + RING_TAIL, shard.tail);
		if (const uint64_t dropped = block_.take(ring + RING_LOST)) {
			lost += dropped;
			if (shard.gaps.empty() || shard.gaps.back() != released + cells_)
				shard.gaps.push_back(released + cells_);
		}
		released = shard.tail;
	};
	while (int64_t(head - shard.tail) > 0) {
		const uint64_t cell = cell_at(index, shard.tail);
		const bool whole = block_.load(cell + HIT_TAG) == shard.tail + 1;
		uint32_t number;
		memcpy(&number, block_.bytes(cell + HIT_SITE), sizeof(number));
		if (!whole || number >= sites_.size()) {
			found_.scribbled |= whole;
			if (!skip_broken_hit(index, head))
				break;
			lost++;
			continue;
		}
		const Site &site = sites_[number];
		copy_.resize((site.shape.cells << CELL_SHIFT) / sizeof(uint64_t));
		memcpy(copy_.data(), block_.bytes(cell), copy_.size() * sizeof(uint64_t));
		shard.stalled_since = 0;
		shard.tail += site.shape.cells;

		DirectHit hit = read_hit(site, timing);
		for (; !shard.gaps.empty() && shard.gaps.front() < shard.tail;
		     shard.gaps.pop_front())
			hit.after_loss = true;
		take(hit);
		if (shard.tail - released >= CELLS_BETWEEN_RELEASES)
			release();
	}
	release();
	return lost;
}

// Returns whether it has given up on the hit at the tail, and moved on to the next one.
bool HitRing::skip_broken_hit(uint64_t index, uint64_t head)
{
	Shard &shard = shards_[index];
	const uint64_t now = monotonic_ns();
	if (!shard.stalled_since)
		shard.stalled_since = now;
	if (now - shard.stalled_since < LONGEST_STALL && !found_.scribbled && ids_.any_running())
		return false;
	shard.stalled_since = 0;
	shard.gaps.push_front(shard.tail);
	while (++shard.tail != head) {
		const uint64_t tag = block_.load(cell_at(index, shard.tail) + HIT_TAG);
		if (tag == shard.tail + 1 || ~tag == shard.tail + 1)
			break;
	}
	return true;
}

// From copy_, into a struct lwfp_hit in raw_.
void HitRing::read_values(const Site &site)
{
	const auto &values = site.shape.values;
	lwfp_hit header = {site.cookie, uint32_t(values.size()),
			   field<uint32_t>(copy_, HIT_FAULTS)};
	raw_.assign(sizeof(header) + values.size() * sizeof(uint64_t), '\0');
	for (size_t index = 0; index < values.size(); index++) {
		const lwfp_filter_insn &emitter = values[index].emitter;
		uint64_t value = field<uint64_t>(copy_, HIT_VALUES + index * sizeof(value));
		if (header.faults >> index & 1)
			continue;
		if (emitter.op != LWFP_OP_EMIT) {
			std::string_view bytes(bytes_at(copy_, values[index].bytes_at),
					       std::min<uint64_t>(value, emitter.imm));
			if (emitter.op == LWFP_OP_EMIT_STRING) {
				const size_t end = bytes.find('\0');
				if (end == bytes.npos && bytes.size() < emitter.imm) {
					header.faults |= 1U << index;
					continue;
				}
				bytes = bytes.substr(0, end);
			}
			value = bytes.size() << 32 | raw_.size();
			raw_ += bytes;
		}
		memcpy(&raw_[sizeof(header) + index * sizeof(value)], &value, sizeof(value));
	}
	memcpy(raw_.data(), &header, sizeof(header));
}

DirectHit HitRing::read_hit(const Site &site, const Timing &timing)
{
	read_values(site);
	const auto [pid, tid] =
		ids_.of({field<pid_t>(copy_, HIT_PID), field<pid_t>(copy_, HIT_TID)});
	DirectHit hit{timing.clock.time_of(field<uint64_t>(copy_, HIT_TIME)),
		      pid,
		      tid,
		      int(field<uint32_t>(copy_, HIT_CPU) & CPU_MASK),
		      site.address,
		      raw_,
		      timing.streamed_ns};
	const arch::HitShape &shape = site.shape;
	if (!shape.stack.any())
		return hit;
	const uint64_t *sample = &copy_[shape.sample_at / sizeof(uint64_t)];
	const auto word = [&](size_t offset) { return sample + offset / sizeof(uint64_t); };
	hit.registers = word(SAMPLE_REGISTERS);
	hit.frames = {word(SAMPLE_FRAMES),
		      std::min<uint64_t>(*word(SAMPLE_FRAME_COUNT), shape.stack.frames)};
	hit.stack = {bytes_at(copy_, shape.dump_at),
		     std::min<uint64_t>(*word(SAMPLE_DUMP_SIZE), shape.stack.bytes)};
	return hit;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stores/hit_store.hpp"

#include "nee/backend/jump/stub_region.hpp"

namespace nee {
namespace {

constexpr uint64_t CANARY_AT = 0, UNREADABLE_AT = 8, MISSED_AT = 16;
constexpr uint64_t CANARY = 0x65656e2d66726570;
constexpr uint64_t COUNTER_BYTES = sizeof(uint64_t), SHARD_ALIGNMENT = 128;
// Few counters can afford a shard for each CPU of any machine.
constexpr size_t FEW_COUNTERS = 64, MANY_SHARDS = 512;

uint32_t shards_for(size_t counters)
{
	return counters <= FEW_COUNTERS ? shard_count(MANY_SHARDS) : shard_count();
}

uint32_t stride_for(size_t counters)
{
	return (counters * COUNTER_BYTES + SHARD_ALIGNMENT - 1) & -SHARD_ALIGNMENT;
}

} // namespace

void HitStore::Mishaps::operator+=(const Mishaps &more)
{
	unreadable += more.unreadable;
	missed += more.missed;
	scribbled |= more.scribbled;
}

HitStore::HitStore(SharedBlock block) : block_(std::move(block))
{
	block_.store(CANARY_AT, CANARY);
}

void HitStore::describe(arch::StubSite &site) const
{
	site.unreadable = block_.address(UNREADABLE_AT);
	site.missed = block_.address(MISSED_AT);
}

HitStore::Mishaps HitStore::mishaps() const
{
	Mishaps all = found_;
	if (block_.load(CANARY_AT) == CANARY)
		all += {block_.load(UNREADABLE_AT), block_.load(MISSED_AT)};
	else
		all.scribbled = true;
	return all;
}

Result<std::shared_ptr<HitCounters>> HitCounters::map(const Mapper &mapper, const Owner &owner,
						      size_t capacity)
{
	const uint64_t size = HEADER_BYTES + uint64_t(shards_for(capacity)) * stride_for(capacity);
	return std::make_shared<HitCounters>(
		NEE_TRY(SharedBlock::map(mapper, owner.name_for("counts"), size)), capacity);
}

HitCounters::HitCounters(SharedBlock block, size_t capacity)
	: HitStore(std::move(block)), capacity_(capacity)
{
}

arch::Sharded HitCounters::add(uint64_t cookie)
{
	cookies_.push_back(cookie);
	return at(cookies_.size() - 1);
}

arch::Sharded HitCounters::at(size_t index) const
{
	return {block_.address(HEADER_BYTES + index * COUNTER_BYTES), stride_for(capacity_),
		shards_for(capacity_)};
}

uint64_t HitCounters::hits() const
{
	uint64_t total = 0;
	for (uint64_t at = HEADER_BYTES; at < block_.range().size(); at += COUNTER_BYTES)
		total += block_.load(at);
	return total;
}

void HitCounters::take_tallies(SiteTallies &tallies, const TimingSource &, bool)
{
	const uint64_t stride = stride_for(capacity_), shards = shards_for(capacity_);
	for (uint64_t shard = 0; shard < shards; shard++) {
		for (size_t index = 0; index < cookies_.size(); index++) {
			if (const uint64_t hits = block_.take(HEADER_BYTES + shard * stride +
							      index * COUNTER_BYTES))
				tallies[cookies_[index]].hits += hits;
		}
	}
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/stub_region.hpp"

#include <algorithm>
#include <cstring>
#include <unistd.h>

#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/arch/x86_64/stubs/stub_cpu.hpp"
#include "nee/arch/x86_64/stubs/stub_layout.h"

namespace nee {
namespace {

// Less than a jump's 2 GiB, so that what a displaced instruction refers to is in reach too.
constexpr uint64_t REACH = 3ULL << 29;
constexpr uint64_t LEAST_REGION_BYTES = 16 << 10, MOST_REGION_BYTES = 64 << 20;
// Below this, a null pointer with an offset must still fault.
constexpr uint64_t LOWEST_ADDRESS = 1 << 20;
constexpr uint64_t STACK_RESERVE = 4ULL << 30;
constexpr uint64_t STUB_ALIGNMENT = 16;

uint64_t aligned(uint64_t size)
{
	return (size + STUB_ALIGNMENT - 1) & -STUB_ALIGNMENT;
}

} // namespace

uint32_t shard_count(uint32_t most)
{
	static const long cpus = sysconf(_SC_NPROCESSORS_CONF);
	uint32_t shards = 1;
	while (shards < most && shards < cpus)
		shards *= 2;
	return shards;
}

// The kernel hands out addresses from the top of a gap, and the heap grows from the bottom of
// one. So the top of a gap is where nobody expects to find room.
uint64_t free_place_near(const std::vector<Mapping> &mappings, uint64_t near, uint64_t size)
{
	uint64_t below = 0, gap_start = LOWEST_ADDRESS;
	for (const Mapping &next : mappings) {
		const uint64_t top = std::min(next.start, (near + REACH) & -PAGE_BYTES);
		if (top >= gap_start + size && top - size + REACH > near &&
		    next.path != "[stack]") {
			if (top > near)
				return below ? below : top - size;
			below = top - size;
		}
		// Randomisation mostly leaves far more below the stack than that can grow into.
		if (!below && next.path == "[stack]" && top >= gap_start + size &&
		    gap_start + REACH > near && next.start - gap_start > size + STACK_RESERVE)
			return gap_start;
		gap_start = std::max(gap_start, next.end);
	}
	return below;
}

uint64_t StubRegion::size_for(uint64_t stubs, uint64_t bytes_each)
{
	const uint64_t size = arch::stub_routines().size() + sizeof(JournalLength) + PAGE_BYTES +
			      stubs * (aligned(bytes_each) + sizeof(JournalEntry));
	return std::clamp(size, LEAST_REGION_BYTES, MOST_REGION_BYTES) & -PAGE_BYTES;
}

Result<StubRegion> StubRegion::map(const Mapper &mapper, const Owner &owner, const Range &place)
{
	return StubRegion(NEE_TRY(
		SharedBlock::map(mapper, owner.name_for(STUBS), place.size(), place.start)));
}

StubRegion::StubRegion(SharedBlock block)
	: block_(std::move(block)), used_(aligned(arch::stub_routines().size()))
{
	const uint32_t mask = shard_count() - 1, to_bsr = arch::has_lzcnt() ? 63 : 0;
	arch::stub_routines().copy(block_.bytes(0), used_);
	memcpy(block_.bytes(STUB_SHARD_MASK), &mask, sizeof(mask));
	memcpy(block_.bytes(STUB_LZCNT_TO_BSR), &to_bsr, sizeof(to_bsr));
}

bool StubRegion::reaches(uint64_t address) const
{
	return block_.range().start + REACH >= address && address + REACH >= block_.range().end;
}

void StubRegion::set_tid_offset(uint32_t offset)
{
	if (arch::stubs_can_read_segments())
		__atomic_store_n(reinterpret_cast<uint32_t *>(block_.bytes(STUB_TID_OFFSET)),
				 offset, __ATOMIC_RELAXED);
}

uint64_t StubRegion::journal_start(JournalLength length) const
{
	return block_.range().size() - sizeof(length) - length * sizeof(JournalEntry);
}

bool StubRegion::has_room(size_t code_bytes, size_t semaphores) const
{
	return used_ + aligned(code_bytes) +
		       std::max<size_t>(semaphores, 1) * sizeof(JournalEntry) <=
	       journal_start(length_);
}

JournalEntry StubRegion::add(std::string_view code, const JumpWindow &window,
			     const std::vector<uint64_t> &semaphores)
{
	JournalEntry entry = journal_entry(window, used_, 0);
	code.copy(block_.bytes(used_), code.size());
	used_ += aligned(code.size());
	for (size_t index = 0; index < std::max<size_t>(semaphores.size(), 1); index++) {
		entry.semaphore = semaphores.empty() ? 0 : semaphores[index];
		append_to_journal(block_, length_, entry);
	}
	return entry;
}

// Stubs are added upward and entries downward.
std::vector<JournalEntry> StubRegion::entries_of(uint64_t stub) const
{
	const auto *newest = reinterpret_cast<JournalEntry *>(block_.bytes(journal_start(length_)));
	const auto *end = newest + length_;
	const auto *first = std::partition_point(newest, end, [&](const JournalEntry &entry) {
		return block_.address(entry.stub) > stub;
	});
	return {first, std::find_if(first, end, [&](const JournalEntry &entry) {
			return block_.address(entry.stub) != stub;
		})};
}

} // namespace nee

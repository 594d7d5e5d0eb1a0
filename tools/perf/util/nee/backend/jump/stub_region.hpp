/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Code in a target, within reach of a jump: the routines, then stubs, and at the end the
 * journal. A process shares it with its forked children, and stubs are added for any of them.
 * No stub is ever changed or freed, since a thread may be in it.
 */
#ifndef PERF_NEE_BACKEND_JUMP_STUB_REGION_HPP
#define PERF_NEE_BACKEND_JUMP_STUB_REGION_HPP

#include "nee/backend/jump/journal.hpp"
#include "nee/backend/jump/owner.hpp"
#include "nee/backend/jump/shared_block.hpp"

namespace nee {

// Over how many copies a counter, a timer or a ring is spread, if there can be `most`.
uint32_t shard_count(uint32_t most = 16);

// Where `size` bytes can be mapped within reach of the code at `near`, and out of the way of
// the heap and the stack. Zero if there is no such place.
uint64_t free_place_near(const std::vector<Mapping> &mappings, uint64_t near, uint64_t size);

class StubRegion {
public:
	// What a region needs for so many stubs of about that size.
	static uint64_t size_for(uint64_t stubs, uint64_t bytes_each);
	static Result<StubRegion> map(const Mapper &mapper, const Owner &owner, const Range &place);
	explicit StubRegion(SharedBlock block);

	const SharedBlock &block() const { return block_; }
	bool reaches(uint64_t address) const;
	uint64_t routines() const { return block_.address(0); }
	void set_tid_offset(uint32_t offset);

	// The address for which the next stub must be made.
	uint64_t next() const { return block_.address(used_); }
	bool has_room(size_t code_bytes, size_t semaphores) const;
	// Returns its entry in the journal.
	JournalEntry add(std::string_view code, const JumpWindow &window,
			 const std::vector<uint64_t> &semaphores);
	// Empty unless a stub starts there.
	std::vector<JournalEntry> entries_of(uint64_t stub) const;

private:
	uint64_t journal_start(JournalLength length) const;

	SharedBlock block_;
	uint64_t used_ = 0;
	JournalLength length_ = 0;
};

} // namespace nee

#endif

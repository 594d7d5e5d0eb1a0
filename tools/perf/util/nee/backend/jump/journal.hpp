/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Each region of stubs ends with a journal of the jumps that lead into it, which grows down
 * toward the stubs. An entry is added before its jump is written, and is never taken out. Whether
 * a jump is in place is told from the code itself, so the journal is right for a process that was
 * forked at any instant, and after the tool has died at any instant.
 */
#ifndef PERF_NEE_BACKEND_JUMP_JOURNAL_HPP
#define PERF_NEE_BACKEND_JUMP_JOURNAL_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/backend/jump/shared_block.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {

// The region's last bytes hold the number of entries.
using JournalLength = uint64_t;

// A window with several semaphores has an entry for each, one after the other.
struct JournalEntry {
	uint64_t address : 56;
	uint64_t kept : 8;  // the first byte, if the jump keeps it; `original` then starts after it
	uint64_t semaphore; // raised for as long as the jump is in place; or zero
	uint32_t stub;	    // its offset in the region
	uint8_t size;	    // of the window
	int8_t relay;	    // as the short jump has it; or NO_RELAY
	char original[JUMP_BYTES];
	char relay_original[JUMP_BYTES];

	// A short jump to its own second byte is no use.
	static constexpr int8_t NO_RELAY = -1;
};

// Bytes of code, and what they were before.
struct Overwrite {
	uint64_t address = 0;
	std::string bytes;
	std::string original;

	// In a copy of the memory at `start`, puts the original back if the bytes are there.
	void undo_in(uint64_t start, char *copy, size_t size) const;
	// The part that comes after this address.
	Overwrite past(uint64_t first) const;
};

// No byte of a window or of its relay is further than this from the window's start.
constexpr uint64_t JUMP_SPAN = 256;

// What leads from a window to a stub.
struct Jump {
	Jump(const JournalEntry &entry, uint64_t region);

	Range window;
	uint64_t stub;
	Overwrite start; // without the window's first byte, if that is kept
	Overwrite relay; // of no bytes if `start` goes straight to the stub

	const Overwrite &to_stub() const { return relay.address ? relay : start; }
	bool overlaps(const Range &range) const;
	void undo_in(uint64_t address, char *copy, size_t size) const;
};

// Returns the bytes read.
using CodeReader = std::function<size_t(uint64_t address, void *buffer, size_t size)>;

bool holds(const CodeReader &read, uint64_t address, std::string_view bytes);
bool is_in_place(const CodeReader &read, const Jump &jump);
// Whether all of it is there but the first byte, which is a breakpoint, or has been put back from
// the file.
bool has_lost_first_byte(const CodeReader &read, const Jump &jump);

JournalEntry journal_entry(const JumpWindow &window, uint32_t stub, uint64_t semaphore);
// `length` is the number of entries that the block has, and is raised.
void append_to_journal(const SharedBlock &block, JournalLength &length, const JournalEntry &entry);
// From a region in a target, oldest first, but for the `known` oldest.
std::vector<JournalEntry> read_journal(const CodeReader &read, const Range &region,
				       JournalLength known = 0);

} // namespace nee

#endif

// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/journal.hpp"

#include <algorithm>
#include <cstring>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/arch/x86_64/stubs/emitter.hpp"
#include "nee/arch/x86_64/system_calls.hpp"

namespace nee {
namespace {

// A target can give any file the name of a region.
constexpr JournalLength MOST_ENTRIES = 1 << 23;

std::string jump_between(uint64_t from, uint64_t to)
{
	arch::Emitter code(from);
	code.jump(to);
	return code.finish();
}

} // namespace

void Overwrite::undo_in(uint64_t start, char *copy, size_t size) const
{
	const uint64_t first = std::max(start, address);
	const uint64_t end = std::min(start + size, address + bytes.size());
	if (first < end && !memcmp(copy + (first - start), &bytes[first - address], end - first))
		memcpy(copy + (first - start), &original[first - address], end - first);
}

Overwrite Overwrite::past(uint64_t first) const
{
	return address > first ? *this
			       : Overwrite{address + 1, bytes.substr(1), original.substr(1)};
}

Jump::Jump(const JournalEntry &entry, uint64_t region)
	: window{entry.address, uint64_t(entry.address) + entry.size}, stub(region + entry.stub)
{
	const uint64_t opcode = window.start + arch::is_idle_prefix(entry.kept);
	const bool relayed = entry.relay != JournalEntry::NO_RELAY;
	start.address = window.start + (entry.kept != 0);
	start.bytes = (relayed ? arch::short_jump(entry.relay) : jump_between(opcode, stub))
			      .substr(start.address - opcode);
	start.original.assign(entry.original, start.bytes.size());
	if (!relayed)
		return;
	const uint64_t place = opcode + SHORT_JUMP_BYTES + entry.relay;
	relay = {place, jump_between(place, stub), {entry.relay_original, JUMP_BYTES}};
}

bool Jump::overlaps(const Range &range) const
{
	return window.overlaps(range) ||
	       range.overlaps({relay.address, relay.address + relay.bytes.size()});
}

void Jump::undo_in(uint64_t address, char *copy, size_t size) const
{
	start.undo_in(address, copy, size);
	relay.undo_in(address, copy, size);
}

bool holds(const CodeReader &read, uint64_t address, std::string_view bytes)
{
	std::string found(bytes.size(), '\0');
	return bytes.empty() ||
	       (read(address, found.data(), found.size()) == found.size() && found == bytes);
}

bool is_in_place(const CodeReader &read, const Jump &jump)
{
	return holds(read, jump.start.address, jump.start.bytes) &&
	       holds(read, jump.relay.address, jump.relay.bytes);
}

bool has_lost_first_byte(const CodeReader &read, const Jump &jump)
{
	const Overwrite rest = jump.start.past(jump.window.start);
	char first = 0;
	read(jump.window.start, &first, sizeof(first));
	const bool put_back = jump.start.address == jump.window.start &&
			      first != jump.start.bytes.front() &&
			      first == jump.start.original.front() && rest.bytes != rest.original;
	return (first == arch::BREAKPOINT || put_back) && holds(read, rest.address, rest.bytes) &&
	       holds(read, jump.relay.address, jump.relay.bytes);
}

JournalEntry journal_entry(const JumpWindow &window, uint32_t stub, uint64_t semaphore)
{
	JournalEntry entry = {};
	entry.address = window.start;
	entry.kept = window.keeps_first_byte ? uint8_t(window.code.front()) : 0;
	entry.semaphore = semaphore;
	entry.stub = stub;
	entry.size = uint8_t(window.size());
	const uint64_t opcode = window.start + arch::is_idle_prefix(entry.kept);
	entry.relay = window.relay ? int8_t(window.relay - opcode - SHORT_JUMP_BYTES)
				   : JournalEntry::NO_RELAY;
	window.code.copy(entry.original, JUMP_BYTES, window.keeps_first_byte);
	window.relay_code.copy(entry.relay_original, JUMP_BYTES);
	return entry;
}

void append_to_journal(const SharedBlock &block, JournalLength &length, const JournalEntry &entry)
{
	const uint64_t end = block.range().size() - sizeof(length);
	memcpy(block.bytes(end - ++length * sizeof(entry)), &entry, sizeof(entry));
	block.store(end, length);
}

std::vector<JournalEntry> read_journal(const CodeReader &read, const Range &region,
				       JournalLength known)
{
	JournalLength length = 0;
	const uint64_t end = region.end - sizeof(length);
	read(end, &length, sizeof(length));
	if (length <= known ||
	    length > std::min(MOST_ENTRIES, region.size() / sizeof(JournalEntry)))
		return {};
	std::vector<JournalEntry> entries(length - known);
	const size_t bytes = entries.size() * sizeof(JournalEntry);
	if (read(end - length * sizeof(JournalEntry), entries.data(), bytes) != bytes)
		return {};
	std::reverse(entries.begin(), entries.end());
	return entries;
}

} // namespace nee

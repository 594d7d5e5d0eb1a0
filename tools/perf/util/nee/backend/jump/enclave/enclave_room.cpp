// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/enclave/enclave_room.hpp"

#include <cerrno>
#include <cstring>

#include "nee/base/text.hpp"

namespace nee {
namespace {

// The room starts with a mark, which the block has too. The old bytes follow that copy.
constexpr uint64_t MARK_BYTES = sizeof(uint64_t), OLD_BYTES_AT = MARK_BYTES;
// No stub is shorter than this, which bounds the journal.
constexpr uint64_t LEAST_STUB_BYTES = 8;
constexpr uint64_t BLOCK_BYTES = OLD_BYTES_AT + PAGE_BYTES + sizeof(JournalLength) +
				 PAGE_BYTES / LEAST_STUB_BYTES * sizeof(JournalEntry);

Error no_room(const Range &room)
{
	return fail("the %zu spare bytes after its image's code have no room left for a stub",
		    size_t(room.size()));
}

} // namespace

Result<std::shared_ptr<EnclaveRoom>> EnclaveRoom::claim(Pause &pause, const Owner &owner,
							const JumpWindow &window,
							LibraryOsGuard *guard)
{
	const Range &spare = window.spare;
	if (spare.size() <= MARK_BYTES || spare.size() > PAGE_BYTES)
		return no_room(spare);
	NEE_CHECK(pause.hold());
	Process now = pause.process();
	now.reload_mappings();
	for (const OwnedMapping &other : owned_mappings(now)) {
		if (other.stubs.overlaps(spare) && !(other.owner == owner))
			return Error{"another perf nee has the spare bytes of its enclave",
				     EADDRINUSE};
	}
	std::string old(spare.size(), '\0');
	if (pause.reader()(spare.start, old.data(), old.size()) != old.size())
		return fail("the spare bytes of its enclave cannot be read");
	// A library OS may have unloaded the image, and given the page to something else.
	if (guard &&
	    !holds(pause.reader(), spare.start - window.before_spare.size(), window.before_spare))
		return fail("its code has changed since it was examined");

	const SharedBlock block = NEE_TRY(
		SharedBlock::map(pause.mapper(), owner.name_for_room(spare.start), BLOCK_BYTES));
	const uint64_t mark = monotonic_ns();
	old.copy(block.bytes(OLD_BYTES_AT), old.size());
	block.store(0, mark);
	auto room = std::make_shared<EnclaveRoom>(block, spare);
	const std::string start(reinterpret_cast<const char *>(&mark), MARK_BYTES);
	if (guard)
		NEE_CHECK(guard->note({spare.start, start, old}));
	NEE_CHECK(room->append(pause, start));
	return room;
}

EnclaveRoom::EnclaveRoom(SharedBlock block, const Range &spare)
	: block_(std::move(block)), range_(spare)
{
}

bool EnclaveRoom::is_intact(const CodeReader &read) const
{
	return holds(read, range_.start, {block_.bytes(0), MARK_BYTES});
}

Result<uint64_t> EnclaveRoom::append(Pause &pause, std::string_view code)
{
	if (code.size() > range_.size() - used_)
		return no_room(range_);
	NEE_CHECK(pause.write(next(), code));
	return range_.start + std::exchange(used_, used_ + code.size());
}

Result<uint64_t> EnclaveRoom::share(Pause &pause, const std::string &body)
{
	if (const auto known = bodies_.find(body); known != bodies_.end())
		return known->second;
	const uint64_t address = NEE_TRY(append(pause, body));
	return bodies_[body] = address;
}

Result<JournalEntry> EnclaveRoom::add(Pause &pause, std::string_view code, const JumpWindow &window)
{
	const JournalEntry entry = journal_entry(window, used_, 0);
	NEE_CHECK(append(pause, code));
	append_to_journal(block_, length_, entry);
	return entry;
}

Status vacate_room(Pause &pause, const OwnedMapping &mapping)
{
	const CodeReader read = pause.reader();
	std::string kept(OLD_BYTES_AT + mapping.stubs.size(), '\0');
	if (read(mapping.start, kept.data(), kept.size()) != kept.size() ||
	    !holds(read, mapping.stubs.start, kept.substr(0, MARK_BYTES)))
		return {};
	return pause.write(mapping.stubs.start, kept.substr(OLD_BYTES_AT));
}

} // namespace nee

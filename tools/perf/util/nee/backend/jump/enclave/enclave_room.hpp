/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where stubs live in a debug enclave. Its code cannot jump out, and no page can be added to
 * it, so they go in the bytes between the end of an image's text and the end of that page.
 * Those are few, so sites that do the same at a hit share one body (arch::call_shared_body).
 *
 * The journal and a copy of the bytes that were there are in the host's memory, in a block whose
 * name says where the room is.
 */
#ifndef PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_ROOM_HPP
#define PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_ROOM_HPP

#include <map>

#include "nee/backend/jump/enclave/library_os_guard.hpp"

namespace nee {

class EnclaveRoom {
public:
	// That of the window's image. Fails if another run has it. `guard` may be null.
	static Result<std::shared_ptr<EnclaveRoom>>
	claim(Pause &pause, const Owner &owner, const JumpWindow &window, LibraryOsGuard *guard);
	EnclaveRoom(SharedBlock block, const Range &spare);

	const Range &range() const { return range_; }
	const SharedBlock &block() const { return block_; }
	// False once another enclave has taken the place of this one.
	bool is_intact(const CodeReader &read) const;

	// Returns its address. The code must run anywhere.
	Result<uint64_t> share(Pause &pause, const std::string &body);
	// As in StubRegion.
	uint64_t next() const { return range_.start + used_; }
	Result<JournalEntry> add(Pause &pause, std::string_view code, const JumpWindow &window);

private:
	Result<uint64_t> append(Pause &pause, std::string_view code);

	SharedBlock block_;
	Range range_;
	uint64_t used_ = 0;
	JournalLength length_ = 0;
	std::map<std::string, uint64_t> bodies_;
};

// For any run's room, once no jump leads there and no thread is in it.
Status vacate_room(Pause &pause, const OwnedMapping &mapping);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What makes a jump safe in a program that Gramine has loaded, where two things could go wrong.
 *
 * Gramine's fork sends code that has ever been writable to a new enclave, in a process without
 * our counters. So a stub in the library OS has the original bytes sent in place of ours, from a
 * table in the host's memory. It needs no help from the tool.
 *
 * And Gramine hashes code where it has copied it, and then clears the bytes behind it. So nothing
 * is written while a thread may be loading or sending code.
 */
#ifndef PERF_NEE_BACKEND_JUMP_ENCLAVE_LIBRARY_OS_GUARD_HPP
#define PERF_NEE_BACKEND_JUMP_ENCLAVE_LIBRARY_OS_GUARD_HPP

#include "nee/backend/jump/owner.hpp"
#include "nee/backend/jump/pause.hpp"
#include "nee/env/sgx/gramine_windows.hpp"

namespace nee {

class PatchedProcess;

class LibraryOsGuard {
public:
	// It commits a jump of its own, unless the process has that already.
	static Status install(Pause &pause, PatchedProcess &patched, const Owner &owner,
			      const LibraryOs &os);
	LibraryOsGuard(SharedBlock table, LibraryOs os);

	// Leaves the process stopped at a moment when its programs' code can be written.
	Status hold_at_rest(Pause &pause) const;
	// Call it before the bytes are written. `bytes` may be only the first of them.
	Status note(const Overwrite &overwrite);

private:
	SharedBlock table_; // the entries grow up, and the original bytes down from its end
	LibraryOs os_;
	uint64_t count_ = 0, original_bytes_ = 0;
};

// Whether a thread may still be reading any run's table, once the guard's jump has gone.
Result<bool> are_originals_in_use(Pause &pause, const OwnedMapping &table);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stub for the entry of a function that sends memory, and may send less than it is asked to:
 * its third argument points to the size, and its fourth is the address. The stub cuts the request
 * short where bytes of ours begin, and turns one that begins in them to the bytes that were there.
 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_COPY_GUARD_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_COPY_GUARD_HPP

#include "nee/arch/x86_64/stubs/emitter.hpp"

namespace nee::arch {

struct OriginalsHeader {
	uint64_t count; // of the entries that follow
	uint64_t used;	// the stub has handed out an address in the table
	uint64_t padding[2];
};

struct OriginalsEntry {
	uint64_t start, end;
	uint64_t original; // the address of the bytes that were there
	// It applies only while the memory at `start` has these bits.
	uint32_t first_bytes, mask;
};

// It changes registers that a call does not keep, other than the first two arguments.
void emit_copy_guard(Emitter &code, uint64_t table);

} // namespace nee::arch

#endif

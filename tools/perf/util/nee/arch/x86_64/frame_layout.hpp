/* SPDX-License-Identifier: GPL-2.0 */
/* How a call and a frame pointer lay out the stack on x86-64. */
#ifndef PERF_NEE_ARCH_X86_64_FRAME_LAYOUT_HPP
#define PERF_NEE_ARCH_X86_64_FRAME_LAYOUT_HPP

#include <cstdint>

namespace nee::arch {

// A call pushes its return address, and nothing else.
constexpr uint64_t RETURN_ADDRESS_BYTES = 8;

// The frame pointer points to a frame record, and the caller's stack pointer just past it.
struct FrameRecord {
	uint64_t callers_frame_pointer;
	uint64_t return_address;
};

} // namespace nee::arch

#endif

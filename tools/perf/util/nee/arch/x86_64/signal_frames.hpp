/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_SIGNAL_FRAMES_HPP
#define PERF_NEE_ARCH_X86_64_SIGNAL_FRAMES_HPP

#include <cstdint>
#include <string_view>
#include <vector>

#include "nee/arch/x86_64/registers.hpp"

namespace nee::arch {

// Where a signal interrupted a thread.
struct SignalFrame {
	uint64_t ip;
	uint64_t sp;
	RegisterValues registers; // those two, and all that an enclave's exit sets
};

// Those in a piece of stack that lies at `address`. One whose handler has returned is found
// too, for as long as nothing has overwritten it.
std::vector<SignalFrame> signal_frames_in(std::string_view stack, uint64_t address);

} // namespace nee::arch

#endif

// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/signal_frames.hpp"

#include <cstddef>
#include <cstring>
#include <ucontext.h>

namespace nee::arch {

// The kernel's frame is a return address, a context, a siginfo and then the vector registers.
std::vector<SignalFrame> signal_frames_in(std::string_view stack, uint64_t address)
{
	constexpr uint64_t SEGMENTS = 0x002b000000000033; // cs, gs, fs and ss
	constexpr size_t SEGMENTS_AT = offsetof(ucontext_t, uc_mcontext.gregs[REG_CSGSFS]);
	constexpr size_t CONTEXT_BYTES = offsetof(ucontext_t, uc_sigmask);
	constexpr uint64_t KNOWN_FLAGS = 7, MOST_FRAME_BYTES = 1024;
	constexpr std::pair<int, int> KEPT[] = {
		{PERF_REG_X86_AX, REG_RAX}, {PERF_REG_X86_BX, REG_RBX}, {PERF_REG_X86_CX, REG_RCX},
		{PERF_REG_X86_BP, REG_RBP}, {PERF_REG_X86_SP, REG_RSP}, {PERF_REG_X86_IP, REG_RIP}};

	std::vector<SignalFrame> frames;
	for (size_t at = 0; at + CONTEXT_BYTES <= stack.size(); at++) {
		const void *found =
			memmem(&stack[at + SEGMENTS_AT], stack.size() - at - SEGMENTS_AT, &SEGMENTS,
			       sizeof(SEGMENTS));
		if (!found)
			break;
		at = static_cast<const char *>(found) - stack.data() - SEGMENTS_AT;
		ucontext_t context = {};
		stack.copy(reinterpret_cast<char *>(&context), CONTEXT_BYTES, at);
		const auto vectors = reinterpret_cast<uint64_t>(context.uc_mcontext.fpregs);
		if ((address + at) % 16 || context.uc_flags & ~KNOWN_FLAGS || context.uc_link ||
		    vectors % 64 || vectors - (address + at) > MOST_FRAME_BYTES)
			continue;
		RegisterValues registers{};
		for (const auto &[number, saved] : KEPT)
			registers[number] = context.uc_mcontext.gregs[saved];
		frames.push_back(
			{registers[INSTRUCTION_POINTER], registers[STACK_POINTER], registers});
	}
	return frames;
}

} // namespace nee::arch

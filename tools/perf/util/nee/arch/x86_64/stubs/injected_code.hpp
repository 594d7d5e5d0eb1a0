/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The code through which a stopped thread makes system calls for the tool. The tracer normally
 * takes the thread back after each call. If the tracer has died, the thread runs on through the
 * rest of the code, which closes the descriptor that it was given, restores its signal mask and
 * its registers, and jumps back. The code writes no memory, uses no stack and changes no flag.
 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_INJECTED_CODE_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_INJECTED_CODE_HPP

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <sys/user.h>

namespace nee::arch {

struct InjectedCall {
	long number = 0;
	// The fifth, as in mmap, is the descriptor that must not be left open; or else negative.
	std::array<uint64_t, 6> arguments = {};
};

class InjectedCode {
public:
	static constexpr size_t SIZE = 248;
	static constexpr size_t MOST_TEXT = 79;

	// For a thread with these registers and blocked signals. `text` is for a call's argument.
	InjectedCode(uint64_t address, const user_regs_struct &registers, uint64_t blocked,
		     std::string_view text);

	// Whether a thread that is stopped like this can run it.
	static bool suits(const user_regs_struct &registers);
	// Whether the bytes are such code, as a tracer that died has left it.
	static bool is_in(std::string_view bytes);

	const std::string &bytes() const { return bytes_; }
	uint64_t text_address() const { return address_ + SIZE - MOST_TEXT - 1; }
	// With these the thread makes the call, and then finds its own way back.
	user_regs_struct registers_for(const InjectedCall &call) const;

private:
	uint64_t address_;
	user_regs_struct registers_;
	std::string bytes_;
};

} // namespace nee::arch

#endif

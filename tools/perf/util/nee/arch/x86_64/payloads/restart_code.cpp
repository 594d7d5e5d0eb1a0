// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/payloads/restart_code.hpp"

#include <sys/mman.h>

#include "nee/base/system.hpp"

namespace nee::arch {
namespace {

constexpr std::string_view SYSCALL = "\x0f\x05";
constexpr char SHORT_JUMP = '\xeb';
constexpr uint64_t MAX_BYTES = 128;
constexpr uint64_t MADVISE = 28, EXECVE = 59;

// Loads a system call's number and its first three arguments.
std::string load_call(uint64_t number, uint64_t first, uint64_t second, uint64_t third)
{
	const auto movabs = [](char opcode, uint64_t value) {
		return std::string{'\x48', opcode}.append(reinterpret_cast<const char *>(&value),
							  sizeof(value));
	};
	return movabs('\xb8', number) + movabs('\xbf', first) + movabs('\xbe', second) +
	       movabs('\xba', third);
}

} // namespace

// The system call that discards the code stands just before the entry point, and so returns to it.
PlacedCode restart_code(uint64_t entry, uint64_t path, uint64_t argv, uint64_t envp)
{
	PlacedCode code{entry - SYSCALL.size(), std::string(SYSCALL)};
	const uint64_t page = code.address & -PAGE_BYTES;

	code.bytes += load_call(EXECVE, path, argv, envp);
	code.bytes += SYSCALL;
	code.bytes += load_call(MADVISE, page, code.address + MAX_BYTES - page, MADV_DONTNEED);
	code.bytes += SHORT_JUMP;
	code.bytes += char(-int(code.bytes.size() + 1));
	return code;
}

} // namespace nee::arch

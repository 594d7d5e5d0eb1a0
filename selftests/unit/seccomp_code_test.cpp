// SPDX-License-Identifier: GPL-2.0
#include <gtest/gtest.h>

#include "nee/arch/x86_64/seccomp_code.hpp"

namespace nee {
namespace {

using arch::SeccompUse;

// With `code` at the offset, among breakpoints.
SeccompUse use_of(const std::string &code, size_t offset = 16)
{
	const std::string text = std::string(offset, '\xcc') + code + std::string(32, '\xcc');
	const auto read = [&](uint64_t at, char *buffer, size_t size) {
		return text.copy(buffer, size, at);
	};
	return arch::seccomp_use_in(read, text.size());
}

std::string set(char opcode, uint32_t value)
{
	return opcode + std::string(reinterpret_cast<const char *>(&value), sizeof(value));
}

constexpr char EAX = '\xb8', EDX = '\xba', ESI = '\xbe', EDI = '\xbf', CALL = '\xe8';
constexpr char SYSCALL[] = "\x0f\x05";

std::string calling(const std::string &callee)
{
	return set(CALL, 1) + "\xc3" + callee + SYSCALL;
}

TEST(SeccompCode, EachWayToMakeTheCallIsFound)
{
	for (const std::string &code :
	     {set(EAX, 317) + SYSCALL, "\x48\xc7" + set('\xc0', 317) + SYSCALL,
	      set(EDI, 22) + set(EAX, 157) + SYSCALL, set(EAX, 157) + set(EDI, 26) + SYSCALL,
	      set(EDI, 317) + calling("\x48\x89\xf8")})
		EXPECT_EQ(use_of(code), SeccompUse::Bare) << testing::PrintToString(code);
}

TEST(SeccompCode, TheCLibrarysWrappersAreToldApart)
{
	EXPECT_EQ(use_of(set(EDI, 22) + calling(set(EAX, 157))), SeccompUse::ByWrapper);
	EXPECT_EQ(use_of(set(EDI, 317) + calling(std::string(arch::SYSCALL_FUNCTION_START))),
		  SeccompUse::ByWrapper);
}

TEST(SeccompCode, OtherCallsAreNotFound)
{
	const std::string plt = "\xff" + set('\x25', 0);
	for (const std::string &code :
	     {set(EDI, 15) + set(EAX, 157) + SYSCALL, set(EDX, 317) + set(EAX, 1) + SYSCALL,
	      set(EDI, 22) + set(EAX, 3) + SYSCALL, set(EDI, 317) + calling(plt),
	      set(ESI, 317) + set(CALL, 0x7fffffff)})
		EXPECT_EQ(use_of(code), SeccompUse::None) << testing::PrintToString(code);
}

TEST(SeccompCode, ItMayLieAcrossThePiecesThatAreRead)
{
	for (size_t offset = 65536 - 24; offset < 65536 + 24; offset++)
		EXPECT_EQ(use_of(set(EAX, 317) + SYSCALL, offset), SeccompUse::Bare) << offset;
}

} // namespace
} // namespace nee

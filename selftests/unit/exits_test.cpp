// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/exits.hpp"

#include <gmock/gmock.h>
#include <random>

namespace nee {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

constexpr uint64_t BASE = 0x10000;

// The code is all that can be read.
Result<Exits> exits_in(const std::string &code, uint64_t size)
{
	const auto map = map_generated_code([&](const Range &range) {
		const uint64_t offset = range.start - BASE;
		return offset < code.size() ? code.substr(offset, range.size()) : "";
	});
	return find_exits(*map, {BASE, BASE + size});
}

// Each exit's kind and offset, with ? for a condition and ~ for a stack that has moved.
std::string describe(const std::string &code)
{
	const Result<Exits> exits = exits_in(code, code.size());
	if (!exits)
		return exits.error().message;
	constexpr const char *KINDS[] = {"ret", "tail", "loop"};
	std::string text;
	for (const Exit &exit : exits->list) {
		text += KINDS[int(exit.kind)] + ("+" + std::to_string(exit.address - BASE));
		text += exit.condition.empty() ? "" : "?";
		text += exit.level == StackLevel::Same ? " " : "~ ";
	}
	return text + (exits->doubt.empty() ? "only" : exits->doubt);
}

TEST(Exits, AnOperandIsNoReturn)
{
	// mov $0xc3c3c3c3, %eax; je 1f; ret; 1: ret $8
	EXPECT_EQ(describe("\xb8\xc3\xc3\xc3\xc3\x74\x01\xc3\xc2\x08\x00"s), "ret+7 ret+8 only");
}

TEST(Exits, JumpsLeaveOrLoop)
{
	// je outside; jne entry; jmp *%rax
	EXPECT_EQ(describe("\x74\x40\x75\xfc\xff\xe0"), "tail+0? loop+2? tail+4? only");
}

TEST(Exits, WhatIsJumpedOverIsDoubtedAndNotProbed)
{
	// jmp 1f; .byte 0xc3; 1: ret
	EXPECT_THAT(describe("\xeb\x01\xc3\xc3"), HasSubstr("ret+3 the bytes at +0x2 may be data"));
}

TEST(Exits, AfterACallTheFrameMustGo)
{
	// push %rbp; call *%rax; and then pop %rbp, or not; ret
	EXPECT_EQ(describe("\x55\xff\xd0\x5d\xc3"), "ret+4 only");
	EXPECT_THAT(describe("\x55\xff\xd0\xc3"), testing::StartsWith("the bytes at +0x3"));
}

TEST(Exits, ACallThroughATrampolineAtTheEndHidesNoExit)
{
	// push %rbp; call 1f; pop %rbp; ret; 1: mov $0, %ebx; jmp outside
	EXPECT_EQ(describe("\x55\xe8\x02\0\0\0\x5d\xc3\xbb\0\0\0\0\xe9\0\x10\0\0"s), "ret+7 only");
}

TEST(Exits, AReturnAddressCanBeMovedOverTheArguments)
{
	// pop %r10; lea (%rsp,%rcx,8), %rsp; push %r10; ret
	EXPECT_EQ(describe("\x41\x5a\x48\x8d\x24\xcc\x41\x52\xc3"), "ret+8~ only");
}

TEST(Exits, ATableInTheCodeIsFollowedAndNotProbed)
{
	// cmp $1, %edi; ja 1f; lea 3f(%rip), %rax; jmp *(%rax,%rdi,8); 1: ret; 2: ret; 3: 1b, 2b
	EXPECT_EQ(describe("\x83\xff\x01\x77\x0a\x48\x8d\x05\x05\0\0\0\xff\x24\xf8\xc3\xc3"
			   "\x0f\0\x01\0\0\0\0\0\x10\0\x01\0\0\0\0\0"s),
		  "ret+15 ret+16 only");
}

TEST(Exits, InstructionsThatCapstoneLacksAreSteppedOver)
{
	// vpternlogd $0xc3, %zmm2, %zmm1, %zmm0; rdpkru; ret
	EXPECT_EQ(describe("\x62\xf3\x75\x48\x25\xc2\xc3\x0f\x01\xee\xc3"), "ret+10 only");
}

TEST(Exits, BadCodeIsExplained)
{
	EXPECT_EQ(describe("\x90\x06"), "the bytes at +0x1 cannot be decoded");
	EXPECT_EQ(describe("\x90\x90"), "it runs on past its end, at +0x2");
	EXPECT_THAT(exits_in("\xc3", 0).error().message, HasSubstr("its size is not known"));
	EXPECT_THAT(exits_in("\xc3", 2).error().message, HasSubstr("cannot be read"));
	EXPECT_THAT(exits_in("\xc3", MAX_FUNCTION_BYTES + 1).error().message, HasSubstr("4 MiB"));
}

TEST(Exits, RandomBytesGiveDistinctExitsInside)
{
	std::mt19937 random(4);
	for (int round = 0; round < 3000; round++) {
		std::string code(1 + random() % 200, 0);
		for (char &byte : code)
			byte = char(random());
		const Result<Exits> exits = exits_in(code, code.size());
		ASSERT_TRUE(exits);
		uint64_t least = BASE;
		for (const Exit &exit : exits->list) {
			ASSERT_GE(exit.address, std::exchange(least, exit.address + 1)) << round;
			ASSERT_LT(exit.address, BASE + code.size()) << round;
		}
	}
}

} // namespace
} // namespace nee

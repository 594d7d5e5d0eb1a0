// SPDX-License-Identifier: GPL-2.0
// Runs generated code on the CPU, in place and with each instruction displaced.
#include "nee/arch/x86_64/stubs/displace.hpp"

#include <array>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <random>
#include <sys/mman.h>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/arch/x86_64/encoding.hpp"
#include "nee/image/elf.hpp"

namespace {

// Registers are in the order of their encoding.
struct Machine {
	std::array<uint64_t, 16> registers;
	uint64_t flags;
	uint64_t start;
};

} // namespace

// run_machine() loads `machine` and jumps to its start. Code ends by a jump to machine_stop.
extern "C" {
__attribute__((used, visibility("hidden"))) Machine machine;
void run_machine();
void machine_stop();
}

asm(R"(
	.macro each_register move
	.set offset, 0
	.irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	\move \name
	.set offset, offset + 8
	.endr
	.endm
	.macro load_one name
	mov machine + offset(%rip), %\name
	.endm
	.macro store_one name
	mov %\name, machine + offset(%rip)
	.endm
	.lcomm own_stack, 8
	.text
run_machine:
	.irp name, rbx, rbp, r12, r13, r14, r15
	push %\name
	.endr
	mov %rsp, own_stack(%rip)
	push machine + 128(%rip)
	popf
	each_register load_one
	jmp *machine + 136(%rip)
machine_stop:
	each_register store_one
	mov own_stack(%rip), %rsp
	pushf
	pop machine + 128(%rip)
	.irp name, r15, r14, r13, r12, rbp, rbx
	pop %\name
	.endr
	ret
)");

namespace nee::arch {
namespace {

using namespace std::string_literals;

constexpr uint64_t ARITHMETIC_FLAGS = 0x8d5;
constexpr size_t RSP = 4;
// Parts of the arena. The data ends with the stack.
constexpr size_t CODE = 0, STOPS = 0x1000, DATA = 0x2000, STACK = 0x2800, MOVED = 0x3000,
		 ARENA_BYTES = 0x5000;
constexpr size_t STOP_BYTES = 32, STOP_COUNT = 8;

template <typename T>
std::string bytes_of(T value)
{
	return {reinterpret_cast<const char *>(&value), sizeof(value)};
}

class Displace : public testing::Test {
protected:
	Displace()
		: arena_(static_cast<char *>(mmap(nullptr, ARENA_BYTES,
						  PROT_READ | PROT_WRITE | PROT_EXEC,
						  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)))
	{
		// Each stop says which it is: movb $N, DATA(%rip); jmp *machine_stop
		for (size_t index = 0; index < STOP_COUNT; index++) {
			const size_t at = STOPS + index * STOP_BYTES;
			put(at,
			    "\xc6\x05" + bytes_of<int32_t>(DATA - at - 7) + char(index) + stop());
		}
	}
	~Displace() override { munmap(arena_, ARENA_BYTES); }

	static std::string stop() { return "\xff\x25\0\0\0\0"s + bytes_of(&machine_stop); }
	uint64_t address(size_t offset) const { return uint64_t(arena_) + offset; }
	void put(size_t offset, const std::string &bytes)
	{
		bytes.copy(arena_ + offset, bytes.size());
	}
	size_t pick(size_t count) { return random_() % count; }

	char any_register()
	{
		const size_t number = pick(7);
		return char(number + (number >= RSP));
	}

	// The opcode and what follows the distance are around it.
	std::string relative(const std::string &opcode, size_t at, size_t target,
			     const std::string &rest = {}) const
	{
		return opcode + bytes_of<int32_t>(target - (at + opcode.size() + 4 + rest.size())) +
		       rest;
	}

	size_t any_stop() { return STOPS + pick(STOP_COUNT) * STOP_BYTES; }

	// What prologues, epilogues and bodies have. Short jumps go to `near`.
	std::string any_instruction(size_t at, size_t near)
	{
		const std::string rex(1, char(0x48 | pick(2) << 2)), small(1, char(8 * pick(8)));
		const char rip = char(any_register() << 3 | 5), distance = char(near - at - 2);
		const size_t data = DATA + 16 + 16 * pick(16);
		const std::string forms[] = {
			{char(0x50 + any_register())},
			{char(0x58 + any_register())},
			{'\x41', char(0x50 + pick(8))},
			{'\x41', char(0x58 + pick(8))},
			"\x48\x83\xec" + small,
			"\x48\x81\xc4" + small + "\0\0\0"s,
			"\x48\x89\xe5",
			"\xf3\x0f\x1e\xfa",
			"\x66\x0f\x1f\x44\0\0"s,
			rex + char(8 * pick(4) + 1) +
				char(0xc0 | any_register() << 3 | any_register()),
			rex + '\x89' + char(0x44 | any_register() << 3) + '\x24' +
				char(-8 * pick(16)),
			rex + char(0xb8 + any_register()) + bytes_of(random_()),
			relative(rex + '\x8b' + rip, at, data),
			relative(rex + '\x8d' + rip, at, data),
			relative("\xf0" + rex + '\x01' + rip, at, data),
			relative(rex + "\x0f\xb6" + rip, at, data),
			relative("\x80\x3d", at, data, small),
			relative("\x66\xc7\x05", at, data, bytes_of<uint16_t>(random_())),
			relative("\x48\x81\x05", at, data, bytes_of<uint32_t>(random_())),
			relative("\xf6\x15", at, data),
			relative("\xff\x35", at, data),
			relative("\x66\x0f\x70\x05", at, data, small) + "\x66\x48\x0f\x7e\xc0",
			relative({'\x0f', char(0x80 + pick(16))}, at, any_stop()),
			{char(0x70 + pick(16)), distance},
			{char(0xe0 + pick(4)), distance},
			{'\x67', '\xe3', char(distance - 1)}};
		return forms[pick(std::size(forms))];
	}

	std::string any_end(size_t at, size_t near)
	{
		const std::string load = "\x49\xbb" + bytes_of(address(any_stop())); // to %r11
		const std::string forms[] = {relative("\xe9", at, any_stop()),
					     relative("\xe8", at, any_stop()),
					     relative("\x66\x66\x48\xe8", at, any_stop()),
					     {'\xeb', char(near - at - 2)},
					     relative("\xff\x25", at, DATA + 8),
					     load + "\x41\xff\xe3",
					     load + "\x41\xff\xd3",
					     load + "\x41\x53\xc3",
					     load + "\x41\x53\xf3\xc3",
					     load + "\x41\x53\xc2\x10\0"s};
		return forms[pick(std::size(forms))];
	}

	// The registers, the flags and the memory afterwards.
	std::string run(Machine start, const std::string &data, size_t offset)
	{
		put(DATA, data);
		start.start = address(offset);
		machine = start;
		run_machine();
		return bytes_of(machine.registers) + bytes_of(machine.flags & ARITHMETIC_FLAGS) +
		       std::string(arena_ + DATA, data.size());
	}

	std::mt19937_64 random_{12};
	char *const arena_;
};

TEST_F(Displace, CodeDoesTheSameInPlaceAndMoved)
{
	constexpr size_t NEAR = 120;
	ASSERT_NE(arena_, MAP_FAILED);
	std::string data;
	while (data.size() < MOVED - DATA)
		data += bytes_of(random_());
	for (int round = 0; round < 5000; round++) {
		std::string code;
		for (size_t count = pick(7); count; count--)
			code += any_instruction(code.size(), NEAR);
		code += any_end(code.size(), NEAR);
		put(CODE, code);
		put(NEAR, stop());

		std::string moved;
		for (size_t at = 0; at < code.size();) {
			const Result<Displaced> one = displace(code.substr(at), address(at),
							       address(MOVED + moved.size()));
			ASSERT_TRUE(one) << one.error().message;
			ASSERT_LE(one->code.size(), MAX_DISPLACED_BYTES);
			moved += one->code;
			at += one->size;
			ASSERT_EQ(one->falls_through, at < code.size());
		}
		put(MOVED, moved);

		Machine start = {};
		for (uint64_t &value : start.registers)
			value = pick(2) ? random_() : pick(3);
		start.registers[RSP] = address(STACK);
		start.flags = random_() & ARITHMETIC_FLAGS;
		data.replace(8, 8, bytes_of(address(any_stop())));
		ASSERT_TRUE(run(start, data, CODE) == run(start, data, MOVED))
			<< testing::PrintToString(code);
	}
}

TEST(DisplaceRefuses, WhatWorksOnlyInPlace)
{
	// syscall, int3, ud2, xbegin, call *(%rsp), enclu, a cut-off instruction
	for (const std::string &code : {"\x0f\x05"s, "\xcc"s, "\x0f\x0b"s, "\xc7\xf8\0\0\0\0"s,
					"\xff\x14\x24"s, "\x0f\x01\xd7"s, "\x48\x8b"s})
		EXPECT_FALSE(displace(code, 0x1000, 0x2000)) << testing::PrintToString(code);
}

TEST(DisplaceRefuses, WhatIsOutOfReach)
{
	for (const std::string &code : {"\xeb\0"s, "\x8b\x05\0\0\0\0"s})
		EXPECT_EQ(displace(code, 0x1000, 1ULL << 32).error().code, ERANGE);
}

TEST(Encoding, AgreesWithCapstoneOnTheCLibrary)
{
	Dl_info library;
	ASSERT_TRUE(dladdr(dlsym(RTLD_DEFAULT, "fopen"), &library));
	const auto elf = ElfImage::open(library.dli_fname);
	ASSERT_TRUE(elf);
	Decoder decoder{};
	size_t compared = 0;
	for (const Range &range : (*elf)->code_ranges()) {
		const std::string_view code = (*elf)->bytes_at(range);
		for (size_t at = 0; at < code.size();) {
			const Encoding ours = encoding_of(code.substr(at));
			const auto theirs = decoder.decode(code.substr(at), at);
			// The Decoder takes a lock prefix for an instruction.
			if (ours && theirs && code[at] != '\xf0') {
				ASSERT_EQ(ours.size, theirs->size) << std::hex << range.start + at;
				ASSERT_TRUE(!ours.relative ||
					    ours.target(at) == theirs->first.value);
				compared++;
			}
			at += ours ? ours.size : 1;
		}
	}
	EXPECT_GT(compared, 100000U);
}

} // namespace
} // namespace nee::arch

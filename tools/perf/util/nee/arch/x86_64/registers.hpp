/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The registers of x86-64, and the ways in which they are named, numbered and saved.
 *
 * Throughout the tool a register is known by its number in asm/perf_regs.h, which is also
 * what samples and LWFP_OP_REG use. Every other numbering is translated here.
 */
#ifndef PERF_NEE_ARCH_X86_64_REGISTERS_HPP
#define PERF_NEE_ARCH_X86_64_REGISTERS_HPP

#include <array>
#include <asm/perf_regs.h>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <sys/user.h>

namespace nee::arch {

constexpr uint8_t STACK_POINTER = PERF_REG_X86_SP;
constexpr uint8_t FRAME_POINTER = PERF_REG_X86_BP;
constexpr uint8_t INSTRUCTION_POINTER = PERF_REG_X86_IP;
constexpr uint8_t FLAGS_REGISTER = PERF_REG_X86_FLAGS;

// Integers and pointers in the System V calling convention.
constexpr uint8_t ARGUMENT_REGISTERS[] = {PERF_REG_X86_DI, PERF_REG_X86_SI, PERF_REG_X86_DX,
					  PERF_REG_X86_CX, PERF_REG_X86_R8, PERF_REG_X86_R9};
constexpr uint8_t RESULT_REGISTERS[] = {PERF_REG_X86_AX, PERF_REG_X86_DX};

// xmm0 to xmm15, which LWFP_OP_VECTOR numbers from 0.
constexpr unsigned VECTOR_REGISTER_COUNT = 16;
constexpr unsigned DWARF_FIRST_VECTOR = 17;

// Stands for a number that a register does not have.
constexpr uint8_t NO_NUMBER = 0xff;

struct Register {
	uint8_t number;	  // in asm/perf_regs.h
	uint8_t dwarf;	  // in DWARF; the instruction pointer has the return address's column
	uint8_t encoding; // in instructions, which is also its place in an SGX save area
	uint8_t saved_at; // its offset in struct pt_regs and in struct user_regs_struct
	const char *name; // as perf writes it
};

// The general registers, the instruction pointer and the flags: all that a probe can read.
inline constexpr Register REGISTERS[] = {
	{PERF_REG_X86_AX, 0, 0, offsetof(user_regs_struct, rax), "ax"},
	{PERF_REG_X86_BX, 3, 3, offsetof(user_regs_struct, rbx), "bx"},
	{PERF_REG_X86_CX, 2, 1, offsetof(user_regs_struct, rcx), "cx"},
	{PERF_REG_X86_DX, 1, 2, offsetof(user_regs_struct, rdx), "dx"},
	{PERF_REG_X86_SI, 4, 6, offsetof(user_regs_struct, rsi), "si"},
	{PERF_REG_X86_DI, 5, 7, offsetof(user_regs_struct, rdi), "di"},
	{PERF_REG_X86_BP, 6, 5, offsetof(user_regs_struct, rbp), "bp"},
	{PERF_REG_X86_SP, 7, 4, offsetof(user_regs_struct, rsp), "sp"},
	{PERF_REG_X86_IP, 16, NO_NUMBER, offsetof(user_regs_struct, rip), "ip"},
	{PERF_REG_X86_FLAGS, NO_NUMBER, NO_NUMBER, offsetof(user_regs_struct, eflags), "flags"},
	{PERF_REG_X86_R8, 8, 8, offsetof(user_regs_struct, r8), "r8"},
	{PERF_REG_X86_R9, 9, 9, offsetof(user_regs_struct, r9), "r9"},
	{PERF_REG_X86_R10, 10, 10, offsetof(user_regs_struct, r10), "r10"},
	{PERF_REG_X86_R11, 11, 11, offsetof(user_regs_struct, r11), "r11"},
	{PERF_REG_X86_R12, 12, 12, offsetof(user_regs_struct, r12), "r12"},
	{PERF_REG_X86_R13, 13, 13, offsetof(user_regs_struct, r13), "r13"},
	{PERF_REG_X86_R14, 14, 14, offsetof(user_regs_struct, r14), "r14"},
	{PERF_REG_X86_R15, 15, 15, offsetof(user_regs_struct, r15), "r15"},
};

// The names of the registers, for messages.
constexpr const char *REGISTER_LIST = "ax bx cx dx si di bp sp ip flags r8-r15";
constexpr const char *VECTOR_LIST = "xmm0-xmm15";

// REGISTERS, as a mask for perf_event_attr::sample_regs_user.
constexpr uint64_t REGISTER_MASK = [] {
	uint64_t mask = 0;
	for (const Register &known : REGISTERS)
		mask |= 1ULL << known.number;
	return mask;
}();

// struct pt_regs is struct user_regs_struct without the segment bases and what follows them.
constexpr size_t PT_REGS_SIZE = offsetof(user_regs_struct, fs_base);

// A thread's registers, indexed by number.
constexpr size_t REGISTER_SLOTS = PERF_REG_X86_64_MAX;
using RegisterValues = std::array<uint64_t, REGISTER_SLOTS>;

// Each of these is null if REGISTERS has no such register.
const Register *register_by_number(uint64_t number);
const Register *register_by_dwarf(uint64_t dwarf);
const Register *register_by_encoding(uint64_t encoding);

// All or some of a register's bytes.
struct RegisterPart {
	uint8_t number;
	uint8_t size;	// in bytes
	bool high_byte; // ah, bh, ch or dh
};

// A name as the assembler has it, in lower case and without the %: rax, eax, ax, al, ah, r8d.
std::optional<RegisterPart> register_in_assembly(std::string_view name);
// A name in a filter or a fetch, in lower case. As in perf, ax is the whole of rax.
std::optional<RegisterPart> register_in_filter(std::string_view name);
// N, if the name is xmmN.
std::optional<uint8_t> vector_register(std::string_view name);

// The registers of a thread that ptrace has stopped.
RegisterValues register_values(const user_regs_struct &saved);

} // namespace nee::arch

#endif

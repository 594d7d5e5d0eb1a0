// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/stubs/injected_code.hpp"

#include "nee/arch/x86_64/system_calls.hpp"

namespace nee::arch {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t CODE_SEGMENT_64_BIT = 0x33;
constexpr uint64_t TRAP_FLAG = 0x100;

// The three ways in, and what follows them up to the address of the signal mask.
constexpr size_t CREATE = 0, CALL = 7, CLOSE = 9;
constexpr std::string_view START = "\x0f\x05"		// CREATE: syscall
				   "\x49\x89\xc0"	// mov %rax, %r8
				   "\xeb\x02"		// jmp CLOSE
				   "\x0f\x05"		// CALL: syscall
				   "\x4c\x89\xc7"	// CLOSE: mov %r8, %rdi
				   "\xb8\x03\0\0\0"	// mov $close, %eax
				   "\x0f\x05"		// syscall
				   "\xb8\x0e\0\0\0"	// mov $rt_sigprocmask, %eax
				   "\xbf\x02\0\0\0"	// mov $SIG_SETMASK, %edi
				   "\xba\0\0\0\0"	// mov $0, %edx
				   "\x41\xba\x08\0\0\0" // mov $8, %r10d
				   "\x48\xbe"sv;	// movabs $..., %rsi

// After START come the mask's address, a system call, nine moves and a jump with its target.
constexpr size_t CODE_BYTES = START.size() + 8 + 2 + 9 * size_t(10) + 6 + 8;
static_assert(CODE_BYTES + sizeof(uint64_t) + InjectedCode::MOST_TEXT + 1 <= InjectedCode::SIZE,
	      "the signal mask and the text would cut the code short");

} // namespace

InjectedCode::InjectedCode(uint64_t address, const user_regs_struct &registers, uint64_t blocked,
			   std::string_view text)
	: address_(address), registers_(registers)
{
	const auto add = [this](std::string_view opcode, uint64_t operand) {
		bytes_.append(opcode).append(reinterpret_cast<char *>(&operand), sizeof(operand));
	};
	const user_regs_struct back = after_restart(registers);

	add(START, text_address() - sizeof(blocked));
	bytes_ += "\x0f\x05";	   // syscall
	add("\x48\xb8", back.rax); // movabs, to each register that the calls have changed
	add("\x48\xb9", back.rcx);
	add("\x48\xba", back.rdx);
	add("\x48\xbe", back.rsi);
	add("\x48\xbf", back.rdi);
	add("\x49\xb8", back.r8);
	add("\x49\xb9", back.r9);
	add("\x49\xba", back.r10);
	add("\x49\xbb", back.r11);
	add("\xff\x25\0\0\0\0"sv, back.rip); // jmp *0(%rip)
	bytes_.resize(text_address() - sizeof(blocked) - address);
	add({}, blocked);
	bytes_.append(text.substr(0, MOST_TEXT)).resize(SIZE);
}

// The kernel's own workers, such as io_uring's, have no instruction pointer.
bool InjectedCode::suits(const user_regs_struct &registers)
{
	return registers.cs == CODE_SEGMENT_64_BIT && registers.rip &&
	       !(registers.eflags & TRAP_FLAG);
}

bool InjectedCode::is_in(std::string_view bytes)
{
	return bytes.substr(0, START.size()) == START;
}

user_regs_struct InjectedCode::registers_for(const InjectedCall &call) const
{
	user_regs_struct r = registers_;
	r.rip = address_ + (call.number == SYS_MEMFD_CREATE ? CREATE
			    : call.number == SYS_CLOSE	    ? CLOSE
							    : CALL);
	r.orig_rax = -1ULL; // or the kernel would restart the call that the stop interrupted
	r.rax = call.number;
	set_arguments(r, call.arguments);
	return r;
}

} // namespace nee::arch

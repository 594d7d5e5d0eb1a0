/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What SGX does with the registers: the ENCLU instruction, by which a thread enters
 * an enclave, and the state that an asynchronous exit leaves inside and outside it.
 */
#ifndef PERF_NEE_ARCH_X86_64_ENCLAVE_ABI_HPP
#define PERF_NEE_ARCH_X86_64_ENCLAVE_ABI_HPP

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "nee/arch/x86_64/registers.hpp"

namespace nee {

// An ENCLU in a host's code that can be an EENTER. It cannot be probed itself.
struct EnclaveGate {
	uint64_t before;    // the instruction that leads to it
	uint64_t after;	    // where an EEXIT comes back to, by custom
	bool always_enters; // or else that depends on RAX at `before`
	// These are zero unless the function loads them relative to its own code.
	uint64_t exit_pointer = 0; // where asynchronous exits go
	uint64_t side_exit = 0;	   // an address in RDX, to which Gramine's ocalls leave
};

// Whether the registers, indexed by number, are those that an asynchronous exit leaves.
bool is_at_enclave_exit(const uint64_t *regs);
// Whether they are those, but for the address, as in a precise sample from inside the enclave.
bool is_precise_enclave_exit(const uint64_t *regs);

namespace arch {

constexpr std::string_view ENCLU = "\x0f\x01\xd7";
// After an asynchronous exit, they hold the thread's TCS and the exit pointer.
constexpr uint8_t TCS_REGISTER = PERF_REG_X86_BX, EXIT_POINTER_REGISTER = PERF_REG_X86_CX;
// What is_at_enclave_exit() reads, as a mask for perf_event_attr::sample_regs_user.
constexpr uint64_t ENCLAVE_EXIT_REGISTERS = 1ULL << PERF_REG_X86_AX | 1ULL << PERF_REG_X86_BX |
					    1ULL << PERF_REG_X86_CX | 1ULL << PERF_REG_X86_IP;

// `code` starts with an instruction, lies at `address`, and ends in ENCLU's bytes.
// Nothing if those are part of another instruction, or cannot be an EENTER.
std::optional<EnclaveGate> enclave_gate_ending(std::string_view code, uint64_t address);
// Whether the last bytes before an ENCLU, which cannot be decoded for sure, have that leaf.
bool seems_to_choose_eenter(std::string_view code);

// Whether a word can be the flags of user code, which sets saved registers apart on a stack.
bool are_user_flags(uint64_t word);
// The stack pointers of the registers that seem to be saved in a copy of a stack.
std::vector<uint64_t> saved_stack_pointers(std::string_view stack);

// The general registers and the address, if the bytes seem to start with a sigcontext.
std::optional<RegisterValues> registers_in_sigcontext(std::string_view bytes);

// The start of GPRSGX, which is also how runtimes give registers to an exception handler.
struct SavedRegisters {
	uint64_t general[16]; // by encoding
	uint64_t flags, ip;

	RegisterValues registers() const;
};

// GPRSGX: the enclave's registers, saved at the end of an SSA frame.
struct EnclaveSaveArea : SavedRegisters {
	uint64_t host_sp, host_bp;
	uint64_t exit_info;
	uint64_t fs_base, gs_base;

	// Whether the CPU can have written it.
	bool is_plausible() const;
};

} // namespace arch
} // namespace nee

#endif

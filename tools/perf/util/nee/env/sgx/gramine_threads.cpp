// SPDX-License-Identifier: GPL-2.0
/*
 * GS leads to a control block on each side of the enclave's boundary, and both start with their
 * own address. The host's goes on with the TCS. The enclave's points to the registers of the
 * system call and of the ocall. Its layout differs by version, so every word of it is tried.
 */
#include "nee/env/sgx/gramine_threads.hpp"

#include <algorithm>
#include <array>

#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD_BYTES = 8;
constexpr uint64_t TCS_GS_OFFSET = 56;
using ControlBlock = std::array<uint64_t, 64>;

template <typename T>
std::optional<T> value_at(const SsaReader &reader, uint64_t address)
{
	return value_in<T>(reader.read({address, address + sizeof(T)}));
}

std::optional<ControlBlock> control_block_of(const SsaReader &reader, uint64_t address)
{
	const std::optional<Tcs> tcs = Tcs::parse(reader.read(Tcs::fields_at(address)));
	const auto offset = value_at<uint64_t>(reader, address + TCS_GS_OFFSET);

	for (const uint64_t base :
	     tcs &&offset ? tcs->possible_bases(address) : std::vector<uint64_t>()) {
		if (value_at<uint64_t>(reader, base + *offset) == base + *offset)
			return value_at<ControlBlock>(reader, base + *offset);
	}
	return std::nullopt;
}

// It holds what was saved at the last asynchronous exit, however long ago that was.
bool is_ssa_frame(uint64_t registers)
{
	return (registers + sizeof(arch::EnclaveSaveArea)) % PAGE_BYTES == 0;
}

} // namespace

std::optional<uint64_t> gramine_tcs(const SsaReader &reader, uint64_t host_gs_base)
{
	const auto start = host_gs_base ? value_at<std::array<uint64_t, 2>>(reader, host_gs_base)
					: std::nullopt;

	return start && (*start)[0] == host_gs_base ? std::optional((*start)[1]) : std::nullopt;
}

std::optional<GramineThread> read_gramine_thread(const SsaReader &reader, uint64_t tcs,
						 uint64_t most_stack)
{
	const std::optional<ControlBlock> block = control_block_of(reader, tcs);
	GramineThread thread;

	if (!block)
		return std::nullopt;
	// The block also points to the top of each of its stacks, or to the thread's data above it.
	const auto add_stack = [&](const arch::RegisterValues &registers) {
		const uint64_t sp = registers[arch::STACK_POINTER];
		uint64_t size = most_stack;

		for (const uint64_t other : *block)
			size = other > sp ? std::min(size, other - sp) : size;
		thread.stacks.push_back(reader.read({sp, sp + size}));
	};

	for (const uint64_t pointer : *block) {
		if (!pointer || pointer % WORD_BYTES || is_ssa_frame(pointer))
			continue;
		const std::string saved =
			reader.read({pointer, pointer + sizeof(arch::SavedRegisters)});

		if (const auto call = arch::registers_in_sigcontext(saved))
			add_stack(*(thread.system_call = call));
		else if (const auto ocall = value_in<arch::SavedRegisters>(saved);
			 ocall && arch::are_user_flags(ocall->flags))
			add_stack(ocall->registers());
	}
	return thread;
}

} // namespace nee

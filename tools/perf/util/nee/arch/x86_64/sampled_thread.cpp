// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/sampled_thread.hpp"

#include "nee/arch/x86_64/registers.hpp"
#include "nee/expr/interpreter.hpp"

namespace nee {
namespace {

constexpr uint32_t STACK_BYTES = 256;

// PERF_SAMPLE_REGS_USER and then PERF_SAMPLE_STACK_USER.
class SampledThread final : public ThreadState {
public:
	explicit SampledThread(std::string_view sample) : rest_(sample)
	{
		if (take_word() == PERF_SAMPLE_REGS_ABI_NONE)
			return;
		for (const arch::Register &known : arch::REGISTERS)
			registers_[known.number] = take_word();
		const std::string_view dump = take(take_word());
		stack_ = dump.substr(0, take_word());
	}

	std::optional<uint64_t> read_register(const lwfp_filter_insn &insn) const override
	{
		return insn.op == LWFP_OP_REG && insn.imm < arch::REGISTER_SLOTS
			       ? registers_[insn.imm]
			       : std::nullopt;
	}

	std::string_view memory_at(uint64_t address) const override
	{
		const uint64_t offset = address - registers_[arch::STACK_POINTER].value_or(0);
		return offset < stack_.size() ? stack_.substr(offset) : "";
	}

private:
	std::string_view take(size_t size)
	{
		const std::string_view taken = rest_.substr(0, size);
		rest_.remove_prefix(taken.size());
		return taken;
	}

	uint64_t take_word()
	{
		uint64_t word = 0;
		take(sizeof(word)).copy(reinterpret_cast<char *>(&word), sizeof(word));
		return word;
	}

	std::string_view rest_, stack_;
	std::optional<uint64_t> registers_[arch::REGISTER_SLOTS];
};

} // namespace

void sample_thread_state(perf_event_attr &attr)
{
	attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = arch::REGISTER_MASK;
	attr.sample_stack_user = STACK_BYTES;
}

std::string evaluate_hit(const Expression &statements, uint64_t cookie, std::string_view state)
{
	return interpret(statements, cookie, SampledThread(state)).hit;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/expression.hpp"

#include <cstddef>

#include "nee/arch/x86_64/registers.hpp"

namespace nee {

using Label = Assembler::Label;
using Slot = EvaluationStack::Slot;

int16_t ExpressionTranslator::value_at(int level) const
{
	return int16_t(offset_ + level * sizeof(Slot) + offsetof(Slot, value));
}

int16_t ExpressionTranslator::unknown_at(int level) const
{
	return int16_t(offset_ + level * sizeof(Slot) + offsetof(Slot, unknown));
}

void ExpressionTranslator::translate(const lwfp_filter_insn &insn)
{
	switch (insn.op) {
	case LWFP_OP_CONST:
		code_.load_constant(R1, insn.imm);
		return push(false);
	case LWFP_OP_REG:
	case LWFP_OP_VECTOR:
	case LWFP_OP_SEGMENT:
		return push_register(insn);
	case LWFP_OP_ZEXT ... LWFP_OP_LNOT:
		return unary(insn);
	case LWFP_OP_LOAD:
		return load(int32_t(insn.imm));
	default:
		return binary(insn.op);
	}
}

void ExpressionTranslator::transform(const std::function<void()> &operation)
{
	const Label unknown = code_.new_label();
	pop(R3, unknown);
	top_++;
	operation();
	code_.store(base_, value_at(top_), R0);
	code_.place(unknown);
}

void ExpressionTranslator::pop(uint8_t target, Label unknown)
{
	code_.load(target, base_, unknown_at(top_));
	code_.jump_if(BPF_JNE, target, 0, unknown);
	code_.load(target, base_, value_at(top_--));
}

void ExpressionTranslator::evaluate(const Expression &expression, uint8_t target, Label unknown)
{
	for (const lwfp_filter_insn &insn : expression)
		translate(insn);
	pop(target, unknown);
}

// A register that the context does not hold is unknown.
void ExpressionTranslator::push_register(const lwfp_filter_insn &insn)
{
	const bool record = context_ == Context::Record;
	const arch::Register *saved =
		insn.op == LWFP_OP_REG && !record ? arch::register_by_number(insn.imm) : nullptr;
	const bool is_record_address = record && insn.op == RECORD_ADDRESS.op;

	if (saved)
		code_.load(R1, CONTEXT_REGISTER, saved->saved_at);
	else if (is_record_address)
		code_.combine(BPF_MOV, R1, CONTEXT_REGISTER);
	else
		code_.compute(BPF_MOV, R1, 0);
	push(!saved && !is_record_address);
}

// Pushes r1.
void ExpressionTranslator::push(bool unknown)
{
	code_.store(base_, value_at(++top_), R1);
	code_.store_constant(base_, unknown_at(top_), unknown);
}

// r1 becomes whether "r1 condition r2" holds.
void ExpressionTranslator::compare(uint8_t condition)
{
	const Label holds = code_.new_label();
	code_.combine(BPF_MOV, R0, R1);
	code_.compute(BPF_MOV, R1, 1);
	code_.jump_if_register(condition, R0, R2, holds);
	code_.compute(BPF_MOV, R1, 0);
	code_.place(holds);
}

void ExpressionTranslator::unary(const lwfp_filter_insn &insn)
{
	code_.load(R1, base_, value_at(top_));
	if (insn.op == LWFP_OP_NEG) {
		code_.compute(BPF_NEG, R1, 0);
	} else if (insn.op == LWFP_OP_NOT) {
		code_.compute(BPF_XOR, R1, -1);
	} else if (insn.op == LWFP_OP_LNOT) {
		code_.compute(BPF_MOV, R2, 0);
		compare(BPF_JEQ);
	} else {
		const auto shift = int32_t(64 - insn.imm);
		code_.compute(BPF_LSH, R1, shift);
		code_.compute(insn.op == LWFP_OP_SEXT ? BPF_ARSH : BPF_RSH, R1, shift);
	}
	code_.store(base_, value_at(top_), R1);
}

void ExpressionTranslator::binary(uint32_t op)
{
	// Both in the order of enum lwfp_op.
	constexpr uint8_t ARITHMETIC[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR,
					  BPF_XOR, BPF_LSH, BPF_RSH, BPF_ARSH};
	constexpr uint8_t COMPARISONS[] = {BPF_JEQ, BPF_JNE,  BPF_JLT,	BPF_JLE,  BPF_JGT,
					   BPF_JGE, BPF_JSLT, BPF_JSLE, BPF_JSGT, BPF_JSGE};
	const bool logical = op == LWFP_OP_LAND || op == LWFP_OP_LOR;
	const Label decided = code_.new_label();

	code_.load(R2, base_, value_at(top_));
	code_.load(R1, base_, value_at(--top_));
	// If the left operand of && or || decides, it does not matter that the right is unknown.
	if (logical) {
		code_.jump_if(op == LWFP_OP_LAND ? BPF_JEQ : BPF_JNE, R1, 0, decided);
		code_.combine(BPF_MOV, R1, R2);
	}
	code_.load(R3, base_, unknown_at(top_));
	code_.load(R4, base_, unknown_at(top_ + 1));
	code_.combine(BPF_OR, R3, R4);
	code_.store(base_, unknown_at(top_), R3);
	code_.place(decided);

	if (op >= LWFP_OP_SHL && op <= LWFP_OP_SAR)
		code_.compute(BPF_AND, R2, 63);
	if (logical)
		code_.compute(BPF_MOV, R2, 0);
	if (op >= LWFP_OP_LAND)
		compare(logical ? BPF_JNE : COMPARISONS[op - LWFP_OP_EQ]);
	else
		code_.combine(ARITHMETIC[op - LWFP_OP_ADD], R1, R2);
	code_.store(base_, value_at(top_), R1);
}

void ExpressionTranslator::load(int32_t size)
{
	const Label done = code_.new_label();
	pop(R3, done);
	code_.store_constant(base_, value_at(++top_), 0);
	code_.load_address(R1, base_, value_at(top_));
	code_.compute(BPF_MOV, R2, size);
	read_bytes();
	code_.jump_if(BPF_JEQ, R0, 0, done);
	code_.store_constant(base_, unknown_at(top_), 1);
	code_.place(done);
}

void ExpressionTranslator::read_bytes()
{
	read(BPF_FUNC_probe_read_kernel, context_ == Context::SleepingRegisters
						 ? BPF_FUNC_copy_from_user
						 : BPF_FUNC_probe_read_user);
}

void ExpressionTranslator::read_string()
{
	read(BPF_FUNC_probe_read_kernel_str, BPF_FUNC_probe_read_user_str);
}

// The kernel's addresses are the negative ones.
void ExpressionTranslator::read(bpf_func_id from_kernel, bpf_func_id from_user)
{
	if (context_ != Context::Record)
		return code_.call(from_user);

	const Label kernel = code_.new_label(), done = code_.new_label();
	code_.jump_if(BPF_JSLT, R3, 0, kernel);
	code_.call(from_user);
	code_.jump(done);
	code_.place(kernel);
	code_.call(from_kernel);
	code_.place(done);
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/expression.hpp"

#include <map>

namespace nee {
namespace {

constexpr uint8_t LEFT = BPF_REG_0, RIGHT = BPF_REG_1;

int16_t slot(int level)
{
	return int16_t(-8 * level);
}

// `value` becomes 1 if it stands in that relation to r2, and otherwise 0.
void emit_truth(Assembler &code, uint8_t condition, uint8_t value)
{
	const Assembler::Label holds = code.new_label();
	code.compute(BPF_MOV, BPF_REG_3, 1);
	code.jump_if_register(condition, value, BPF_REG_2, holds);
	code.compute(BPF_MOV, BPF_REG_3, 0);
	code.place(holds);
	code.combine(BPF_MOV, value, BPF_REG_3);
}

void emit_unary(Assembler &code, const lwfp_filter_insn &insn, int16_t scratch)
{
	const auto unused_bits = int32_t(64 - insn.imm);
	switch (insn.op) {
	case LWFP_OP_ZEXT:
	case LWFP_OP_SEXT:
		code.compute(BPF_LSH, LEFT, unused_bits);
		return code.compute(insn.op == LWFP_OP_SEXT ? BPF_ARSH : BPF_RSH, LEFT,
				    unused_bits);
	case LWFP_OP_NEG:
		return code.compute(BPF_NEG, LEFT, 0);
	case LWFP_OP_NOT:
		return code.compute(BPF_XOR, LEFT, -1);
	case LWFP_OP_LNOT:
		code.compute(BPF_MOV, BPF_REG_2, 0);
		return emit_truth(code, BPF_JEQ, LEFT);
	default:
		emit_store(code, BPF_REG_10, scratch, 0);
		emit_address(code, BPF_REG_1, BPF_REG_10, scratch);
		code.compute(BPF_MOV, BPF_REG_2, int32_t(insn.imm));
		code.combine(BPF_MOV, BPF_REG_3, LEFT);
		emit_read(code, BPF_FUNC_probe_read_kernel, BPF_FUNC_probe_read_user);
		code.load(LEFT, BPF_REG_10, scratch);
		// The verifier adds only a bounded number to the record's address.
		if (insn.imm < sizeof(uint32_t))
			code.compute(BPF_AND, LEFT, UINT16_MAX);
	}
}

void emit_binary(Assembler &code, uint32_t op)
{
	static const std::map<uint32_t, uint8_t> ARITHMETIC = {
		{LWFP_OP_ADD, BPF_ADD},	 {LWFP_OP_SUB, BPF_SUB}, {LWFP_OP_MUL, BPF_MUL},
		{LWFP_OP_AND, BPF_AND},	 {LWFP_OP_OR, BPF_OR},	 {LWFP_OP_XOR, BPF_XOR},
		{LWFP_OP_SHL, BPF_LSH},	 {LWFP_OP_SHR, BPF_RSH}, {LWFP_OP_SAR, BPF_ARSH},
		{LWFP_OP_LAND, BPF_AND}, {LWFP_OP_LOR, BPF_OR}};
	static const std::map<uint32_t, uint8_t> COMPARISONS = {
		{LWFP_OP_EQ, BPF_JEQ},	 {LWFP_OP_NE, BPF_JNE},	  {LWFP_OP_LT, BPF_JLT},
		{LWFP_OP_LE, BPF_JLE},	 {LWFP_OP_GT, BPF_JGT},	  {LWFP_OP_GE, BPF_JGE},
		{LWFP_OP_SLT, BPF_JSLT}, {LWFP_OP_SLE, BPF_JSLE}, {LWFP_OP_SGT, BPF_JSGT},
		{LWFP_OP_SGE, BPF_JSGE}};

	if (COMPARISONS.count(op)) {
		code.combine(BPF_MOV, BPF_REG_2, RIGHT);
		return emit_truth(code, COMPARISONS.at(op), LEFT);
	}
	if (op == LWFP_OP_LAND || op == LWFP_OP_LOR) {
		code.compute(BPF_MOV, BPF_REG_2, 0);
		emit_truth(code, BPF_JNE, LEFT);
		emit_truth(code, BPF_JNE, RIGHT);
	}
	code.combine(ARITHMETIC.at(op), LEFT, RIGHT);
}

} // namespace

void emit_constant(Assembler &code, uint8_t target, uint64_t value)
{
	code.emit(BPF_LD | BPF_DW, target, 0, 0, int32_t(value));
	code.emit(0, 0, 0, 0, int32_t(value >> 32));
}

void emit_address(Assembler &code, uint8_t target, uint8_t base, int offset)
{
	code.combine(BPF_MOV, target, base);
	code.compute(BPF_ADD, target, offset);
}

void emit_store(Assembler &code, uint8_t base, int offset, int32_t value)
{
	code.emit(BPF_ST | BPF_MEM | BPF_DW, base, 0, int16_t(offset), value);
}

void emit_read(Assembler &code, bpf_func_id from_kernel, bpf_func_id from_user)
{
	const Assembler::Label kernel = code.new_label(), done = code.new_label();
	code.jump_if(BPF_JSLT, BPF_REG_3, 0, kernel);
	code.call(from_user);
	code.jump_if(BPF_JA, 0, 0, done);
	code.place(kernel);
	code.call(from_kernel);
	code.place(done);
}

void emit_expression(Assembler &code, const Expression &expression)
{
	int level = 0;
	for (const lwfp_filter_insn &insn : expression) {
		if (insn.op == LWFP_OP_CONST) {
			emit_constant(code, LEFT, insn.imm);
			level++;
		} else if (insn.op == RECORD_ADDRESS.op) {
			code.combine(BPF_MOV, LEFT, CONTEXT_REGISTER);
			level++;
		} else if (insn.op <= LWFP_OP_LNOT || insn.op == LWFP_OP_LOAD) {
			emit_unary(code, insn, slot(level));
		} else {
			code.combine(BPF_MOV, RIGHT, LEFT);
			code.load(LEFT, BPF_REG_10, slot(--level));
			emit_binary(code, insn.op);
		}
		code.store(BPF_REG_10, slot(level), LEFT);
	}
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * Decode what the enclave emulator can do: the integer, SSE and x87 instructions
 * that compilers begin and end functions with.
 */
#include <asm/cpufeature.h>

#include "lwfp_sgx.h"

struct decoder {
	struct lwfp_sgx_op *op;
	const struct lwfp_insn *site;
	struct insn insn;
	u8 opcode;
	u8 extension;	/* ModRM's reg field, where it is part of the opcode */
	u8 full;	/* the operand size */
	u8 sized;	/* the same, or one if the opcode's low bit is clear */
};

static struct lwfp_sgx_operand gpr(struct decoder *d, u8 nr, u8 size)
{
	if (size == 1 && nr >= 4 && !d->insn.rex_prefix.nbytes)
		return (struct lwfp_sgx_operand){ AT_HIGH_BYTE, nr - 4, size };
	return (struct lwfp_sgx_operand){ AT_GPR, nr, size };
}

static struct lwfp_sgx_operand reg(struct decoder *d, u8 size)
{
	return gpr(d, lwfp_decode_reg(&d->insn), size);
}

static struct lwfp_sgx_operand rm(struct decoder *d, u8 size)
{
	if (d->site->rm.in_memory)
		return (struct lwfp_sgx_operand){ AT_MEMORY, 0, size };
	return gpr(d, d->site->rm.base, size);
}

static struct lwfp_sgx_operand xmm_reg(struct decoder *d, u8 size)
{
	return (struct lwfp_sgx_operand){ AT_XMM, lwfp_decode_reg(&d->insn), size };
}

static struct lwfp_sgx_operand xmm_rm(struct decoder *d, u8 size)
{
	return (struct lwfp_sgx_operand){
		d->site->rm.in_memory ? AT_MEMORY : AT_XMM, d->site->rm.base, size
	};
}

static const struct lwfp_sgx_operand immediate = { AT_IMMEDIATE, 0, 8 }, none;

static bool is(struct decoder *d, enum lwfp_sgx_kind kind, struct lwfp_sgx_operand dst,
	       struct lwfp_sgx_operand src)
{
	d->op->kind = kind;
	d->op->dst = dst;
	d->op->src = src;
	return true;
}

static bool is_alu(struct decoder *d, enum lwfp_alu alu, struct lwfp_sgx_operand dst,
		   struct lwfp_sgx_operand src)
{
	d->op->sub = alu;
	return is(d, OP_ALU, dst, src);
}

static bool is_bit_count(struct decoder *d, enum lwfp_alu alu)
{
	d->op->sub = alu;
	return is(d, OP_COUNT_BITS, reg(d, d->full), rm(d, d->full));
}

static bool is_x87_load(struct decoder *d, enum lwfp_x87_load load, u8 size)
{
	d->op->sub = load;
	return is(d, OP_X87_LOAD, none, size ? rm(d, size) : none);
}

/* The stack is used eight bytes at a time; nothing compiled uses two. */
static bool is_stack(struct decoder *d, enum lwfp_sgx_kind kind, struct lwfp_sgx_operand dst,
		     struct lwfp_sgx_operand src)
{
	/* The decoder says eight for all of these, whatever the prefix. */
	bool narrow = lwfp_has_prefix(&d->insn, 0x66) && !X86_REX_W(d->insn.rex_prefix.bytes[0]);

	return !narrow && is(d, kind, dst, src);
}

static bool decode_basic_alu(struct decoder *d)
{
	enum lwfp_alu alu = d->opcode >> 3;

	switch (d->opcode & 7) {
	case 0 ... 1:
		return is_alu(d, alu, rm(d, d->sized), reg(d, d->sized));
	case 2 ... 3:
		return is_alu(d, alu, reg(d, d->sized), rm(d, d->sized));
	case 4 ... 5:
		return is_alu(d, alu, gpr(d, SGX_GPR_RAX, d->sized), immediate);
	}
	return false;
}

static bool decode_unary_groups(struct decoder *d)
{
	struct lwfp_sgx_operand dst = rm(d, d->sized);

	switch ((d->opcode & ~1) << 4 | d->extension) {
	case 0xf60:
		return is_alu(d, ALU_TEST, dst, immediate);
	case 0xf62:
		return is_alu(d, ALU_NOT, dst, none);
	case 0xf63:
		return is_alu(d, ALU_NEG, dst, none);
	case 0xf64 ... 0xf65:
		d->op->sub = d->extension & 1;
		return dst.size > 1 && is(d, OP_WIDE_MULTIPLY, gpr(d, SGX_GPR_RAX, dst.size), dst);
	case 0xfe0:
		return is_alu(d, ALU_INC, dst, none);
	case 0xfe1:
		return is_alu(d, ALU_DEC, dst, none);
	case 0xfe2:
		return d->opcode == 0xff && is_stack(d, OP_CALL, none, rm(d, 8));
	case 0xfe4:
		return d->opcode == 0xff && is_stack(d, OP_JMP, none, rm(d, 8));
	case 0xfe6:
		return d->opcode == 0xff && is_stack(d, OP_PUSH, none, rm(d, 8));
	}
	return false;
}

static bool decode_x87(struct decoder *d)
{
	switch (d->opcode << 8 | (d->site->rm.in_memory ? d->extension : d->insn.modrm.bytes[0])) {
	case 0xd900:
		return is_x87_load(d, X87_FLOAT, 4);
	case 0xd907:	/* fnstcw */
		return is(d, OP_X87_CONTROL, rm(d, 2), none);
	case 0xd9e8:
		return is_x87_load(d, X87_ONE, 0);
	case 0xd9ee:
		return is_x87_load(d, X87_ZERO, 0);
	case 0xdb05:
		return is_x87_load(d, X87_EXTENDED, 10);
	case 0xdd00:
		return is_x87_load(d, X87_DOUBLE, 8);
	}
	return false;
}

static bool decode_one_byte(struct decoder *d)
{
	u8 in_opcode = lwfp_decode_opcode_reg(&d->insn), full = d->full, sized = d->sized;
	struct lwfp_sgx_op *op = d->op;

	switch (d->opcode) {
	case 0x00 ... 0x3f:
		return decode_basic_alu(d);
	case 0x50 ... 0x57:
		return is_stack(d, OP_PUSH, none, gpr(d, in_opcode, 8));
	case 0x58 ... 0x5f:
		return is_stack(d, OP_POP, gpr(d, in_opcode, 8), none);
	case 0x63:
		return is(d, OP_MOVE_SIGNED, reg(d, full), rm(d, min_t(u8, full, 4)));
	case 0x68:
	case 0x6a:
		return is_stack(d, OP_PUSH, none, immediate);
	case 0x69:
	case 0x6b:
		return is(d, OP_IMUL3, reg(d, full), rm(d, full));
	case 0x80 ... 0x81:
	case 0x83:
		return is_alu(d, d->extension, rm(d, sized), immediate);
	case 0x84 ... 0x85:
		return is_alu(d, ALU_TEST, rm(d, sized), reg(d, sized));
	case 0x86 ... 0x87:
		return is(d, OP_XCHG, rm(d, sized), reg(d, sized));
	case 0x88 ... 0x89:
		return is(d, OP_MOVE, rm(d, sized), reg(d, sized));
	case 0x8a ... 0x8b:
		return is(d, OP_MOVE, reg(d, sized), rm(d, sized));
	case 0x8d:
		return d->site->rm.in_memory && is(d, OP_LEA, reg(d, full), none);
	case 0x90 ... 0x97:
		if (!in_opcode)		/* pause */
			return is(d, OP_NOTHING, none, none);
		return is(d, OP_XCHG, gpr(d, in_opcode, full), gpr(d, SGX_GPR_RAX, full));
	case 0x98:
		return is(d, OP_MOVE_SIGNED, gpr(d, SGX_GPR_RAX, full),
			  gpr(d, SGX_GPR_RAX, full / 2));
	case 0x99:
		return is(d, OP_SIGN_FILL, gpr(d, SGX_GPR_RDX, full), gpr(d, SGX_GPR_RAX, full));
	case 0xa8 ... 0xa9:
		return is_alu(d, ALU_TEST, gpr(d, SGX_GPR_RAX, sized), immediate);
	case 0xb0 ... 0xb7:
		return is(d, OP_MOVE, gpr(d, in_opcode, 1), immediate);
	case 0xb8 ... 0xbf:
		if (full == 8)
			op->imm = (u32)op->imm | (u64)d->insn.immediate2.value << 32;
		return is(d, OP_MOVE, gpr(d, in_opcode, full), immediate);
	case 0xd0 ... 0xd1:
		op->imm = 1;
		fallthrough;
	case 0xc0 ... 0xc1:
		return is_alu(d, ALU_ROL + d->extension, rm(d, sized), immediate);
	case 0xd2 ... 0xd3:
		return is_alu(d, ALU_ROL + d->extension, rm(d, sized), gpr(d, SGX_GPR_RCX, 1));
	case 0xc2 ... 0xc3:
		op->imm = (u16)op->imm;
		return is_stack(d, OP_RET, none, none);
	case 0xc6 ... 0xc7:
		return !d->extension && is(d, OP_MOVE, rm(d, sized), immediate);
	case 0xc9:
		return is_stack(d, OP_LEAVE, gpr(d, SGX_GPR_RBP, 8), none);
	case 0xd8 ... 0xdf:
		return decode_x87(d);
	case 0xe8:
		return is_stack(d, OP_CALL, none, none);
	case 0xf8 ... 0xf9:	/* clc, stc */
	case 0xfc ... 0xfd:	/* cld, std */
		op->imm = d->opcode & 4 ? X86_EFLAGS_DF : X86_EFLAGS_CF;
		op->sub = d->opcode & 1;
		return is(d, OP_FLAG, none, none);
	case 0xf6 ... 0xf7:
	case 0xfe ... 0xff:
		return decode_unary_groups(d);
	}
	return false;
}

static bool is_sse_move(struct decoder *d, bool to_rm, struct lwfp_sgx_operand other)
{
	struct lwfp_sgx_operand xmm = xmm_reg(d, other.size);

	return to_rm ? is(d, OP_SSE_MOVE, other, xmm) : is(d, OP_SSE_MOVE, xmm, other);
}

static bool decode_sse(struct decoder *d)
{
	bool wide = X86_REX_W(d->insn.rex_prefix.bytes[0]);
	u8 opcode = d->opcode, prefix = 0, gpr_size = wide ? 8 : 4;
	struct lwfp_sgx_op *op = d->op;
	struct lwfp_sgx_operand src;
	int nr_prefixes = 0;

	for (const char *p = "\x66\xf2\xf3"; *p; p++) {
		if (lwfp_has_prefix(&d->insn, *p)) {
			prefix = *p;
			nr_prefixes++;
		}
	}
	if (nr_prefixes > 1)
		return false;

	switch (prefix << 8 | opcode) {
	case 0x0028 ... 0x0029:		/* movaps */
	case 0x6628 ... 0x6629:		/* movapd */
		op->aligned = true;
		fallthrough;
	case 0x0010 ... 0x0011:		/* movups */
	case 0x6610 ... 0x6611:		/* movupd */
		return is_sse_move(d, opcode & 1, xmm_rm(d, 16));
	case 0xf310 ... 0xf311:		/* movss */
	case 0xf210 ... 0xf211:		/* movsd */
		op->merge = !d->site->rm.in_memory;
		return is_sse_move(d, opcode & 1, xmm_rm(d, prefix == 0xf3 ? 4 : 8));
	case 0x666f:			/* movdqa */
	case 0x667f:
		op->aligned = true;
		fallthrough;
	case 0xf36f:			/* movdqu */
	case 0xf37f:
		return is_sse_move(d, opcode == 0x7f, xmm_rm(d, 16));
	case 0x666e:			/* movd and movq, with a general register */
	case 0x667e:
		return is_sse_move(d, opcode == 0x7e, rm(d, gpr_size));
	case 0xf37e:			/* movq */
	case 0x66d6:
		return is_sse_move(d, opcode == 0xd6, xmm_rm(d, 8));
	case 0x00c6:			/* shufps */
		op->merge = true;
		fallthrough;
	case 0x6670:			/* pshufd */
		op->aligned = true;
		return is(d, OP_SHUFFLE, xmm_reg(d, 16), xmm_rm(d, 16));
	case 0x0050:			/* the masks, which have no form with memory */
	case 0x6650:
	case 0x66d7:
		if (d->site->rm.in_memory)
			return false;
		break;
	case 0x00ae:
		return !d->site->rm.in_memory && d->extension >= 5 && is(d, OP_FENCE, none, none);
	}

	op->sse = lwfp_sse_find(LWFP_SSE_KEY(prefix, opcode, opcode == 0xc2 ? (u8)op->imm : wide));
	if (op->sse.result == SSE_UNKNOWN)
		return false;
	src = op->sse.source_size ? xmm_rm(d, op->sse.source_size) : rm(d, gpr_size);
	op->aligned = src.size == 16;
	return is(d, OP_SSE, op->sse.result == SSE_TO_GPR ? reg(d, gpr_size) : xmm_reg(d, 16), src);
}

static bool decode_two_byte(struct decoder *d)
{
	bool repeat = lwfp_has_prefix(&d->insn, 0xf3);
	u8 full = d->full, sized = d->sized;

	d->op->sub = d->opcode & 0xf;
	switch (d->opcode) {
	case 0x0b:
		return is(d, OP_INVALID, none, none);
	case 0x0d:
	case 0x18:	/* prefetch */
		return d->site->rm.in_memory && is(d, OP_NOTHING, none, none);
	case 0x40 ... 0x4f:
		return is(d, OP_CMOV, reg(d, full), rm(d, full));
	case 0x90 ... 0x9f:
		return is(d, OP_SET, rm(d, 1), none);
	case 0xa3:	/* In memory, the bit may lie far from the operand. */
		return !d->site->rm.in_memory && is_alu(d, ALU_BT, rm(d, full), reg(d, full));
	case 0xa4 ... 0xa5:
	case 0xac ... 0xad:
		d->op->count = d->opcode & 1 ? gpr(d, SGX_GPR_RCX, 1) : immediate;
		return is(d, d->opcode & 8 ? OP_SHRD : OP_SHLD, rm(d, full), reg(d, full));
	case 0xaf:
		return is_alu(d, ALU_IMUL, reg(d, full), rm(d, full));
	case 0xb0 ... 0xb1:
		return is(d, OP_CMPXCHG, rm(d, sized), reg(d, sized));
	case 0xb6 ... 0xb7:
		return is(d, OP_MOVE, reg(d, full), rm(d, d->opcode & 1 ? 2 : 1));
	case 0xb8:
		return repeat && boot_cpu_has(X86_FEATURE_POPCNT) && is_bit_count(d, ALU_POPCNT);
	case 0xba:
		return d->extension == 4 && is_alu(d, ALU_BT, rm(d, full), immediate);
	case 0xbc ... 0xbd:
		return is_bit_count(d, (repeat ? ALU_TZCNT : ALU_BSF) + (d->opcode & 1));
	case 0xbe ... 0xbf:
		return is(d, OP_MOVE_SIGNED, reg(d, full), rm(d, d->opcode & 1 ? 2 : 1));
	case 0xc0 ... 0xc1:
		return is(d, OP_XADD, rm(d, sized), reg(d, sized));
	case 0xc8 ... 0xcf:
		return full != 2 &&
		       is(d, OP_BSWAP, gpr(d, lwfp_decode_opcode_reg(&d->insn), full), none);
	}
	return decode_sse(d);
}

/* With anything else, the prefix makes the instruction invalid. */
static bool may_be_locked(const struct lwfp_sgx_op *op)
{
	if (op->dst.at != AT_MEMORY)
		return false;
	if (op->kind == OP_ALU)
		return op->sub < ALU_CMP || (op->sub >= ALU_INC && op->sub <= ALU_NEG);
	return op->kind == OP_XCHG || op->kind == OP_XADD || op->kind == OP_CMPXCHG;
}

/* Returns false if we cannot do it. */
bool lwfp_sgx_decode(struct lwfp_sgx_op *op, const struct lwfp_insn *site)
{
	struct decoder d = { .op = op, .site = site };
	struct insn *insn = &d.insn;
	bool known;

	*op = (struct lwfp_sgx_op){ .kind = OP_AS_OUTSIDE };
	switch (site->action) {
	case LWFP_EMULATE_NOP:
	case LWFP_EMULATE_MOV32:
	case LWFP_EMULATE_MOV64:
	case LWFP_EMULATE_JMP:
	case LWFP_EMULATE_JCC:
	case LWFP_EMULATE_LOOP:
		return true;
	}

	if (insn_decode(insn, site->code, site->len, INSN_MODE_64) < 0 ||
	    insn_is_avx_or_xop(insn) || insn->opcode.nbytes > 2)
		return false;

	d.opcode = insn->opcode.bytes[insn->opcode.nbytes - 1];
	d.extension = X86_MODRM_REG(insn->modrm.bytes[0]);
	d.full = insn->opnd_bytes;
	d.sized = d.opcode & 1 ? d.full : 1;
	op->imm = insn->immediate.value;
	op->locked = lwfp_has_prefix(insn, 0xf0);

	known = insn->opcode.nbytes == 1 ? decode_one_byte(&d) : decode_two_byte(&d);
	return known && (!op->locked || may_be_locked(op));
}

bool lwfp_sgx_can_emulate(const struct lwfp_insn *insn)
{
	struct lwfp_sgx_op op;

	return lwfp_sgx_decode(&op, insn);
}

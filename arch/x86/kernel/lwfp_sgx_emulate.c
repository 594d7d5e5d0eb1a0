// SPDX-License-Identifier: GPL-2.0
/*
 * Emulate an enclave's instruction in its SSA frame. It cannot run in a slot,
 * since an enclave fetches no code outside itself.
 *
 * Registers are written back only at the end, and memory last of all before
 * them, so an instruction that faults has changed nothing.
 */
#include <linux/bitfield.h>
#include <linux/swab.h>

#include "lwfp_sgx.h"

#define MXCSR_RAISED	GENMASK(5, 0)
#define MXCSR_MASKS	GENMASK(12, 7)
#define MXCSR_MODES	(GENMASK(15, 13) | BIT(6))

struct step {
	struct lwfp_sgx_cpu *cpu;
	const struct lwfp_insn *insn;
	struct lwfp_sgx_op op;
	unsigned long next;

	/* For combine(): its inputs, then what it leaves besides its result. */
	u64 source, count, expected;
	unsigned long flags_in;
	u64 old;
	unsigned long flags;
};

static u64 truncate(u64 value, unsigned int size)
{
	return value & GENMASK_ULL(size * BITS_PER_BYTE - 1, 0);
}

static u64 signed_value(u64 value, unsigned int size)
{
	return sign_extend64(value, size * BITS_PER_BYTE - 1);
}

static void load_if_register(struct lwfp_sgx_cpu *cpu, u8 nr)
{
	if (nr < LWFP_REG_NONE)
		lwfp_sgx_get(cpu, nr);
}

static unsigned long offset(struct step *s)
{
	load_if_register(s->cpu, s->insn->rm.base);
	load_if_register(s->cpu, s->insn->rm.index);
	return lwfp_operand_offset(s->insn, &s->cpu->regs);
}

static struct lwfp_sgx_ref memory(struct step *s, unsigned int size)
{
	const struct lwfp_operand *rm = &s->insn->rm;
	struct lwfp_sgx_ref ref = { offset(s), size };

	if (rm->fs || rm->gs)
		ref.addr += lwfp_sgx_get(s->cpu, rm->fs ? SGX_GPR_FSBASE : SGX_GPR_GSBASE);
	if (s->op.aligned && !IS_ALIGNED(ref.addr, size))
		lwfp_sgx_fault(s->cpu, LWFP_SGX_GP);
	return ref;
}

static u64 read(struct step *s, struct lwfp_sgx_operand from)
{
	u64 value = 0;

	switch (from.at) {
	case AT_GPR:
		return truncate(lwfp_sgx_get(s->cpu, from.nr), from.size);
	case AT_HIGH_BYTE:
		return (u8)(lwfp_sgx_get(s->cpu, from.nr) >> 8);
	case AT_IMMEDIATE:
		return s->op.imm;
	case AT_MEMORY:
		lwfp_sgx_load(s->cpu, memory(s, from.size), &value);
		return value;
	default:
		return 0;
	}
}

static void write(struct step *s, struct lwfp_sgx_operand to, u64 value)
{
	unsigned int shift = to.at == AT_HIGH_BYTE ? 8 : 0;
	u64 kept = 0;

	if (to.at == AT_MEMORY) {
		lwfp_sgx_store(s->cpu, memory(s, to.size), &value);
		return;
	}
	if (to.size < 4)
		kept = lwfp_sgx_get(s->cpu, to.nr) & ~(truncate(U64_MAX, to.size) << shift);
	lwfp_sgx_set(s->cpu, to.nr, kept | truncate(value, to.size) << shift);
}

static void push(struct step *s, u64 value)
{
	unsigned long sp = lwfp_sgx_get(s->cpu, SGX_GPR_RSP) - sizeof(value);

	lwfp_sgx_store(s->cpu, (struct lwfp_sgx_ref){ sp, sizeof(value) }, &value);
	lwfp_sgx_set(s->cpu, SGX_GPR_RSP, sp);
}

static u64 pop_from(struct step *s, enum sgx_gpr top, unsigned long extra)
{
	unsigned long sp = lwfp_sgx_get(s->cpu, top);
	u64 value = 0;

	lwfp_sgx_load(s->cpu, (struct lwfp_sgx_ref){ sp, sizeof(value) }, &value);
	lwfp_sgx_set(s->cpu, SGX_GPR_RSP, sp + sizeof(value) + extra);
	return value;
}

static bool holds(struct step *s)
{
	return lwfp_condition(lwfp_sgx_get(s->cpu, SGX_GPR_RFLAGS), s->op.sub);
}

/* The destination's new value. It may be called again, so it changes no register. */
static u64 combine(void *context, u64 old)
{
	struct step *s = context;
	unsigned int size = s->op.dst.size;

	s->old = old;
	s->flags = s->flags_in;
	switch (s->op.kind) {
	case OP_XCHG:
		return s->source;
	case OP_XADD:
		return lwfp_alu(ALU_ADD, size, old, s->source, &s->flags);
	case OP_CMPXCHG:
		lwfp_alu(ALU_CMP, size, s->expected, old, &s->flags);
		return s->flags & X86_EFLAGS_ZF ? s->source : old;
	case OP_IMUL3:
		return lwfp_alu(ALU_IMUL, size, s->source, s->op.imm, &s->flags);
	case OP_SHLD ... OP_SHRD:
		return lwfp_double_shift(s->op.kind == OP_SHLD, size, old, s->source, s->count,
					 &s->flags);
	default:
		return lwfp_alu(s->op.sub, size, old, s->source, &s->flags);
	}
}

static void modify(struct step *s)
{
	struct lwfp_sgx_operand dst = s->op.dst, ax = { AT_GPR, SGX_GPR_RAX, dst.size };
	enum lwfp_sgx_kind kind = s->op.kind;
	bool compare = kind == OP_ALU &&
		       (s->op.sub == ALU_CMP || s->op.sub == ALU_TEST || s->op.sub == ALU_BT);
	bool in_register = compare || dst.at != AT_MEMORY, unequal;
	u64 result = 0;

	s->source = read(s, s->op.src);
	s->count = read(s, s->op.count);
	s->flags_in = lwfp_sgx_get(s->cpu, SGX_GPR_RFLAGS);
	if (kind == OP_CMPXCHG)
		s->expected = read(s, ax);

	if (in_register)
		result = combine(s, read(s, dst));
	else
		lwfp_sgx_update(s->cpu, memory(s, dst.size), s->op.locked || kind == OP_XCHG,
				combine, s);

	unequal = kind == OP_CMPXCHG && !(s->flags & X86_EFLAGS_ZF);
	if (unequal)
		write(s, ax, s->old);
	if (kind == OP_XCHG || kind == OP_XADD)
		write(s, s->op.src, s->old);
	if (in_register && !compare && !unequal)
		write(s, dst, result);
	lwfp_sgx_set(s->cpu, SGX_GPR_RFLAGS, s->flags);
}

/* Pass the whole register, since the instruction may leave all of it unchanged. */
static void count_bits(struct step *s)
{
	unsigned long flags = lwfp_sgx_get(s->cpu, SGX_GPR_RFLAGS);
	struct lwfp_sgx_operand dst = s->op.dst;
	u64 old = lwfp_sgx_get(s->cpu, dst.nr);

	lwfp_sgx_set(s->cpu, dst.nr,
		     lwfp_alu(s->op.sub, dst.size, old, read(s, s->op.src), &flags));
	lwfp_sgx_set(s->cpu, SGX_GPR_RFLAGS, flags);
}

static void wide_multiply(struct step *s)
{
	unsigned long flags = lwfp_sgx_get(s->cpu, SGX_GPR_RFLAGS);
	unsigned int size = s->op.dst.size;
	u64 a = read(s, s->op.dst), b = read(s, s->op.src), high;

	write(s, s->op.dst, lwfp_wide_multiply(s->op.sub, size, a, b, &high, &flags));
	write(s, (struct lwfp_sgx_operand){ AT_GPR, SGX_GPR_RDX, size }, high);
	lwfp_sgx_set(s->cpu, SGX_GPR_RFLAGS, flags);
}

static void load_x87(struct step *s)
{
	struct lwfp_x87_value value = {};
	u16 status;

	if (s->op.src.at == AT_MEMORY)
		lwfp_sgx_load(s->cpu, memory(s, s->op.src.size), &value);
	status = lwfp_x87_convert(s->op.sub, &value);
	lwfp_sgx_push_x87(s->cpu, &value, status);
}

/* Zero-extended, from a register of either kind or from memory. */
static void read_vector(struct step *s, struct lwfp_sgx_operand from, union lwfp_xmm *value)
{
	*value = (union lwfp_xmm){};
	if (from.at == AT_MEMORY) {
		lwfp_sgx_load(s->cpu, memory(s, from.size), value);
	} else if (from.at == AT_XMM) {
		lwfp_sgx_get_xmm(s->cpu, from.nr, value);
		memset(value->bytes + from.size, 0, sizeof(*value) - from.size);
	} else {
		value->low = read(s, from);
	}
}

static void move_vector(struct step *s)
{
	struct lwfp_sgx_operand dst = s->op.dst;
	union lwfp_xmm value, old;

	read_vector(s, s->op.src, &value);
	if (s->op.merge) {
		lwfp_sgx_get_xmm(s->cpu, dst.nr, &old);
		memcpy(value.bytes + dst.size, old.bytes + dst.size, sizeof(value) - dst.size);
	}

	if (dst.at == AT_XMM)
		lwfp_sgx_set_xmm(s->cpu, dst.nr, &value);
	else if (dst.at == AT_MEMORY)
		lwfp_sgx_store(s->cpu, memory(s, dst.size), &value);
	else
		write(s, dst, value.low);
}

static void shuffle_vector(struct step *s)
{
	union lwfp_xmm src, lower, result;

	read_vector(s, s->op.src, &src);
	lower = src;
	if (s->op.merge)
		lwfp_sgx_get_xmm(s->cpu, s->op.dst.nr, &lower);
	for (int i = 0; i < ARRAY_SIZE(result.lanes); i++)
		result.lanes[i] = (i < 2 ? &lower : &src)->lanes[s->op.imm >> 2 * i & 3];
	lwfp_sgx_set_xmm(s->cpu, s->op.dst.nr, &result);
}

static void compute_vector(struct step *s)
{
	struct lwfp_sgx_cpu *cpu = s->cpu;
	u32 before = lwfp_sgx_get_mxcsr(cpu), raised;
	/* The enclave chose this value, and must not make the kernel fault. */
	struct lwfp_sse_regs regs = { .mxcsr = (before & MXCSR_MODES) | MXCSR_MASKS };

	read_vector(s, s->op.src, &regs.src);
	if (s->op.dst.at == AT_XMM)
		lwfp_sgx_get_xmm(cpu, s->op.dst.nr, &regs.dst);
	lwfp_sse_run(s->op.sse, &regs);

	/* The enclave has unmasked an exception that this raises, which we cannot deliver. */
	raised = regs.mxcsr & MXCSR_RAISED;
	if (raised & ~FIELD_GET(MXCSR_MASKS, before))
		lwfp_sgx_give_up(cpu);
	if (raised & ~before)
		lwfp_sgx_set_mxcsr(cpu, before | raised);

	if (s->op.sse.result == SSE_TO_XMM)
		lwfp_sgx_set_xmm(cpu, s->op.dst.nr, &regs.dst);
	else if (s->op.sse.result == SSE_TO_GPR)
		write(s, s->op.dst, regs.rax);
	else
		lwfp_sgx_set(cpu, SGX_GPR_RFLAGS, (regs.flags & LWFP_ARITH_FLAGS) |
			     (lwfp_sgx_get(cpu, SGX_GPR_RFLAGS) & ~LWFP_ARITH_FLAGS));
}

/* Load just the registers that arch_lwfp_emulate() will read, and keep what it wrote. */
static void emulate_as_outside(struct step *s)
{
	const struct lwfp_insn *insn = s->insn;
	struct lwfp_sgx_cpu *cpu = s->cpu;
	bool is_move = insn->action == LWFP_EMULATE_MOV32 || insn->action == LWFP_EMULATE_MOV64;
	bool is_loop = insn->action == LWFP_EMULATE_LOOP;

	if (is_move)
		lwfp_sgx_get(cpu, insn->rm.base);
	if (is_loop)
		lwfp_sgx_get(cpu, SGX_GPR_RCX);
	if (is_loop || insn->action == LWFP_EMULATE_JCC)
		lwfp_sgx_get(cpu, SGX_GPR_RFLAGS);

	arch_lwfp_emulate(insn, &cpu->regs, true);

	s->next = cpu->regs.ip;
	if (is_move)
		lwfp_sgx_set(cpu, insn->reg, *lwfp_gpr(&cpu->regs, insn->reg));
	if (is_loop)
		lwfp_sgx_set(cpu, SGX_GPR_RCX, cpu->regs.cx);
}

/* A branch to an address that cannot exist faults before it has done anything. */
static u64 target(struct step *s, u64 addr)
{
	if (!lwfp_is_canonical(addr))
		lwfp_sgx_fault(s->cpu, LWFP_SGX_GP);
	return addr;
}

static void execute(struct step *s)
{
	struct lwfp_sgx_operand dst = s->op.dst, src = s->op.src;
	u64 value;

	switch (s->op.kind) {
	case OP_AS_OUTSIDE:
		emulate_as_outside(s);
		break;
	case OP_NOTHING:
		break;
	case OP_INVALID:
		lwfp_sgx_fault(s->cpu, LWFP_SGX_UD);
		break;
	case OP_FENCE:
		mb();	/* A full barrier does the job of any of the three fences. */
		break;
	case OP_FLAG:
		value = lwfp_sgx_get(s->cpu, SGX_GPR_RFLAGS) & ~s->op.imm;
		lwfp_sgx_set(s->cpu, SGX_GPR_RFLAGS, value | (s->op.sub ? s->op.imm : 0));
		break;
	case OP_MOVE:
		write(s, dst, read(s, src));
		break;
	case OP_MOVE_SIGNED:
		write(s, dst, signed_value(read(s, src), src.size));
		break;
	case OP_SIGN_FILL:
		write(s, dst, (s64)signed_value(read(s, src), src.size) >> 63);
		break;
	case OP_BSWAP:
		write(s, dst, swab64(read(s, dst)) >> (64 - dst.size * BITS_PER_BYTE));
		break;
	case OP_LEA:
		write(s, dst, offset(s));
		break;
	case OP_CMOV:
		value = read(s, src);
		write(s, dst, holds(s) ? value : read(s, dst));
		break;
	case OP_SET:
		write(s, dst, holds(s));
		break;
	case OP_ALU ... OP_CMPXCHG:
		modify(s);
		break;
	case OP_COUNT_BITS:
		count_bits(s);
		break;
	case OP_WIDE_MULTIPLY:
		wide_multiply(s);
		break;
	case OP_PUSH:
		push(s, read(s, src));
		break;
	case OP_POP:
		write(s, dst, pop_from(s, SGX_GPR_RSP, 0));
		break;
	case OP_LEAVE:
		write(s, dst, pop_from(s, SGX_GPR_RBP, 0));
		break;
	case OP_RET:
		s->next = target(s, pop_from(s, SGX_GPR_RSP, s->op.imm));
		break;
	case OP_CALL:
		value = target(s, src.at == AT_NONE ? s->next + s->op.imm : read(s, src));
		push(s, s->next);
		s->next = value;
		break;
	case OP_JMP:
		s->next = target(s, read(s, src));
		break;
	case OP_SSE_MOVE:
		move_vector(s);
		break;
	case OP_SSE:
		compute_vector(s);
		break;
	case OP_SHUFFLE:
		shuffle_vector(s);
		break;
	case OP_X87_LOAD:
		load_x87(s);
		break;
	case OP_X87_CONTROL:
		write(s, dst, lwfp_sgx_get_x87_control(s->cpu));
		break;
	}
}

/**
 * lwfp_sgx_emulate() - carry out the instruction at an enclave thread's ip
 * @cpu:	the thread, which is current
 * @insn:	that instruction
 *
 * Return: zero, or an error with nothing done: -EOPNOTSUPP if we cannot do it,
 * -EFAULT with @cpu->fault set if it faults, -EAGAIN if it must be tried again, or
 * one from debug access.
 */
int lwfp_sgx_emulate(struct lwfp_sgx_cpu *cpu, const struct lwfp_insn *insn)
{
	struct step s = { .cpu = cpu, .insn = insn, .next = cpu->regs.ip + insn->len };

	if (!lwfp_sgx_decode(&s.op, insn))
		return -EOPNOTSUPP;
	/* Read it before any store, so that a failure leaves nothing half done. */
	lwfp_sgx_get(cpu, SGX_GPR_RFLAGS);
	execute(&s);
	lwfp_sgx_set(cpu, SGX_GPR_RIP, s.next);
	/* Our fault set the resume flag, which would hide a hardware breakpoint that follows. */
	lwfp_sgx_set(cpu, SGX_GPR_RFLAGS, lwfp_sgx_get(cpu, SGX_GPR_RFLAGS) & ~X86_EFLAGS_RF);
	lwfp_sgx_commit(cpu);
	return cpu->err;
}

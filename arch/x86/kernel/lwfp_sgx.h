/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the enclave emulator share. */
#ifndef _X86_KERNEL_LWFP_SGX_H
#define _X86_KERNEL_LWFP_SGX_H

#include <linux/signal.h>
#include <asm/lwfp_sgx.h>
#include <asm/trapnr.h>

#include "lwfp_insn.h"

#define LWFP_ARITH_FLAGS	(X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | \
				 X86_EFLAGS_ZF | X86_EFLAGS_SF | X86_EFLAGS_OF)

#define LWFP_SGX_GP	((struct lwfp_sgx_fault){ X86_TRAP_GP, SIGSEGV, SI_KERNEL })
#define LWFP_SGX_UD	((struct lwfp_sgx_fault){ X86_TRAP_UD, SIGILL, ILL_ILLOPN })

/* The first two groups of eight are in the order of their opcode extensions. */
enum lwfp_alu {
	ALU_ADD, ALU_OR, ALU_ADC, ALU_SBB, ALU_AND, ALU_SUB, ALU_XOR, ALU_CMP,
	ALU_ROL, ALU_ROR, ALU_RCL, ALU_RCR, ALU_SHL, ALU_SHR, ALU_SAL, ALU_SAR,
	ALU_INC, ALU_DEC, ALU_NOT, ALU_NEG, ALU_TEST, ALU_IMUL, ALU_BT,
	ALU_BSF, ALU_BSR, ALU_TZCNT, ALU_LZCNT, ALU_POPCNT,
};

union lwfp_xmm {
	u8 bytes[16];
	u32 lanes[4];
	u64 low;
};

/* An x87 register, padded as XSAVE has it. */
struct lwfp_x87_value {
	u8 bytes[16];
};

enum lwfp_x87_load { X87_ZERO, X87_ONE, X87_FLOAT, X87_DOUBLE, X87_EXTENDED };

/* The variant is a comparison's predicate, or else REX.W. */
#define LWFP_SSE_KEY(prefix, opcode, variant)	((prefix) << 16 | (opcode) << 8 | (variant))

/* An SSE operation, which the CPU does for us. */
struct lwfp_sse_op {
	u32 key;
	u8 source_size;		/* zero if it is a general register's */
	enum { SSE_UNKNOWN, SSE_TO_XMM, SSE_TO_GPR, SSE_TO_FLAGS } result;
};

struct lwfp_sse_regs {
	union lwfp_xmm dst, src;
	u32 mxcsr;
	unsigned long rax, flags;	/* results */
};

enum lwfp_sgx_kind {
	OP_AS_OUTSIDE,		/* arch_lwfp_emulate() does it, on registers alone */
	OP_NOTHING,
	OP_INVALID,
	OP_FENCE,
	OP_FLAG,
	OP_MOVE,
	OP_MOVE_SIGNED,
	OP_SIGN_FILL,
	OP_BSWAP,
	OP_LEA,
	OP_CMOV,
	OP_SET,
	OP_ALU,
	OP_IMUL3,
	OP_SHLD,
	OP_SHRD,
	OP_XCHG,
	OP_XADD,
	OP_CMPXCHG,
	OP_COUNT_BITS,
	OP_WIDE_MULTIPLY,
	OP_PUSH,
	OP_POP,
	OP_LEAVE,
	OP_RET,
	OP_CALL,
	OP_JMP,
	OP_SSE_MOVE,
	OP_SSE,
	OP_SHUFFLE,
	OP_X87_LOAD,
	OP_X87_CONTROL,
};

struct lwfp_sgx_operand {
	enum { AT_NONE, AT_GPR, AT_HIGH_BYTE, AT_XMM, AT_MEMORY, AT_IMMEDIATE } at;
	u8 nr;
	u8 size;
};

struct lwfp_sgx_op {
	enum lwfp_sgx_kind kind;
	struct lwfp_sgx_operand dst, src, count;
	s64 imm;
	u8 sub;			/* enum lwfp_alu or lwfp_x87_load, a condition, or "signed" */
	bool locked;
	bool aligned;		/* its memory operand must be */
	bool merge;		/* an SSE move or shuffle that keeps part of dst */
	struct lwfp_sse_op sse;
};

static inline bool lwfp_is_canonical(unsigned long addr)
{
	return __is_canonical_address(addr, __VIRTUAL_MASK_SHIFT + 1);
}

/* lwfp_sgx_decode.c */
bool lwfp_sgx_decode(struct lwfp_sgx_op *op, const struct lwfp_insn *insn);

/* lwfp_sgx_alu.c */
u64 lwfp_alu(enum lwfp_alu op, unsigned int size, u64 a, u64 b, unsigned long *flags);
u64 lwfp_double_shift(bool left, unsigned int size, u64 a, u64 fill, u64 b, unsigned long *flags);
u64 lwfp_wide_multiply(bool is_signed, unsigned int size, u64 low, u64 a, u64 *high,
		       unsigned long *flags);
struct lwfp_sse_op lwfp_sse_find(u32 key);
void lwfp_sse_run(struct lwfp_sse_op op, struct lwfp_sse_regs *regs);
u16 lwfp_x87_convert(enum lwfp_x87_load load, struct lwfp_x87_value *value);

/* lwfp_sgx_state.c. Failures are left in cpu->err. */
u64 lwfp_sgx_get(struct lwfp_sgx_cpu *cpu, enum sgx_gpr nr);
void lwfp_sgx_set(struct lwfp_sgx_cpu *cpu, enum sgx_gpr nr, u64 value);
void lwfp_sgx_commit(struct lwfp_sgx_cpu *cpu);
void lwfp_sgx_get_xmm(struct lwfp_sgx_cpu *cpu, unsigned int nr, union lwfp_xmm *value);
void lwfp_sgx_set_xmm(struct lwfp_sgx_cpu *cpu, unsigned int nr, const union lwfp_xmm *value);
u32 lwfp_sgx_get_mxcsr(struct lwfp_sgx_cpu *cpu);
void lwfp_sgx_set_mxcsr(struct lwfp_sgx_cpu *cpu, u32 value);
u16 lwfp_sgx_get_x87_control(struct lwfp_sgx_cpu *cpu);
void lwfp_sgx_push_x87(struct lwfp_sgx_cpu *cpu, const struct lwfp_x87_value *value, u16 raised);
void lwfp_sgx_give_up(struct lwfp_sgx_cpu *cpu);
void lwfp_sgx_fault(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_fault fault);

/* lwfp_sgx_memory.c. Failures are left in cpu->err. */
struct lwfp_sgx_ref {
	unsigned long addr;
	unsigned int size;
};

typedef u64 lwfp_sgx_update_fn(void *context, u64 old);

void lwfp_sgx_load(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, void *buf);
void lwfp_sgx_store(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, const void *buf);
void lwfp_sgx_update(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, bool atomic,
		     lwfp_sgx_update_fn *fn, void *context);

#endif /* _X86_KERNEL_LWFP_SGX_H */

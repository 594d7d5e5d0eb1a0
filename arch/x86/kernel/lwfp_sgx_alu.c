// SPDX-License-Identifier: GPL-2.0
/*
 * Arithmetic for the enclave emulator. The CPU does it, so that results and
 * flags are its own, the undefined ones included.
 */
#include <asm/fpu/api.h>

#include "lwfp_sgx.h"

/* Further arguments are the instruction's implicit outputs. */
#define RUN(text, ...)								\
	asm("pushfq; andq %[others], (%%rsp); orq %[in], (%%rsp); popfq\n"	\
	    text "\n"								\
	    "pushfq; popq %[out]"						\
	    : [a] "+r" (a), [out] "=r" (out), ##__VA_ARGS__			\
	    : [b] "c" (b), [fill] "r" (fill),					\
	      [in] "r" (*flags & LWFP_ARITH_FLAGS),				\
	      [others] "i" (~LWFP_ARITH_FLAGS)					\
	    : "cc")

#define RUN_WIDE(name, b16, b32, b64, ...) do {					\
	if (size == 2)								\
		RUN(name "w " b16 "%w[a]", ##__VA_ARGS__);			\
	else if (size == 4)							\
		RUN(name "l " b32 "%k[a]", ##__VA_ARGS__);			\
	else									\
		RUN(name "q " b64 "%q[a]", ##__VA_ARGS__);			\
} while (0)

#define RUN_SIZED(name, b8, b16, b32, b64) do {					\
	if (size == 1)								\
		RUN(name "b " b8 "%b[a]");					\
	else									\
		RUN_WIDE(name, b16, b32, b64);					\
} while (0)

#define UNARY(name)	RUN_SIZED(name, "", "", "", "")
#define BINARY(name)	RUN_SIZED(name, "%b[b], ", "%w[b], ", "%k[b], ", "%q[b], ")
#define WIDE(name)	RUN_WIDE(name, "%w[b], ", "%k[b], ", "%q[b], ")
#define SHIFT(name)	RUN_SIZED(name, "%%cl, ", "%%cl, ", "%%cl, ", "%%cl, ")

/* Returns "@a op @b" in its low @size bytes, and updates the arithmetic @flags. */
u64 lwfp_alu(enum lwfp_alu op, unsigned int size, u64 a, u64 b, unsigned long *flags)
{
	unsigned long out = 0, fill = 0;

	switch (op) {
	case ALU_ADD:
		BINARY("add");
		break;
	case ALU_OR:
		BINARY("or");
		break;
	case ALU_ADC:
		BINARY("adc");
		break;
	case ALU_SBB:
		BINARY("sbb");
		break;
	case ALU_AND:
		BINARY("and");
		break;
	case ALU_SUB:
		BINARY("sub");
		break;
	case ALU_XOR:
		BINARY("xor");
		break;
	case ALU_CMP:
		BINARY("cmp");
		break;
	case ALU_TEST:
		BINARY("test");
		break;
	case ALU_ROL:
		SHIFT("rol");
		break;
	case ALU_ROR:
		SHIFT("ror");
		break;
	case ALU_RCL:
		SHIFT("rcl");
		break;
	case ALU_RCR:
		SHIFT("rcr");
		break;
	case ALU_SHL:
	case ALU_SAL:
		SHIFT("shl");
		break;
	case ALU_SHR:
		SHIFT("shr");
		break;
	case ALU_SAR:
		SHIFT("sar");
		break;
	case ALU_INC:
		UNARY("inc");
		break;
	case ALU_DEC:
		UNARY("dec");
		break;
	case ALU_NOT:
		UNARY("not");
		break;
	case ALU_NEG:
		UNARY("neg");
		break;
	case ALU_IMUL:
		WIDE("imul");
		break;
	case ALU_BT:
		WIDE("bt");
		break;
	case ALU_BSF:
		WIDE("bsf");
		break;
	case ALU_BSR:
		WIDE("bsr");
		break;
	case ALU_TZCNT:
		WIDE("tzcnt");
		break;
	case ALU_LZCNT:
		WIDE("lzcnt");
		break;
	case ALU_POPCNT:
		WIDE("popcnt");
		break;
	}
	*flags = (*flags & ~LWFP_ARITH_FLAGS) | (out & LWFP_ARITH_FLAGS);
	return a;
}

/* The same for shld and shrd, which shift @b bits of @fill into @a. */
u64 lwfp_double_shift(bool left, unsigned int size, u64 a, u64 fill, u64 b, unsigned long *flags)
{
	unsigned long out;

	if (left)
		RUN_WIDE("shld", "%%cl, %w[fill], ", "%%cl, %k[fill], ", "%%cl, %q[fill], ");
	else
		RUN_WIDE("shrd", "%%cl, %w[fill], ", "%%cl, %k[fill], ", "%%cl, %q[fill], ");
	*flags = (*flags & ~LWFP_ARITH_FLAGS) | (out & LWFP_ARITH_FLAGS);
	return a;
}

/* The same for mul and imul of @low by @a, with the product's upper half in @high. */
u64 lwfp_wide_multiply(bool is_signed, unsigned int size, u64 low, u64 a, u64 *high,
		       unsigned long *flags)
{
	unsigned long out, b = 0, fill = 0;

	if (is_signed)
		RUN_WIDE("imul", "", "", "", "+a" (low), "=d" (*high));
	else
		RUN_WIDE("mul", "", "", "", "+a" (low), "=d" (*high));
	*flags = (*flags & ~LWFP_ARITH_FLAGS) | (out & LWFP_ARITH_FLAGS);
	return low;
}

/* If @op is this operation, describe it. With @regs, also run it, which needs the FPU. */
#define SSE_OP(text, prefix, opcode, variant, size, kind) do {			\
	if (op->key == LWFP_SSE_KEY(prefix, opcode, variant)) {			\
		*op = (struct lwfp_sse_op){ op->key, size, kind };		\
		if (regs)							\
			asm volatile("ldmxcsr %[csr]\n"				\
				     "movdqu %[d], %%xmm0; movdqu %[s], %%xmm1\n"	\
				     text "\n"					\
				     "movdqu %%xmm0, %[d]; stmxcsr %[csr]\n"	\
				     "pushfq; popq %[f]"			\
				     : [d] "+m" (regs->dst), [csr] "+m" (regs->mxcsr),	\
				       [f] "=r" (regs->flags), "+a" (regs->rax)	\
				     : [s] "m" (regs->src) : "cc");		\
	}									\
} while (0)

#define XMM_OP(name, prefix, opcode, size)					\
	SSE_OP(name " %%xmm1, %%xmm0", prefix, opcode, 0, size, SSE_TO_XMM)

#define MASK_OP(name, prefix, opcode)						\
	SSE_OP(name " %%xmm1, %%eax", prefix, opcode, 0, 16, SSE_TO_GPR)

#define PACKED_OPS(name, opcode) do {						\
	XMM_OP(name "ps", 0x00, opcode, 16);					\
	XMM_OP(name "pd", 0x66, opcode, 16);					\
} while (0)

#define FLOAT_OPS(name, opcode) do {						\
	PACKED_OPS(name, opcode);						\
	XMM_OP(name "ss", 0xf3, opcode, 4);					\
	XMM_OP(name "sd", 0xf2, opcode, 8);					\
} while (0)

#define COMPARE_OPS(name, opcode) do {						\
	SSE_OP(name "ss %%xmm1, %%xmm0", 0x00, opcode, 0, 4, SSE_TO_FLAGS);	\
	SSE_OP(name "sd %%xmm1, %%xmm0", 0x66, opcode, 0, 8, SSE_TO_FLAGS);	\
} while (0)

#define PREDICATE_OPS(name, nr) do {						\
	SSE_OP(name "ps %%xmm1, %%xmm0", 0x00, 0xc2, nr, 16, SSE_TO_XMM);	\
	SSE_OP(name "pd %%xmm1, %%xmm0", 0x66, 0xc2, nr, 16, SSE_TO_XMM);	\
	SSE_OP(name "ss %%xmm1, %%xmm0", 0xf3, 0xc2, nr, 4, SSE_TO_XMM);	\
	SSE_OP(name "sd %%xmm1, %%xmm0", 0xf2, 0xc2, nr, 8, SSE_TO_XMM);	\
} while (0)

#define CONVERT_OPS(type, prefix, size) do {					\
	SSE_OP("cvtsi2" type "l %%eax, %%xmm0", prefix, 0x2a, 0, 0, SSE_TO_XMM);	\
	SSE_OP("cvtsi2" type "q %%rax, %%xmm0", prefix, 0x2a, 1, 0, SSE_TO_XMM);	\
	SSE_OP("cvtt" type "2si %%xmm1, %%eax", prefix, 0x2c, 0, size, SSE_TO_GPR);	\
	SSE_OP("cvtt" type "2si %%xmm1, %%rax", prefix, 0x2c, 1, size, SSE_TO_GPR);	\
} while (0)

static void visit_sse(struct lwfp_sse_op *op, struct lwfp_sse_regs *regs)
{
	PACKED_OPS("unpckl", 0x14);
	PACKED_OPS("unpckh", 0x15);
	PACKED_OPS("and", 0x54);
	PACKED_OPS("andn", 0x55);
	PACKED_OPS("or", 0x56);
	PACKED_OPS("xor", 0x57);
	FLOAT_OPS("sqrt", 0x51);
	FLOAT_OPS("add", 0x58);
	FLOAT_OPS("mul", 0x59);
	FLOAT_OPS("sub", 0x5c);
	FLOAT_OPS("min", 0x5d);
	FLOAT_OPS("div", 0x5e);
	FLOAT_OPS("max", 0x5f);
	COMPARE_OPS("ucomi", 0x2e);
	COMPARE_OPS("comi", 0x2f);
	PREDICATE_OPS("cmpeq", 0);
	PREDICATE_OPS("cmplt", 1);
	PREDICATE_OPS("cmple", 2);
	PREDICATE_OPS("cmpunord", 3);
	PREDICATE_OPS("cmpneq", 4);
	PREDICATE_OPS("cmpnlt", 5);
	PREDICATE_OPS("cmpnle", 6);
	PREDICATE_OPS("cmpord", 7);
	CONVERT_OPS("ss", 0xf3, 4);
	CONVERT_OPS("sd", 0xf2, 8);
	XMM_OP("cvtss2sd", 0xf3, 0x5a, 4);
	XMM_OP("cvtsd2ss", 0xf2, 0x5a, 8);
	XMM_OP("cvtdq2ps", 0x00, 0x5b, 16);
	XMM_OP("cvttps2dq", 0xf3, 0x5b, 16);
	XMM_OP("punpcklbw", 0x66, 0x60, 16);
	XMM_OP("punpcklwd", 0x66, 0x61, 16);
	XMM_OP("punpckldq", 0x66, 0x62, 16);
	XMM_OP("pcmpgtd", 0x66, 0x66, 16);
	XMM_OP("punpcklqdq", 0x66, 0x6c, 16);
	XMM_OP("pcmpeqb", 0x66, 0x74, 16);
	XMM_OP("pcmpeqd", 0x66, 0x76, 16);
	XMM_OP("paddq", 0x66, 0xd4, 16);
	XMM_OP("pand", 0x66, 0xdb, 16);
	XMM_OP("pandn", 0x66, 0xdf, 16);
	XMM_OP("por", 0x66, 0xeb, 16);
	XMM_OP("pxor", 0x66, 0xef, 16);
	XMM_OP("pmuludq", 0x66, 0xf4, 16);
	XMM_OP("psubd", 0x66, 0xfa, 16);
	XMM_OP("psubq", 0x66, 0xfb, 16);
	XMM_OP("paddd", 0x66, 0xfe, 16);
	MASK_OP("movmskps", 0x00, 0x50);
	MASK_OP("movmskpd", 0x66, 0x50);
	MASK_OP("pmovmskb", 0x66, 0xd7);
}

struct lwfp_sse_op lwfp_sse_find(u32 key)
{
	struct lwfp_sse_op op = { key, .result = SSE_UNKNOWN };

	visit_sse(&op, NULL);
	return op;
}

void lwfp_sse_run(struct lwfp_sse_op op, struct lwfp_sse_regs *regs)
{
	regs->rax = regs->src.low;
	kernel_fpu_begin();
	visit_sse(&op, regs);
	kernel_fpu_end();
}

#define X87_STORE	"; fnstsw %1; fstpt %0"

/* Turn the operand in @value into what would be loaded. Returns the status word. */
u16 lwfp_x87_convert(enum lwfp_x87_load load, struct lwfp_x87_value *value)
{
	u16 status = 0;

	kernel_fpu_begin_mask(KFPU_387);
	switch (load) {
	case X87_ZERO:
		asm volatile("fldz" X87_STORE : "+m" (*value), "=m" (status));
		break;
	case X87_ONE:
		asm volatile("fld1" X87_STORE : "+m" (*value), "=m" (status));
		break;
	case X87_FLOAT:
		asm volatile("flds %0" X87_STORE : "+m" (*value), "=m" (status));
		break;
	case X87_DOUBLE:
		asm volatile("fldl %0" X87_STORE : "+m" (*value), "=m" (status));
		break;
	case X87_EXTENDED:
		break;
	}
	kernel_fpu_end();
	return status;
}

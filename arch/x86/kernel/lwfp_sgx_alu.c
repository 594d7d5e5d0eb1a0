// SPDX-License-Identifier: GPL-2.0
/*
 * Arithmetic for the enclave emulator. The CPU does it, so that results and
 * flags are its own, the undefined ones included.
 */
#include <linux/array_size.h>
#include <asm/fpu/api.h>

#include "lwfp_sgx.h"

#define RUN(text)								\
	asm("pushfq; andq %[others], (%%rsp); orq %[in], (%%rsp); popfq\n"	\
	    text "\n"								\
	    "pushfq; popq %[out]"						\
	    : [a] "+r" (a), [out] "=r" (out)					\
	    : [b] "c" (b), [in] "r" (*flags & LWFP_ARITH_FLAGS),		\
	      [others] "i" (~LWFP_ARITH_FLAGS)					\
	    : "cc")

#define RUN_WIDE(name, b16, b32, b64) do {					\
	if (size == 2)								\
		RUN(name "w " b16 "%w[a]");					\
	else if (size == 4)							\
		RUN(name "l " b32 "%k[a]");					\
	else									\
		RUN(name "q " b64 "%q[a]");					\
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
	unsigned long out = 0;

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

/* X(function, instruction, prefix, opcode, source size, variant, result) */
#define XMM_OP(X, name, prefix, opcode, size)					\
	X(name, #name " %%xmm1, %%xmm0", prefix, opcode, size, 0, SSE_TO_XMM)
#define PACKED_OPS(X, name, opcode)						\
	XMM_OP(X, name##ps, 0x00, opcode, 16) XMM_OP(X, name##pd, 0x66, opcode, 16)
#define FLOAT_OPS(X, name, opcode)						\
	PACKED_OPS(X, name, opcode)						\
	XMM_OP(X, name##ss, 0xf3, opcode, 4) XMM_OP(X, name##sd, 0xf2, opcode, 8)
#define COMPARE_OPS(X, name, opcode)						\
	X(name##ss, #name "ss %%xmm1, %%xmm0", 0x00, opcode, 4, 0, SSE_TO_FLAGS) \
	X(name##sd, #name "sd %%xmm1, %%xmm0", 0x66, opcode, 8, 0, SSE_TO_FLAGS)
#define PREDICATE_OP(X, type, prefix, size, nr)					\
	X(cmp##type##nr, "cmp" #type " $" #nr ", %%xmm1, %%xmm0", prefix, 0xc2, size, nr, SSE_TO_XMM)
#define PREDICATE_OPS(X, nr)							\
	PREDICATE_OP(X, ps, 0x00, 16, nr) PREDICATE_OP(X, pd, 0x66, 16, nr)	\
	PREDICATE_OP(X, ss, 0xf3, 4, nr) PREDICATE_OP(X, sd, 0xf2, 8, nr)
#define MASK_OP(X, name, prefix, opcode)					\
	X(name, #name " %%xmm1, %%eax", prefix, opcode, 16, 0, SSE_TO_GPR)
#define CONVERT_OPS(X, type, prefix, size)					\
	X(from_32_##type, "cvtsi2" #type "l %%eax, %%xmm0", prefix, 0x2a, 0, 0, SSE_TO_XMM) \
	X(from_64_##type, "cvtsi2" #type "q %%rax, %%xmm0", prefix, 0x2a, 0, 1, SSE_TO_XMM) \
	X(to_32_##type, "cvtt" #type "2si %%xmm1, %%eax", prefix, 0x2c, size, 0, SSE_TO_GPR) \
	X(to_64_##type, "cvtt" #type "2si %%xmm1, %%rax", prefix, 0x2c, size, 1, SSE_TO_GPR)

#define SSE_OPS(X)								\
	PACKED_OPS(X, unpckl, 0x14) PACKED_OPS(X, unpckh, 0x15)			\
	CONVERT_OPS(X, ss, 0xf3, 4) CONVERT_OPS(X, sd, 0xf2, 8)			\
	COMPARE_OPS(X, ucomi, 0x2e) COMPARE_OPS(X, comi, 0x2f)			\
	FLOAT_OPS(X, sqrt, 0x51)						\
	PACKED_OPS(X, and, 0x54) PACKED_OPS(X, andn, 0x55)			\
	PACKED_OPS(X, or, 0x56) PACKED_OPS(X, xor, 0x57)			\
	FLOAT_OPS(X, add, 0x58) FLOAT_OPS(X, mul, 0x59)				\
	XMM_OP(X, cvtss2sd, 0xf3, 0x5a, 4) XMM_OP(X, cvtsd2ss, 0xf2, 0x5a, 8)	\
	FLOAT_OPS(X, sub, 0x5c) FLOAT_OPS(X, min, 0x5d)				\
	FLOAT_OPS(X, div, 0x5e) FLOAT_OPS(X, max, 0x5f)				\
	XMM_OP(X, punpckldq, 0x66, 0x62, 16) XMM_OP(X, punpcklqdq, 0x66, 0x6c, 16) \
	XMM_OP(X, pcmpeqb, 0x66, 0x74, 16) XMM_OP(X, pcmpeqd, 0x66, 0x76, 16)	\
	XMM_OP(X, paddq, 0x66, 0xd4, 16) XMM_OP(X, pand, 0x66, 0xdb, 16)	\
	XMM_OP(X, por, 0x66, 0xeb, 16) XMM_OP(X, pxor, 0x66, 0xef, 16)		\
	XMM_OP(X, psubd, 0x66, 0xfa, 16) XMM_OP(X, psubq, 0x66, 0xfb, 16)	\
	XMM_OP(X, paddd, 0x66, 0xfe, 16) XMM_OP(X, pmuludq, 0x66, 0xf4, 16)	\
	XMM_OP(X, cvtdq2ps, 0x00, 0x5b, 16) XMM_OP(X, cvttps2dq, 0xf3, 0x5b, 16) \
	XMM_OP(X, punpcklbw, 0x66, 0x60, 16) XMM_OP(X, punpcklwd, 0x66, 0x61, 16) \
	XMM_OP(X, pcmpgtd, 0x66, 0x66, 16) XMM_OP(X, pandn, 0x66, 0xdf, 16)	\
	MASK_OP(X, movmskps, 0x00, 0x50) MASK_OP(X, movmskpd, 0x66, 0x50)	\
	MASK_OP(X, pmovmskb, 0x66, 0xd7)					\
	PREDICATE_OPS(X, 0) PREDICATE_OPS(X, 1) PREDICATE_OPS(X, 2)		\
	PREDICATE_OPS(X, 3) PREDICATE_OPS(X, 4) PREDICATE_OPS(X, 5)		\
	PREDICATE_OPS(X, 6) PREDICATE_OPS(X, 7)

/* Between kernel_fpu_begin() and _end(). Returns %rax or the flags, as is wanted. */
#define DEFINE_RUN(name, text, prefix, opcode, size, variant, result)		\
static unsigned long run_##name(union lwfp_xmm *dst, const union lwfp_xmm *src,	\
				u32 *mxcsr)					\
{										\
	unsigned long rax = src->low, flags;					\
										\
	asm volatile("ldmxcsr %[csr]; movdqu %[d], %%xmm0; movdqu %[s], %%xmm1\n" \
		     text "\n"							\
		     "movdqu %%xmm0, %[d]; stmxcsr %[csr]; pushfq; popq %[f]"	\
		     : [d] "+m" (*dst), [csr] "+m" (*mxcsr), [f] "=r" (flags), "+a" (rax) \
		     : [s] "m" (*src) : "cc");					\
	return (result) == SSE_TO_FLAGS ? flags : rax;				\
}
SSE_OPS(DEFINE_RUN)

#define TABLE_ROW(name, text, prefix, opcode, size, variant, result)		\
	{ prefix, opcode, size, variant, result, run_##name },
static const struct lwfp_sse_op sse_ops[] = { SSE_OPS(TABLE_ROW) };

const struct lwfp_sse_op *lwfp_sse_find(u8 prefix, u8 opcode, u8 variant)
{
	for (const struct lwfp_sse_op *op = sse_ops; op < sse_ops + ARRAY_SIZE(sse_ops); op++) {
		if (op->prefix == prefix && op->opcode == opcode && op->variant == variant)
			return op;
	}
	return NULL;
}

#define X87_LOAD(text)	asm volatile(text "; fnstsw %1; fstpt %0" : "+m" (*value), "=m" (status))

/* Turn the operand in @value into what would be loaded. Returns the status word. */
u16 lwfp_x87_convert(enum lwfp_x87_load load, struct lwfp_x87_value *value)
{
	u16 status = 0;

	kernel_fpu_begin_mask(KFPU_387);
	switch (load) {
	case X87_ZERO:
		X87_LOAD("fldz");
		break;
	case X87_ONE:
		X87_LOAD("fld1");
		break;
	case X87_FLOAT:
		X87_LOAD("flds %0");
		break;
	case X87_DOUBLE:
		X87_LOAD("fldl %0");
		break;
	case X87_EXTENDED:
		break;
	}
	kernel_fpu_end();
	return status;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The XSAVE area of an SSA frame, and the compacted format for an emulator that
 * lacks it. The model runs between user mode and the kernel's handler, so the
 * registers are always the thread's own.
 */

#include <linux/string.h>
#include <asm/asm.h>
#include <asm/fpu/xcr.h>
#include <asm/fpu/xstate.h>
#include <asm/insn-eval.h>
#include <asm/insn.h>

#include "model.h"

/* Together these end well before the GPRSGX of a one-page frame. */
#define MODELLED_XFEATURES	(XFEATURE_MASK_FPSSE | XFEATURE_MASK_YMM | XFEATURE_MASK_AVX512)

#define MXCSR_RESERVED		GENMASK(31, 16)

#define SYNTHETIC_STATE(fcw, fsw, csr) {				\
	.xsave.i387 = { .cwd = (fcw), .swd = (fsw), .mxcsr = (csr) },	\
	.xsave.header.xfeatures = XFEATURE_MASK_FPSSE,			\
}

/* What an exit leaves. After #MF and #XM the kernel must find a cause there. */
static const union fpregs_state after_exit = SYNTHETIC_STATE(0x37f, 0, 0x1fb0);
static const union fpregs_state after_x87_fault = SYNTHETIC_STATE(0x37e, 0x8081, 0x1fb0);
static const union fpregs_state after_simd_fault = SYNTHETIC_STATE(0x37f, 0, 0x1f01);

u64 sgx_model_supported_xfrm(void)
{
	return xgetbv(XCR_XFEATURE_ENABLED_MASK) & MODELLED_XFEATURES;
}

/* It becomes XCR0, so XSETBV must accept it. */
bool sgx_model_valid_xfrm(u64 xfrm)
{
	if (xfrm & ~sgx_model_supported_xfrm())
		return false;

	return xfrm == XFEATURE_MASK_FPSSE || xfrm == (XFEATURE_MASK_FPSSE | XFEATURE_MASK_YMM) ||
	       xfrm == MODELLED_XFEATURES;
}

static bool xrstor(const void *area, u64 xfrm)
{
	bool restored = false;

	asm volatile("1: xrstor64 (%1)\n"
		     "   movb $1, %0\n"
		     "2:\n"
		     _ASM_EXTABLE(1b, 2b)
		     : "+q" (restored)
		     : "r" (area), "a" (lower_32_bits(xfrm)), "d" (upper_32_bits(xfrm))
		     : "memory");
	return restored;
}

static void xsave(struct xregs_state *state, u64 xfrm)
{
	memset(&state->header, 0, sizeof(state->header));
	asm volatile("xsave64 (%0)"
		     : : "r" (state), "a" (lower_32_bits(xfrm)), "d" (upper_32_bits(xfrm))
		     : "memory");
}

/* Saves the enclave's state and leaves the synthetic one for an exit on @vector. */
void sgx_model_save_xstate(void *area, u64 xfrm, int vector)
{
	xsave(area, xfrm);

	if (vector == X86_TRAP_MF)
		xrstor(&after_x87_fault, xfrm);
	else if (vector == X86_TRAP_XF)
		xrstor(&after_simd_fault, xfrm);
	else
		xrstor(&after_exit, xfrm);
}

/* The area can change after these checks; then XRSTOR itself refuses it. */
bool sgx_model_restore_xstate(const void *area, u64 xfrm)
{
	const struct xregs_state *state = area;

	if ((state->header.xfeatures & ~xfrm) || state->header.xcomp_bv ||
	    state->header.reserved[0] || (state->i387.mxcsr & MXCSR_RESERVED))
		return false;

	return xrstor(area, xfrm);
}

/*
 * Every processor with SGX has XSAVEC, and runtimes use it without asking, but QEMU
 * has not. Nor has it AVX-512, and up to AVX the two formats have the same offsets.
 */
#define COMPACTED_XFEATURES	(XFEATURE_MASK_FPSSE | XFEATURE_MASK_YMM)

struct compacted_area {
	struct fxregs_state i387;
	struct xstate_header header;
	struct ymmh_struct ymm;
} __aligned(XSAVE_ALIGNMENT);

#define PART(feature, from, to) \
	{ feature, offsetof(struct compacted_area, from), offsetofend(struct compacted_area, to) }

static const struct { u64 feature; u16 start, end; } parts[] = {
	PART(XFEATURE_MASK_FP, i387.cwd, i387.rdp),
	PART(XFEATURE_MASK_FP, i387.st_space, i387.st_space),
	PART(XFEATURE_MASK_SSE, i387.mxcsr, i387.mxcsr_mask),
	PART(XFEATURE_MASK_SSE, i387.xmm_space, i387.xmm_space),
	PART(XFEATURE_MASK_YMM, ymm, ymm),
};

static DEFINE_PER_CPU_ALIGNED(struct compacted_area, scratch_area);

static bool copy_parts(unsigned long address, void *area, u64 features, bool write,
		       struct sgx_model_event *fault)
{
	for (int i = 0; i < ARRAY_SIZE(parts); i++) {
		if ((features & parts[i].feature) &&
		    !sgx_model_copy(address + parts[i].start, area + parts[i].start,
				    parts[i].end - parts[i].start, write, fault))
			return false;
	}
	return true;
}

static bool xsavec(unsigned long address, u64 wanted, struct sgx_model_event *fault)
{
	struct compacted_area *area = this_cpu_ptr(&scratch_area);

	xsave((void *)area, wanted);
	/* In this format MXCSR is part of the SSE state. */
	if (area->i387.mxcsr != MXCSR_DEFAULT)
		area->header.xfeatures |= wanted & XFEATURE_MASK_SSE;
	area->header.xcomp_bv = wanted | XCOMP_BV_COMPACTED_FORMAT;

	return copy_parts(address, area, area->header.xfeatures, true, fault) &&
	       sgx_model_copy(address + offsetof(struct compacted_area, header), &area->header,
			      offsetofend(struct xstate_header, xcomp_bv), true, fault);
}

/* @fault is the processor's own #GP, which stands if the area is malformed. */
static bool xrstor_compacted(unsigned long address, u64 wanted, struct sgx_model_event *fault)
{
	struct compacted_area *area = this_cpu_ptr(&scratch_area);
	struct xstate_header header;

	if (!sgx_model_copy(address + offsetof(struct compacted_area, header), &header,
			    sizeof(header), false, fault))
		return false;
	header.xcomp_bv ^= XCOMP_BV_COMPACTED_FORMAT;
	if ((header.xcomp_bv & ~sgx_model_current()->xfrm) ||
	    (header.xfeatures & ~header.xcomp_bv) ||
	    memchr_inv(header.reserved, 0, sizeof(header.reserved)))
		return false;

	/* The standard format loads MXCSR for AVX too, so start from the present one. */
	xsave((void *)area, XFEATURE_MASK_SSE);
	if (wanted & XFEATURE_MASK_SSE)
		area->i387.mxcsr = MXCSR_DEFAULT;
	area->header.xfeatures = header.xfeatures & wanted;

	return copy_parts(address, area, area->header.xfeatures, false, fault) &&
	       !(area->i387.mxcsr & MXCSR_RESERVED) && xrstor(area, wanted);
}

/* @event is #UD or #GP, for @insn in an enclave. Returns true if it has now been run. */
bool sgx_model_run_compacted(struct pt_regs *regs, struct insn *insn, struct sgx_model_event *event)
{
	u64 xfrm = sgx_model_current()->xfrm, wanted = xfrm & regs->ax;
	unsigned int form = insn->opcode.bytes[1] << 4 | X86_MODRM_REG(insn->modrm.value);
	bool saves = event->vector == X86_TRAP_UD;
	unsigned long address;

	if (boot_cpu_has(X86_FEATURE_XSAVEC) || (xfrm & ~COMPACTED_XFEATURES) ||
	    insn->opcode.bytes[0] != 0x0f || insn_last_prefix_id(insn) ||
	    X86_MODRM_MOD(insn->modrm.value) == 3 || form != (saves ? 0xc74 : 0xae5))
		return false;

	address = (unsigned long)insn_get_addr_ref(insn, regs);
	sgx_model_raise(event, X86_TRAP_GP);
	if (!IS_ALIGNED(address, XSAVE_ALIGNMENT) ||
	    !(saves ? xsavec(address, wanted, event) : xrstor_compacted(address, wanted, event)))
		return false;

	regs->ip += insn->length;
	return true;
}

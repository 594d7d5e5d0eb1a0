// SPDX-License-Identifier: GPL-2.0
/*
 * The XSAVE area of an SSA frame. The model runs between user mode and the
 * kernel's handler, so the registers are always the thread's own.
 */

#include <linux/string.h>
#include <asm/asm.h>
#include <asm/fpu/xcr.h>
#include <asm/fpu/xstate.h>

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

/* Saves the enclave's state and leaves the synthetic one for an exit on @vector. */
void sgx_model_save_xstate(void *area, u64 xfrm, int vector)
{
	struct xregs_state *state = area;

	memset(&state->header, 0, sizeof(state->header));
	asm volatile("xsave64 (%0)"
		     : : "r" (area), "a" (lower_32_bits(xfrm)), "d" (upper_32_bits(xfrm))
		     : "memory");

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

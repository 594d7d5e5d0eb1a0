/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Offsets and values from the Intel SDM, volume 3D. They are written out here,
 * and shared with neither the kernel nor the loader, so that a layout that is
 * wrong in both still fails.
 */
#ifndef SGX_SDM_H
#define SGX_SDM_H

#define PAGE			4096L

#define LEAF_EENTER		2
#define LEAF_ERESUME		3

#define TCS_FLAGS		8
#define TCS_OSSA		16
#define TCS_CSSA		24
#define TCS_NSSA		28
#define TCS_OENTRY		32
#define TCS_OFSBASE		48
#define TCS_OGSBASE		56
#define TCS_RESERVED		72
#define DBGOPTIN		1

/* GPRSGX ends a frame. It starts RAX RCX RDX RBX RSP RBP RSI RDI R8 ... R15. */
#define GPRSGX_SIZE		184
#define GPR_COUNT		16
#define GPR_RSP			32
#define GPR_RFLAGS		128
#define GPR_RIP			136
#define GPR_URSP		144
#define GPR_URBP		152
#define GPR_EXITINFO		160
#define GPR_FSBASE		168
#define GPR_GSBASE		176

/* EXINFO lies just below GPRSGX. */
#define MISCSELECT_EXINFO	1
#define EXINFO_MADDR		(-16)
#define EXINFO_ERRCD		(-8)

/* The XSAVE area starts a frame. */
#define XSAVE_MXCSR		24
#define XSAVE_XMM0		160
#define XSAVE_XSTATE_BV		512
#define XSAVE_XCOMP_BV		520
#define XSAVE_YMM0_HIGH		576

#define EXITINFO_DE		0x80000300
#define EXITINFO_DB		0x80000301
#define EXITINFO_BP		0x80000603
#define EXITINFO_UD		0x80000306
#define EXITINFO_PF		0x8000030e

#define VECTOR_DE		0
#define VECTOR_UD		6
#define VECTOR_GP		13
#define VECTOR_PF		14

#define PF_ERROR_SGX		0x8000

#define RFLAGS_CF		0x1
#define RFLAGS_ARITHMETIC	0x8d5
#define RFLAGS_TF		0x100
#define RFLAGS_RF		0x10000

#define SIGSTRUCT_SIGNATURE	516
#define SIGSTRUCT_ISVSVN	1026
#define SIGSTRUCT_Q1		1040

#endif

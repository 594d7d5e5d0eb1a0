/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Offsets and values from the Intel SDM, volume 3D. They are written out here,
 * and shared with neither the kernel nor the loader, so that a layout that is
 * wrong in both still fails.
 */
#ifndef SGX_SDM_H
#define SGX_SDM_H

#define PAGE			4096L

#define LEAF_EREPORT		0
#define LEAF_EGETKEY		1
#define LEAF_EENTER		2
#define LEAF_ERESUME		3
#define LEAF_EACCEPT		5
#define LEAF_EMODPE		6
#define LEAF_EACCEPTCOPY	7
#define LEAF_EDECCSSA		9

#define ERROR_INVALID_ATTRIBUTE	2
#define ERROR_MISMATCH		19
#define ERROR_NOT_MODIFIABLE	20
#define ERROR_INVALID_CPUSVN	32
#define ERROR_INVALID_ISVSVN	64
#define ERROR_INVALID_KEYNAME	256

#define INFO_R			0x1
#define INFO_W			0x2
#define INFO_X			0x4
#define INFO_PENDING		0x8
#define INFO_MODIFIED		0x10
#define INFO_PR			0x20
#define INFO_TCS		0x100
#define INFO_REG		0x200
#define INFO_TRIM		0x400

#define TCS_FLAGS		8
#define TCS_OSSA		16
#define TCS_CSSA		24
#define TCS_NSSA		28
#define TCS_OENTRY		32
#define TCS_OFSBASE		48
#define TCS_OGSBASE		56
#define TCS_RESERVED		72
#define DBGOPTIN		1
#define AEXNOTIFY		2

/* GPRSGX ends a frame. It starts RAX RCX RDX RBX RSP RBP RSI RDI R8 ... R15. */
#define GPRSGX_SIZE		184
#define GPR_COUNT		16
#define GPR_RSP			32
#define GPR_RFLAGS		128
#define GPR_RIP			136
#define GPR_URSP		144
#define GPR_URBP		152
#define GPR_EXITINFO		160
#define GPR_AEXNOTIFY		167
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

#define SIGSTRUCT_MODULUS	128
#define SIGSTRUCT_SIGNATURE	516
#define SIGSTRUCT_MRENCLAVE	960
#define SIGSTRUCT_ISVSVN	1026
#define SIGSTRUCT_Q1		1040

#define REPORT_MISCSELECT	16
#define REPORT_ATTRIBUTES	48
#define REPORT_XFRM		56
#define REPORT_MRENCLAVE	64
#define REPORT_MRSIGNER		128
#define REPORT_DATA		320
#define REPORT_KEY_ID		384
#define REPORT_MAC		416
#define REPORT_SIZE		432

#define TARGET_ATTRIBUTES	32
#define TARGET_MISCSELECT	52

#define REQUEST_POLICY		2
#define REQUEST_ISVSVN		4
#define REQUEST_CPUSVN		8
#define REQUEST_KEY_ID		40
#define KEY_PROVISION		1
#define KEY_REPORT		3
#define KEY_SEAL		4
#define POLICY_MRENCLAVE	1
#define POLICY_MRSIGNER		2

#endif

// SPDX-License-Identifier: GPL-2.0
/*
 * The host's accesses to an enclave's pages. The processor sends them to the
 * abort page, where a load gives all ones and a store is dropped. Here they fault
 * on a protection key, so the instruction is emulated, if it is one of the moves
 * that compilers, memcpy() and memset() use. Any other keeps its fault.
 */

#include <asm/insn-eval.h>
#include <asm/insn.h>

#include "model.h"

#define OPCODE_MOVS	0xa4
#define OPCODE_STOS	0xaa
#define VEX_MAP_0F	1

static void load_ones(struct pt_regs *regs, struct insn *insn, unsigned long ones, int size)
{
	unsigned int number = X86_MODRM_REG(insn->modrm.value);
	unsigned long *reg = insn_get_modrm_reg_ptr(insn, regs);

	/* AH, CH, DH and BH */
	if (size == 1 && number >= 4 && !insn->rex_prefix.nbytes)
		*(unsigned long *)((void *)regs + pt_regs_offset(regs, number - 4)) |= 0xff00;
	else
		insn_assign_reg(reg, ones, size);
}

/* One element of MOVS or STOS. Returns true after the last. */
static bool move_string(struct pt_regs *regs, struct insn *insn, struct sgx_model_event *event)
{
	long size = insn->opcode.bytes[0] & 1 ? insn->opnd_bytes : 1;
	long step = regs->flags & X86_EFLAGS_DF ? -size : size;
	bool copies = (insn->opcode.bytes[0] & ~1) == OPCODE_MOVS;
	u64 ones = U64_MAX;

	if (copies && !sgx_model_maps_epc(regs->di, true) &&
	    !sgx_model_copy(regs->di, &ones, size, true, event))
		return false;

	regs->si += copies ? step : 0;
	regs->di += step;
	sgx_model_raise(event, SGX_MODEL_NO_EVENT);
	return !insn_has_rep_prefix(insn) || !--regs->cx;
}

#define SET_VECTOR(n)								\
	case n:									\
		if (!vex)							\
			asm volatile("pcmpeqd %xmm" #n ", %xmm" #n);		\
		else if (!wide)							\
			asm volatile("vpcmpeqd %xmm0, %xmm0, %xmm" #n);		\
		else								\
			asm volatile("vpcmpeqd %ymm0, %ymm0, %ymm" #n);		\
		break

/* The vector registers are the thread's own here, as xstate.c says. */
static void set_vector(unsigned int number, bool vex, bool wide)
{
	switch (number) {
	SET_VECTOR(0); SET_VECTOR(1); SET_VECTOR(2); SET_VECTOR(3);
	SET_VECTOR(4); SET_VECTOR(5); SET_VECTOR(6); SET_VECTOR(7);
	SET_VECTOR(8); SET_VECTOR(9); SET_VECTOR(10); SET_VECTOR(11);
	SET_VECTOR(12); SET_VECTOR(13); SET_VECTOR(14); SET_VECTOR(15);
	}
}

/* A move of a whole XMM or YMM register. */
static bool move_vector(struct insn *insn)
{
	unsigned int number = X86_MODRM_REG(insn->modrm.value);
	bool vex = insn_is_avx_or_xop(insn), wide = false;
	u8 prefix = insn_last_prefix_id(insn);
	u8 opcode = insn->opcode.bytes[!vex];

	if (vex) {
		if (insn_is_evex(insn) || insn_vex_m_bits(insn) != VEX_MAP_0F)
			return false;
		number += X86_VEX_R(insn->vex_prefix.bytes[1]) ? 0 : 8;
		wide = X86_VEX_L(insn->vex_prefix.bytes[insn->vex_prefix.nbytes - 1]);
	} else {
		if (insn->opcode.bytes[0] != 0x0f)
			return false;
		number += X86_REX_R(insn->rex_prefix.value) ? 8 : 0;
	}

	switch (opcode) {
	case 0x10:	/* MOVUPS, MOVUPD */
	case 0x28:	/* MOVAPS, MOVAPD */
		if (prefix > INAT_PFX_OPNDSZ)
			return false;
		break;
	case 0x6f:	/* MOVDQA, MOVDQU */
		if (!prefix)
			return false;
		break;
	case 0x11:	/* Their stores, and those that bypass the cache */
	case 0x29:
	case 0x2b:
	case 0x7f:
	case 0xe7:
		return true;
	default:
		return false;
	}

	set_vector(number, vex, wide);
	return true;
}

/* @event is such a fault. Returns true if the instruction has been completed. */
bool sgx_model_abort_access(struct pt_regs *regs, struct sgx_model_event *event)
{
	u8 code[MAX_INSN_SIZE];
	struct insn insn;
	int size;
	bool vex;

	if (!sgx_model_fetch(regs->ip, &insn, code) || insn.addr_bytes != sizeof(long))
		return false;

	vex = insn_is_avx_or_xop(&insn);
	switch (vex ? INSN_MMIO_DECODE_FAILED : insn_decode_mmio(&insn, &size)) {
	case INSN_MMIO_WRITE:
	case INSN_MMIO_WRITE_IMM:
		break;
	case INSN_MMIO_READ:
		load_ones(regs, &insn, ULONG_MAX, size);
		break;
	case INSN_MMIO_READ_ZERO_EXTEND:
		load_ones(regs, &insn, size == 1 ? U8_MAX : U16_MAX, insn.opnd_bytes);
		break;
	case INSN_MMIO_READ_SIGN_EXTEND:
		load_ones(regs, &insn, ULONG_MAX, insn.opnd_bytes);
		break;
	case INSN_MMIO_MOVS:
		if (!move_string(regs, &insn, event))
			return false;
		break;
	default:
		if (!vex && (insn.opcode.bytes[0] & ~1) == OPCODE_STOS ?
		    !move_string(regs, &insn, event) : !move_vector(&insn))
			return false;
	}

	regs->ip += insn.length;
	return true;
}

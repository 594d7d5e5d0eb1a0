// SPDX-License-Identifier: GPL-2.0
/*
 * Decide how an instruction is carried out once a breakpoint has displaced it.
 *
 * Relative branches and calls depend on their own address, so they are always
 * emulated. So are the instructions that most functions start with, which saves
 * their sites a slot. Anything else runs in a slot, on the CPU itself.
 */
#include <linux/errno.h>
#include <linux/string.h>

#include "lwfp_insn.h"

#define OPCODE_0F(byte)		(0x0f00 | (byte))

bool lwfp_has_prefix(const struct insn *insn, u8 prefix)
{
	return memchr(insn->kaddr, prefix, insn->prefixes.nbytes);
}

u8 lwfp_decode_reg(const struct insn *insn)
{
	return X86_MODRM_REG(insn->modrm.bytes[0]) +
	       (X86_REX_R(insn->rex_prefix.bytes[0]) ? 8 : 0);
}

/* The register in the low bits of the opcode's last byte. */
u8 lwfp_decode_opcode_reg(const struct insn *insn)
{
	return (insn->opcode.bytes[insn->opcode.nbytes - 1] & 7) +
	       (X86_REX_B(insn->rex_prefix.bytes[0]) ? 8 : 0);
}

static void decode_rm(struct lwfp_insn *out, struct insn *insn)
{
	u8 modrm = insn->modrm.bytes[0], sib = insn->sib.bytes[0];
	u8 rex = insn->rex_prefix.bytes[0];
	u8 high_base = X86_REX_B(rex) ? 8 : 0;
	struct lwfp_operand *rm = &out->rm;

	rm->base = X86_MODRM_RM(modrm) + high_base;
	if (X86_MODRM_MOD(modrm) == 3)
		return;

	rm->in_memory = true;
	rm->disp = insn->displacement.value;
	if (insn_rip_relative(insn)) {
		rm->base = LWFP_REG_IP;
		out->disp_at = insn_offset_displacement(insn);
	} else if (insn->sib.nbytes) {
		u8 index = X86_SIB_INDEX(sib) + (X86_REX_X(rex) ? 8 : 0);

		if (index != 4)
			rm->index = index;
		rm->shift = X86_SIB_SCALE(sib);
		rm->base = X86_SIB_BASE(sib) + high_base;
		if (X86_SIB_BASE(sib) == 5 && X86_MODRM_MOD(modrm) == 0)
			rm->base = LWFP_REG_NONE;
	}
}

/* Vendors disagree about 16-bit branches; REX.W overrides the prefix on all. */
static bool is_plain_branch(const struct insn *insn)
{
	return (!lwfp_has_prefix(insn, 0x66) || X86_REX_W(insn->rex_prefix.bytes[0])) &&
	       !lwfp_has_prefix(insn, 0xf0);
}

static int decode_branch(struct lwfp_insn *out, struct insn *insn, u8 action, u8 cc)
{
	if (!is_plain_branch(insn))
		return -EOPNOTSUPP;

	out->action = action;
	out->reg = cc;
	out->rm.base = LWFP_REG_IP;
	out->rm.disp = insn->immediate.value;
	if (action == LWFP_EMULATE_CALL)
		out->disp_at = insn_offset_immediate(insn);
	return 0;
}

static int decode_group5(struct lwfp_insn *out, struct insn *insn)
{
	switch (X86_MODRM_REG(insn->modrm.bytes[0])) {
	case 2:
		out->action = LWFP_EMULATE_CALL_INDIRECT;
		fallthrough;
	case 4:		/* jmp */
		return is_plain_branch(insn) ? 0 : -EOPNOTSUPP;
	case 3:		/* far call */
	case 5:		/* far jmp */
		return -EOPNOTSUPP;
	}
	return 0;
}

static void decode_mov(struct lwfp_insn *out, struct insn *insn, bool to_rm)
{
	if (insn->prefixes.nbytes || out->rm.in_memory)
		return;

	out->action = insn->opnd_bytes == 8 ? LWFP_EMULATE_MOV64 : LWFP_EMULATE_MOV32;
	out->reg = lwfp_decode_reg(insn);
	if (to_rm)
		swap(out->reg, out->rm.base);
}

/* The decoder accepts the opcodes that 64-bit mode has lost. */
static bool is_legacy_only(const struct insn *insn)
{
	static const u8 opcodes[] = {
		0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f, 0x37,
		0x3f, 0x60, 0x61, 0x82, 0x9a, 0xce, 0xd4, 0xd6, 0xea,
	};

	return !insn->vex_prefix.nbytes && insn->rex_prefix.nbytes < 2 &&
	       memchr(opcodes, insn->opcode.bytes[0], sizeof(opcodes));
}

/*
 * The decoder takes an opcode that it does not know to have no operands, and a
 * prefix after REX for an opcode. The CPU may see a longer one, and overrun a slot.
 */
static bool has_doubtful_length(struct insn *insn)
{
	insn_attr_t attr = inat_get_opcode_attribute(insn->opcode.bytes[0]);

	if (insn_is_avx_or_xop(insn) || insn_is_rex2(insn))
		return false;
	if (insn->opcode.nbytes == 1) {
		/* AMD's XOP prefix looks like a pop. */
		if (insn->opcode.bytes[0] == 0x8f)
			return X86_MODRM_REG(insn->modrm.bytes[0]);
		return attr & INAT_PFX_MASK;
	}

	switch (insn->opcode.bytes[1]) {
	case 0x05 ... 0x09:
	case 0x0b:
	case 0x0e:
	case 0x30 ... 0x37:
	case 0x77:
	case 0x80 ... 0x8f:
	case 0xa0 ... 0xa2:
	case 0xa8 ... 0xaa:
	case 0xc8 ... 0xcf:
		return false;
	case 0x78:	/* AMD's extrq and insertq, with two immediates */
		return true;
	}
	return !insn->modrm.nbytes;
}

static int choose_action(struct lwfp_insn *out, struct insn *insn)
{
	unsigned int opcode = insn->opcode.bytes[0];
	u8 modrm = insn->modrm.bytes[0];
	bool locked = lwfp_has_prefix(insn, 0xf0);

	/* AMD has dropped XOP, and no slot has been tried with it. */
	if (insn_is_avx_or_xop(insn))
		return insn_is_xop(insn) ? -EILSEQ : 0;
	/* APX's registers are not in pt_regs, and its jmpabs is new. */
	if (insn_is_rex2(insn))
		return -EOPNOTSUPP;
	if (insn_masking_exception(insn))
		return -EOPNOTSUPP;
	if (opcode == 0x0f)
		opcode = OPCODE_0F(insn->opcode.bytes[1]);

	switch (opcode) {
	case 0x50 ... 0x57:
		if (!insn->prefixes.nbytes) {
			out->action = LWFP_EMULATE_PUSH;
			out->reg = lwfp_decode_opcode_reg(insn);
		}
		return 0;
	case 0x89:
	case 0x8b:
		decode_mov(out, insn, opcode == 0x89);
		return 0;
	case 0x90:	/* unless it is xchg with %r8, or pause */
		if (!locked && !lwfp_decode_opcode_reg(insn) && !lwfp_has_prefix(insn, 0xf3))
			out->action = LWFP_EMULATE_NOP;
		return 0;
	case OPCODE_0F(0x1e):	/* endbr64: Linux has no IBT in user mode */
		if (!locked && modrm == 0xfa)
			out->action = LWFP_EMULATE_NOP;
		return 0;
	case OPCODE_0F(0x1f):
		if (!locked)
			out->action = LWFP_EMULATE_NOP;
		return 0;
	case 0x70 ... 0x7f:
	case OPCODE_0F(0x80) ... OPCODE_0F(0x8f):
		return decode_branch(out, insn, LWFP_EMULATE_JCC, opcode & 0xf);
	case 0xe0 ... 0xe3:
		return decode_branch(out, insn, LWFP_EMULATE_LOOP, opcode & 3);
	case 0xe8:
		return decode_branch(out, insn, LWFP_EMULATE_CALL, 0);
	case 0xe9:
	case 0xeb:
		return decode_branch(out, insn, LWFP_EMULATE_JMP, 0);
	case 0xc2 ... 0xc3:	/* ret */
		return is_plain_branch(insn) ? 0 : -EOPNOTSUPP;
	case 0xff:
		return decode_group5(out, insn);
	case OPCODE_0F(0x05):
		/* A restart steps back two bytes, so no prefix may come first. */
		out->action = LWFP_RUN_SYSCALL;
		return insn->length == 2 ? 0 : -EOPNOTSUPP;
	case 0xc7:		/* xbegin has a relative abort address */
		return modrm == 0xf8 ? -EOPNOTSUPP : 0;
	case OPCODE_0F(0x01):	/* enclu hands its own address to the enclave */
		return modrm == 0xd7 ? -EOPNOTSUPP : 0;
	case 0xca ... 0xcd:	/* far ret, int3, int n */
	case 0xcf:		/* iret */
	case 0xf1:		/* int1 */
	case OPCODE_0F(0x34):	/* sysenter */
		return -EOPNOTSUPP;
	}
	return 0;
}

/**
 * arch_lwfp_decode() - decode one 64-bit instruction
 * @out:	the result
 * @code:	its bytes, without any breakpoint of ours
 * @avail:	how many could be read, at most LWFP_MAX_INSN
 *
 * Return: zero, -EFAULT if it runs past @avail, -EILSEQ or -EOPNOTSUPP.
 */
int arch_lwfp_decode(struct lwfp_insn *out, const u8 *code, int avail)
{
	struct insn insn;

	*out = (struct lwfp_insn){ .rm.index = LWFP_REG_NONE };
	memcpy(out->code, code, avail);

	if (insn_decode(&insn, out->code, LWFP_MAX_INSN, INSN_MODE_64) < 0 ||
	    is_legacy_only(&insn) || has_doubtful_length(&insn))
		return -EILSEQ;
	if (insn.length > avail)
		return -EFAULT;
	/* A hypervisor's escape sequence starts with ud2. */
	if (insn.emulate_prefix_size)
		return -EOPNOTSUPP;

	out->len = insn.length;
	out->opcode_end = insn_offset_modrm(&insn);
	out->rm.addr32 = insn.addr_bytes == 4;
	out->rm.fs = lwfp_has_prefix(&insn, 0x64);
	out->rm.gs = lwfp_has_prefix(&insn, 0x65);
	if (insn.modrm.nbytes)
		decode_rm(out, &insn);
	return choose_action(out, &insn);
}

void arch_lwfp_decode_marker(struct lwfp_insn *out)
{
	*out = (struct lwfp_insn){
		.code = { LWFP_BREAKPOINT },
		.len = 1,
		.action = LWFP_EMULATE_NOP,
	};
}

static bool ends_flow(const struct insn *insn)
{
	if (insn->vex_prefix.nbytes)
		return false;
	switch (insn->opcode.bytes[0]) {
	case 0xc2 ... 0xc3:	/* ret */
	case 0xe9:		/* jmp */
	case 0xeb:
		return true;
	case 0xff:
		return X86_MODRM_REG(insn->modrm.bytes[0]) == 4;
	}
	return false;
}

/* A bit for each byte of a displacement from %rip, which moving the code changes. */
static unsigned int relocated_bytes(struct insn *insn)
{
	const u8 *opcode = insn->opcode.bytes;

	if (insn_rip_relative(insn))
		return 0xf << insn_offset_displacement(insn);
	if (!insn->vex_prefix.nbytes && (opcode[0] == 0xe8 || opcode[0] == 0xe9 ||
					 (opcode[0] == 0x0f && (opcode[1] & 0xf0) == 0x80)))
		return 0xf << insn_offset_immediate(insn);
	return 0;
}

/**
 * arch_lwfp_match() - compare code that starts with a breakpoint with a probe's
 * @original:	LWFP_MAX_INSN bytes from the probe on, without any breakpoint
 * @copy:	as many from the unknown breakpoint on
 * @match:	the result
 *
 * Return: false if @copy is not the same code. It may have further breakpoints.
 */
bool arch_lwfp_match(const u8 *original, const u8 *copy, struct lwfp_match *match)
{
	struct insn insn;

	*match = (struct lwfp_match){};
	for (int at = 0; at < LWFP_MAX_INSN && !match->ends; at += insn.length) {
		unsigned int skipped;

		/* Filler says nothing, and neither does an instruction that is cut off. */
		if ((at && (!original[at] || original[at] == LWFP_BREAKPOINT)) ||
		    insn_decode(&insn, original + at, LWFP_MAX_INSN - at, INSN_MODE_64) < 0)
			break;

		skipped = relocated_bytes(&insn);
		if (copy[at] == LWFP_BREAKPOINT) {
			match->breakpoints |= BIT(at);
			skipped |= 1;
		}
		for (int i = 0; i < insn.length; i++) {
			if (skipped & BIT(i))
				continue;
			if (copy[at + i] != original[at + i])
				return false;
			match->bytes++;
		}
		if (!at)
			match->first_len = insn.length;
		match->ends = ends_flow(&insn);
	}
	return match->breakpoints & 1;
}

// SPDX-License-Identifier: GPL-2.0
/* Generates instructions from the opcode maps, with no help from the kernel's decoder. */
#include "compare.h"

/*
 * What follows each opcode:
 *
 *   .  nothing		m  ModRM	 B  ModRM, imm8		Z  ModRM, imm16 or imm32
 *   b  imm8		z  imm16 or 32	 v  imm16, 32 or 64	a  an address
 *   w  imm16		j  rel8		 J  rel32		g  ModRM, and for test an immediate
 *   L  as m, and may be locked		 r  ModRM, with no memory operand
 *   -  left out: prefixes, what enters the kernel, is refused, or differs from run to
 *      run, and what would change the test's own segments, flags or keys
 */
static const char one_byte_map[16][17] = {
	"LLmmbz--LLmmbz--", "LLmmbz--LLmmbz--", "LLmmbz--LLmmbz--", "LLmmbz--mmmmbz--",
	"----------------", "................", "---m----zZbB----", "jjjjjjjjjjjjjjjj",
	"BZ-BmmLLmmmmmm-m", "..........-..-..", "aaaa....bz......", "bbbbbbbbvvvvvvvv",
	"BBw.--BZ-.------", "mmmm---.mmmmmmmm", "jjjj----JJ-j----", "-----.gg......mm",
};

static const char two_byte_map[16][17] = {
	"-----------.-m--", "mmmmmmmmm-----mm", "--------mmmmmmmm", "----------------",
	"mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "BBBBmmm.----mmmm",
	"JJJJJJJJJJJJJJJJ", "mmmmmmmmmmmmmmmm", "---rBm-----rBm-m", "LL-r--mmm-Brmmmm",
	"LLBmBBB-........", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmm-",
};

/* Those that the kernel emulates in a process come up more often. */
static const __u8 favourites[] = { 0x50, 0x54, 0x55, 0x89, 0x89, 0x8b, 0x8b, 0x90, 0xe8, 0xff };

enum map { ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, REX = 0x40 };
enum { VEX_66 = 1, VEX_L = 4 };
enum { RBX = 3, RSP, RBP, RSI };

struct form {
	enum map map;
	__u8 opcode;
	char operands;
	bool vex, memory, narrow;
	int rex, reg;
};

static char operands_of(enum map map, __u8 opcode)
{
	if (map <= MAP_0F)
		return (map ? two_byte_map : one_byte_map)[opcode >> 4][opcode & 15];
	/* Above these are privileged instructions and those for shadow stacks. */
	if (map == MAP_0F38)
		return opcode < 0x80 || (opcode >= 0x96 && opcode <= 0xbf) ||
		       (opcode >= 0xdb && opcode <= 0xf3) ? 'm' : '-';
	return opcode < 0x64 ? 'B' : '-';
}

static bool is(const struct form *form, enum map map, __u8 opcode)
{
	return form->map == map && form->opcode == opcode;
}

static bool is_branch(const struct form *form)
{
	return strchr("jJw", form->operands) || is(form, ONE_BYTE, 0xc3) ||
	       (is(form, ONE_BYTE, 0xff) && (form->reg == 2 || form->reg == 4));
}

/* Opcodes that ModRM's reg field or a prefix turns into something that is left out. */
static bool is_left_out(const struct form *form)
{
	/* vpermilps exists only with VEX, and crashes QEMU 7.2 without. */
	if (form->map != ONE_BYTE)
		return is(form, MAP_0F38, 0x0c) && !form->vex;
	switch (form->opcode) {
	case 0x8f:	/* XOP */
	case 0xc6:	/* transactions */
	case 0xc7:
		return form->reg;
	case 0xd9:	/* They store the address of the last x87 instruction. */
	case 0xdd:
		return form->memory && form->reg == 6;
	case 0xff:	/* Far branches; and QEMU takes a call to a wild address too late. */
		return form->reg == 3 || form->reg == 5 || (form->reg == 2 && form->memory);
	}
	return false;
}

static struct form choose_form(void)
{
	struct form form;

	do {
		form = (struct form){ one_in(2) ? ONE_BYTE : one_in(3) ? 2 + below(2) : MAP_0F };
		form.opcode = below(256);
		if (!form.map && one_in(4))
			form.opcode = favourites[below(sizeof(favourites))];
		form.operands = operands_of(form.map, form.opcode);
		form.vex = form.map && strchr("mB", form.operands) && one_in(3);
		form.memory = strchr("mBZgL", form.operands) && one_in(2);
		form.reg = below(8);
		form.rex = one_in(3) && !form.vex ? 0 : REX | below(16);
		/* VEX has fewer opcodes, and the others' operands are anybody's guess. */
		if (form.vex && form.map == MAP_0F &&
		    (form.opcode < 0x10 || (form.opcode >= 0x18 && form.opcode < 0x20) ||
		     (form.opcode >= 0x40 && form.opcode < 0x50) ||
		     (form.opcode >= 0x80 && form.opcode < 0xc2)))
			form.operands = '-';
	} while (form.operands == '-' || is_left_out(&form));

	if (form.memory || (is(&form, ONE_BYTE, 0xff) && form.reg == 2))
		form.rex &= ~(REX_B | REX_X);
	form.narrow = !form.vex && !is_branch(&form) && one_in(form.map ? 2 : 6);
	return form;
}

/* VEX's L and pp. QEMU 7.2 itself crashes on these opcodes if either is not what they take. */
static int vex_length_and_prefix(const struct form *form)
{
	if (is(form, MAP_0F, 0xc4) || is(form, MAP_0F38, 0x0c) ||
	    is(form, MAP_0F3A, 0x0a) || is(form, MAP_0F3A, 0x0b))
		return VEX_66;
	return below(2) * VEX_L | (one_in(2) ? VEX_66 : below(4));
}

static __u8 *put_opcode(__u8 *at, const struct form *form)
{
	/* Bases are zero in these segments. */
	if (one_in(16))
		*at++ = "\x26\x2e\x36\x3e"[below(4)];
	if (form->vex) {
		*at++ = 0xc4;
		*at++ = (~form->rex & 7) << 5 | form->map;
		*at++ = (form->rex & REX_W) << 4 | (one_in(2) ? 15 : below(16)) << 3 |
			vex_length_and_prefix(form);
	} else {
		if (!form->memory && !strchr(".a", form->operands) && one_in(12))
			*at++ = 0x67;
		if (form->narrow)
			*at++ = 0x66;
		if (form->operands == 'L' && form->memory && one_in(2))
			*at++ = 0xf0;
		else if (one_in(form->map ? 4 : 12))
			*at++ = 0xf2 + below(2);
		if (form->rex)
			*at++ = form->rex;
		if (form->map)
			*at++ = 0x0f;
		if (form->map > MAP_0F)
			*at++ = form->map == MAP_0F38 ? 0x38 : 0x3a;
	}
	*at++ = form->opcode;
	return at;
}

static __u8 *put_number(__u8 *at, __u64 value, int size)
{
	return mempcpy(at, &value, size);
}

/* A displacement from rip is left at *@relative, to be lessened by the length. */
static __u8 *put_modrm(__u8 *at, const struct form *form, long data_distance, __u8 **relative)
{
	int base = one_in(3) ? RSP : one_in(2) ? RBX : RSI, wide = one_in(4);
	bool any_alignment = !form->map && form->operands != 'L';
	long displacement = any_alignment ? below(112) - 64 : 16 * below(7) - 64;

	if (!form->memory) {
		*at++ = 0xc0 | form->reg << 3 | (is_branch(form) ? base : below(8));
		return at;
	}
	/* QEMU forgets the immediate of shld and shrd in the length that it adds to rip. */
	if (one_in(3) && !is(form, MAP_0F, 0xa4) && !is(form, MAP_0F, 0xac)) {
		*at++ = form->reg << 3 | RBP;
		*relative = at;
		return put_number(at, data_distance + displacement, 4);
	}
	*at++ = 0x40 << wide | form->reg << 3 | base;
	if (base == RSP)
		*at++ = below(4) << 6 | RSP << 3 | (one_in(2) ? RSP : RBX);
	return put_number(at, displacement, wide ? 4 : 1);
}

/* Never back to the site, or to the instruction before it. */
static long branch_distance(void)
{
	return one_in(2) ? below(128) : -32 - below(96);
}

static __u8 *put_immediate(__u8 *at, const struct form *form)
{
	int full = form->rex & REX_W ? 8 : form->narrow ? 2 : 4;

	switch (form->operands) {
	case 'g':
		return put_number(at, random_operand(),
				  form->reg > 1 ? 0 : form->opcode & 1 ? MIN(full, 4) : 1);
	case 'b':
	case 'B':
		return put_number(at, random_operand(), 1);
	case 'w':
		return put_number(at, random_operand(), 2);
	case 'z':
	case 'Z':
		return put_number(at, random_operand(), MIN(full, 4));
	case 'v':
		return put_number(at, random_operand(), full);
	case 'a':
		return put_number(at, below(PAGE), 8);
	case 'j':
		return put_number(at, branch_distance(), 1);
	case 'J':
		return put_number(at, branch_distance(), 4);
	}
	return at;
}

struct snippet random_form(__u8 *bytes, long data_distance)
{
	struct form form = choose_form();
	__u8 *end = put_opcode(bytes, &form), *relative = NULL;
	__s32 displacement;

	if (strchr("mBZgLr", form.operands))
		end = put_modrm(end, &form, data_distance, &relative);
	end = put_immediate(end, &form);
	if (relative) {
		memcpy(&displacement, relative, sizeof(displacement));
		put_number(relative, displacement - (end - bytes), sizeof(displacement));
	}
	return (struct snippet){ bytes, end - bytes, 0, "generated" };
}

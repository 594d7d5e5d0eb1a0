// SPDX-License-Identifier: GPL-2.0
/* The enclave emulator against the CPU. trial.h describes the state at the start. */
#include "../lwfp/lib/harness.h"

#include "trial.h"

#define ROUNDS		2
#define GENERATED_FORMS	1000
#define AHEAD		SITE " + 60"
#define FAR_BEHIND	SITE " - 200"
#define NONCANONICAL	"0x8000000000000000"
#define TARGET_IN(reg)	"lea " reg ", [rip + " AHEAD "];"
#define ALIGNMENT_CHECK	"pushfq; or dword ptr [rsp], 0x40000; popfq"

#define TRY(...)		EXPECT_TRUE(same_in_enclave((struct enclave_trial){ __VA_ARGS__ }))
#define AFTER(before, insn, ...) TRY(SNIPPET(before, insn, ""), __VA_ARGS__)
#define SAME(insn, ...)		AFTER("", insn, __VA_ARGS__)
#define FAULTS(name, before, insn) AFTER(before, insn, .vector = VECTOR_##name, .runs = 1)

TEST(entries_and_exits)
{
	SAME("nop");
	SAME("endbr64");
	SAME("nop word ptr [rax + rax + 0x100]");
	SAME("pause");
	SAME("push rbp");
	SAME("push rsp");
	SAME("push qword ptr [rsp]");
	SAME("pop r15");
	SAME("pop rsp");
	SAME("mov rbp, rsp");
	SAME("sub rsp, 0x1008");
	SAME("lock or qword ptr [rsp], 0");
	SAME("mfence");
	SAME("cld");
	SAME("stc");
	SAME("clc");
	SAME("prefetcht0 [rax]");
	AFTER("mov rbp, rbx", "leave");
	AFTER(TARGET_IN("rax") "push rax", "ret");
	AFTER(TARGET_IN("rax") "push rax", "rep ret");
	AFTER(TARGET_IN("rax") "push rax", "ret 0x7ff8");
}

TEST(branches)
{
	SAME("jmp " AHEAD);
	SAME("jmp " FAR_BEHIND);
	SAME("jle " AHEAD, .runs = 8);
	SAME("jnb " FAR_BEHIND, .runs = 8);
	SAME("loop " AHEAD);
	SAME("call " FAR_BEHIND);
	AFTER(TARGET_IN("r11"), "notrack jmp r11");
	AFTER(TARGET_IN("rax") "mov [rbx], rax", "jmp [rbx]");
	AFTER(TARGET_IN("rax") "mov [rsi], rax", "call [rsi]");
	AFTER(TARGET_IN("rax") "mov [rsp - 8], rax", "call [rsp - 8]");
}

TEST(operands_of_every_kind)
{
	SAME("mov rax, [rip + " AHEAD "]");
	SAME("lea r9, [rip + " AHEAD "]");
	SAME("lea eax, [ecx + edx * 4 + 1]");
	SAME("mov rax, fs:[0]");
	SAME("add ecx, gs:[0]");
	TRY(SNIPPET("", "mov fs:[0x101], ax", "mov rcx, fs:[0x100]"));
	AFTER("mov rsp, rsi", "push rax");
	AFTER("mov rsp, rsi", "call " AHEAD);
	SAME("mov rax, [rbx + 124]");
	SAME("movups xmm1, [rsi + 120]");
	SAME("xchg ah, [rbx + 7]");
	SAME("xadd ecx, ecx");
	AFTER("mov rax, [rbx]", "lock cmpxchg [rbx], rcx");
	AFTER("mov ax, [rsi]", "lock cmpxchg [rsi], cx");
	AFTER("xor ecx, ecx", "bsf eax, ecx");
	AFTER("xor ecx, ecx", "shl eax, cl");
}

TEST(x87)
{
	SAME("fldz");
	AFTER("fldpi; fldl2e", "fld1");
	SAME("fld dword ptr [rbx]", .runs = 6);
	SAME("fld qword ptr [rsi]", .runs = 6);
	SAME("fld tbyte ptr [rsp + 8]");
	AFTER("mov word ptr [rbx], 0xf7f; fldcw [rbx]", "fnstcw [rsp - 10]");
}

TEST(faults_in_the_enclave)
{
	FAULTS(PF, "mov al, [rbx + 128]", "mov [rbx + 136], rax");
	FAULTS(PF, "mov al, [rbx + 128]", "lock inc dword ptr [rbx + 128]");
	FAULTS(PF, "mov al, [rbx + 128]", "mov [rbx + 124], rax");
	FAULTS(PF, "", "mov rax, [rbx + 0x1088]");
	FAULTS(PF, "", "addsd xmm0, [rbx + 0x107c]");
	FAULTS(PF, "", "fld tbyte ptr [rbx + 0x1088]");
	FAULTS(PF, "lea rsp, [rbx + 0x1090]", "push rbp");
	FAULTS(PF, "lea rsp, [rbx + 0x1090]", "ret");
	FAULTS(PF, "lea rsp, [rbx + 0x1090]", "call " AHEAD);
	/* The TCS, and the gap below the stack */
	FAULTS(PF, "", "mov rax, fs:[0x1008]");
	FAULTS(PF, "", "mov fs:[0x1008], rax");
	FAULTS(PF, "", "mov fs:[-0x10008], rax");
	FAULTS(GP, "", "movaps xmm0, [rbx + 8]");
	FAULTS(UD, "", "ud2");
}

TEST(faults_in_the_host)
{
	FAULTS(PF, "", "mov [rsi + 136], eax");
	FAULTS(PF, "mov al, [rsi + 128]", "mov [rsi + 136], eax");
	FAULTS(PF, "", "lock xadd [rsi + 128], eax");
	FAULTS(PF, "", "mov [rsi + 124], rax");
	FAULTS(PF, "", "mov rax, [rsi + 0x107c]");
	FAULTS(PF, "", "cmp byte ptr [rsi + 0x1085], 0");
	FAULTS(PF, "xor eax, eax", "mov rax, [rax + 8]");
	FAULTS(GP, "movabs rax, " NONCANONICAL, "mov rax, [rax]");
}

TEST(states_that_only_the_cpu_can_run)
{
	AFTER(ALIGNMENT_CHECK, "mov eax, [rbx + 1]", .ends_site = true, .may_fault = true);
	AFTER("mov dword ptr [rbx], 0x1d80; ldmxcsr [rbx]; xorps xmm1, xmm1; cvtsi2ss xmm0, rbx",
	      "divss xmm0, xmm1", .ends_site = true, .may_fault = true);
	AFTER(".rept 8; fldz; .endr", "fld1", .ends_site = true);
	SAME("lock inc qword ptr [rsi - 4]", .ends_site = true, .may_fault = true);
}

enum trait {
	MODRM = 1, IMM8 = 2, IMM32 = 4, IMM_FULL = 8,
	/* These imply MODRM. */
	MEMORY = 0x10, REGISTER = 0x20, ATOMIC = 0x40,
	NO_16_BIT = 0x80, NO_REX_W = 0x100, PREDICATE = 0x200,
	/* QEMU lets some misaligned SSE operands pass, so it is no reference for them. */
	ALIGNED = 0x400,
};

#define SSE	(MODRM | NO_16_BIT | NO_REX_W | ALIGNED)
#define SHIFTED	(FLAG_AF | FLAG_OF)
#define SCALED	(FLAG_SF | FLAG_ZF | FLAG_AF | FLAG_PF)

/* A form stands for each of its opcodes, after each of its prefixes. */
static const struct form {
	/* 'n' is for none, and a leading 0x0f applies to all the opcodes. */
	const char *prefixes, *opcodes;
	int traits;
	/* A bit for each value that ModRM's reg field may have, if not any. */
	int extensions;
	long undefined;
} forms[] = {
	{ "n", "\x01\x08\x09\x10\x11\x18\x19\x20\x21\x28\x29\x30\x31\x86\x87", ATOMIC },
	{ "n", "\x02\x03\x0b\x12\x13\x1b\x23\x2a\x2b\x33\x38\x39\x3a\x3b", MODRM },
	{ "n", "\x63\x84\x85\x88\x89\x8a\x8b\x88\x89\x8a\x8b", MODRM },
	{ "n", "\x8d\x8d", MEMORY },
	{ "n", "\x04\x1c\x3c\xa8\xb0\xb4\xb7", IMM8 },
	{ "n", "\x05\x15\x25\x3d\xa9", IMM32 },
	{ "n", "\xb8\xbb\xbf", IMM_FULL },
	{ "n", "\x90\x91\x97\x98\x98\x99\x99" },
	{ "n", "\x50\x53\x57\x58\x5d", NO_16_BIT },
	{ "n", "\x68", IMM32 | NO_16_BIT },
	{ "n", "\x6a", IMM8 | NO_16_BIT },
	{ "n", "\x69", MODRM | IMM32, 0, SCALED },
	{ "n", "\x6b", MODRM | IMM8, 0, SCALED },
	{ "nnn", "\x80\x83", MODRM | IMM8 },
	{ "nnn", "\x81", MODRM | IMM32 },
	{ "nnnn", "\xc0\xc1", MODRM | IMM8, 0, SHIFTED },
	{ "nn", "\xd0\xd1", MODRM, 0, FLAG_AF },
	{ "nn", "\xd2\xd3", MODRM, 0, SHIFTED },
	{ "n", "\xc6\xf6", MODRM | IMM8, 0x01 },
	{ "n", "\xc7\xf7", MODRM | IMM32, 0x01 },
	{ "nn", "\xf6\xf7", ATOMIC, 0x0c },
	{ "nnnnnn", "\xf7", MODRM, 0x30 },
	{ "nn", "\xfe\xff", ATOMIC, 0x03 },
	{ "n", "\x0f\x40\x43\x44\x47\x48\x4a\x4d\x4f\x91\x92\x95\x96\x99\x9b\x9c\x9e", MODRM },
	{ "n", "\x0f\xb6\xb7\xbe\xbf", MODRM },
	{ "nn", "\x0f\xaf", MODRM, 0, SCALED },
	{ "nn", "\x0f\xb0\xb1\xc0\xc1", ATOMIC },
	{ "nn", "\x0f\xa4\xac", MODRM | IMM8 | NO_16_BIT, 0, SHIFTED },
	{ "nn", "\x0f\xa5\xad", MODRM | NO_16_BIT, 0, SHIFTED },
	{ "n", "\x0f\xa3", REGISTER },
	{ "n", "\x0f\xba", MODRM | IMM8, 0x10 },
	{ "n\xf3", "\x0f\xbc\xbd", MODRM },
	{ "\xf3", "\x0f\xb8", MODRM },
	{ "n", "\x0f\xc8\xcd", NO_16_BIT },
	{ "n\x66\xf2\xf3", "\x0f\x10\x11", SSE & ~ALIGNED },
	{ "n\x66\xf2\xf3", "\x0f\x51\x58\x59\x5c\x5d\x5e\x5f", SSE },
	{ "n\x66\xf2\xf3", "\x0f\xc2\xc2\xc2", SSE | IMM8 | PREDICATE },
	{ "n\x66", "\x0f\x14\x15\x28\x29\x2e\x2f\x54\x55\x56\x57", SSE },
	{ "n\x66", "\x0f\x50", SSE | REGISTER },
	{ "\x66", "\x0f\xd7", SSE | REGISTER },
	{ "n\xf3", "\x0f\x5b", SSE },
	{ "\xf2\xf3", "\x0f\x5a", SSE },
	{ "\xf2\xf3", "\x0f\x2a\x2c\x2a\x2c", MODRM | NO_16_BIT },
	{ "\x66\x66", "\x0f\x6e\x7e", MODRM | NO_16_BIT },
	{ "\xf3", "\x0f\x6f\x7e\x7f", SSE & ~ALIGNED },
	{ "\x66", "\x0f\x60\x61\x62\x66\x6c\x6f\x74\x76\x7f\xd4\xd6\xdb\xdf\xeb\xef", SSE },
	{ "\x66", "\x0f\xf4\xfa\xfb\xfe", SSE },
	{ "\x66", "\x0f\x70", SSE | IMM8 },
	{ "n", "\x0f\xc6", SSE | IMM8 },
};

#define REX	0x40
#define REX_W	8
#define REX_X	2
#define REX_B	1

static __u8 *emit(__u8 *end, const __u8 *bytes, size_t size)
{
	return mempcpy(end, bytes, size);
}

#define EMIT(end, ...)	emit(end, (__u8[]){ __VA_ARGS__ }, sizeof((__u8[]){ __VA_ARGS__ }))

/* Makes ModRM and what follows it, and the code that aims the operand at a window. */
static __u8 *random_memory(__u8 **setup, __u8 *end, int rex, int reg, bool aligned)
{
	int base = below(8) + (rex & REX_B ? 8 : 0);
	int index = below(8) + (rex & REX_X ? 8 : 0);
	int window = one_in(3) ? 6 : 3, displacement = below(128) - 64;

	if (index == base)
		index ^= 1;
	*setup = EMIT(*setup, REX | REX_W | base >> 3, 0x89, 0xc0 | window << 3 | base % 8);
	if (base % 8 == 4 || one_in(2)) {
		if (index != 4)
			*setup = EMIT(*setup, REX | index >> 3, 0xb8 + index % 8,
				      !aligned, 0, 0, 0);
		end = EMIT(end, 0x44 | reg << 3, below(4) << 6 | index % 8 << 3 | base % 8);
	} else {
		end = EMIT(end, 0x40 | reg << 3 | base % 8);
	}
	return EMIT(end, aligned ? displacement & -16 : displacement);
}

static struct snippet random_instance(__u8 *bytes, const struct form *form, __u8 prefix,
				      __u8 opcode)
{
	int traits = form->traits, reg;
	bool has_modrm = traits & (MODRM | MEMORY | REGISTER | ATOMIC);
	bool memory = has_modrm && !(traits & REGISTER) && ((traits & MEMORY) || one_in(2));
	bool narrow = !(traits & NO_16_BIT) && one_in(5);
	int rex = one_in(4) ? 0 : REX + below(traits & NO_REX_W ? 8 : 16);
	int width = rex & REX_W ? 8 : narrow ? 2 : 4;
	__u64 immediate = random_operand() & (traits & PREDICATE ? 7 : ~0ULL);
	__u8 insn[16], *end = insn, *site = bytes;

	do {
		reg = below(8);
	} while (form->extensions && !(form->extensions >> reg & 1));

	if (memory && (traits & ATOMIC) && one_in(2))
		end = EMIT(end, 0xf0);
	if (narrow)
		end = EMIT(end, 0x66);
	if (prefix != 'n')
		end = EMIT(end, prefix);
	if (rex)
		end = EMIT(end, rex);
	end = form->opcodes[0] == 0x0f ? EMIT(end, 0x0f, opcode) : EMIT(end, opcode);
	if (memory)
		end = random_memory(&site, end, rex, reg,
				    (traits & (ATOMIC | ALIGNED)) || one_in(2));
	else if (has_modrm)
		end = EMIT(end, 0xc0 | reg << 3 | below(8));

	if (traits & (IMM8 | IMM32 | IMM_FULL))
		end = mempcpy(end, &immediate,
			      traits & IMM8 ? 1 : (traits & IMM32) && width == 8 ? 4 : width);
	return (struct snippet){ bytes, emit(site, insn, end - insn) - bytes, site - bytes,
				 "random" };
}

static void try_form(struct __test_metadata *_metadata, const struct form *form)
{
	const char *opcodes = form->opcodes + (form->opcodes[0] == 0x0f);
	__u8 bytes[32];

	for (const char *prefix = form->prefixes; *prefix; prefix++)
		for (const char *opcode = opcodes; *opcode; opcode++)
			TRY(random_instance(bytes, form, *prefix, *opcode), .runs = 1,
			    .undefined = form->undefined);
}

TEST(random_instances_of_every_form)
{
	for (long left = scaled(ROUNDS); left; left--)
		for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
			try_form(_metadata, &forms[i]);
}

/* Whatever the emulator takes, of instructions that were not chosen to suit it. */
TEST(generated_forms)
{
	for (long left = scaled(GENERATED_FORMS); left; left--) {
		__u8 bytes[MAX_FORM];

		TRY(random_form(bytes, WINDOW_DISTANCE), .runs = 1, .may_fault = true,
		    .may_be_refused = true);
	}
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* A probed instruction does what it does on the bare CPU, faults included. */
#include "compare.h"
#include "harness.h"

#define TRY(...) do {							\
	bool same = same_with_probe((struct trial){ __VA_ARGS__ });	\
									\
	EXPECT_TRUE(same);						\
} while (0)
#define AFTER(setup, insn) TRY(SNIPPET(setup, insn, ""))
#define SAME(insn) TRY(ASM(insn))
#define FAULTS(number, setup, insn) TRY(SNIPPET(setup, insn, ""), .signal = (number))

#define AHEAD		SITE " + 0x40"
#define FAR_AHEAD	SITE " + 0x400"
#define BEHIND		SITE " - 0x60"
#define TARGET_IN(reg)	"lea " reg ", [rip + " FAR_AHEAD "];"
#define NONCANONICAL	"0x8000000000000000"
#define BND		".byte 0xf2;"	/* newer assemblers lack this prefix */

#define GENERATED_FORMS	1000

TEST(nops)
{
	SAME("nop");
	SAME("xchg ax, ax");
	SAME("nop dword ptr [rax]");
	SAME("nop dword ptr [rax + rax + 0x100]");
	SAME("nop dword ptr " GUARD);
	SAME(".byte 0x66, 0x66, 0x66, 0x66, 0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0");
	SAME("endbr64");
	SAME("pause");
	SAME("prefetcht0 " GUARD);
	/* With REX.B, the opcode of nop is an exchange with r8. */
	SAME(".byte 0x41, 0x90");
	SAME(".byte 0x49, 0x90");
	SAME(".byte 0x87, 0xc0");
}

TEST(moves)
{
	SAME("mov rbp, rsp");
	SAME("mov rsp, rbp");
	SAME("mov eax, eax");
	SAME("mov r15d, ecx");
	SAME("mov ax, r9w");
	SAME("mov ah, cl");
	SAME("mov sil, cl");
	SAME("mov eax, -1");
	SAME("mov rax, -1");
	SAME("mov cx, 0x1234");
	SAME("movabs r11, 0x1122334455667788");
	SAME("mov rax, [rbx + 8]");
	SAME("mov [rsp - 8], rdi");
	SAME("mov rax, fs:0");
	SAME("movzx eax, byte ptr [rsi]");
	SAME("movsxd rax, ecx");
	SAME("cmovl rax, rcx");
	SAME("lea eax, [rcx + rdx * 8 - 1]");
	SAME("lea rax, [ecx + edx]");
}

TEST(arithmetic)
{
	SAME("sub rsp, 8");
	SAME("sub rsp, -128");
	SAME("sub rsp, 0x1000");
	SAME("sub esp, 8");
	SAME("add rsp, 0x18");
	SAME("and rsp, -32");
	SAME("xor eax, eax");
	SAME("test rcx, rcx");
	SAME("cmp rsp, [rbx]");
	SAME("adc rax, rcx");
	SAME("inc r8d");
	SAME("shl rax, cl");
	SAME("mul rcx");
	SAME("stc");
	SAME("std");
	SAME("lahf");
}

TEST(stack)
{
	SAME("push rbp");
	SAME("push r15");
	SAME("push rsp");
	SAME("push bp");
	SAME("push -1");
	SAME("push -0x12345678");
	SAME("push qword ptr [rsp + 8]");
	SAME("pushfq");
	SAME("pop rbx");
	SAME("pop rsp");
	SAME("pop qword ptr [rsp + 8]");
	SAME("enter 32, 0");
	AFTER("lea rbp, [rsp + 64]", "leave");
	AFTER("push 0x8d7", "popfq");
	AFTER("sub rsp, 0x7fc", "push rax");
}

TEST(rip_relative)
{
	SAME("mov rax, " DATA);
	SAME("mov " DATA ", r12");
	SAME("lea rsi, " DATA);
	SAME("lea esi, " DATA);
	SAME("lea rax, [rip + 0x7fffff00]");
	SAME("lea rax, [rip - 0x7fffff00]");
	SAME("lea rax, [eip + 0x40]");
	SAME("cmp byte ptr " DATA ", 0x5a");
	SAME("mov word ptr " DATA ", 0x1234");
	SAME("mov qword ptr " DATA ", -2");
	SAME("test dword ptr " DATA ", 0x80008000");
	SAME("imul rdi, " DATA ", 0x12345");
	SAME("shld " DATA ", rsi, 5");
	SAME("mul qword ptr " DATA);
	SAME("push qword ptr " DATA);
	SAME("pop qword ptr " DATA);
	/* REX.B does not make r13 the base. */
	SAME(".byte 0x49, 0x8b, 0x05; .long 0x2000");
}

TEST(locked)
{
	SAME("lock inc qword ptr [rbx]");
	SAME("lock xadd " DATA ", rax");
	SAME("lock or dword ptr " DATA ", 0x100");
	SAME("lock add dword ptr [rsp - 0x40], 0");
	SAME("lock cmpxchg16b " DATA);
	SAME("xchg [rbx], rcx");
	SAME("mfence");
	AFTER("mov rax, [rbx]", "lock cmpxchg [rbx], rcx");
}

TEST(strings)
{
	AFTER("mov ecx, 100", "rep movsb");
	AFTER("mov ecx, 0", "rep movsb");
	AFTER("mov ecx, 20; std", "rep stosq");
	AFTER("mov ecx, 300", "repne scasb");
	AFTER("mov ecx, 300", "repe cmpsb");
	SAME("lodsq");
}

TEST(sse_and_x87)
{
	SAME("pxor xmm0, xmm9");
	SAME("movaps xmm1, " DATA);
	SAME("movups [rsp - 24], xmm15");
	SAME("addsd xmm2, " DATA);
	SAME("pshufd xmm3, " DATA ", 0x1b");
	SAME("ucomisd xmm0, xmm1");
	SAME("movq rax, xmm4");
	SAME("pshufb xmm5, " DATA);
	SAME("palignr xmm6, " DATA ", 3");
	SAME("crc32 eax, byte ptr " DATA);
	SAME("fld qword ptr " DATA);
}

TEST(avx)
{
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
		SKIP(return, "the CPU has no AVX2 or no BMI2");
	SAME("vzeroupper");
	SAME("vpxor ymm0, ymm1, ymm2");
	SAME("vmovdqa ymm9, " DATA);
	SAME("vmovdqu " DATA ", ymm3");
	SAME("vpaddd ymm10, ymm11, " DATA);
	SAME("vpermq ymm4, " DATA ", 0x4e");
	SAME("vpbroadcastb ymm5, byte ptr " DATA);
	SAME("vpblendvb ymm1, ymm2, " DATA ", ymm7");
	SAME("andn rsi, rdi, " DATA);
	SAME("mulx rax, rsi, " DATA);
	SAME("rorx rcx, " DATA ", 7");
}

TEST(avx512)
{
	if (!__builtin_cpu_supports("avx512f"))
		SKIP(return, "the CPU has no AVX-512");
	SAME("vpaddd zmm1, zmm2, " DATA);
	SAME("vpternlogd zmm1, zmm2, " DATA ", 0x96");
}

TEST(conditional_jumps)
{
	const int runs = MIN(scaled(ALL_FLAGS), ALL_FLAGS);

	for (int condition = 0; condition < 16; condition++) {
		const __u8 near[] = { 0x0f, 0x80 + condition, 0x00, 0xfe, 0xff, 0xff };
		const __u8 brief[] = { 0x70 + condition, 0x40 };

		TRY({ brief, sizeof(brief), 0, "short jcc" }, .runs = runs);
		TRY({ near, sizeof(near), 0, "near jcc" }, .runs = runs);
	}
	AFTER("cmp eax, eax", ".byte 0x3e; je " AHEAD);
	AFTER("cmp eax, eax", BND "jne " AHEAD);
}

TEST(loops)
{
	AFTER("mov ecx, 2", "loop " BEHIND);
	AFTER("mov ecx, 1", "loop " BEHIND);
	AFTER("mov ecx, 0", "loop " AHEAD);
	AFTER("movabs rcx, 0x100000001", "loop " AHEAD);
	AFTER("movabs rcx, 0x100000002", "addr32 loop " AHEAD);
	AFTER("mov ecx, 1", "addr32 loop " AHEAD);
	AFTER("mov ecx, 2; cmp eax, eax", "loope " AHEAD);
	AFTER("mov ecx, 2; test rsp, rsp", "loope " AHEAD);
	AFTER("mov ecx, 2; cmp eax, eax", "loopne " AHEAD);
	AFTER("mov ecx, 2; test rsp, rsp", "loopne " AHEAD);
	AFTER("mov ecx, 0", "jrcxz " AHEAD);
	AFTER("movabs rcx, 0x100000000", "jrcxz " AHEAD);
	AFTER("movabs rcx, 0x100000000", "jecxz " AHEAD);
}

TEST(jumps)
{
	SAME("jmp " AHEAD);
	SAME("jmp " BEHIND);
	SAME("jmp " FAR_AHEAD);
	SAME(BND "jmp " FAR_AHEAD);
	AFTER(TARGET_IN("r11"), "jmp r11");
	AFTER(TARGET_IN("rax"), "notrack jmp rax");
	AFTER(TARGET_IN("rax") "mov " DATA ", rax", "jmp " DATA);
	AFTER(TARGET_IN("rax") "mov ecx, 3; mov [rbx + 24], rax", "jmp [rbx + rcx * 8]");
}

TEST(calls)
{
	SAME("call " FAR_AHEAD);
	SAME("call " BEHIND);
	SAME("call " SITE " + 5");
	SAME(BND "call " AHEAD);
	SAME(".byte 0x67; call " AHEAD);
	/* The padding of a general-dynamic TLS call: REX.W outranks the 0x66. */
	SAME(".byte 0x66, 0x66, 0x48; call " AHEAD);
	AFTER(TARGET_IN("rax"), "call rax");
	AFTER(TARGET_IN("r12"), "call r12");
	AFTER(TARGET_IN("rax") "mov " DATA ", rax", "call " DATA);
	AFTER(TARGET_IN("rax") "mov r13, rbx; mov [rbx], rax", "call [r13]");
	AFTER(TARGET_IN("rax") "mov r12d, 2; mov [rbx + 8], rax", "call [rbx + r12 * 8 - 8]");
	AFTER(TARGET_IN("rax") "mov [rsp], rax", "call [rsp]");
	AFTER(TARGET_IN("rax") "mov [rsp - 8], rax", "call [rsp - 8]");
	AFTER(TARGET_IN("rax") "mov [rbx], rax; sub rbx, fs:0", "call fs:[rbx]");
}

TEST(returns)
{
	AFTER(TARGET_IN("rax") "push rax", "ret");
	AFTER(TARGET_IN("rax") "push rax", "rep ret");
	AFTER(TARGET_IN("rax") "push rax", BND "ret");
	AFTER(TARGET_IN("rax") "push rax", "ret 24");
}

/* syscall leaves the address of the next instruction in rcx, and the flags in r11. */
TEST(system_calls)
{
	AFTER("mov eax, 39", "syscall");
	AFTER("mov eax, 9999", "syscall");
}

TEST(across_a_page_boundary)
{
	for (int head = 1; head < 11; head++) {
		TRY(ASM("imul rdi, " DATA ", 0x12345"), .offset = PAGE - head);
		TRY(ASM("movabs rax, 0x1122334455667788"), .offset = PAGE - head);
		TRY(ASM("call " BEHIND), .offset = PAGE - head);
	}
}

TEST(memory_faults)
{
	/* A stack bang, as at the entry of a HotSpot method */
	FAULTS(SIGSEGV, "add rsp, 0x15000", "mov [rsp - 0x14000], eax");
	FAULTS(SIGSEGV, "", "test " GUARD ", eax");
	FAULTS(SIGSEGV, "xor eax, eax", "mov rax, [rax + 8]");
	FAULTS(SIGSEGV, "", "mov byte ptr [rip + " AHEAD "], 0");
	FAULTS(SIGSEGV, "movabs rax, " NONCANONICAL, "mov rax, [rax]");
	FAULTS(SIGSEGV, "", "movaps xmm0, [rbx + 1]");
	FAULTS(SIGSEGV, "mov ecx, 0x4000", "rep stosb");
}

TEST(bad_stack)
{
	FAULTS(SIGSEGV, "lea rsp, " GUARD, "push rbp");
	FAULTS(SIGSEGV, "lea rsp, " GUARD, "pop rbp");
	FAULTS(SIGSEGV, "lea rsp, " GUARD, "call " AHEAD);
	FAULTS(SIGSEGV, "lea rsp, " GUARD, "ret");
	FAULTS(SIGSEGV, "lea rsp, " GUARD ";" TARGET_IN("rax"), "call rax");
	FAULTS(SIGSEGV, "lea rsp, [rip + " AHEAD "]", "push rbp");
	FAULTS(SIGSEGV, "xor esp, esp", "push rbp");
	FAULTS(SIGSEGV, "xor esp, esp", "call " AHEAD);
	/* Half of the word is in the guard page, and the other half must stay as it was. */
	FAULTS(SIGSEGV, "add rsp, 0x804", "push rbp");
}

TEST(bad_targets)
{
	FAULTS(SIGSEGV, "", "call " GUARD);
	FAULTS(SIGSEGV, "", "jmp " GUARD);
	FAULTS(SIGSEGV, "xor eax, eax", "call rax");
	FAULTS(SIGSEGV, "", "call rsp");
	FAULTS(SIGSEGV, "mov rax, -0x10000", "call [rax]");
	FAULTS(SIGSEGV, "mov rax, -0x10000", "jmp rax");
	FAULTS(SIGSEGV, "push -0x10000", "ret");
	FAULTS(SIGSEGV, "movabs rax, " NONCANONICAL, "jmp rax");
	FAULTS(SIGSEGV, "movabs rax, " NONCANONICAL "; push rax", "ret");
}

TEST(other_faults)
{
	FAULTS(SIGILL, "", "ud2");
	FAULTS(SIGFPE, "xor ecx, ecx", "div rcx");
	FAULTS(SIGFPE, "mov dword ptr " DATA ", 0", "idiv dword ptr " DATA);
	FAULTS(SIGSEGV, "", "cli");
}

TEST(lock_prefix_on_an_emulated_form)
{
	FAULTS(SIGILL, "", ".byte 0xf0; add rax, rcx");
}

/* The decoder does not know the length of a few that have a prefix to no purpose. */
TEST(generated_forms)
{
	long forms = scaled(GENERATED_FORMS), refusals = 0;
	__u8 bytes[MAX_FORM];

	for (long i = 0; i < forms; i++)
		TRY(random_form(bytes, 2 * PAGE), .runs = 1, .may_fault = true,
		    .refusals = &refusals);
	TH_LOG("%ld forms, of which %ld were refused although they run", forms, refusals);
	EXPECT_GE(2 + forms / 50, refusals);
}

TEST_HARNESS_MAIN

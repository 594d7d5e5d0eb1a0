// SPDX-License-Identifier: GPL-2.0
/*
 * Calls each function of random_functions.py with random registers and flags, on a stack at a
 * fixed address. For each call it prints whether the function is a plain one, four registers
 * before and after, and a digest of all registers, the flags, the data and the red zone.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define CALLS		4
#define STACK_WORDS	4096
#define RED_ZONE_WORDS	16

/* In the order of EACH_REGISTER. */
enum { AX, BX, CX, DI, R11, FLAGS = 15, XMM0, XMM1, STATE_WORDS };
#define EACH_REGISTER "rax, rbx, rcx, rdi, r11, rdx, rsi, rbp, r8, r9, r10, r12, r13, r14, r15"

extern const struct function {
	void *code;
	long plain;
} functions[];

uint64_t state[STATE_WORDS], words[8], stack[STACK_WORDS], own_stack;
void *callee;
void call_with_state(void);

asm(".pushsection .text\n"
	"call_with_state:\n"
	".irp name, rbx, rbp, r12, r13, r14, r15; push %\\name; .endr\n"
	"mov %rsp, own_stack\n"
	"push state + 120; popf\n"
	"mov $state, %rsp\n"
	".irp name, " EACH_REGISTER "; pop %\\name; .endr\n"
	"movq state + 128, %xmm0; movq state + 136, %xmm1\n"
	"mov $stack + 8 * 4096, %rsp\n"
	"call *callee\n"
	".set offset, 0\n"
	".irp name, " EACH_REGISTER "; mov %\\name, state + offset; .set offset, offset + 8; .endr\n"
	"movq %xmm0, state + 128; movq %xmm1, state + 136\n"
	"mov own_stack, %rsp\n"
	"pushf; pop state + 120\n"
	".irp name, r15, r14, r13, r12, rbp, rbx; pop %\\name; .endr\n"
	"ret\n"
	".popsection");

static uint64_t mix(uint64_t digest, const uint64_t *values, size_t count)
{
	while (count--)
		digest = ((digest ^ digest >> 29) + *values++) * 0x9e3779b97f4a7c15;
	return digest;
}

static void print_registers(void)
{
	for (int index = AX; index <= DI; index++)
		printf(" %" PRIu64, state[index]);
}

static void call_once(const struct function *function)
{
	const uint64_t arithmetic_flags = 0x8d5;
	/* The return address is the last word. */
	uint64_t *red_zone = stack + STACK_WORDS - 1 - RED_ZONE_WORDS;
	static uint64_t seed;

	for (int index = 0; index < STATE_WORDS; index++) {
		seed = mix(seed, &arithmetic_flags, 1);
		state[index] = seed >> 62 ? seed ^ seed >> 32 : seed >> 60;
	}
	state[FLAGS] &= arithmetic_flags;
	state[R11] = 3;
	memset(red_zone, 0x5a, RED_ZONE_WORDS * sizeof(*red_zone));
	callee = function->code;

	printf("%ld", function->plain);
	print_registers();
	call_with_state();
	print_registers();
	state[FLAGS] &= arithmetic_flags;
	printf(" %" PRIu64 "\n",
	       mix(mix(mix(0, state, STATE_WORDS), words, 8), red_zone, RED_ZONE_WORDS));
}

int main(void)
{
	for (const struct function *function = functions; function->code; function++) {
		for (int call = 0; call < CALLS; call++)
			call_once(function);
	}
	return 0;
}

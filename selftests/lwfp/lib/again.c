// SPDX-License-Identifier: GPL-2.0
#include "helpers.h"

#define AGAIN_NAME "lwfp-again"

asm(".pushsection .text; .globl fixed_triple; fixed_triple: imul $3, %rdi, %rax; ret; .popsection");

void run_again(const char *program)
{
	must(!execl(program, AGAIN_NAME, NULL));
	abort();
}

[[gnu::constructor]]
static void take_over_main(int argc, char **argv)
{
	if (strcmp(argv[0], AGAIN_NAME))
		return;
	call_triple(fixed_triple, AGAIN_CALLS);
	_exit(0);
}

// SPDX-License-Identifier: GPL-2.0
/* Calls three functions, and then copies of them that it makes in three ways. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define OPAQUE __attribute__((noipa, no_stack_protector))

typedef long (*function)(long);

static volatile size_t length = 64;

/* As Red Hat's toolchain marks each object. */
asm(".set .annobin_copies.c, only_called\n.set .annobin_copies.c_end, between_labels_end");

OPAQUE long only_called(long value) { return value * value + 3; }
OPAQUE long by_memcpy(long value) { return value * value + 1; }
OPAQUE long by_loads(long value) { return value * value + 2; }

long between_labels(long value);
extern const char between_labels_end[];
asm(".pushsection .text\n"
	".globl between_labels, between_labels_end\n"
	".type between_labels, @function\n"
	"between_labels: lea 4(%rdi), %rax; add %rdi, %rax; add %rdi, %rax; ret\n"
	".size between_labels, . - between_labels\n"
	"between_labels_end:\n"
	".popsection");

OPAQUE static void install(char *to, const char *start, const char *end)
{
	memcpy(to, start, end - start);
}

OPAQUE static long call(long value, function callee)
{
	return callee(value);
}

int main(void)
{
	char *copies = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long sum = by_memcpy(1) + by_loads(2) + between_labels(3) + call(4, only_called);

	if (copies == MAP_FAILED)
		return 1;
	memcpy(copies, (const void *)by_memcpy, length);
	memcpy(copies + 64, (const void *)by_loads, 32);
	install(copies + 128, (const char *)between_labels, between_labels_end);
	for (int index = 0; index < 3; index++)
		sum += call(5, (function)(copies + 64 * index));
	printf("%ld\n", sum);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Generates a function that spins, and whose calls, jumps and operands lead out of it. Lists it in
 * a perf map, and prints the name and the address of each target in order.
 */
#define _GNU_SOURCE
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define SPINS 400000000
/* Offsets in the page. */
#define NEAR 0x100
#define CALLER 0x120
#define CALLEE 0x800
#define UNLISTED 0xc00

static unsigned char *page, *next;

static __attribute__((noipa)) void native(void)
{
}

static void emit(const char *bytes, size_t size)
{
	next = mempcpy(next, bytes, size);
}

static void emit_reference(const char *opcode, size_t size, const char *name, void *target)
{
	int32_t distance;

	emit(opcode, strlen(opcode));
	distance = (unsigned char *)target - next - size;
	emit((char *)&distance, size);
	printf("%s %p\n", name, target);
}

static void emit_spin(void)
{
	emit("\x48\x89\xf9\x48\xff\xc9\x75\xfb", 8); /* mov %rdi, %rcx; 1: dec %rcx; jnz 1b */
}

int main(void)
{
	/* Within reach of this program's own code. */
	void *wanted = (void *)(((uintptr_t)native & -PAGE) + (1 << 30));
	char path[64];
	FILE *map;

	page = mmap(wanted, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0);
	if (page == MAP_FAILED)
		err(1, "mmap");
	memset(page, 0xc3, PAGE); /* ret */
	next = page + CALLEE;
	emit_spin();
	next = page + CALLER;
	emit_spin();
	emit_reference("\xe8", 4, "callee", page + CALLEE);
	emit_reference("\xe8", 4, "callee+0x8", page + CALLEE + 8);
	emit_reference("\xe8", 4, "unlisted", page + UNLISTED);
	emit_reference("\x48\x8d\x05", 4, "near", page + NEAR); /* lea */
	emit("\x50", 1); /* push %rax, which aligns the stack */
	emit_reference("\xe8", 4, "native", native);
	emit("\x58", 1);
	emit_reference("\x0f\x80", 4, "near", page + NEAR); /* jo */
	emit_reference("\xeb", 1, "near", page + NEAR);

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (!map)
		err(1, "%s", path);
	fprintf(map, "%p 1 near\n%p 9 callee\n%p %tx caller\n", page + NEAR, page + CALLEE,
		page + CALLER, next - page - CALLER);
	fclose(map);
	((void (*)(long))(page + CALLER))(SPINS);
	return unlink(path);
}

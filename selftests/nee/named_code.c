// SPDX-License-Identifier: GPL-2.0
/*
 * usage: named_code SPINS NAME...
 *
 * Generates a function for each name in turn, always at the same address, and
 * lists it in a perf map that it deletes on exit. Calls the Nth one 100 * N times.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096

static const unsigned char spin[] = {
	0x55,			/* push %rbp */
	0x48, 0x89, 0xe5,	/* mov %rsp, %rbp */
	0x48, 0xff, 0xcf,	/* 1: dec %rdi */
	0x75, 0xfb,		/* jnz 1b */
	0x5d,			/* pop %rbp */
	0xc3,			/* ret */
};

static void *emit_code(void *page, FILE *map, const char *name)
{
	page = mmap(page, PAGE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (page ? MAP_FIXED : 0), -1, 0);
	if (page == MAP_FAILED)
		err(1, "mmap");
	memcpy(page, spin, sizeof(spin));
	fprintf(map, "%lx %zx %s\n", (unsigned long)page, sizeof(spin), name);
	if (fflush(map) || mprotect(page, PAGE, PROT_READ | PROT_EXEC))
		err(1, "%s", name);
	return page;
}

static __attribute__((noipa, optimize("no-omit-frame-pointer"))) void
call_generated(void (*function)(unsigned long spins), int calls, unsigned long spins)
{
	for (int i = 0; i < calls; i++)
		function(spins);
}

int main(int argc, char **argv)
{
	void *page = NULL;
	char path[64];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (!map)
		err(1, "%s", path);
	for (int i = 2; i < argc; i++) {
		int calls = 100 * (i - 1);

		page = emit_code(page, map, argv[i]);
		call_generated(page, calls, strtoul(argv[1], NULL, 10));
		printf("%s: %d calls\n", argv[i], calls);
	}
	return unlink(path);
}

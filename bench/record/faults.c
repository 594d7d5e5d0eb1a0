// SPDX-License-Identifier: GPL-2.0
/* faults N: takes N page faults, under stacks of 4 to 19 calls, slowly enough to be recorded. */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE		4096
#define LEAST_DEPTH	4
#define DEPTHS		16
#define BURST		100
#define PAUSE_US	5000

static volatile char *page;

static __attribute__((noipa)) void descend(int depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		*page = 1;
}

int main(int argc, char **argv)
{
	long faults = argc == 2 ? atol(argv[1]) : 0;

	if (faults <= 0)
		errx(2, "usage: faults N");
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		err(1, "mmap");

	for (long i = 0; i < faults; i++) {
		descend(LEAST_DEPTH + i % DEPTHS);
		madvise((void *)page, PAGE, MADV_DONTNEED);
		if (i % BURST == 0)
			usleep(PAUSE_US);
	}
	return 0;
}

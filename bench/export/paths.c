// SPDX-License-Identifier: GPL-2.0
/* paths N: takes N page faults, under each of 4,096 different stacks in turn. */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE	4096
#define PATHS	4096

static volatile char *page;

static void left(long path), right(long path);

/* The bits of the path, below its leading one, say which function to call next. */
static inline __attribute__((always_inline)) void go_on(long path)
{
	if (path == 1)
		*page = 1;
	else if (path & 1)
		left(path >> 1);
	else
		right(path >> 1);
}

static __attribute__((noipa)) void left(long path)
{
	go_on(path);
}

static __attribute__((noipa)) void right(long path)
{
	go_on(path);
}

int main(int argc, char **argv)
{
	long faults = argc == 2 ? atol(argv[1]) : 0;

	if (faults <= 0)
		errx(2, "usage: paths N");
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		err(1, "mmap");

	for (long i = 0; i < faults; i++) {
		left(PATHS + i % PATHS);
		madvise((void *)page, PAGE, MADV_DONTNEED);
	}
	return 0;
}

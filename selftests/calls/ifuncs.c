// SPDX-License-Identifier: GPL-2.0
/*
 * Calls IFUNCs of its own, of a library's and of the C library's, 20 times each. With an
 * argument it does so once more for each line of input.
 */
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "tally.h"

long picked(long number);

static volatile long sink, size = 1234;
static char from[2048], to[2048];

static NOINLINE void chosen(void)
{
	sink++;
}

static NOINLINE void passed_over(void)
{
	sink--;
}

static void (*choose(void))(void)
{
	return size ? chosen : passed_over;
}

void own(void) __attribute__((ifunc("choose")));

static NOINLINE pid_t own_parent(void)
{
	return 1;
}

static pid_t (*choose_parent(void))(void)
{
	return size ? getppid : own_parent;
}

pid_t borrowed(void) __attribute__((ifunc("choose_parent")));
void (*volatile indirect)(void) = passed_over;

static void call_all(void)
{
	struct timeval now;

	for (long i = 0; i < 20; i++) {
		own();
		borrowed();
		picked(i);
		/* These are no calls of own(). */
		chosen();
		passed_over();
		indirect();
		memcpy(to, from, size);
		memset(to, 0, size);
		sink += memcmp(to, from, size);
		gettimeofday(&now, NULL);
	}
}

int main(int argc, char **argv)
{
	call_all();
	if (argc == 1)
		return 0;
	setlinebuf(stdout);
	printf("READY %d\n", getpid());
	while (getchar() == '\n') {
		call_all();
		puts("done");
	}
	return 0;
}

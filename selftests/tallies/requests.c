// SPDX-License-Identifier: GPL-2.0
/*
 * requests [ROUTE MS TIMES]...
 *
 * Calls serve(ROUTE, MS) so many times. It sleeps for MS in poll(), unless that is zero.
 * Some routes do more:
 *	fail	leaves serve() by longjmp()
 *	null	is passed as a null pointer
 *	stall	stops the parent process, in place of the calls, until this one ends
 */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static jmp_buf failed;

__attribute__((noipa)) int serve(const char *route, int ms)
{
	if (route && !strcmp(route, "fail"))
		longjmp(failed, 1);
	return ms && syscall(SYS_poll, NULL, 0, ms);
}

static void request(const char *route, int ms)
{
	if (!setjmp(failed))
		serve(route, ms);
}

int main(int argc, char **argv)
{
	int stalled = 0;

	for (int at = 1; at + 2 < argc; at += 3) {
		const char *route = argv[at];

		if (!strcmp(route, "stall"))
			stalled = !kill(getppid(), SIGSTOP);
		for (int left = atoi(argv[at + 2]); left > 0; left--)
			request(strcmp(route, "null") ? route : NULL, atoi(argv[at + 1]));
	}
	return stalled && kill(getppid(), SIGCONT);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Calls work() in children of several kinds. It obeys its arguments or, with none, each line
 * of its input. An order is a word and a number, and its answer is the number of calls made.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLS_EACH 10

static int gate[2];
static int waiting;

__attribute__((noipa)) void work(void)
{
	asm volatile("nop");
}

static int call(int calls)
{
	for (int i = 0; i < calls; i++)
		work();
	return calls;
}

static void collect_all(void)
{
	while (wait(NULL) > 0)
		;
}

static void read_to_end(int fd)
{
	char byte;

	while (read(fd, &byte, 1) > 0)
		;
}

/* Each worker has a child of its own. All of them wait for the order "release". */
static void start_workers(int pairs)
{
	int started[2];

	if (pipe(gate) || pipe(started))
		exit(1);
	for (int i = 0; i < pairs; i++) {
		if (fork())
			continue;
		close(gate[1]);
		if (fork() < 0)
			_exit(1);
		close(started[1]);
		read_to_end(gate[0]);
		call(CALLS_EACH);
		collect_all();
		_exit(0);
	}
	close(started[1]);
	read_to_end(started[0]);
	close(started[0]);
	waiting = 2 * pairs;
}

static int obey(const char *order)
{
	char word[16] = "";
	int number = 0;

	if (sscanf(order, "%15s %d", word, &number) < 1)
		return 0;
	if (!strcmp(word, "call"))
		return call(number);
	if (!strcmp(word, "workers")) {
		start_workers(number);
		return 0;
	}
	if (!strcmp(word, "release")) {
		close(gate[1]);
		collect_all();
		return waiting * CALLS_EACH;
	}
	if (!strcmp(word, "fork")) {
		if (!fork())
			_exit(!call(number));
	} else if (!strcmp(word, "vfork")) {
		if (!vfork())
			_exit(!call(number));
	} else if (!strcmp(word, "daemon")) {
		/* It lasts as long as the input. */
		if (fork())
			return 0;
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		read_to_end(STDIN_FILENO);
		_exit(!call(number));
	} else if (!strcmp(word, "ignore-children")) {
		signal(SIGCHLD, SIG_IGN);
	} else if (!strcmp(word, "undumpable")) {
		prctl(PR_SET_DUMPABLE, 0);
	} else {
		exit(2);
	}
	collect_all();
	return number;
}

int main(int argc, char **argv)
{
	char line[64];

	setlinebuf(stdout);
	for (int i = 1; i < argc; i++)
		printf("family: %d calls\n", obey(argv[i]));
	if (argc > 1)
		return 0;
	printf("READY %d\n", getpid());
	while (fgets(line, sizeof(line), stdin))
		printf("family: %d calls\n", obey(line));
	return 0;
}

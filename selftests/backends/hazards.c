// SPDX-License-Identifier: GPL-2.0
/*
 * Does what uprobes, debug registers and ptrace find hard. It takes orders from its
 * arguments, or else prints READY and takes them from lines of input.
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define VISIBLE	__attribute__((noipa))
#define PAGE	4096

static long calls;
static unsigned char *writable_view;
static int (*running_view)(void);

static VISIBLE void pair(long left, long right)
{
	calls++;
}

static VISIBLE void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	calls++;
}

/* Uprobes refuse a lock prefix. */
void odd_locked(long *counter), odd_plain(long *counter);
asm(".text; .type odd_locked, @function; .type odd_plain, @function\n"
	"odd_locked: lock incq (%rdi); ret; .size odd_locked, . - odd_locked\n"
	"odd_plain: incq (%rdi); ret; .size odd_plain, . - odd_plain");

static void call_pairs(void)
{
	static const long values[] = { 0, 1, -1, 7, 64, 255, -128, 1L << 31, 1L << 63 };

	for (int i = 0; i < 81; i++)
		pair(values[i / 9], values[i % 9]);
}

/* "mov $1, %eax; ret", written through one view of a file and run through another. */
static void map_views(void)
{
	int file = memfd_create("code", 0);

	if (ftruncate(file, PAGE))
		err(1, "memfd");
	writable_view = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	running_view = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	memcpy(writable_view, "\xb8\1\0\0\0\xc3", 6);
}

static void rewrite_and_call(void)
{
	for (int value = 0; value < 10; value++, calls++) {
		writable_view[1] = value;
		if (running_view() != value)
			errx(1, "the views have come apart");
	}
}

static void on_signal(int number)
{
	pair(number, 0);
}

/* Its parent must see the child stop, go on, and die of a signal. */
static void pass_signals(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		signal(SIGUSR1, on_signal);
		raise(SIGUSR1);
		raise(SIGSTOP);
		raise(SIGUSR1);
		raise(SIGTERM);
	}
	if (waitpid(child, &status, WUNTRACED) < 0 || !WIFSTOPPED(status) || kill(child, SIGCONT) ||
	    waitpid(child, &status, 0) < 0 || !WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM)
		errx(1, "the child's signals went astray");
	calls += 2;
}

static void obey(const char *order)
{
	if (!strcmp(order, "pairs")) {
		call_pairs();
	} else if (!strcmp(order, "recurse")) {
		recurse(2);
	} else if (!strcmp(order, "odd")) {
		odd_locked(&calls);
		odd_plain(&calls);
	} else if (!strcmp(order, "rewrite")) {
		rewrite_and_call();
	} else if (!strcmp(order, "signals")) {
		pass_signals();
	} else {
		errx(2, "no order is called %s", order);
	}
	printf("hazards: %ld calls\n", calls);
	calls = 0;
}

static void *serve(void *first_thread)
{
	char order[16];

	if (first_thread)
		pthread_join((pthread_t)first_thread, NULL);
	printf("READY %d %p\n", getpid(), running_view);
	while (scanf("%15s", order) == 1)
		obey(order);
	exit(0);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	setlinebuf(stdout);
	map_views();
	if (argc == 1)
		serve(NULL);
	if (!strcmp(argv[1], "headless")) {
		pthread_create(&thread, NULL, serve, (void *)pthread_self());
		pthread_exit(NULL);
	}
	for (int i = 1; i < argc; i++)
		obey(argv[i]);
	return 0;
}

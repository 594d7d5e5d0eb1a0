// SPDX-License-Identifier: GPL-2.0
/*
 * Makes calls with known arguments. It takes one order from its arguments, or
 * else prints READY and takes one from each line of input.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define VISIBLE	__attribute__((noipa))
#define PAGE	4096
#define THREADS	4

struct node {
	short depth;
	unsigned char bits;
	const char *label;
	struct node *next;
};

int level = -7;
char greeting[] = "hello";
char filler[PAGE] = { [0 ... PAGE - 1] = 'x' };
__thread int own_level;

static long calls;
static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;

static VISIBLE long step(long index, const char *text, int flags)
{
	calls++;
	return -index;
}

static VISIBLE void wide(int small, long big, struct node *node, char letter, long fifth,
			 long sixth, long seventh, long eighth, double ratio, float half)
{
	calls++;
}

static void steps(long times)
{
	for (long index = 0; index < times; index++)
		step(index, index % 2 ? "odd" : "an even number", index % 3);
}

static void call_wide(long unused)
{
	struct node last = { -2, 0, "last" }, first = { -1, 0xb4, "first", &last };

	wide(-5, 1L << 40, &first, 'q', 5, 6, 7, -8, 0.1, 0.5f);
}

/* A page that the file has, and that this process has not touched yet. */
static char *untouched(const char *text)
{
	int file = memfd_create("text", 0);

	if (write(file, text, strlen(text)) < 0)
		err(1, "memfd");
	return mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0);
}

static void odd_strings(long unused)
{
	char *page = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	munmap(page + PAGE, PAGE);
	memset(page, 'x', PAGE);
	prctl(PR_SET_NAME, "a\n\033[2J\"\xff");
	step(0, "\"q\" \\\n\033[31m\xff\xc2\x9b caf\xc3\xa9 %s", 0);
	step(1, NULL, 0);
	step(2, (char *)-PAGE, 0);
	step(3, page + PAGE - 3, 0);
	step(4, page, 0);
	page[PAGE - 1] = 0;
	step(5, page + PAGE - 3, 0);
	step(6, untouched("paged in"), 0);
}

/* Each index is greater than the last, whichever thread and CPU it is on. */
static void *run_relay(void *times)
{
	prctl(PR_SET_NAME, "runner");
	for (long round = 0; round < (long)times; round++) {
		pthread_mutex_lock(&baton);
		step(calls, "", 0);
		pthread_mutex_unlock(&baton);
		sched_yield();
	}
	return NULL;
}

static void relay(long times)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, run_relay, (void *)times);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void in_child(long times)
{
	if (!fork()) {
		steps(times);
		_exit(0);
	}
	wait(NULL);
	steps(1);
}

static void between_system_calls(long times)
{
	for (long index = 0; index < times; index++) {
		step(index, "", 0);
		lseek(-1, index, SEEK_CUR);
	}
}

static void for_ever(long unused)
{
	for (;;) {
		steps(10);
		usleep(1000);
	}
}

static void obey(const char *name, long number)
{
	static const struct {
		const char *name;
		void (*run)(long number);
	} orders[] = {
		{ "steps", steps }, { "wide", call_wide }, { "strings", odd_strings },
		{ "relay", relay }, { "fork", in_child }, { "seek", between_system_calls },
		{ "for-ever", for_ever },
	};

	for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++) {
		if (!strcmp(name, orders[i].name))
			return orders[i].run(number);
	}
	errx(2, "no order is called %s", name);
}

int main(int argc, char **argv)
{
	char name[16];
	long number;

	if (argc > 1) {
		obey(argv[1], argc > 2 ? atol(argv[2]) : 0);
		return argc > 3 ? atoi(argv[3]) : 0;
	}
	setlinebuf(stdout);
	printf("READY %d %p %p\n", getpid(), step, &level);
	while (scanf("%15s %ld", name, &number) == 2) {
		calls = 0;
		obey(name, number);
		printf("caller: %ld calls\n", calls);
	}
	return 0;
}

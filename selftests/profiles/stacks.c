// SPDX-License-Identifier: GPL-2.0
/* Spends its time in spin(), under a stack of the shape that the arguments ask for. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define INLINED __attribute__((always_inline))
#define PAGE 4096

static volatile long sink;

static long cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* It has no frame, and a page to itself. */
KEPT __attribute__((aligned(PAGE))) void spin(void)
{
	for (int i = 0; i < 200000; i++)
		sink++;
}

KEPT __attribute__((aligned(PAGE))) void work(int ms)
{
	for (long end = cpu_us() + ms * 1000; cpu_us() < end;)
		spin();
}

KEPT void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		work(100);
	sink++;
}

KEPT void roomy(void)
{
	volatile char buffer[20000];

	buffer[0] = 1;
	work(100);
	sink += buffer[0];
}

/* A frame of 1 KiB that works before it calls on, so that samples see the stack grow. */
KEPT void stair(int depth)
{
	volatile char buffer[1024];

	buffer[0] = 1;
	work(10);
	if (depth)
		stair(depth - 1);
	sink += buffer[0];
}

static inline INLINED void inner(void)
{
	work(100);
}

static inline INLINED void after(void)
{
	sink ^= 5;
}

static inline INLINED void outer(void)
{
	inner();
	after();
}

KEPT void holder(void)
{
	outer();
}

static void *in_thread(void *unused)
{
	roomy();
	return unused;
}

KEPT void touch(volatile char *page)
{
	*page = 1;
}

/* Takes page faults at a steady rate until its input ends, and says how many. */
static void *take_faults(void *unused)
{
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct pollfd input = { STDIN_FILENO, POLLIN };
	long faults = 0;

	pthread_setname_np(pthread_self(), "toucher");
	puts("READY");
	fflush(stdout);
	do {
		for (int i = 0; i < 5; i++, faults++) {
			touch(page);
			madvise(page, PAGE, MADV_DONTNEED);
		}
	} while (!poll(&input, 1, 1));
	printf("touch: %ld calls\n", faults);
	return unused;
}

/* As a program does that moves its text to huge pages. */
static void copy_text(void)
{
	char bytes[PAGE];

	memcpy(bytes, spin, PAGE);
	if (mmap(spin, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED)
		exit(EXIT_FAILURE);
	memcpy(spin, bytes, PAGE);
	mprotect(spin, PAGE, PROT_READ | PROT_EXEC);
}

/* Three workers wait for a line of input, while other children come and go. */
static void serve(void)
{
	int gate[2];
	pid_t churner;
	char byte;

	if (pipe(gate))
		exit(EXIT_FAILURE);
	for (int i = 0; i < 3; i++) {
		if (fork())
			continue;
		close(gate[1]);
		if (!read(gate[0], &byte, 1))
			work(30);
		_exit(0);
	}
	churner = fork();
	if (!churner) {
		pid_t server = getppid();

		close(gate[1]);
		signal(SIGCHLD, SIG_IGN);
		while (getppid() == server && !usleep(2000)) {
			if (!fork())
				_exit(usleep(10000));
		}
		_exit(0);
	}
	printf("READY %d\n", getpid());
	fflush(stdout);
	getchar();
	close(gate[1]);
	kill(churner, SIGKILL);
	while (wait(NULL) > 0)
		;
	puts("done");
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "";
	int count = argc > 2 ? atoi(argv[2]) : 0;
	pthread_t thread;

	if (!strcmp(shape, "descend")) {
		descend(count);
	} else if (!strcmp(shape, "roomy")) {
		roomy();
	} else if (!strcmp(shape, "thread")) {
		pthread_create(&thread, NULL, in_thread, NULL);
		pthread_join(thread, NULL);
	} else if (!strcmp(shape, "faults")) {
		pthread_create(&thread, NULL, take_faults, NULL);
		pthread_join(thread, NULL);
	} else if (!strcmp(shape, "clock")) {
		for (long i = 0; i < 20000000; i++)
			time(NULL);
	} else if (!strcmp(shape, "stairs")) {
		stair(count);
	} else if (!strcmp(shape, "inlined")) {
		holder();
	} else if (!strcmp(shape, "copied")) {
		copy_text();
		work(200);
	} else if (!strcmp(shape, "serve")) {
		serve();
	} else {
		return EXIT_FAILURE;
	}
	return sink == -1;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * usage: jit perf-map|unseen-map|jitdump|gdb-jit ORDER...
 *
 * A runtime that generates functions in numbered slots as it is told, and
 * publishes them in one way. At the end it prints how many calls it made.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "publishers.h"

#define SLOT_BYTES	64
#define SLOTS		(1 << 20)
#define BREAKPOINT	0xcc

typedef void function_t(unsigned long spins);

static const struct publisher *publisher;
static unsigned char *arena;
static long calls_made;

static unsigned char *slot(long index)
{
	return arena + SLOT_BYTES * index;
}

/* Each version has its loop 8 bytes further on, so an address shows which one ran. */
static void load(unsigned char *code, const char *name)
{
	/* 1: dec %rdi; jnz 1b; ret */
	static const unsigned char loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
	static int version;
	int gap = 8 * (version++ % 4);

	memset(code, 0x90, CODE_BYTES);
	code[0] = 0xeb; /* jmp */
	code[1] = gap;
	memcpy(code + 2 + gap, loop, sizeof(loop));
	publisher->load(code, name);
}

/* With no operand that a runtime could patch, so that it can have a jump probe. */
static void load_plain(unsigned char *code, const char *name)
{
	/* lea 1(%rdi), %rax; add %rdi, %rax; ret */
	static const unsigned char sum[] = { 0x48, 0x8d, 0x47, 1, 0x48, 0x01, 0xf8, 0xc3 };

	memset(code, 0x90, CODE_BYTES);
	memcpy(code, sum, sizeof(sum));
	publisher->load(code, name);
}

static void load_many(long count)
{
	for (long i = 0; i < count; i++) {
		char name[96];

		snprintf(name, sizeof(name), "JS:*handler%ld /srv/shop/lib/routes/orders%ld.js:%ld:13",
			 i, i / 100, i % 100);
		load(slot(i), name);
	}
}

static void call(unsigned char *code, long count)
{
	for (long i = 0; i < count; i++)
		((function_t *)code)(1);
	calls_made += count;
}

static void spin(unsigned char *code, long milliseconds)
{
	clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		((function_t *)code)(100000);
}

static void delete_map(void)
{
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (unlink(path))
		err(1, "%s", path);
}

static void go_on_in_child(void)
{
	pid_t child = fork();
	int status;

	if (child)
		_exit(waitpid(child, &status, 0) != child || status);
}

/* An order is VERB [NUMBER [REST]]. The number is a slot, but for many and garbage. */
static void obey(char *order)
{
	const char *verb = strtok(order, " ");
	long number = atol(strtok(NULL, " ") ?: "0");
	const char *rest = strtok(NULL, "") ?: "0";
	unsigned char *code = slot(number % SLOTS);

	if (!strcmp(verb, "load")) {
		load(code, rest);
	} else if (!strcmp(verb, "plain")) {
		load_plain(code, rest);
	} else if (!strcmp(verb, "many")) {
		load_many(number);
	} else if (!strcmp(verb, "unload") && publisher->unload) {
		publisher->unload(code);
	} else if (!strcmp(verb, "move") && publisher->move) {
		memcpy(slot(atol(rest)), code, CODE_BYTES);
		publisher->move(code, slot(atol(rest)));
		memset(code, 0, CODE_BYTES);
	} else if (!strcmp(verb, "call")) {
		call(code, atol(rest));
	} else if (!strcmp(verb, "spin")) {
		spin(code, atol(rest));
	} else if (!strcmp(verb, "until-armed")) {
		while (__atomic_load_n(code, __ATOMIC_RELAXED) != BREAKPOINT)
			usleep(1000);
	} else if (!strcmp(verb, "assert-clean")) {
		if (*code == BREAKPOINT)
			errx(1, "slot %ld is still probed", number);
	} else if (!strcmp(verb, "tangle")) {
		tangle_list();
	} else if (!strcmp(verb, "garbage")) {
		register_garbage(number);
	} else if (!strcmp(verb, "delete-map")) {
		delete_map();
	} else if (!strcmp(verb, "fork")) {
		go_on_in_child();
	} else if (!strcmp(verb, "wait")) {
		printf("READY %d\n", getpid());
		getchar();
	} else {
		errx(1, "cannot %s", verb);
	}
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: jit perf-map|unseen-map|jitdump|gdb-jit ORDER...");
	setlinebuf(stdout);
	publisher = find_publisher(argv[1]);
	arena = mmap(NULL, SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (arena == MAP_FAILED)
		err(1, "mmap");
	for (int i = 2; i < argc; i++)
		obey(argv[i]);
	printf("jit: %ld calls\n", calls_made);
	return 0;
}

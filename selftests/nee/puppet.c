// SPDX-License-Identifier: GPL-2.0
/*
 * Does as it is told: by its arguments, or else by lines of input that hold
 * orders apart by semicolons. After each line it prints how many calls it made.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE		4096
#define SLOT		64
#define RWX		(PROT_READ | PROT_WRITE | PROT_EXEC)
#define BREAKPOINT	0xcc
#define PATIENCE_S	120

/* mov $1, %eax; add %edi, %eax; ret */
static const unsigned char body[] = { 0xb8, 1, 0, 0, 0, 0x01, 0xf8, 0xc3 };

/*
 * The same instructions, under two names. The program does not take their address: with its
 * writable code it could then copy them, and they would get no jump.
 */
extern char *const past_hot;
asm(".text; .globl hot, hot_alias; .type hot, @function; .type hot_alias, @function\n"
	"hot: hot_alias: mov $1, %eax; add %edi, %eax; ret\n"
	"1: .size hot, . - hot; .size hot_alias, . - hot\n"
	".data; .p2align 3; .type past_hot, @object; past_hot: .quad 1b; .text");
#define HOT (past_hot - sizeof(body))

extern char __executable_start[];
atomic_long calls_made;
static char *arena, *twin;
static atomic_long relay_left;
static sem_t relay_done;

static void call(void *code, long count)
{
	for (long i = 0; i < count; i++)
		((void (*)(long, int))code)(i, 5 - i);
	calls_made += count;
}

static char *map_code(int protection, int sharing)
{
	char *page = mmap(NULL, PAGE, protection, sharing | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	for (int at = 0; at < PAGE; at += SLOT)
		memcpy(page + at, body, sizeof(body));
	return page;
}

/* Maps this program's file once more, as V8 does node's, and finds hot() there. */
static char *map_twin(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	long offset = HOT - __executable_start;
	char *copy = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, offset & -PAGE);

	if (copy == MAP_FAILED)
		err(1, "mmap");
	close(fd);
	return copy + offset % PAGE;
}

static void publish(const void *code, const char *name)
{
	char path[64];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "a");
	if (!map)
		err(1, "%s", path);
	fprintf(map, "%p %zx %s\n", code, sizeof(body), name);
	fclose(map);
}

static void *call_hot(void *count)
{
	call(HOT, (long)count);
	return NULL;
}

static pthread_t start_thread(void *(*body)(void *), long argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, (void *)argument))
		errx(1, "cannot start a thread");
	return thread;
}

/* Each runner starts the next, so a wrong inheritance lasts for ever. */
static void *relay(void *pause_us)
{
	if (pause_us)
		usleep((long)pause_us);
	if (relay_left) {
		call(HOT, 1);
		if (!--relay_left)
			sem_post(&relay_done);
	}
	pthread_detach(start_thread(relay, (long)pause_us));
	return NULL;
}

static void call_in_threads(long count)
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		threads[i] = start_thread(call_hot, count);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void call_in_child(void *code, long count)
{
	int status;

	if (!fork()) {
		call(code, count);
		_exit(0);
	}
	if (wait(&status) < 0 || status)
		errx(1, "the child failed");
	calls_made += count;
}

static void call_library(const char *path, long count)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		errx(1, "%s", dlerror());
	call(dlsym(library, "exercise"), count);
	dlclose(library);
}

static void compile_and_call(const char *name, long count)
{
	char *code = map_code(PROT_READ | PROT_WRITE, MAP_PRIVATE);

	publish(code, name);
	mprotect(code, PAGE, PROT_READ | PROT_EXEC);
	call(code, count);
}

static char *place(const char *name)
{
	if (!strcmp(name, "hot"))
		return HOT;
	if (!strcmp(name, "twin"))
		return twin;
	return arena + SLOT * strtol(name, NULL, 0);
}

/* An order is VERB [WORD [COUNT]]. A place is hot, twin or a slot of the arena. */
static void obey(char *order)
{
	const char *verb = strtok(order, "\n ") ?: "";
	const char *word = strtok(NULL, "\n ") ?: "0";
	const char *rest = strtok(NULL, "\n") ?: "0";
	long count = strtol(rest, NULL, 0);

	if (!strcmp(verb, "call")) {
		call(place(word), count);
	} else if (!strcmp(verb, "fork")) {
		call_in_child(place(word), count);
	} else if (!strcmp(verb, "threads")) {
		call_in_threads(strtol(word, NULL, 0));
	} else if (!strcmp(verb, "dlopen")) {
		call_library(word, count);
	} else if (!strcmp(verb, "compile")) {
		compile_and_call(word, count);
	} else if (!strcmp(verb, "publish")) {
		publish(place(word), rest);
	} else if (!strcmp(verb, "map-twin")) {
		twin = map_twin();
	} else if (!strcmp(verb, "overwrite")) {
		memcpy(place(word), "\x90\x90\x90\x90\x90", 5);
	} else if (!strcmp(verb, "until-armed") || !strcmp(verb, "until-clean")) {
		/* A byte that never changes must fail its test, and not hang the suite. */
		alarm(PATIENCE_S);
		while ((__atomic_load_n(place(word), __ATOMIC_RELAXED) == (char)BREAKPOINT) !=
		       !strcmp(verb, "until-armed"))
			usleep(1000);
		alarm(0);
	} else if (!strcmp(verb, "start-relay")) {
		pthread_detach(start_thread(relay, strtol(word, NULL, 0)));
	} else if (!strcmp(verb, "relay")) {
		relay_left = strtol(word, NULL, 0);
		sem_wait(&relay_done);
	} else if (!strcmp(verb, "chroot")) {
		if (chroot(word))
			err(1, "chroot");
	} else if (*verb) {
		errx(1, "cannot %s", verb);
	}
}

static void report(void)
{
	printf("puppet: %ld calls\n", atomic_exchange(&calls_made, 0));
}

int main(int argc, char **argv)
{
	char line[1024];

	setlinebuf(stdout);
	sem_init(&relay_done, 0, 0);
	arena = map_code(RWX, MAP_PRIVATE);
	if (argc > 1) {
		for (int i = 1; i < argc; i++)
			obey(argv[i]);
		report();
		return 0;
	}

	printf("READY %d %p %p %p %p\n", getpid(), HOT, arena, map_code(RWX, MAP_SHARED),
	       map_code(PROT_READ | PROT_WRITE, MAP_PRIVATE));
	while (fgets(line, sizeof(line), stdin)) {
		for (char *rest = line; rest;)
			obey(strsep(&rest, ";"));
		report();
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Calls work() in code and in programs that come and go. It obeys its arguments or, with none,
 * each line of its input. An order is a word and a number N, and its answer is the calls made:
 *
 *   call                       here
 *   plugin                     in libplugin.so, which is loaded for them and unloaded
 *   reload, unload             in the plugin, in N children that are stopped at birth until their
 *                              parent has loaded it again, or has only unloaded it
 *   list                       one write() in each of N children, which are stopped at birth
 *                              while their parent writes a line to its perf map
 *   fork, raw-fork             in a child; the second goes round the C library's fork()
 *   run, spawn, system         in this program, run anew by fork and exec, posix_spawn or a shell
 *   thread-exec                likewise, by a second thread of a child
 *   roam                       each of those once with one call, N times, in several threads
 *   roam-on                    the same until the order "rest", which has the answer
 *   forbid                     seccomp kills the process at system call N
 *   status                     prints its tracer and its effective user
 *   leak
 */
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../backends/filter.h"

__attribute__((noipa)) long work(long number)
{
	volatile long kept = number * 3;

	return kept + 1;
}

long call(long calls)
{
	for (long i = 0; i < calls; i++) {
		if (work(i) != i * 3 + 1)
			errx(1, "work() is wrong");
	}
	return calls;
}

#ifndef PLUGIN
#define THREADS 3
#define NO_SUCH_FD 999

static char self[PATH_MAX];
static pthread_t threads[THREADS];
static atomic_long rounds_left, roamed;

static void call_plugin(long calls)
{
#ifndef STATIC
	void *plugin = dlopen("libplugin.so", RTLD_NOW);

	if (!plugin)
		errx(1, "%s", dlerror());
	((long (*)(long))dlsym(plugin, "call"))(calls);
	dlclose(plugin);
#else
	call(calls);
#endif
}

static void let_finish(pid_t child)
{
	int status;

	kill(child, SIGCONT);
	if (waitpid(child, &status, 0) != child || status)
		errx(1, "the child failed");
}

static void outlive_plugin(bool reload)
{
#ifndef STATIC
	void *plugin = dlopen("libplugin.so", RTLD_NOW);
	pid_t child = plugin ? fork() : -1;

	if (child < 0)
		errx(1, "no child has the plugin");
	if (!child)
		_exit(((long (*)(long))dlsym(plugin, "call"))(1) != 1);
	kill(child, SIGSTOP);
	dlclose(plugin);
	/* The tool hears of an unloading only with the next code that is mapped. */
	plugin = dlopen(reload ? "libplugin.so" : "libm.so.6", RTLD_NOW);
	let_finish(child);
	dlclose(plugin);
#endif
}

/* Each time that the map is opened, the tool changes its hook on write(). */
static void outlive_hook(long children)
{
	void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	for (long i = 0; i < children; i++) {
		pid_t child = fork();
		FILE *map;

		if (child < 0)
			err(1, "fork");
		if (!child)
			_exit(write(NO_SUCH_FD, "", 0) != -1);
		kill(child, SIGSTOP);
		map = fopen(path, "a");
		if (!map || fprintf(map, "%p 1 generated\n", code) < 0 || fclose(map))
			err(1, "%s", path);
		let_finish(child);
	}
	unlink(path);
}

static void *become(void *arguments)
{
	execv(self, arguments);
	_exit(1);
}

static void in_child(const char *how, long calls)
{
	char order[32], *arguments[] = { self, "quietly", order, NULL };
	char script[] = "\"$0\" quietly \"$1\"; exit",
	     *by_shell[] = { "/bin/sh", "-c", script, self, order, NULL };
	char **spawned = !strcmp(how, "spawn") ? arguments : !strcmp(how, "system") ? by_shell : NULL;
	pthread_t thread;
	pid_t child = -1;
	int status;

	snprintf(order, sizeof(order), "call %ld", calls);
	if (spawned)
		posix_spawn(&child, spawned[0], NULL, NULL, spawned, environ);
	else
		child = strcmp(how, "raw-fork") ? fork() : syscall(SYS_fork);
	if (!child) {
		if (!strcmp(how, "run"))
			become(arguments);
		if (!strcmp(how, "thread-exec") && !pthread_create(&thread, NULL, become, arguments))
			pthread_join(thread, NULL);
		_exit(!strstr(how, "fork") || call(calls) != calls);
	}
	if (waitpid(child, &status, 0) != child || status)
		errx(1, "%s failed", how);
}

static void *roam(void *unused)
{
	while (rounds_left-- > 0) {
		call_plugin(1);
		in_child("fork", 1);
		in_child("run", 1);
		in_child("spawn", 1);
		roamed += 4;
	}
	return NULL;
}

static void start_roaming(long rounds)
{
	rounds_left = rounds;
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, roam, NULL);
}

static long finish_roaming(void)
{
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return atomic_exchange(&roamed, 0);
}

static void forbid(long number)
{
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter_against(number)))
		err(1, "seccomp");
}

static void print_status(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	int tracer = -1;

	while (fgets(line, sizeof(line), status))
		sscanf(line, "TracerPid: %d", &tracer);
	fclose(status);
	printf("tracer %d, user %d\n", tracer, geteuid());
}

static long obey(const char *order)
{
	char word[16] = "";
	long number = 0;

	if (sscanf(order, "%15s %ld", word, &number) < 1)
		return 0;
	if (!strcmp(word, "call")) {
		call(number);
	} else if (!strcmp(word, "plugin")) {
		call_plugin(number);
	} else if (!strcmp(word, "reload") || !strcmp(word, "unload")) {
		for (long i = 0; i < number; i++)
			outlive_plugin(*word == 'r');
	} else if (!strcmp(word, "list")) {
		outlive_hook(number);
	} else if (!strcmp(word, "roam")) {
		start_roaming(number);
		return finish_roaming();
	} else if (!strcmp(word, "roam-on")) {
		start_roaming(LONG_MAX);
	} else if (!strcmp(word, "rest")) {
		rounds_left = 0;
		return finish_roaming();
	} else if (!strcmp(word, "forbid")) {
		forbid(number);
		return 0;
	} else if (!strcmp(word, "status")) {
		print_status();
	} else if (!strcmp(word, "leak")) {
		for (int i = 0; i < 10; i++)
			asm volatile("" : : "r"(malloc(100)));
	} else {
		in_child(word, number);
	}
	return number;
}

int main(int argc, char **argv)
{
	char line[64];

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		err(1, "readlink");
	if (argc == 3 && !strcmp(argv[1], "quietly"))
		return obey(argv[2]) < 0;
	setlinebuf(stdout);
	for (int i = 1; i < argc; i++)
		printf("roamer: %ld calls\n", obey(argv[i]));
	if (argc > 1)
		return 0;
	printf("READY %d\n", getpid());
	while (fgets(line, sizeof(line), stdin))
		printf("roamer: %ld calls\n", obey(line));
	return 0;
}
#endif

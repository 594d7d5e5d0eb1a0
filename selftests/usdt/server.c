// SPDX-License-Identifier: GPL-2.0
/*
 * Prints "READY PID", and then obeys lines of commands. It answers each line with
 * "guarded: N calls", where N is how often test:guarded found its semaphore raised.
 *
 *   open=PATH   dlopen a library, whose probe then stands in for the program's own
 *   memfd=PATH  the same, from a copy in a memfd
 *   close       dlclose it, and block its address so that it cannot come back there
 *   fork=N      fire N times in a child
 *   N           fire N times
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef NO_PROBE
static unsigned long (*fire_now)(unsigned long times);
#else
#include "guarded.h"
static unsigned long (*fire_now)(unsigned long times) = fire;
#endif

static void *library;

static void open_library(const char *path)
{
	library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	fire_now = dlsym(library, "library_fire");
}

static void open_from_memfd(const char *path)
{
	int file = open(path, O_RDONLY), copy = memfd_create("plugin", 0);
	char name[32];

	if (file < 0 || copy < 0 || sendfile(copy, file, NULL, INT_MAX) <= 0)
		err(1, "%s", path);
	snprintf(name, sizeof(name), "/proc/self/fd/%d", copy);
	open_library(name);
	close(copy);
	close(file);
}

static void close_library(void)
{
	Dl_info was;

	if (!dladdr(fire_now, &was) || dlclose(library) ||
	    mmap(was.dli_fbase, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
		 -1, 0) == MAP_FAILED)
		err(1, "the library has not gone");
}

static unsigned long fire_in_child(unsigned long times)
{
	int status;

	if (!fork())
		_exit(fire_now(times));
	if (wait(&status) < 0 || !WIFEXITED(status))
		errx(1, "the child failed");
	return WEXITSTATUS(status);
}

static unsigned long obey(const char *command)
{
	const char *value = strchrnul(command, '=') + 1;

	if (!strncmp(command, "open=", 5))
		open_library(value);
	else if (!strncmp(command, "memfd=", 6))
		open_from_memfd(value);
	else if (!strcmp(command, "close"))
		close_library();
	else if (!strncmp(command, "fork=", 5))
		return fire_in_child(atol(value));
	else
		return fire_now(atol(command));
	return 0;
}

int main(void)
{
	char line[4 * PATH_MAX];

	setlinebuf(stdout);
	printf("READY %d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		unsigned long fired = 0;

		for (char *word = strtok(line, "\n "); word; word = strtok(NULL, "\n "))
			fired += obey(word);
		printf("guarded: %lu calls\n", fired);
	}
	return 0;
}

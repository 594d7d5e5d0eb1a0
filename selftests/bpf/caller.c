// SPDX-License-Identifier: GPL-2.0
/*
 * Takes pairs of arguments, VERB and COUNT, and makes calls that tests can predict.
 * The verb "wait" prints READY, and what follows it runs once a line has come.
 */
#define _GNU_SOURCE
#define STAP_SDT_ARG_CONSTRAINT g
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *const colours[] = { "red", "green", "red", NULL };
short steps[4] = { -1, -2, -3, -4 };

__attribute__((noipa)) long paint(int shade, const char *colour)
{
	return shade + !colour;
}

/* libbpf by itself could not read an indexed operand. */
static void tick(long index)
{
	STAP_PROBE3(caller, tick, index % 4, steps[index % 4], steps[0]);
}

/* On each CPU in turn, so that per-CPU values have to be summed. */
static void *ask_session(void *count)
{
	for (long i = 0; i < (long)count; i++) {
		cpu_set_t one = {};

		CPU_SET(i * 2 / (long)count, &one);
		if (i % 10 == 0)
			sched_setaffinity(0, sizeof(one), &one);
		syscall(SYS_getsid, i % 5 ? getpid() : -7);
	}
	return NULL;
}

/* A copy of the text, in a page that has not been touched. */
static char *cold(const char *text)
{
	int file = memfd_create("name", 0);
	char *copy;

	dprintf(file, "%s", text);
	copy = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
	close(file);
	return copy;
}

static void open_cold(void)
{
	char *name = cold("/dev/zero");

	close(open(name, O_RDONLY));
	munmap(name, 1);
}

static void run_cold(const char *program)
{
	if (!fork())
		_exit(execl(cold(program), program, NULL));
	wait(NULL);
}

/* Sends a datagram to a socket of its own, or connects to one. */
static void talk(int type)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	struct sockaddr *to = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);
	int server = socket(AF_INET, type, 0), client = socket(AF_INET, type, 0);

	if (bind(server, to, size) || getsockname(server, to, &size))
		err(1, "bind");
	if (type == SOCK_STREAM ? listen(server, 1) || connect(client, to, size)
				: sendto(client, "", 1, 0, to, size) != 1)
		err(1, "cannot reach its own socket");
	close(client);
	close(server);
}

static void repeat(const char *verb, long i)
{
	if (!strcmp(verb, "paint"))
		paint(i % 3 - 1, colours[i % 4]);
	else if (!strcmp(verb, "shades"))
		paint(i, NULL);
	else if (!strcmp(verb, "tick"))
		tick(i);
	else if (!strcmp(verb, "open"))
		close(open(i % 4 ? "/dev/null" : "/no/such/file", O_RDONLY));
	else if (!strcmp(verb, "cold"))
		open_cold();
	else if (!strcmp(verb, "run"))
		run_cold(i % 2 ? "/proc/self/exe" : "/no/such/file");
	else if (!strcmp(verb, "wild"))
		syscall(SYS_openat, AT_FDCWD, 8, O_RDONLY);
	else if (!strcmp(verb, "send"))
		talk(SOCK_DGRAM);
	else if (!strcmp(verb, "connect"))
		talk(SOCK_STREAM);
	else if (!strcmp(verb, "nap"))
		syscall(SYS_nanosleep, &(struct timespec){ 0, 20000000 }, NULL);
	else
		close(open(verb, O_RDONLY));
}

static void obey(const char *verb, long count)
{
	pthread_t thread;

	if (!strcmp(verb, "session")) {
		ask_session((void *)count);
	} else if (!strcmp(verb, "thread")) {
		if (pthread_create(&thread, NULL, ask_session, (void *)count))
			errx(1, "cannot start a thread");
		pthread_join(thread, NULL);
	} else if (!strcmp(verb, "child")) {
		if (!fork())
			_exit(!!ask_session((void *)count));
		wait(NULL);
	} else if (!strcmp(verb, "wait")) {
		dprintf(STDOUT_FILENO, "READY %d\n", getpid());
		getchar();
	} else {
		for (long i = 0; i < count; i++)
			repeat(verb, i);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2)
		obey(argv[i], strtol(argv[i + 1], NULL, 0));
	printf("done %d\n", getpid());
	return 0;
}

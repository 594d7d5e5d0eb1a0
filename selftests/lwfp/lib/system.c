// SPDX-License-Identifier: GPL-2.0
#include <sched.h>
#include <stdarg.h>
#include <time.h>
#include <sys/time.h>

#include "helpers.h"

void check_or_abort(bool holds, const char *text, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "# %s:%d: failed: %s (last error: %m)\n", file, line, text);
	abort();
}

long or_errno(long result)
{
	return result < 0 ? -errno : result;
}

char *read_text(const char *format, ...)
{
	char *path, *text = NULL;
	va_list arguments;
	size_t size = 0;
	FILE *file;

	va_start(arguments, format);
	must(vasprintf(&path, format, arguments) > 0);
	va_end(arguments);
	file = fopen(path, "re");
	check_or_abort(file && getdelim(&text, &size, 0, file) > 0, path, __FILE__, __LINE__);
	fclose(file);
	free(path);
	return text;
}

long sum_of(const char *text, const char *key)
{
	long sum = 0;

	while ((text = strstr(text, key)))
		sum += strtol(text += strlen(key), NULL, 10);
	return sum;
}

long read_number(const char *path)
{
	char *text = read_text("%s", path);
	long value = strtol(text, NULL, 10);

	free(text);
	return value;
}

void write_number(const char *path, long value)
{
	int fd = open(path, O_WRONLY);

	must(dprintf(fd, "%ld\n", value) > 0);
	close(fd);
}

int open_memory(pid_t pid)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	fd = open(path, O_RDWR | O_CLOEXEC);
	must(fd >= 0);
	return fd;
}

long now_ns(void)
{
	struct timespec time;

	must(!clock_gettime(CLOCK_MONOTONIC, &time));
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

void on_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };

	must(!sigaction(signal, &action, NULL));
}

greg_t *context_regs(void *context)
{
	return ((ucontext_t *)context)->uc_mcontext.gregs;
}

void set_ticker(long microseconds)
{
	struct itimerval timer = { { 0, microseconds }, { 0, microseconds } };

	must(!setitimer(ITIMER_REAL, &timer, NULL));
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	must(!pthread_create(&thread, NULL, run, argument));
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;

	must(!pthread_join(thread, &result));
	return result;
}

void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	must(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

long copy_area_size(void)
{
	char *maps = read_text("/proc/self/maps"), *rest = maps, *line;
	long bytes = 0;

	while ((line = strsep(&rest, "\n"))) {
		if (!strstr(line, "[lwfp]"))
			continue;
		bytes -= strtoul(line, &line, 16);
		bytes += strtoul(line + 1, NULL, 16);
	}
	free(maps);
	return bytes;
}

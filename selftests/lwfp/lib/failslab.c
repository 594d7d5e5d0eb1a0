// SPDX-License-Identifier: GPL-2.0
#include "helpers.h"

#define FAILSLAB "/sys/kernel/debug/failslab/"

/* In this order, nothing fails before the filter is on. */
static const char * const knobs[FAILSLAB_KNOBS][2] = {
	{ FAILSLAB "task-filter", "Y" },
	{ FAILSLAB "verbose", "0" },
	{ FAILSLAB "ignore-gfp-wait", "N" },
	{ FAILSLAB "times", "-1" },
	{ FAILSLAB "probability", "2" },
};

static bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	bool written = write(fd, text, strlen(text)) > 0;

	close(fd);
	return written;
}

bool start_failslab(struct failslab *saved)
{
	if (access(FAILSLAB, F_OK))
		return false;
	for (int i = 0; i < FAILSLAB_KNOBS; i++) {
		char *text = read_text("%s", knobs[i][0]);

		snprintf(saved->values[i], sizeof(saved->values[i]), "%s", text);
		free(text);
		must(write_text(knobs[i][0], knobs[i][1]));
	}
	return true;
}

void stop_failslab(const struct failslab *saved)
{
	for (int i = FAILSLAB_KNOBS - 1; i >= 0 && *saved->values[i]; i--)
		must(write_text(knobs[i][0], saved->values[i]));
}

void fail_my_allocations(bool failing)
{
	/* Turning it off takes allocations too. */
	for (int tries = 0; !write_text("/proc/thread-self/make-it-fail", failing ? "1" : "0");)
		must(++tries < 100);
}

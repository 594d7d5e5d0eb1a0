// SPDX-License-Identifier: GPL-2.0
/* With slab_debug=U, a cache lists its live objects by the stacks that allocated them. */
#include <glob.h>
#include <limits.h>
#include <time.h>

#include "helpers.h"

#define TRACES		"/sys/kernel/debug/slab/kmalloc-*/alloc_traces"
#define PATIENCE_S	120

/* Each stack is a paragraph that starts with its count. */
static long count_in_cache(const char *path, bool log)
{
	FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t size = 0;
	long total = 0;

	must(file);
	if (getdelim(&text, &size, 0, file) > 0) {
		for (char *stack = text, *end; (end = strstr(stack, "\n\n")); stack = end + 2) {
			*end = 0;
			if (!strstr(stack, " lwfp_") && !strstr(stack, " __lwfp_"))
				continue;
			/* What registers the PMU and the sysctls stays. */
			if (strstr(stack, " do_one_initcall+"))
				continue;
			/* So do the allocator's own per-CPU caches, whoever made it need one. */
			if (strstr(stack, " __pcs_replace_"))
				continue;
			total += atol(stack);
			if (log)
				fprintf(stderr, "# left in %s:\n%s\n", path, stack);
		}
	}
	fclose(file);
	free(text);
	return total;
}

/* KASAN holds freed objects back until their cache is shrunk. */
static void shrink_cache(const char *traces)
{
	char name[NAME_MAX + 1], path[PATH_MAX];

	must(sscanf(traces, "/sys/kernel/debug/slab/%255[^/]", name) == 1);
	snprintf(path, sizeof(path), "/sys/kernel/slab/%s/shrink", name);
	write_number(path, 1);
}

static long count_objects(bool log)
{
	long total = 0;
	glob_t caches;

	if (glob(TRACES, 0, NULL, &caches))
		return -1;
	for (size_t i = 0; i < caches.gl_pathc; i++) {
		if (!count_in_cache(caches.gl_pathv[i], false))
			continue;
		shrink_cache(caches.gl_pathv[i]);
		total += count_in_cache(caches.gl_pathv[i], log);
	}
	globfree(&caches);
	return total;
}

static bool tracks_objects(void)
{
	const char *flag = "/sys/kernel/slab/kmalloc-96/store_user";

	return !access(flag, R_OK) && read_number(flag);
}

long lwfp_objects(void)
{
	return tracks_objects() ? count_objects(false) : -1;
}

long leaked_objects(void)
{
	time_t end = time(NULL) + PATIENCE_S;
	long left;

	/* Objects wait for grace periods, in batches that are sent off every few seconds. */
	while ((left = lwfp_objects()) > 0) {
		if (time(NULL) > end)
			return count_objects(true);
		sleep(2);
	}
	return left;
}

long pinned_pages(void)
{
	char *text;
	long pins;

	write_number("/proc/sys/vm/stat_refresh", 1);
	text = read_text("/proc/vmstat");
	pins = sum_of(text, "nr_foll_pin_acquired") - sum_of(text, "nr_foll_pin_released");
	free(text);
	return pins;
}

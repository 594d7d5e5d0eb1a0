// SPDX-License-Identifier: GPL-2.0
/* How much memory the guest has in use. */
#include "bench.h"

#define SETTLE_MICROSECONDS	200000
#define SETTLE_ROUNDS		100

static struct memory read_memory(void)
{
	struct memory memory;
	char *info, *zones;

	write_number("/proc/sys/vm/stat_refresh", 1);
	info = read_text("/proc/meminfo");
	zones = read_text("/proc/zoneinfo");
	memory.slab = sum_of(info, "\nSlab:") * 1024;
	memory.vmalloc = sum_of(info, "\nVmallocUsed:") * 1024;
	/* Free pages on a CPU's own list are not part of MemFree. */
	memory.total = (sum_of(info, "MemTotal:") - sum_of(info, "\nMemFree:")) * 1024 -
		       sum_of(zones, " count:") * PAGE;
	free(info);
	free(zones);
	return memory;
}

/* What is freed comes back only after grace periods and deferred work, so wait for it. */
struct memory memory_in_use(void)
{
	struct memory earlier, now = read_memory();
	int rounds = 0;

	do {
		must(rounds++ < SETTLE_ROUNDS && !usleep(SETTLE_MICROSECONDS));
		earlier = now;
		now = read_memory();
	} while (now.total != earlier.total);
	return now;
}

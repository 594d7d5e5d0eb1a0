// SPDX-License-Identifier: GPL-2.0
/* What sites add to a fork: for the parent, and until the child has exited. */
#include <limits.h>

#include "bench.h"

#define SITES		10000
#define STRIDE		256
#define FORKS		5
#define TARGET_PARENT	250

struct cost {
	long parent, whole;
};

static struct cost fork_cost(void)
{
	struct cost least = { LONG_MAX, LONG_MAX };

	for (int i = 0; i < FORKS; i++) {
		long start = now_ns(), returned;
		pid_t pid = fork();

		if (!pid)
			_exit(0);
		returned = now_ns();
		must(!await_status(pid));
		least.whole = MIN(least.whole, now_ns() - start);
		least.parent = MIN(least.parent, returned - start);
	}
	return least;
}

static struct cost added_by_each_site(bool inherit)
{
	const long pages = SITES * STRIDE / PAGE;
	__u8 *code = map_pages(pages, RWX);
	struct lwfp_site *sites = site_array(code, STRIDE, SITES);
	int set = open_set(0, .inherit = inherit);
	struct cost bare, probed;

	for (int i = 0; i < SITES; i++)
		put_code(code + i * STRIDE, emulated_triple());
	bare = fork_cost();
	must(on_sites(set, LWFP_IOC_ADD, 0, sites, SITES) == SITES);
	probed = fork_cost();
	close(set);
	free(sites);
	must(!munmap(code, pages * PAGE));
	return (struct cost){ (probed.parent - bare.parent) / SITES,
			      (probed.whole - bare.whole) / SITES };
}

void bench_fork(void)
{
	struct cost left = added_by_each_site(false), followed = added_by_each_site(true);

	printf("%-30s %12s %14s\n", "A fork, for each of 10,000 sites", "parent", "with the child");
	printf("  %-30s %12ld %14ld\n", "not inherited", left.parent, left.whole);
	printf("  %-30s %12ld %14ld\n", "inherited", followed.parent, followed.whole);
	report_target(left.parent <= TARGET_PARENT,
		      "a site that is not inherited adds at most %d to its parent's fork: %ld",
		      TARGET_PARENT, left.parent);
}

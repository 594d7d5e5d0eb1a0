// SPDX-License-Identifier: GPL-2.0
/* How the cost of a hit, and the kernel's memory, grow with the number of sites. */
#include "bench.h"

#define SITES		10000
#define MAX_GAP		8
#define ALIGNMENT	16
#define TARGET_GROWTH	1.10
#define TARGET_BYTES	256

static const struct kind {
	const char *name;
	struct snippet (*function)(void);
} kinds[] = {
	{ "emulated", emulated_triple },
	{ "run in a slot", copied_triple },
};

/* Functions of uneven size, as a compiler would lay them out. */
static struct lwfp_site *make_functions(const struct kind *kind, int nr)
{
	__u8 *next = map_pages(nr * MAX_GAP * ALIGNMENT / PAGE + 1, RWX);
	struct lwfp_site *sites = site_array(NULL, 0, nr);

	seed_random(0);
	for (int i = 0; i < nr; i++) {
		sites[i].addr = (long)put_code(next, kind->function());
		next += ALIGNMENT * (1 + below(MAX_GAP));
	}
	return sites;
}

struct tour {
	struct lwfp_site *sites;
	long nr;
};

static long calls_made;

static void visit_sites(const void *argument, long times)
{
	const struct tour *tour = argument;

	for (long i = 0; i < times; i++)
		must(call((void *)tour->sites[i % tour->nr].addr, i) == 3 * i);
	calls_made += times;
}

static double mean_hit(const struct kind *kind, int nr)
{
	struct tour tour = { make_functions(kind, nr), nr };
	double bare = measure(visit_sites, &tour, SITES), probed;
	int set = open_set(0);

	must(on_sites(set, LWFP_IOC_ADD, 0, tour.sites, nr) == nr);
	calls_made = 0;
	probed = measure(visit_sites, &tour, SITES);
	must(hits(set) == calls_made);
	close(set);
	return probed - bare;
}

void bench_many_sites(void)
{
	double worst = 0;

	printf("%-30s %12s %12s %6s\n", "The mean hit, in instructions", "one site", "10,000 sites",
	       "ratio");
	for (int i = 0; i < ARRAY_SIZE(kinds); i++) {
		double one = mean_hit(&kinds[i], 1), many = mean_hit(&kinds[i], SITES);

		printf("  %-28s %12.0f %12.0f %6.2f\n", kinds[i].name, one, many, many / one);
		if (many / one > worst)
			worst = many / one;
	}
	report_target(worst <= TARGET_GROWTH,
		      "with 10,000 sites a hit is at most %.2f of that with one: %.3f",
		      TARGET_GROWTH, worst);
}

static double print_bytes_a_site(const struct kind *kind)
{
	struct tour tour = { make_functions(kind, SITES), SITES };
	struct memory before, after;
	double slab, vmalloc, total;
	int set = open_set(0);

	before = memory_in_use();
	must(on_sites(set, LWFP_IOC_ADD, 0, tour.sites, tour.nr) == tour.nr);
	visit_sites(&tour, tour.nr);
	must(hits(set) == tour.nr);
	after = memory_in_use();

	slab = (double)(after.slab - before.slab) / tour.nr;
	vmalloc = (double)(after.vmalloc - before.vmalloc) / tour.nr;
	total = (double)(after.total - before.total) / tour.nr;
	printf("  %-28s %8.0f %8.0f %12.0f %8.0f\n", kind->name, slab, vmalloc,
	       total - slab - vmalloc, total);
	return total;
}

void bench_memory(void)
{
	double *bytes = map_shared(ARRAY_SIZE(kinds) * sizeof(*bytes)), worst = 0;
	struct child children[ARRAY_SIZE(kinds)];

	printf("%-30s %8s %8s %12s %8s\n", "Kernel bytes a site, of 10,000", "slab", "vmalloc",
	       "other pages", "total");
	/* Each child keeps its sites, so that the next cannot reuse their memory. */
	for (int i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (start_child(&children[i])) {
			bytes[i] = print_bytes_a_site(&kinds[i]);
			pause_child();
			_exit(0);
		}
		run_to_pause(&children[i]);
		if (bytes[i] > worst)
			worst = bytes[i];
	}
	for (int i = 0; i < ARRAY_SIZE(kinds); i++)
		must(!finish(&children[i]));
	report_target(worst < TARGET_BYTES, "a site takes under %d bytes of kernel memory: %.0f",
		      TARGET_BYTES, worst);
}

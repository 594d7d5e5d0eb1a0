// SPDX-License-Identifier: GPL-2.0
/* How the costs of attaching, of a hit and of detaching grow with the target's threads. */
#include <semaphore.h>
#include <sys/resource.h>

#include "bench.h"

#define SITES		100
#define STRIDE		32
#define CALLS		100
#define STACK_SIZE	(16 * PAGE)
#define TARGET_GROWTH	1.25

enum { ATTACH, HIT, DETACH, MEMORY, COSTS };

struct caller {
	pid_t tid;
	sem_t go;
	int event;
};

static __u8 *code;
static sem_t done;

static void *keep_calling(void *argument)
{
	struct caller *caller = argument;

	caller->tid = gettid();
	while (!sem_post(&done) && !sem_wait(&caller->go))
		call_triple(code, CALLS);
	return NULL;
}

static struct caller *start_callers(int nr)
{
	struct caller *callers = calloc(nr, sizeof(*callers));
	pthread_attr_t attr;
	pthread_t thread;

	must(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, STACK_SIZE));
	for (int i = 0; i < nr; i++)
		must(!pthread_create(&thread, &attr, keep_calling, &callers[i]) &&
		     !sem_wait(&done));
	return callers;
}

static long time_of_round(struct caller *callers, int nr)
{
	long start = now_ns();

	for (int i = 0; i < nr; i++)
		must(!sem_post(&callers[i].go) && !sem_wait(&done));
	return now_ns() - start;
}

/* As perf does: an event for each thread, and all on one set. */
static void attach(struct caller *callers, int nr, struct lwfp_site *sites)
{
	struct perf_event_attr attr = { pmu_type("lwfp") };

	for (int i = 0; i < nr; i++) {
		callers[i].event = open_event(attr, callers[i].tid, -1);
		attr.config = SHARING(callers->event);
	}
	must(on_sites(callers->event, LWFP_IOC_ADD, 0, sites, SITES) == SITES);
}

static void measure_costs(int nr, double *costs)
{
	struct caller *callers = start_callers(nr);
	struct lwfp_site *sites = site_array(code, STRIDE, SITES);
	/* perf's first event waits while the scheduler's hooks are turned on. */
	int first = open_set(0);
	long bare, memory, start;

	time_of_round(callers, nr);
	bare = time_of_round(callers, nr);
	memory = memory_in_use().total;
	start = now_ns();
	attach(callers, nr, sites);
	costs[ATTACH] = (double)(now_ns() - start) / nr;
	costs[MEMORY] = (double)(memory_in_use().total - memory) / nr;

	costs[HIT] = (double)(time_of_round(callers, nr) - bare) / nr / CALLS;
	for (int i = 0; i < nr; i++)
		must(hits(callers[i].event) == CALLS);

	start = now_ns();
	for (int i = 0; i < nr; i++)
		must(!close(callers[i].event));
	costs[DETACH] = (double)(now_ns() - start) / nr;
	must(*code != INT3 && !hits(first));
}

void bench_threads(void)
{
	static const int threads[] = { 100, 1000 };
	double (*costs)[COSTS] = map_shared(ARRAY_SIZE(threads) * sizeof(*costs)), worst = 0;

	must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4096, 4096 }));
	code = map_pages(1, RWX);
	for (int i = 0; i < SITES; i++)
		put_code(code + i * STRIDE, copied_triple());

	printf("%-30s %8s %8s %8s %8s\n", "For each thread, with 100 sites", "attach", "a hit",
	       "detach", "bytes");
	for (int i = 0; i < ARRAY_SIZE(threads); i++) {
		struct child child;

		if (start_child(&child)) {
			measure_costs(threads[i], costs[i]);
			_exit(0);
		}
		must(!finish(&child));
		printf("  %5d %-22s %8.0f %8.0f %8.0f %8.0f\n", threads[i], "threads",
		       costs[i][ATTACH], costs[i][HIT], costs[i][DETACH], costs[i][MEMORY]);
	}
	for (int i = ATTACH; i <= DETACH; i++)
		worst = MAX(worst, costs[1][i] / costs[0][i]);
	report_target(worst <= TARGET_GROWTH,
		      "one of 1,000 threads costs at most %.2f of one of 100: %.2f",
		      TARGET_GROWTH, worst);
}

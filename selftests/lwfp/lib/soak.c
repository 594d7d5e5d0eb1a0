// SPDX-License-Identifier: GPL-2.0
/* The roles of a soak, and their pace. */
#include <time.h>

#include "soak.h"

#define SECOND_CPU	"/sys/devices/system/cpu/cpu1/online"
#define LOOK		(WEXITED | WNOHANG | WNOWAIT)
#define POLL_US		20000
#define REPORT_S	60
/* How far one tally may run ahead of the slowest, as a part of its goal. */
#define LEAD		0.05

#define for_each_tally(each) \
	for (struct soak_tally *each = soak->tallies; each->name; each++)

struct soak *soak;

void soak_goal(int tally, const char *name, long goal)
{
	soak->tallies[tally] = (struct soak_tally){ .name = name, .goal = goal };
}

void soak_create(long hits, long cycles, long unplugs)
{
	soak = map_shared(sizeof(*soak));
	soak_goal(SOAK_HITS, "hits", hits);
	soak_goal(SOAK_CYCLES, "attach and detach cycles", cycles);
	soak_goal(SOAK_KILLS, "killed tracers", 1);
	soak_goal(SOAK_UNPLUGS, "CPUs taken offline", access(SECOND_CPU, W_OK) ? 0 : unplugs);
}

struct soak_site *soak_add_site(const __u8 *addr, enum soak_site_kind kind)
{
	must(soak->nr_sites < SOAK_MAX_SITES);
	soak->sites[soak->nr_sites] = (struct soak_site){ addr, kind };
	return &soak->sites[soak->nr_sites++];
}

void soak_count(int tally, long more)
{
	soak->tallies[tally].done += more;
}

static double least_progress(void)
{
	double least = 1;

	for_each_tally(each)
		if (each->done < least * each->goal)
			least = (double)each->done / each->goal;
	return least;
}

bool soak_another(int tally)
{
	const struct soak_tally *mine = &soak->tallies[tally];

	while (!soak->goals_met && mine->done >= (least_progress() + LEAD) * mine->goal)
		usleep(POLL_US);
	return !soak->goals_met;
}

static void keep_unplugging(int unused)
{
	while (soak_another(SOAK_UNPLUGS)) {
		write_number(SECOND_CPU, 0);
		usleep(below(POLL_US));
		write_number(SECOND_CPU, 1);
		soak_count(SOAK_UNPLUGS, 1);
	}
}

void soak_restore_cpu(void)
{
	if (!access(SECOND_CPU, W_OK) && !read_number(SECOND_CPU))
		write_number(SECOND_CPU, 1);
}

static void (*own_role)(void);

static void run_own_role(int unused)
{
	own_role();
}

static pid_t start_role(void (*run)(int), int number)
{
	pid_t pid = fork();

	must(pid >= 0);
	if (pid)
		return pid;
	must(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	seed_random(100 + number);
	run(number);
	_exit(0);
}

void soak_run(void (*role)(void))
{
	pid_t roles[SOAK_LANES + 2];
	siginfo_t ended = {}, target = {};
	time_t reported = time(NULL);

	own_role = role;
	for (int lane = 0; lane < SOAK_LANES; lane++)
		roles[lane] = start_role(soak_keep_tracing, lane);
	roles[SOAK_LANES] = start_role(keep_unplugging, SOAK_LANES);
	roles[SOAK_LANES + 1] = start_role(run_own_role, SOAK_LANES + 1);

	while (least_progress() < 1 && !ended.si_status) {
		usleep(5 * POLL_US);
		must(!waitid(P_ALL, 0, &ended, LOOK));
		/* A long soak that said nothing could not be told from a hung one. */
		if (time(NULL) >= reported + REPORT_S) {
			fprintf(stderr, "# %.1f%% done\n", 100 * least_progress());
			reported = time(NULL);
		}
	}
	for_each_tally(each)
		fprintf(stderr, "# %9ld %s\n", each->done, each->name);
	/* A role fails when the target dies, and can be the first to be seen. */
	if (ended.si_status && !waitid(P_PID, soak->target, &target, LOOK) && target.si_pid)
		ended = target;
	if (ended.si_status)
		fprintf(stderr, "# %s ended with %d\n",
			ended.si_pid == soak->target ? "the target" : "a role", ended.si_status);
	must(!ended.si_status);

	soak->goals_met = true;
	for (int i = 0; i < SOAK_LANES + 2; i++)
		must(!await_status(roles[i]));
	soak->roles_ended = true;
}

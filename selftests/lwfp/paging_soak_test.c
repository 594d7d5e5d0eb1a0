// SPDX-License-Identifier: GPL-2.0
/*
 * A soak, as in lib/soak.h, while the probed pages are collapsed, merged, swapped and
 * migrated. An upheaval counts only if the page tables showed it.
 */
#include "paging.h"
#include "soak.h"
#include "harness.h"

#define WORKERS		2
#define STRIDE		64
#define ATTEMPTS	20
#define ATTEMPT_US	10000

/* Each of two pages has these. The first pair is probed throughout, the other by tracers. */
enum { STEADY_EMULATED, STEADY_COPIED, FICKLE_EMULATED, FICKLE_COPIED, FUNCTIONS };

#define STEADY_SITES	4

static __u8 *pages;
static __u16 semaphore;

static __u8 *function(int number)
{
	return pages + number / FUNCTIONS * PAGE + number % FUNCTIONS * STRIDE;
}

static bool is_steady(int number)
{
	return number % FUNCTIONS < FICKLE_EMULATED;
}

static void lap(int lane)
{
	for (int i = 0; i < 2 * FUNCTIONS; i++)
		must(call(function(i), i) == 3 * i);
	soak_count(SOAK_HITS, STEADY_SITES);
}

static void *keep_calling(void *unused)
{
	while (soak_rest())
		lap(0);
	return NULL;
}

static void upheave(enum upheaval upheaval)
{
	__u8 *page = pages + (upheaval == MERGE ? 0 : below(2) * PAGE);

	for (int i = 0; i < ATTEMPTS; i++) {
		if (try_upheaval(upheaval, page)) {
			soak_count(SOAK_FIRST_TALLY + upheaval, 1);
			break;
		}
		/* A page in another CPU's batch is passed over. A migration drains those. */
		if (i == ATTEMPTS / 2)
			try_upheaval(MIGRATE, page);
		usleep(ATTEMPT_US);
	}
	/* Let tracers meet the page as it is now. */
	usleep(below(ATTEMPT_US));
	if (upheaval == MERGE)
		stop_merging(page);
}

/* Whichever has happened least, so that none starves while the others wait for it. */
static enum upheaval next_upheaval(void)
{
	const struct soak_tally *tallies = &soak->tallies[SOAK_FIRST_TALLY];
	enum upheaval next = below(UPHEAVALS);

	for (enum upheaval other = 0; other < UPHEAVALS; other++) {
		if (tallies[other].done < tallies[next].done)
			next = other;
	}
	return next;
}

static void be_target(void)
{
	pthread_t workers[WORKERS];
	enum upheaval upheaval;

	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_thread(keep_calling, NULL);
	soak_start_witnesses(lap);
	pause_child();

	while (soak_another(SOAK_FIRST_TALLY + (upheaval = next_upheaval())))
		upheave(upheaval);
	for (int i = 0; i < WORKERS; i++)
		join_thread(workers[i]);
	soak_join_witnesses();
	pause_child();
	_exit(semaphore != 0);
}

static void no_role(void)
{
}

static long changed_bytes(void)
{
	int memory = open_memory(soak->target);
	__u8 seen[2 * PAGE];
	long changed = 0;

	must(pread(memory, seen, sizeof(seen), (long)pages) == sizeof(seen));
	close(memory);
	for (int i = 0; i < sizeof(seen); i++)
		changed += seen[i] != pages[i];
	return changed;
}

FIXTURE(soak) {
	struct paging saved;
};

FIXTURE_SETUP(soak)
{
	static const char * const names[UPHEAVALS] = {
		"collapses", "merges", "swaps", "migrations",
	};
	long cycles = scaled(400);

	soak_create(25 * cycles, cycles, 0);
	for (enum upheaval upheaval = 0; upheaval < UPHEAVALS; upheaval++) {
		const char *lacking = allow_upheaval(&self->saved, upheaval);

		if (lacking) {
			restore_paging(&self->saved);
			SKIP(return, "the kernel has no %s", lacking);
		}
		soak_goal(SOAK_FIRST_TALLY + upheaval, names[upheaval], 1 + cycles / 10);
	}
	soak->semaphore = &semaphore;

	pages = map_huge_area(-1, RWX);
	for (int i = 0; i < 2 * FUNCTIONS; i++)
		soak_add_site(put_code(function(i), i % 2 ? copied_triple() : emulated_triple()),
			      WITNESSED);
	ASSERT_EQ(0, mprotect(pages, HUGE_PAGE, PROT_READ | PROT_EXEC));
}

FIXTURE_TEARDOWN_PARENT(soak)
{
	restore_paging(&self->saved);
}

TEST_F_TIMEOUT(soak, nothing_goes_wrong, SOAK_TIMEOUT)
{
	struct child target;
	int steady;

	if (start_child(&target))
		be_target();
	soak->target = target.pid;
	steady = open_set(target.pid, .inherit = 1, .inherit_thread = 1);
	for (int i = 0; i < 2 * FUNCTIONS; i++) {
		if (is_steady(i))
			with_site(steady, target.pid, function(i));
	}
	run_to_pause(&target);
	resume(&target);
	soak_run(no_role);
	await_pause(&target);

	EXPECT_EQ(soak->tallies[SOAK_HITS].done, hits(steady));
	EXPECT_EQ(STEADY_SITES, changed_bytes());
	close(steady);
	EXPECT_EQ(0, changed_bytes());
	EXPECT_EQ(0, finish(&target));
}

TEST_HARNESS_MAIN

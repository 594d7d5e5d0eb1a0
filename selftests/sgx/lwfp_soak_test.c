// SPDX-License-Identifier: GPL-2.0
/* Everything at once, in enclaves that are evicted and destroyed. lib/soak.h has the plan. */
#include "../lwfp/lib/harness.h"

#include "../lwfp/lib/soak.h"
#include "probed.h"

#define WORKERS		2
#define FORMS		4
#define WORKER_NICE	5

enum { EPC_FILLS = SOAK_FIRST_TALLY, ENCLAVES };

/* The first are probed throughout. */
static __u8 *steady[FORMS], *fickle[FORMS];
static struct enclave lasting;
static struct enclave_thread callers[WORKERS + SOAK_LANES];
static pthread_t workers[WORKERS];
static struct soak_site *fleeting;

/* Each returns its argument, if its site runs once. */
static void install_forms(__u8 **sites)
{
	sites[0] = INSTALL("", "push rdi", "pop rax; ret");
	sites[1] = INSTALL("", "add rdi, 77", "lea rax, [rdi - 77]; ret");
	sites[2] = INSTALL("", "call 2f", "ret; 2: mov rax, rdi; ret");
	sites[3] = INSTALL("push 0", "lock add [rsp], rdi", "pop rax; ret");
}

static void lap(struct enclave_thread *caller, __u8 **sites)
{
	for (long i = 0, result; i < FORMS; i++)
		must(!enclave_call(caller, entry_of(sites[i]), (void *)i + 5, &result) &&
		     result == i + 5);
}

static void both_laps(struct enclave_thread *caller)
{
	lap(caller, steady);
	soak_count(SOAK_HITS, FORMS);
	lap(caller, fickle);
}

static void *keep_calling(void *caller)
{
	must(nice(WORKER_NICE) >= 0);
	while (soak_rest())
		both_laps(caller);
	return NULL;
}

static void take_signal(int signal, siginfo_t *info, void *context)
{
}

static void witness_lap(int lane)
{
	both_laps(&callers[WORKERS + lane]);
	must(!pthread_kill(workers[below(WORKERS)], SIGUSR1));
}

static void *call_until_destroyed(void *caller)
{
	long sum;

	while (!enclave_call(caller, ECALL_RUN, (void *)SNIPPET_NOP, &sum)) {
		must(sum == marks_sum());
		soak_rest();
	}
	must(((struct enclave_thread *)caller)->run.exception_vector == VECTOR_PF);
	return NULL;
}

/* An enclave goes from under a thread, a site of our own, and whatever the tracers have. */
static void use_and_destroy_enclave(int set)
{
	struct enclave_thread caller;
	long counted = hits(set);
	pthread_t calling;

	load(OPTIONS(.stack_pages = 1));
	fleeting->addr = (__u8 *)ecall(ECALL_SITE, SNIPPET_NOP);
	with_site(set, 0, fleeting->addr);
	must(!enclave_thread_init(&caller, &enclave, 0));
	calling = start_thread(call_until_destroyed, &caller);
	while (hits(set) < counted + 2)
		soak_rest();
	soak_count(ENCLAVES, 1);
	soak_another(ENCLAVES);
	enclave_unload(&enclave);
	join_thread(calling);
}

static void be_target(void)
{
	int set = open_set(0, .inherit = 1);

	on_signal(SIGUSR1, take_signal, SA_RESTART);
	for (int i = 0; i < ARRAY_SIZE(callers); i++)
		must(!enclave_thread_init(&callers[i], &lasting, i));
	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_thread(keep_calling, &callers[i]);
	soak_start_witnesses(witness_lap);
	pause_child();

	while (!soak->goals_met)
		use_and_destroy_enclave(set);
	for (int i = 0; i < WORKERS; i++)
		join_thread(workers[i]);
	soak_join_witnesses();
	pause_child();
	_exit(0);
}

static void keep_evicting(void)
{
	while (soak_another(EPC_FILLS)) {
		fill_epc();
		soak_count(EPC_FILLS, 1);
	}
}

FIXTURE(soak)
{
};

FIXTURE_SETUP(soak)
{
	long cycles = scaled(100);

	/* A machine that has the hardware is not ours to unplug. */
	soak_create(20 * cycles, cycles, model_value("aex") < 0 ? 0 : 1 + cycles / 250);
	soak_goal(EPC_FILLS, "times that the EPC was filled",
		  epc_size() > MAX_EPC_TO_FILL ? 0 : 2 + cycles / 250);
	soak_goal(ENCLAVES, "enclaves destroyed", 2 + cycles / 50);

	load_probed(OPTIONS(.threads = ARRAY_SIZE(callers), .stack_pages = 1));
	lasting = enclave;
	install_forms(steady);
	install_forms(fickle);
	for (int i = 0; i < FORMS; i++) {
		soak_add_site(steady[i], WITNESSED);
		soak_add_site(fickle[i], WITNESSED);
	}
	/* Nothing runs these, so their pages are the first to be evicted. */
	for (int i = 1; i < DATA_PAGES; i++)
		soak_add_site(data + i * PAGE, UNWITNESSED);
	fleeting = soak_add_site(NULL, FLEETING);
	soak->semaphore = (__u16 *)data;
	soak->in_enclave = true;
}

FIXTURE_TEARDOWN_PARENT(soak)
{
	if (model_value("aex") >= 0)
		soak_restore_cpu();
}

TEST_F_TIMEOUT(soak, nothing_goes_wrong, SOAK_TIMEOUT)
{
	static __u8 before[(DATA_PAGES + 2) * PAGE], after[sizeof(before)];
	struct child target;
	__u64 evictions;
	int set;

	ASSERT_TRUE(debug_read(enclave.heap, before, sizeof(before)));
	if (start_child(&target))
		be_target();
	soak->target = target.pid;
	set = open_set(target.pid, .inherit = 1);
	for (int i = 0; i < FORMS; i++)
		with_site(set, target.pid, steady[i]);
	run_to_pause(&target);
	resume(&target);
	soak_run(keep_evicting);
	await_pause(&target);

	EXPECT_EQ(soak->tallies[SOAK_HITS].done, hits(set));
	EXPECT_EQ(1, list_enclaves(set, target.pid, NULL, 0, &evictions));
	TH_LOG("%llu of the target's pages were evicted", evictions);
	EXPECT_TRUE(evictions || !soak->tallies[EPC_FILLS].goal);
	close(set);
	ASSERT_TRUE(debug_read(enclave.heap, after, sizeof(after)));
	EXPECT_EQ(0, memcmp(before, after, sizeof(before)));
	EXPECT_FALSE(opted_in(0));
	EXPECT_EQ(0, finish(&target));
}

/* A plain TEST() would run before any fixture's, and so before the soak. */
FIXTURE(afterwards)
{
};

FIXTURE_SETUP(afterwards)
{
}

FIXTURE_TEARDOWN(afterwards)
{
}

TEST_F(afterwards, nothing_is_left)
{
	long leaked = leaked_objects();

	if (leaked < 0)
		SKIP(return, "the kernel was not booted with slab_debug=U");
	EXPECT_EQ(0, leaked);
}

TEST_HARNESS_MAIN

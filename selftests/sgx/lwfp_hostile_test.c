// SPDX-License-Identifier: GPL-2.0
/* An enclave's owner chooses all that the kernel reads. The guest's console is the judge too. */
#include "../lwfp/lib/harness.h"
#include <sched.h>

#include "probed.h"

#define ROUNDS		scaled(300)
/* The registers of an asynchronous exit from the TCS in rdi, at label 2 */
#define AS_AN_EXIT	"push rbx; mov rbx, rdi; mov eax, 3; lea rcx, [rip + 2f]"

static _Atomic long signals[NSIG];

static void count_signal(int signal, siginfo_t *info, void *context)
{
	signals[signal]++;
}

static __u8 *fake_exit(void)
{
	on_signal(SIGTRAP, count_signal, 0);
	on_signal(SIGSEGV, count_signal, 0);
	return map_code(ASM(AS_AN_EXIT "; int3; 2: pop rbx; ret"));
}

TEST(a_tcs_that_points_anywhere)
{
	__u8 *fake = fake_exit();
	__u8 *sampled = map_code(SNIPPET(AS_AN_EXIT "; 2:", "nop", "pop rbx; ret"));
	struct ring states = open_states(PAGE, 4);
	struct lwfp_enclave_state state;
	char *claimed[5];
	int set;

	lay_out_probed(OPTIONS());
	*(__u64 *)planned_tcs(TCS_OSSA) = -PAGE;
	*(__u32 *)planned_tcs(TCS_NSSA) = UINT32_MAX;
	launch();
	set = probe(INSTALL("", "nop", "ret"));
	map_ring(probe(sampled, .sample_period = 1, .sample_type = PERF_SAMPLE_IP), 1);

	memcpy(claimed, (char *[]){ tcs, tcs + PAGE, enclave.heap, (char *)fake, (char *)-PAGE },
	       sizeof(claimed));
	for (size_t i = 0; i < ARRAY_SIZE(claimed); i++) {
		call(fake, (long)claimed[i]);
		EXPECT_EQ(i + 1, signals[SIGTRAP]);
		call((void *)((long)sampled & -PAGE), (long)claimed[i]);
		ASSERT_TRUE(next_state(&states, &state));
		EXPECT_EQ(-ENOENT, state.status);
	}
	EXPECT_EQ(0, hits(set));
}

/* Also the addresses that matter here: the kernel's, and the enclave's special pages. */
static __u64 hostile_word(void)
{
	switch (below(6)) {
	case 0:
		return 0xffffffff81000000 + below(PAGE);
	case 1:
		return (long)tcs + below(2 * PAGE) - 8;
	case 2:
		return (long)data + DATA_PAGES * PAGE - below(32);
	default:
		return random_operand();
	}
}

static void scribble(char *address, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(__u64))
		poke(address + i, hostile_word());
}

TEST(an_ssa_of_noise)
{
	__u8 *fake = fake_exit(), *sites[8];
	struct worker worker;
	char *saved;
	int set;

	load_probed(OPTIONS(.threads = 2, .miscselect = MISCSELECT_EXINFO));
	memcpy(sites, (__u8 *[]){
		INSTALL("", "push rbp", ""), INSTALL("", "ret", ""),
		INSTALL("", "lock xadd [rdx], rax", ""), INSTALL("", "mov fs:[rcx], al", ""),
		INSTALL("", "movups [rdi], xmm1", ""), INSTALL("", "divps xmm0, xmm1", ""),
		INSTALL("", "fld qword ptr [rsi]", ""), INSTALL("", "fld1", ""),
	}, sizeof(sites));
	ASSERT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_UD2));
	saved = gprsgx(0);
	set = open_lwfp(sampling_attr(1), 0, -1);
	map_ring(set, 1);
	open_states(64, 1);

	for (int i = 0; i < ROUNDS; i++) {
		__u8 *site = sites[i % ARRAY_SIZE(sites)];
		int status = add_site(set, 0, site);

		ASSERT_TRUE(!status || status == -EEXIST);
		scribble(ssa_frame(0), XSAVE_XMM0 / 4);
		scribble(ssa_frame(0) + XSAVE_XSTATE_BV, sizeof(__u64));
		scribble(saved, GPRSGX_SIZE);
		poke(saved + GPR_RIP, (long)site);
		call(fake, (long)tcs);
	}
	EXPECT_EQ(ROUNDS, hits(set));
	EXPECT_LT(0, signals[SIGSEGV]);
	EXPECT_EQ(0, signals[SIGTRAP]);

	start_worker(&worker, 1, LOOP("nop"), 5, NULL);
	EXPECT_EQ(5, join_worker(&worker));
}

/* The driver frees an enclave some time after its last user has gone. */
static void await_end_of_sites(int set)
{
	while (set_info(set).live)
		sched_yield();
}

TEST(an_enclave_is_destroyed_under_its_threads)
{
	for (int round = 0; round < 4; round++) {
		struct worker workers[MAX_WORKERS];
		__u8 *site;
		int set;

		load_probed(OPTIONS(.threads = MAX_WORKERS, .stack_pages = 1));
		site = LOOP("lock inc dword ptr [rdx]");
		set = probe(site, .inherit = 1);
		for (int i = 0; i < MAX_WORKERS; i++)
			start_worker(&workers[i], i, site, ENDLESS, data);
		enclave_unload(&enclave);

		for (int i = 0; i < MAX_WORKERS; i++) {
			EXPECT_EQ(-1, join_worker(&workers[i]));
			EXPECT_EQ(VECTOR_PF, workers[i].thread.run.exception_vector);
		}
		await_end_of_sites(set);
		EXPECT_EQ(1, set_info(set).unmapped);
		close(set);
	}
}

TEST(the_target_is_killed_in_the_middle_of_hits)
{
	struct worker *worker = map_shared(sizeof(*worker));
	__u8 **site = map_shared(sizeof(*site));
	struct child child;
	int set;

	if (start_child(&child)) {
		load_probed(OPTIONS());
		*site = LOOP("lock inc dword ptr [rdx]");
		pause_child();
		start_worker(worker, 0, *site, ENDLESS, data);
		pause_child();
	}
	run_to_pause(&child);
	set = probe_in(*site, child.pid, .inherit = 1);
	run_to_pause(&child);
	await_worker(worker);
	ASSERT_EQ(0, kill(child.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, await_status(child.pid));

	await_end_of_sites(set);
	EXPECT_GE(1, hits(set) - worker->job.laps);
	EXPECT_LE(worker->job.laps, hits(set));
}

TEST_HARNESS_MAIN

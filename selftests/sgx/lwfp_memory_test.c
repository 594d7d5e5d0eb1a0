// SPDX-License-Identifier: GPL-2.0
/* Emulated accesses that meet other threads, faults and evicted pages. */
#include "../lwfp/lib/harness.h"
#include <sched.h>
#include <setjmp.h>

#include "probed.h"

#define LAPS	scaled(200)

FIXTURE(shared)
{
	__u8 *word;
};

FIXTURE_VARIANT(shared)
{
	bool in_host;
};

FIXTURE_VARIANT_ADD(shared, in_the_enclave) { false };
FIXTURE_VARIANT_ADD(shared, in_the_host) { true };

FIXTURE_SETUP(shared)
{
	load_probed(OPTIONS(.threads = 2));
	self->word = variant->in_host ? map_pages(1, PROT_READ | PROT_WRITE) : data;
}

FIXTURE_TEARDOWN(shared)
{
}

/* Runs LAPS of @probed beside @bare, which the CPU runs at full speed. Returns its laps. */
static long race(const __u8 *probed, const __u8 *bare, void *word)
{
	int set = probe(probed);
	struct worker rival;
	long laps;

	start_worker(&rival, 1, bare, ENDLESS, word);
	must(run_loop(probed, LAPS, word) == LAPS);
	laps = stop_worker(&rival);
	must(hits(set) == LAPS);
	return laps;
}

TEST_F(shared, a_locked_update_is_atomic)
{
	long laps = race(LOOP("lock inc qword ptr [rdx]"), LOOP("lock inc qword ptr [rdx]"),
			 self->word);

	EXPECT_EQ(laps + LAPS, peek(self->word));
}

TEST_F(shared, an_exchange_is_atomic)
{
	long laps = race(LOOP_AROUND("xor ecx, ecx", "xchg [rdx], rcx", "add [rdx + 8], rcx"),
			 LOOP("lock inc qword ptr [rdx]"), self->word);

	EXPECT_EQ(laps, peek(self->word) + peek(self->word + 8));
}

TEST_F(shared, a_short_store_spares_its_neighbour)
{
	long laps = race(LOOP("mov [rdx], ax"), LOOP("inc dword ptr [rdx + 4]"), self->word);

	EXPECT_EQ(laps << 32 | (LAPS - 1), peek(self->word));
}

struct outcome {
	long signal, code, address, trap, error_code;
};

static struct outcome outcome;
static sigjmp_buf caller;

static void note_signal(int signal, siginfo_t *info, void *context)
{
	const greg_t *regs = context_regs(context);

	outcome = (struct outcome){
		signal, info->si_code, (long)info->si_addr, regs[REG_TRAPNO], regs[REG_ERR],
	};
	siglongjmp(caller, 1);
}

/* As runtimes that do without the vDSO, and so get signals. The TCS is spent. */
static __attribute_noinline__ struct outcome enter_bare(const __u8 *site, void *argument)
{
	static int last_tcs;

	if (!sigsetjmp(caller, 1)) {
		asm volatile("lea 1f(%%rip), %%rcx; 1: enclu; hlt"
			     : : "a" (LEAF_EENTER), "b" (enclave_tcs(&enclave, ++last_tcs)),
				 "D" (entry_of(site)), "S" (argument) : "rcx", "memory");
	}
	return outcome;
}

static void expect_same_signal(struct __test_metadata *_metadata, int signal, const __u8 *site,
			       void *argument)
{
	struct outcome bare = enter_bare(site, argument), probed;
	int set = probe(site);

	probed = enter_bare(site, argument);
	EXPECT_EQ(1, hits(set));
	close(set);
	EXPECT_EQ(signal, bare.signal);
	EXPECT_EQ(bare.signal, probed.signal);
	EXPECT_EQ(bare.code, probed.code);
	EXPECT_EQ(bare.address, probed.address);
	EXPECT_EQ(bare.trap, probed.trap);
	EXPECT_EQ(bare.error_code, probed.error_code);
}

TEST(a_fault_raises_the_same_signal)
{
	void *past_the_end = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
	__u8 *store;

	load_probed(OPTIONS(.threads = 15, .stack_pages = 1));
	on_signal(SIGSEGV, note_signal, 0);
	on_signal(SIGBUS, note_signal, 0);
	on_signal(SIGILL, note_signal, 0);
	store = INSTALL("", "mov [rdi], eax", "ret");

	expect_same_signal(_metadata, SIGSEGV, store, NULL);
	expect_same_signal(_metadata, SIGSEGV, store, map_pages(1, PROT_READ));
	expect_same_signal(_metadata, SIGBUS, store, past_the_end);
	expect_same_signal(_metadata, SIGSEGV, store, (void *)(1UL << 63));
	expect_same_signal(_metadata, SIGSEGV, store, (void *)ecall(ECALL_SITE, SNIPPET_NOP));
	expect_same_signal(_metadata, SIGSEGV, store, tcs);
	expect_same_signal(_metadata, SIGILL, INSTALL("", "ud2", ""), NULL);
}

TEST(a_fault_that_the_runtime_mends_is_retried)
{
	long *page = map_pages(1, PROT_NONE);
	__u8 *site;

	load_probed(OPTIONS());
	site = INSTALL("", "inc qword ptr [rdi]", "mov rax, [rdi]; ret");
	probe(site);
	ASSERT_EQ(VECTOR_PF, try_call(entry_of(site), (long)page));
	EXPECT_EQ((long)site, peek(gprsgx(0) + GPR_RIP));
	EXPECT_EQ(0, (__u32)peek(gprsgx(0) + GPR_EXITINFO));
	ASSERT_EQ(0, mprotect(page, PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(1, resume_ecall());
}

/* Some emulators raise this at the target, so the SDM is the reference. */
TEST(a_call_to_an_impossible_address_faults_at_the_call)
{
	__u8 *site;

	load_probed(OPTIONS());
	site = INSTALL("mov rsi, rsp", "call rdi", "ret");
	probe(site);
	ASSERT_EQ(VECTOR_GP, try_call(entry_of(site), 1UL << 63));
	EXPECT_EQ((long)site, peek(gprsgx(0) + GPR_RIP));
	EXPECT_EQ(peek(gprsgx(0) + GPR_RSP + 16), peek(gprsgx(0) + GPR_RSP));
}

/* Filling the EPC is slow, so three enclaves share the wait. */
TEST(evicted_pages_come_back_for_probes)
{
	int idle_set, busy_set, set, faults;
	__u8 *idle, *busy, *site;
	struct worker worker;
	long before, laps;
	char *idle_tcs;

	if (epc_size() > MAX_EPC_TO_FILL)
		SKIP(return, "the EPC is too large to fill");
	load_probed(OPTIONS());
	idle = LOOP("nop");
	idle_set = probe(idle);
	idle_tcs = tcs;

	load_probed(OPTIONS(.ssa_frame_pages = 2));
	busy = LOOP_AROUND("", "push rax", "pop rax");
	busy_set = probe(busy, .inherit = 1);
	start_worker(&worker, 0, busy, ENDLESS, NULL);

	load_probed(OPTIONS(.threads = 2));
	site = INSTALL("mov rsi, rsp; lea rsp, [rdi + 0x1010]", "push qword ptr [rdi]",
		       "pop rax; mov rsp, rsi; ret");
	poke(data, 41);

	/* The first pass only makes the pages old. */
	fill_epc();
	fill_epc();
	laps = stop_worker(&worker);
	EXPECT_EQ(laps, hits(busy_set));

	/* The code and both TCS pages, to plant a site */
	faults = open_set(0, .config = SOURCE(EPC_FAULT));
	set = probe(site);
	EXPECT_EQ(3, hits(faults));

	/* The SSA, the stack and the operand, to hit it */
	EXPECT_EQ(41, run(site, (long)data));
	EXPECT_EQ(1, hits(set));
	EXPECT_LE(3 + 4, hits(faults));

	/* The code and the TCS, to remove one */
	before = hits(faults);
	EXPECT_EQ(0, remove_site(idle_set, 0, idle));
	EXPECT_EQ(before + 2, hits(faults));
	EXPECT_EQ(0x90, byte_at(idle));
	EXPECT_EQ(0, peek(idle_tcs + TCS_FLAGS));
}

/* The counters of the driver and the model agree only between the reclaimer's rounds. */
static void await_reclaimer(void)
{
	for (pid_t pid = 2;; pid++) {
		bool asleep = false;

		must(pid < getpid());
		if (kill(pid, 0))
			continue;
		while (!asleep) {
			char *stat = read_text("/proc/%d/stat", pid);
			bool found = strstr(stat, "(ksgxd)");

			asleep = strstr(stat, "(ksgxd) S");
			free(stat);
			if (!found)
				break;
			sched_yield();
		}
		if (asleep)
			return;
	}
}

TEST(exits_faults_and_evictions_agree_with_the_model)
{
	long pages = epc_size() / PAGE, aex, eldu, ewb;
	__u64 evictions_before, evictions;
	int set, exits, faults;
	__u8 *sweep, *site;

	if (model_value("aex") < 0)
		SKIP(return, "only the SGX model has counters to compare with");
	load_probed(OPTIONS(.heap_pages = pages + pages / 16));
	sweep = LOOP_AROUND("", "inc qword ptr [rdx]", "add rdx, 0x1000");
	site = LOOP("push rax; pop rax");
	set = probe(site);
	await_reclaimer();
	ASSERT_EQ(1, list_enclaves(set, 0, NULL, 0, &evictions_before));
	exits = open_set(0, .config = SOURCE(AEX));
	faults = open_set(0, .config = SOURCE(EPC_FAULT));
	aex = model_value("aex");
	eldu = model_value("eldu");
	ewb = model_value("ewb");

	EXPECT_EQ(pages / 16, run_loop(sweep, pages / 16, data));
	EXPECT_EQ(LAPS, run_loop(site, LAPS, NULL));
	await_reclaimer();
	ASSERT_EQ(1, list_enclaves(set, 0, NULL, 0, &evictions));

	EXPECT_LT(LAPS, hits(exits));
	EXPECT_EQ(model_value("aex") - aex, hits(exits));
	EXPECT_LT(0, hits(faults));
	EXPECT_EQ(model_value("eldu") - eldu, hits(faults));
	EXPECT_LT(evictions_before, evictions);
	EXPECT_EQ(model_value("ewb") - ewb, evictions - evictions_before);
}

TEST_HARNESS_MAIN

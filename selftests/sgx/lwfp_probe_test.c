// SPDX-License-Identifier: GPL-2.0
/* LWFP's guarantees, for sites in an enclave. */
#include "../lwfp/lib/harness.h"

#include "probed.h"

#define LAPS		scaled(500)
#define OTHER_USER	60002

static __u8 *install_triple(void)
{
	return install(copied_triple());
}

TEST(counts_are_exact_with_several_threads_inside)
{
	struct worker workers[MAX_WORKERS];
	long laps = 0;
	__u8 *site;
	int set;

	load_probed(OPTIONS(.threads = MAX_WORKERS));
	site = LOOP_AROUND("", "push rax", "pop rax; lock inc qword ptr [rdx]");
	set = probe(site, .inherit = 1);
	for (int i = 0; i < MAX_WORKERS; i++)
		start_worker(&workers[i], i, site, ENDLESS, data);
	for (int i = 0; i < MAX_WORKERS; i++)
		while (workers[i].job.laps < LAPS)
			await_worker(&workers[i]);
	for (int i = 0; i < MAX_WORKERS; i++)
		laps += stop_worker(&workers[i]);

	EXPECT_EQ(laps, peek(data));
	EXPECT_EQ(laps, hits(set));
}

TEST(measured_code_that_is_read_only)
{
	__u8 *site;
	int event;

	load(OPTIONS());
	site = (__u8 *)ecall(ECALL_SITE, SNIPPET_NOP);
	event = open_at(site, 0);
	EXPECT_EQ(INT3, byte_at(site));
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_NOP));
	EXPECT_EQ(1, hits(event));
	close(event);
	EXPECT_EQ(0x90, byte_at(site));
}

/* The kernel sets the resume flag of the host, and ERESUME takes the SSA's. */
static void pass_breakpoint(int signal, siginfo_t *info, void *context)
{
	poke(gprsgx(0) + GPR_RFLAGS, peek(gprsgx(0) + GPR_RFLAGS) | RFLAGS_RF);
}

TEST(a_hardware_breakpoint_on_the_next_instruction_still_fires)
{
	struct perf_event_attr signalling = { .sample_period = 1, .sigtrap = 1,
					      .remove_on_exec = 1 };
	int set, breakpoint;
	__u8 *site;

	load_probed(OPTIONS());
	site = LOOP("nop");
	set = probe(site);
	on_signal(SIGTRAP, pass_breakpoint, 0);
	breakpoint = open_breakpoint(signalling, site + 1);
	EXPECT_EQ(20, run_loop(site, 20, NULL));
	EXPECT_EQ(20, hits(set));
	/*
	 * Our fault's resume flag would hide every one. An interrupt just before the instruction
	 * can repeat one, or hide one in QEMU 10, which sets that flag for interrupts too.
	 */
	EXPECT_LT(10, hits(breakpoint));
}

TEST(dbgoptin_is_set_while_there_are_sites)
{
	__u8 *first, *second;
	int set;

	load_probed(OPTIONS(.threads = 3));
	first = install_triple();
	second = install_triple();
	/* As a runtime does for its own profiler */
	poke(enclave_tcs(&enclave, 1) + TCS_FLAGS, DBGOPTIN);
	set = open_set(0);
	EXPECT_FALSE(opted_in(0));

	with_site(with_site(set, 0, first), 0, second);
	EXPECT_EQ(0, remove_site(set, 0, first));
	for (int i = 0; i < 3; i++)
		EXPECT_TRUE(opted_in(i));
	close(set);
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(i == 1, opted_in(i));
}

/* Had the thread not been made to leave first, its first hit would be a #UD. */
TEST(a_thread_that_is_inside_already_is_opted_in_first)
{
	struct worker worker;
	long breakpoints;
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = LOOP("nop");
	set = open_set(0, .inherit = 1);
	breakpoints = model_value("aex_breakpoint");
	start_worker(&worker, 0, site, ENDLESS, NULL);
	with_site(set, 0, site);
	await_worker(&worker);
	EXPECT_LT(0, stop_worker(&worker));
	EXPECT_LT(0, hits(set));
	if (breakpoints >= 0)
		EXPECT_EQ(hits(set), model_value("aex_breakpoint") - breakpoints);
}

TEST(the_tracer_is_killed)
{
	pid_t target = getpid();
	struct worker worker;
	struct child tracer;
	__u8 *site;

	load_probed(OPTIONS(.threads = 2));
	site = LOOP("nop");
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (start_child(&tracer)) {
		probe_in(site, target);
		pause_child();
	}
	start_worker(&worker, 1, site, ENDLESS, NULL);
	run_to_pause(&tracer);
	EXPECT_EQ(INT3, byte_at(site));
	EXPECT_TRUE(opted_in(0) && opted_in(1));
	await_worker(&worker);

	ASSERT_EQ(0, kill(tracer.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, await_status(tracer.pid));
	EXPECT_EQ(0x90, byte_at(site));
	EXPECT_FALSE(opted_in(0) || opted_in(1));
	await_worker(&worker);
	EXPECT_LT(0, stop_worker(&worker));
}

TEST(a_tcs_without_dbgoptin)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = LOOP("nop");
	set = probe(site);
	poke(tcs + TCS_FLAGS, 0);
	EXPECT_EQ(10, run_loop(site, 10, NULL));
	EXPECT_EQ(10, hits(set));
	EXPECT_TRUE(opted_in(0));
	close(set);
	EXPECT_FALSE(opted_in(0));
}

static _Atomic long traps, trapped_at;

static void skip_breakpoint(int signal, siginfo_t *info, void *context)
{
	traps++;
	trapped_at = peek(gprsgx(0) + GPR_RIP);
	poke(gprsgx(0) + GPR_RIP, trapped_at + 1);
}

TEST(foreign_traps_go_where_they_would_have)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = INSTALL("", "nop", "int3; ud2");
	set = probe(site);
	on_signal(SIGTRAP, skip_breakpoint, 0);
	EXPECT_EQ(-EBUSY, add_site(set, 0, site + 1));

	EXPECT_EQ(VECTOR_UD, try_call(entry_of(site), 0));
	EXPECT_EQ((long)site + 2, peek(gprsgx(0) + GPR_RIP));
	EXPECT_EQ(1, traps);
	EXPECT_EQ((long)site + 1, trapped_at);
	EXPECT_EQ(1, hits(set));
}

TEST(a_marker_is_counted_skipped_and_left)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = LOOP("int3");
	set = open_set(0);
	ASSERT_EQ(0, add_marker(set, 0, site));
	EXPECT_EQ(5, run_loop(site, 5, NULL));
	EXPECT_EQ(5, hits(set));
	close(set);
	EXPECT_EQ(INT3, byte_at(site));
}

TEST(sites_come_and_go_under_threads)
{
	const int rounds = 30;
	struct worker workers[2];
	long laps = 0;
	__u8 *site;
	int set;

	load_probed(OPTIONS(.threads = 2));
	site = LOOP("lock inc qword ptr [rdx]");
	set = open_set(0, .inherit = 1);
	for (int i = 0; i < 2; i++)
		start_worker(&workers[i], i, site, ENDLESS, data);
	for (int i = 0; i < rounds; i++) {
		ASSERT_EQ(0, add_site(set, 0, site));
		await_worker(&workers[i % 2]);
		ASSERT_EQ(0, remove_site(set, 0, site));
	}
	for (int i = 0; i < 2; i++)
		laps += stop_worker(&workers[i]);

	EXPECT_EQ(laps, peek(data));
	EXPECT_LE(rounds, hits(set));
	EXPECT_GE(laps, hits(set));
}

/* The enclave's own store, of which the kernel hears nothing. */
static void rewrite(__u8 *at, __u8 byte)
{
	struct job job = { byte, at };

	run(INSTALL("", "mov rdx, [rdi + 8]; mov al, [rdi]; mov [rdx], al; ret", ""), (long)&job);
}

TEST(an_instruction_that_is_patched_is_decoded_again)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = install_triple();
	set = probe(site);
	EXPECT_EQ(21, run(site, 7));
	rewrite(site + 3, 5);
	EXPECT_EQ(35, run(site, 7));
	EXPECT_EQ(2, hits(set));
	EXPECT_EQ(1, set_info(set).redecoded);
	close(set);
	EXPECT_EQ(35, run(site, 7));
}

TEST(code_that_is_replaced_is_never_written_to)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = INSTALL("mov eax, 1", "nop", "inc eax; ret");
	set = probe(site);
	rewrite(site, 0xc3);
	EXPECT_EQ(0, count_sites(set, 0));
	EXPECT_EQ(1, set_info(set).overwritten);
	close(set);
	EXPECT_EQ(1, run(site, 0));
}

TEST(a_patch_that_cannot_be_emulated_ends_the_site)
{
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = INSTALL("mov eax, 42; xor edx, edx", "mul edi", "ret");
	set = probe(site);
	/* div edi */
	rewrite(site + 1, 0xf7);
	EXPECT_EQ(6, run(site, 7));
	EXPECT_EQ(1, set_info(set).failed);
	EXPECT_EQ(0, set_info(set).live);
}

TEST(a_debugger_cannot_take_the_same_address)
{
	const __u8 breakpoint = INT3;
	__u64 word;
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = install_triple();
	set = probe(site);
	word = peek(site);
	EXPECT_FALSE(debug_write(site, &breakpoint, 1));
	EXPECT_FALSE(debug_write(site, &word, sizeof(word)));
	EXPECT_EQ(6, run(site, 2));
	EXPECT_EQ(1, hits(set));
}

static __u8 *stepped;
static _Atomic long steps[3];

static void note_step(int signal, siginfo_t *info, void *context)
{
	unsigned long offset = peek(gprsgx(0) + GPR_RIP) - (long)stepped;
	bool inside = cssa() && offset < ARRAY_SIZE(steps);

	/* The first trap is the snippet's own int3. */
	if (inside && !offset)
		poke(gprsgx(0) + GPR_RIP, (long)stepped + 1);
	if (inside)
		steps[offset]++;
	context_regs(context)[REG_EFL] &= ~RFLAGS_TF;
	if (inside && offset < 2)
		context_regs(context)[REG_EFL] |= RFLAGS_TF;
}

TEST(a_debugger_steps_over_a_site)
{
	int set;

	load_probed(OPTIONS());
	stepped = INSTALL("mov eax, 9", "int3", "nop; nop; ret");
	set = probe(stepped + 1);
	on_signal(SIGTRAP, note_step, 0);
	EXPECT_EQ(9, run(stepped, 0));
	EXPECT_EQ(1, steps[2]);
	EXPECT_EQ(1, hits(set));
}

TEST(another_user_gets_nothing)
{
	pid_t target = getpid();
	__u8 *site, byte;
	int set;

	if (geteuid())
		SKIP(return, "only root can become another user");
	load_probed(OPTIONS());
	site = install_triple();
	set = open_set(0);
	if (!fork()) {
		must(!setuid(OTHER_USER));
		must(open_at(site, target) == -EACCES);
		must(open_set(target, .config = SOURCE(ENCLAVE_STATE)) == -EACCES);
		must(open_set(target, .config = SOURCE(AEX)) == -EACCES);
		must(add_site(set, target, site) == -EACCES);
		must(read_original(set, target, site, &byte, 1) == -EACCES);
		must(list_enclaves(set, target, NULL, 0, NULL) == -EACCES);
		_exit(0);
	}
	ASSERT_LT(0, wait(&set));
	EXPECT_EQ(0, set);
	EXPECT_NE(INT3, byte_at(site));
}

TEST(a_forked_host_shares_the_sites)
{
	int followed, unfollowed;
	struct child child;
	__u8 *site;

	load_probed(OPTIONS());
	site = LOOP("nop");
	followed = probe(site, .inherit = 1);
	unfollowed = probe(site);
	if (start_child(&child))
		_exit(run_loop(site, 7, NULL));

	EXPECT_EQ(W_EXITCODE(7, 0), finish(&child));
	EXPECT_EQ(3, run_loop(site, 3, NULL));
	EXPECT_EQ(10, hits(followed));
	EXPECT_EQ(3, hits(unfollowed));
}

TEST(a_site_in_a_child_is_harmless_to_its_parent)
{
	struct child child;
	__u8 *site;
	int set;

	load_probed(OPTIONS());
	site = LOOP("nop");
	if (start_child(&child))
		_exit(run_loop(site, 7, NULL));
	set = probe_in(site, child.pid);

	EXPECT_EQ(3, run_loop(site, 3, NULL));
	EXPECT_EQ(W_EXITCODE(7, 0), finish(&child));
	EXPECT_EQ(7, hits(set));
	close(set);
	EXPECT_EQ(0x90, byte_at(site));
	EXPECT_FALSE(opted_in(0));
}

TEST(hits_in_nested_frames_of_several_pages)
{
	const int frames = 4;
	__u8 *stop, *site;
	int set;

	load_probed(OPTIONS(.ssa_frames = frames, .ssa_frame_pages = 3));
	stop = INSTALL("mov rax, rdi", "ud2", "ret");
	site = INSTALL("movq xmm3, rdi", "paddq xmm3, xmm3", "movq rax, xmm3; ret");
	set = probe(site);
	for (int depth = 1; depth < frames; depth++) {
		ASSERT_EQ(VECTOR_UD, try_call(entry_of(stop), depth));
		EXPECT_EQ(2 * depth, run(site, depth));
	}
	for (int depth = frames - 1; depth; depth--) {
		poke(gprsgx(depth - 1) + GPR_RIP, (long)stop + 2);
		EXPECT_EQ(depth, resume_ecall());
	}
	EXPECT_EQ(frames - 1, hits(set));
}

static _Atomic long entries, crashes_seen;
static __u8 *read_exit_info;

/*
 * As Gramine does for a signal that interrupts its enclave, enter that on the next SSA
 * frame. It takes a valid EXITINFO in the first for a crash.
 */
static void enter_for_signal(int signal, siginfo_t *info, void *context)
{
	const greg_t *regs = context_regs(context);
	struct enclave_thread nested;
	long exit_info;

	if (regs[REG_RIP] != regs[REG_RCX] || regs[REG_RAX] != LEAF_ERESUME)
		return;
	must(!enclave_thread_init(&nested, &enclave, 0));
	must(!enclave_call(&nested, entry_of(read_exit_info), gprsgx(0), &exit_info));
	crashes_seen += (__u32)exit_info != 0;
	entries++;
}

TEST(a_runtime_that_enters_for_a_signal_sees_no_exception)
{
	struct worker worker;
	__u8 *site;
	long laps;
	int set;

	load_probed(OPTIONS(.ssa_frames = 2));
	site = LOOP("nop");
	read_exit_info = INSTALL("", "mov eax, [rdi + 160]", "ret");
	set = probe(site, .inherit = 1);
	on_signal(SIGUSR1, enter_for_signal, 0);
	start_worker(&worker, 0, site, ENDLESS, NULL);
	while (entries < 20) {
		ASSERT_EQ(0, pthread_kill(worker.id, SIGUSR1));
		await_worker(&worker);
	}
	laps = stop_worker(&worker);
	EXPECT_EQ(laps, hits(set));
	EXPECT_EQ(0, crashes_seen);
}

TEST(a_hit_keeps_the_bytes_after_exitinfo)
{
	const __u64 aex_notify = 1ULL << 56;
	__u8 *site;

	load_probed(OPTIONS());
	site = LOOP("nop");
	probe(site);
	poke(gprsgx(0) + GPR_EXITINFO, aex_notify);
	EXPECT_EQ(3, run_loop(site, 3, NULL));
	EXPECT_EQ(aex_notify, peek(gprsgx(0) + GPR_EXITINFO));
}

TEST_HARNESS_MAIN

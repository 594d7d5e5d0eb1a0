// SPDX-License-Identifier: GPL-2.0
/* Debuggers and uprobes in a probed process. */
#include <sys/ptrace.h>
#include <sys/user.h>

#include "helpers.h"
#include "harness.h"

#define TRAPPED	W_STOPCODE(SIGTRAP)
#define STEPS	9

/* Returns a child that is stopped under ptrace just past the int3 at @code. */
static pid_t debug(const __u8 *code)
{
	struct child child;

	if (start_child(&child)) {
		must(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		_exit(call(code, 5));
	}
	must(finish(&child) == TRAPPED);
	return child.pid;
}

static int proceed(int how, pid_t pid)
{
	must(!ptrace(how, pid, NULL, NULL));
	return await_status(pid);
}

static struct user_regs_struct regs_of(pid_t pid)
{
	struct user_regs_struct regs;

	must(!ptrace(PTRACE_GETREGS, pid, NULL, &regs));
	return regs;
}

static int poke(pid_t pid, const __u8 *at, __u8 byte)
{
	long word = ptrace(PTRACE_PEEKTEXT, pid, at, NULL);

	return or_errno(ptrace(PTRACE_POKETEXT, pid, at, (word & ~0xffL) | byte));
}

static int write_memory(const __u8 *at, const void *bytes, int size)
{
	return or_errno(pwrite(open("/proc/self/mem", O_RDWR), bytes, size, (long)at));
}

TEST(single_steps_are_the_same)
{
	__u8 *code = CODE("int3; push rbp; imul rdi, rdi, 3; call 2f; pop rbp; mov eax, edi; ret;"
			  "2: mov eax, 110; syscall; jmp 3f; 3: ret");
	pid_t bare = debug(code), probed = debug(code);
	int set = open_set(probed);

	for (int step = 0; step < STEPS; step++) {
		struct user_regs_struct expected, seen;
		siginfo_t infos[2];

		ASSERT_EQ(0, add_site(set, probed, (void *)regs_of(probed).rip));
		ASSERT_EQ(TRAPPED, proceed(PTRACE_SINGLESTEP, bare));
		ASSERT_EQ(TRAPPED, proceed(PTRACE_SINGLESTEP, probed));
		expected = regs_of(bare);
		seen = regs_of(probed);
		ASSERT_EQ(expected.rip - (long)code, seen.rip - (long)code);
		EXPECT_EQ(expected.rsp, seen.rsp);
		EXPECT_EQ(expected.rdi, seen.rdi);
		EXPECT_EQ(expected.eflags, seen.eflags);
		ASSERT_EQ(0, ptrace(PTRACE_GETSIGINFO, bare, NULL, &infos[0]));
		ASSERT_EQ(0, ptrace(PTRACE_GETSIGINFO, probed, NULL, &infos[1]));
		EXPECT_EQ(infos[0].si_code, infos[1].si_code);
		EXPECT_EQ(infos[0].si_addr, infos[1].si_addr);
		EXPECT_EQ(step + 1, hits(set));
	}
	EXPECT_EQ(W_EXITCODE(15, 0), proceed(PTRACE_CONT, probed));
}

TEST(a_stop_in_a_copy_shows_the_original_address)
{
	__u8 *site = map_code(SNIPPET("int3", "lock inc dword ptr [rdi]", "xor eax, eax; ret"));
	pid_t pid = debug(site - 1);
	int set = probe_in(site, pid);
	struct user_regs_struct regs;

	ASSERT_EQ(W_STOPCODE(SIGSEGV), proceed(PTRACE_CONT, pid));
	regs = regs_of(pid);
	EXPECT_EQ((long)site, regs.rip);
	regs.rdi = (long)site + 64;
	ASSERT_EQ(0, ptrace(PTRACE_SETREGS, pid, NULL, &regs));
	EXPECT_EQ(0, proceed(PTRACE_CONT, pid));
	EXPECT_EQ(1, hits(set));
}

TEST(system_call_stops_show_the_original_address)
{
	__u8 *site = map_code(SNIPPET("int3; mov eax, 39", "syscall", "xor eax, eax; ret"));
	pid_t pid = debug(site - 6);
	int set = probe_in(site, pid);

	for (int stop = 0; stop < 2; stop++) {
		ASSERT_EQ(TRAPPED, proceed(PTRACE_SYSCALL, pid));
		EXPECT_EQ((long)site + 2, regs_of(pid).rip);
	}
	EXPECT_EQ(0, proceed(PTRACE_CONT, pid));
	EXPECT_EQ(1, hits(set));
}

TEST(a_breakpoint_beside_a_site)
{
	__u8 *code = CODE("int3; nop; nop; nop; mov eax, edi; ret");
	pid_t pid = debug(code);
	int set = with_site(probe_in(code + 1, pid), pid, code + 3);

	/* The word that is written back holds the breakpoint of the second site. */
	ASSERT_EQ(0, poke(pid, code + 2, INT3));
	EXPECT_EQ(-EBUSY, add_site(set, pid, code + 2));
	ASSERT_EQ(TRAPPED, proceed(PTRACE_CONT, pid));
	EXPECT_EQ((long)code + 3, regs_of(pid).rip);
	ASSERT_EQ(0, poke(pid, code + 2, 0x90));
	EXPECT_EQ(W_EXITCODE(5, 0), proceed(PTRACE_CONT, pid));
	EXPECT_EQ(2, hits(set));
}

TEST(poketext_cannot_break_on_a_site)
{
	__u8 *code = CODE("int3; imul eax, edi, 3; ret");
	pid_t pid = debug(code);
	int set = probe_in(code + 1, pid);

	EXPECT_EQ(-EIO, poke(pid, code + 1, INT3));
	EXPECT_EQ(W_EXITCODE(15, 0), proceed(PTRACE_CONT, pid));
	EXPECT_EQ(1, hits(set));
}

TEST(proc_mem_cannot_break_on_a_site)
{
	__u8 *code = map_triple();
	int set = probe(code);

	EXPECT_EQ(-EIO, write_memory(code, "\xcc", 1));
	call_triple(code, 3);
	EXPECT_EQ(3, hits(set));
	close(set);
	EXPECT_EQ(1, write_memory(code, "\xcc", 1));
}

TEST(proc_mem_can_patch_an_operand)
{
	__u8 *code = CODE("int3; imul eax, edi, 3; ret");
	pid_t pid;
	int set;

	ASSERT_EQ(0, mprotect(code, PAGE, PROT_READ | PROT_EXEC));
	pid = debug(code);
	set = probe_in(code + 1, pid);
	ASSERT_EQ(1, pwrite(open_memory(pid), "\x05", 1, (long)code + 3));
	EXPECT_EQ(W_EXITCODE(25, 0), proceed(PTRACE_CONT, pid));
	EXPECT_EQ(1, hits(set));
}

FIXTURE(uprobes) {
	int file;
	__u8 *code;
};

FIXTURE_SETUP(uprobes)
{
	self->file = code_file(ASM("mov rax, rdi; imul rax, rax, 3; nop; ret"));
	self->code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, self->file, 0);
}

FIXTURE_TEARDOWN(uprobes)
{
	call_triple(self->code, 2);
}

#define UPROBE(offset, ...) open_uprobe((struct perf_event_attr){ __VA_ARGS__ }, self->file, offset)

TEST_F(uprobes, on_neighbouring_instructions)
{
	int before = UPROBE(0), set = probe(self->code + 3), after = UPROBE(7);

	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(before));
	EXPECT_EQ(10, hits(after));
	/* With its last breakpoint gone, uprobes would put the file's page back if it could. */
	close(before);
	close(after);
	call_triple(self->code, 10);
	EXPECT_EQ(20, hits(set));
}

TEST_F(uprobes, outlive_a_neighbouring_site)
{
	int set = probe(self->code), uprobe = UPROBE(3);

	close(set);
	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(uprobe));
}

TEST_F(uprobes, return_probe_around_a_probed_ret)
{
	int uprobe = UPROBE(0, .config = 1), set = probe(self->code + 8);

	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(uprobe));
	EXPECT_EQ(10, hits(set));
}

TEST_F(uprobes, a_site_on_a_uprobe)
{
	int uprobe = UPROBE(0);

	EXPECT_EQ(-EBUSY, add_site(open_set(0), 0, self->code));
	EXPECT_EQ(-EBUSY, add_marker(open_set(0), 0, self->code));
	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(uprobe));
}

TEST_F(uprobes, a_uprobe_retires_a_site)
{
	struct lwfp_info first_version = { .size = LWFP_INFO_SIZE_VER0, .yielded = 77 };
	int set = with_site(probe(self->code), 0, self->code + 3), uprobe = UPROBE(0);

	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(uprobe));
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(1, set_info(set).live);
	EXPECT_EQ(1, set_info(set).yielded);
	EXPECT_EQ(0, set_info(set).overwritten);
	ASSERT_EQ(0, request(set, LWFP_IOC_INFO, &first_version));
	EXPECT_EQ(1, first_version.overwritten);
	EXPECT_EQ(77, first_version.yielded);

	close(set);
	call_triple(self->code, 1);
	EXPECT_EQ(11, hits(uprobe));
	close(uprobe);
	EXPECT_EQ(NULL, memchr(self->code, INT3, PAGE));
}

/* Where either format of read() has the running time, if it has no other. */
static __u64 time_running(int event)
{
	__u64 words[4];

	must(read(event, words, sizeof(words)) > 0);
	return words[1];
}

TEST_F(uprobes, an_address_that_a_uprobe_took_reads_as_not_counted)
{
	const __u64 format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	struct perf_event_attr member = {
		pmu_type("lwfp"), sizeof(member), .config1 = (long)self->code,
	};
	int taken = open_at(self->code, 0, .read_format = format);
	int spared = open_at(self->code + 3, 0, .read_format = format);
	int leader = open_at(self->code + 7, 0, .read_format = format | PERF_FORMAT_GROUP);

	ASSERT_LE(0, syscall(SYS_perf_event_open, &member, 0, -1, leader, 0));
	call_triple(self->code, 10);
	EXPECT_LT(0, time_running(taken));
	EXPECT_LT(0, time_running(leader));
	ASSERT_LE(0, UPROBE(0));
	EXPECT_EQ(0, time_running(taken));
	EXPECT_EQ(0, time_running(leader));
	EXPECT_LT(0, time_running(spared));
}

TEST_F(uprobes, a_uprobe_for_another_process_leaves_a_site)
{
	int set = probe(self->code);
	struct child child;

	if (start_child(&child)) {
		int uprobe = UPROBE(0);

		call_triple(self->code, 3);
		_exit(hits(uprobe));
	}
	EXPECT_EQ(W_EXITCODE(3, 0), finish(&child));
	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(set));
}

#define LONG_NOP	10
#define OPTIMIZED_CALL	5

/* At its first hit, a uprobe on this nop becomes a call with no breakpoint. */
FIXTURE(optimized) {
	int file;
	__u8 *code;
};

FIXTURE_SETUP(optimized)
{
	int uprobe;

	self->file = code_file(ASM(".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0;"
				   "imul rax, rdi, 3; ret"));
	self->code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, self->file, 0);
	uprobe = UPROBE(0);
	call_triple(self->code, 1);
	if (uprobe == -UPROBE_REFUSED || *self->code == INT3)
		SKIP(return, "the kernel does not optimize uprobes");
	ASSERT_EQ(1, hits(uprobe));
	close(uprobe);
}

FIXTURE_TEARDOWN(optimized)
{
	call_triple(self->code, 2);
}

TEST_F(optimized, a_site_anywhere_in_a_uprobe)
{
	int uprobe = UPROBE(0), set = open_set(0);

	call_triple(self->code, 1);
	ASSERT_EQ(0xe8, self->code[OPTIMIZED_CALL]);
	for (int i = 0; i < LONG_NOP; i++)
		EXPECT_EQ(-EBUSY, add_site(set, 0, self->code + i));
	ASSERT_EQ(0, add_site(set, 0, self->code + LONG_NOP));
	call_triple(self->code, 10);
	EXPECT_EQ(11, hits(uprobe));
	EXPECT_EQ(10, hits(set));

	close(uprobe);
	EXPECT_EQ(0x66, *self->code);
	ASSERT_EQ(0, add_site(set, 0, self->code));
	call_triple(self->code, 10);
	EXPECT_EQ(30, hits(set));
}

TEST_F(optimized, a_uprobe_retires_every_site_under_it)
{
	for (int at = 0; at <= OPTIMIZED_CALL; at += OPTIMIZED_CALL) {
		int set = probe(self->code + at), uprobe = UPROBE(0);

		call_triple(self->code, 10);
		EXPECT_EQ(10, hits(uprobe));
		EXPECT_EQ(0, hits(set));
		EXPECT_EQ(1, set_info(set).yielded);
		close(set);
		call_triple(self->code, 1);
		EXPECT_EQ(11, hits(uprobe));
		close(uprobe);
		EXPECT_EQ(0x66, *self->code);
	}
}

static _Atomic bool race_over;

static void *keep_calling(void *code)
{
	while (!race_over)
		call_triple(code, 10);
	return NULL;
}

/* A thread that trapped on a uprobe that has gone must not optimize a site's breakpoint. */
TEST_F(optimized, uprobes_and_sites_take_turns_under_a_thread)
{
	pthread_t calling = start_thread(keep_calling, self->code);

	for (long round = scaled(20); round; round--) {
		int set;

		close(UPROBE(0));
		set = probe(self->code);
		call_triple(self->code, 10);
		ASSERT_EQ(10, hits(set));
		close(set);
		ASSERT_EQ(0x66, *self->code);
	}
	race_over = true;
	join_thread(calling);
}

#define NOP_UPROBES	8
#define NOP_SITES	200

static _Atomic bool uprobes_passed;

static void *pass_uprobes(void *code)
{
	call_triple(code, 1);
	uprobes_passed = true;
	return NULL;
}

static void plant_and_restore_meanwhile(__u8 *code)
{
	struct lwfp_site *sites = site_array(code + PAGE / 2, 2, NOP_SITES);
	int set = open_set(0);
	pthread_t passing = start_thread(pass_uprobes, code);

	do {
		must(on_sites(set, LWFP_IOC_ADD, 0, sites, NOP_SITES) == NOP_SITES);
		must(on_sites(set, LWFP_IOC_REMOVE, 0, sites, NOP_SITES) == NOP_SITES);
	} while (!uprobes_passed);
	join_thread(passing);
	must(!set_info(set).overwritten && !memchr(code, INT3, PAGE));
}

/* A child takes its parent's uprobes out as it meets them, each by replacing the page. */
TEST(uprobes_that_remove_themselves_lose_no_write_to_their_page)
{
	int file = code_file(ASM(".rept 8; nop; .endr; lea rax, [rdi + 2 * rdi]; ret; nop;"
				 ".rept 2000; xchg ax, ax; .endr"));
	__u8 *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);

	for (int i = 0; i < NOP_UPROBES; i++)
		ASSERT_LE(0, open_uprobe((struct perf_event_attr){}, file, i));
	for (long round = scaled(50); round; round--) {
		struct child child;

		if (start_child(&child)) {
			plant_and_restore_meanwhile(code);
			_exit(0);
		}
		ASSERT_EQ(0, finish(&child));
	}
}

TEST_HARNESS_MAIN

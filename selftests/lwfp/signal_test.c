// SPDX-License-Identifier: GPL-2.0
/* Signals, faults, system calls and preemption while a displaced instruction is under way. */
#include <setjmp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/rseq.h>

#include "helpers.h"
#include "harness.h"

#define TICK_US			scaled_interval(2000)
#define LONG_STRING		(1L << 30)
#define ARCH_SHSTK_ENABLE	0x5001
#define ARCH_SHSTK_DISABLE	0x5002
#define ARCH_SHSTK_SHSTK	1

/* What the handlers work on, and what they last saw. */
static __u8 *site, *data;
static int set, pipe_ends[2];
static _Atomic long signals, seen_ip, seen_cx;
static siginfo_t seen;
static sigjmp_buf escape;

static void note(int signal, siginfo_t *info, void *context)
{
	signals++;
	seen = *info;
	seen_ip = context_regs(context)[REG_RIP];
	seen_cx = context_regs(context)[REG_RCX];
}

static void protect_data(int protection)
{
	must(!mprotect(data, PAGE, protection));
}

static void repair(int signal, siginfo_t *info, void *context)
{
	note(signal, info, context);
	protect_data(PROT_READ | PROT_WRITE);
}

static void run_away(int signal, siginfo_t *info, void *context)
{
	note(signal, info, context);
	siglongjmp(escape, 1);
}

/* Probes a function that adds one to *data, and returns its old value, or faults. */
static void probe_increment(void (*handler)(int, siginfo_t *, void *))
{
	site = map_code(SNIPPET("mov eax, 1", "lock xadd [rdi], rax", "ret"));
	data = map_pages(1, PROT_NONE);
	set = probe(site);
	on_signal(SIGSEGV, handler, SA_NODEFER);
}

static long increment(void *where)
{
	return call(site - 5, (long)where);
}

TEST(a_repaired_fault_counts_once)
{
	probe_increment(repair);
	for (int i = 0; i < 5; i++) {
		protect_data(PROT_NONE);
		EXPECT_EQ(i, increment(data));
		EXPECT_EQ((long)site, seen_ip);
		EXPECT_EQ(data, seen.si_addr);
	}
	EXPECT_EQ(5, signals);
	EXPECT_EQ(5, hits(set));
}

TEST(a_repaired_stack_counts_once)
{
	const struct snippet snippets[] = {
		SNIPPET("xchg rsp, rdi", "push rdi", "pop rsp; ret"),
		SNIPPET("xchg rsp, rdi", "call 2f", "2: mov rsp, rdi; ret"),
		SNIPPET("xchg rsp, rdi; lea rax, [rip + 2f]", "call rax", "2: mov rsp, rdi; ret"),
	};
	stack_t stack = { .ss_sp = map_pages(8, RWX), .ss_size = 8 * PAGE };

	ASSERT_EQ(0, sigaltstack(&stack, NULL));
	on_signal(SIGSEGV, repair, SA_ONSTACK);
	for (size_t i = 0; i < ARRAY_SIZE(snippets); i++) {
		site = map_code(snippets[i]);
		set = probe(site);
		data = map_pages(1, PROT_NONE);
		call(site - snippets[i].site, (long)data + PAGE);
		EXPECT_EQ(i + 1, signals);
		EXPECT_EQ((long)site, seen_ip);
		/* A page that is merely not resident raises no signal. */
		call(site - snippets[i].site, (long)map_pages(1, RWX) + PAGE);
		EXPECT_EQ(i + 1, signals);
		EXPECT_EQ(2, hits(set));
	}
}

TEST(the_hit_after_a_longjmp_counts)
{
	static int round;

	probe_increment(run_away);
	for (round = 0; round < 100; round++)
		if (!sigsetjmp(escape, 1))
			increment(data);
	EXPECT_EQ(100, signals);
	protect_data(PROT_READ | PROT_WRITE);
	EXPECT_EQ(0, increment(data));
	EXPECT_EQ(101, hits(set));
}

static void skip_instruction(int signal, siginfo_t *info, void *context)
{
	note(signal, info, context);
	context_regs(context)[REG_RIP] += 5;
}

TEST(the_hit_after_a_skipped_instruction_counts)
{
	probe_increment(skip_instruction);
	for (int i = 0; i < 5; i++)
		EXPECT_EQ(1, increment(data));
	EXPECT_EQ(5, hits(set));
}

static void nest(int signal, siginfo_t *info, void *context)
{
	if (++signals < 5)
		increment(data);
	protect_data(PROT_READ | PROT_WRITE);
}

TEST(handlers_that_hit_the_same_site)
{
	probe_increment(nest);
	EXPECT_EQ(4, increment(data));
	EXPECT_EQ(5, hits(set));
}

/* Frees the site's slot, has other sites compete for it, and only then lets the thread resume. */
static void replace_site(int signal, siginfo_t *info, void *context)
{
	must(!remove_site(set, 0, site));
	for (int i = 0; i < 20; i++)
		with_site(set, 0, CODE("ud2"));
	repair(signal, info, context);
}

TEST(site_removed_under_a_signal_frame)
{
	probe_increment(replace_site);
	EXPECT_EQ(0, increment(data));
	EXPECT_EQ(1, *data);
	EXPECT_EQ(1, hits(set));
}

static void fork_and_repair(int signal, siginfo_t *info, void *context)
{
	signals = fork();
	protect_data(PROT_READ | PROT_WRITE);
}

TEST(fork_under_a_signal_frame)
{
	long old;

	probe_increment(fork_and_repair);
	old = increment(data);
	if (!signals)
		_exit(old || *data != 1);
	EXPECT_EQ(0, await_status(signals));
	EXPECT_EQ(1, hits(set));
}

/* perf's own SIGTRAP is sent by the hit, so it arrives before the copy has begun. */
TEST(signal_between_trap_and_copy)
{
	site = map_triple();
	set = probe(site, .sample_period = 1, .sigtrap = 1, .remove_on_exec = 1);
	on_signal(SIGTRAP, note, 0);
	call_triple(site, 10);
	EXPECT_EQ((long)site, seen_ip);
	EXPECT_EQ(10, signals);
	EXPECT_EQ(10, hits(set));
}

/* Ends the probed string instruction once it has been interrupted a few times. */
static void cut_short(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = context_regs(context);

	if (regs[REG_RSI] + regs[REG_RCX] != (long)data + LONG_STRING || regs[REG_RCX] <= 1 ||
	    regs[REG_RCX] == LONG_STRING)
		return;
	must(regs[REG_RIP] == (long)site);
	if (++signals == 5)
		regs[REG_RCX] = 1;
}

TEST(signals_during_a_string_instruction)
{
	struct snippet snippet = SNIPPET("mov rsi, rdi; mov ecx, 1 << 30", "rep lodsb", "ret");

	site = map_code(snippet);
	data = map_pages(LONG_STRING / PAGE, PROT_READ);
	set = probe(site);
	on_signal(SIGALRM, cut_short, 0);
	set_ticker(TICK_US);
	call(site - snippet.site, (long)data);
	EXPECT_EQ(5, signals);
	EXPECT_EQ(1, hits(set));
}

/* Probes a function like syscall(), of up to three arguments. */
static void probe_syscall(void)
{
	site = map_code(SNIPPET("mov rax, rcx", "syscall", "ret"));
	set = probe(site);
}

static long probed_syscall(long number, long first, void *second, long third)
{
	return ((long (*)(long, void *, long, long))(site - 3))(first, second, third, number);
}

static long probed_read(void)
{
	char byte;

	return probed_syscall(SYS_read, pipe_ends[0], &byte, 1);
}

static void feed_pipe(int signal, siginfo_t *info, void *context)
{
	note(signal, info, context);
	must(write(pipe_ends[1], "", 1) == 1);
}

static void *interrupt_when_blocked(void *unused)
{
	await_sleep(getpid());
	must(!tgkill(getpid(), getpid(), SIGUSR1));
	return NULL;
}

static long interrupted_read(int flags)
{
	must(!pipe(pipe_ends));
	probe_syscall();
	on_signal(SIGUSR1, feed_pipe, flags);
	start_thread(interrupt_when_blocked, NULL);
	return probed_read();
}

TEST(interrupted_system_call)
{
	EXPECT_EQ(-EINTR, interrupted_read(0));
	EXPECT_EQ((long)site + 2, seen_ip);
	EXPECT_EQ((long)site + 2, seen_cx);
	EXPECT_EQ(1, hits(set));
}

/* A tracepoint sends the call through the kernel's slower way in. */
TEST(restarted_and_traced_system_call)
{
	ASSERT_LE(0, open_tracepoint("raw_syscalls/sys_enter"));
	EXPECT_EQ(1, interrupted_read(SA_RESTART));
	EXPECT_EQ((long)site, seen_ip);
	EXPECT_EQ(1, hits(set));
}

TEST(restarted_system_call)
{
	EXPECT_EQ(1, interrupted_read(SA_RESTART));
	EXPECT_EQ((long)site, seen_ip);
	EXPECT_EQ(1, hits(set));
}

TEST(system_call_restarted_after_a_stop)
{
	struct child child;
	int status;

	ASSERT_EQ(0, pipe(pipe_ends));
	if (start_child(&child)) {
		probe_syscall();
		pause_child();
		must(probed_read() == 1);
		_exit(hits(set));
	}
	run_to_pause(&child);
	resume(&child);
	await_sleep(child.pid);
	ASSERT_EQ(0, kill(child.pid, SIGSTOP));
	ASSERT_EQ(child.pid, waitpid(child.pid, &status, WUNTRACED));
	ASSERT_EQ(0, kill(child.pid, SIGCONT));
	ASSERT_EQ(1, write(pipe_ends[1], "", 1));
	EXPECT_EQ(W_EXITCODE(1, 0), await_status(child.pid));
}

static void *close_when_blocked(void *unused)
{
	await_sleep(getpid());
	close(set);
	for (int i = 0; i < 20; i++)
		probe(CODE("ud2"));
	must(write(pipe_ends[1], "", 1) == 1);
	return NULL;
}

TEST(site_removed_under_a_blocked_system_call)
{
	ASSERT_EQ(0, pipe(pipe_ends));
	probe_syscall();
	start_thread(close_when_blocked, NULL);
	EXPECT_EQ(1, probed_read());
}

TEST(fork_from_a_probed_system_call)
{
	probe_syscall();
	for (int inherit = 0; inherit <= 1; inherit++) {
		int event = probe(site, .inherit = inherit);
		pid_t pid = probed_syscall(SYS_fork, 0, NULL, 0);

		if (!pid)
			probed_syscall(SYS_exit, 7, NULL, 0);
		EXPECT_EQ(W_EXITCODE(7, 0), await_status(pid));
		EXPECT_EQ(1 + inherit, hits(event));
	}
}

TEST(vfork_from_a_probed_system_call)
{
	site = map_code(SNIPPET("mov eax, 58", "syscall",
				"test eax, eax; jz 2f; ret; 2: mov eax, 60; syscall"));
	set = probe(site);
	EXPECT_EQ(W_EXITCODE(7, 0), await_status(call(site - 5, 7)));
	EXPECT_EQ(1, hits(set));
}

TEST(probed_sigreturn)
{
	struct sigaction action;

	on_signal(SIGUSR1, note, 0);
	ASSERT_EQ(0, sigaction(SIGUSR1, NULL, &action));
	set = probe(memmem(action.sa_restorer, 16, "\x0f\x05", 2));
	for (int i = 0; i < 5; i++)
		raise(SIGUSR1);
	EXPECT_EQ(5, signals);
	EXPECT_EQ(5, hits(set));
}

TEST(seccomp_sees_the_original_address)
{
	struct sock_filter trap_getppid[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(trap_getppid), trap_getppid };

	probe_syscall();
	on_signal(SIGSYS, note, 0);
	ASSERT_EQ(0, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
	probed_syscall(SYS_getppid, 0, NULL, 0);
	EXPECT_EQ(site + 2, seen.si_call_addr);
	EXPECT_EQ((long)site + 2, seen_ip);
}

TEST(syscall_user_dispatch_sees_the_original_address)
{
	static char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	pid_t pid = getpid();

	if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0))
		SKIP(return, "the kernel has no syscall user dispatch");
	probe_syscall();
	ASSERT_EQ(0, prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, site, 3, &selector));
	selector = SYSCALL_DISPATCH_FILTER_BLOCK;
	pid -= probed_syscall(SYS_getpid, 0, NULL, 0);
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	EXPECT_EQ(0, pid);
	EXPECT_EQ(1, hits(set));
}

#define X32_RT_SIGACTION	0x40000200
#define X32_SA_RESTORER		0x04000000

static void repair_from_x32(int signal)
{
	signals++;
	protect_data(PROT_READ | PROT_WRITE);
}

/* A 64-bit process may ask for x32's frames. The test's own code lies below 4 GiB. */
TEST(a_handler_that_returns_through_x32_counts_once)
{
	__u8 *low = mmap(NULL, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	static __u32 action[5];

	probe_increment(repair);
	action[0] = (long)repair_from_x32;
	action[1] = SA_SIGINFO | X32_SA_RESTORER;
	action[2] = (long)put_code(low, ASM("mov eax, 0x40000201; syscall"));
	if (syscall(X32_RT_SIGACTION, SIGSEGV, action, NULL, sizeof(__u64)))
		SKIP(return, "the kernel has no x32 system calls");
	EXPECT_EQ(0, increment(data));
	EXPECT_EQ(1, signals);
	EXPECT_EQ(1, hits(set));
}

TEST(a_foreign_int3_raises_sigtrap)
{
	__u8 *code = CODE("nop; int3; ret");

	set = probe(code);
	on_signal(SIGTRAP, note, 0);
	call(code, 0);
	EXPECT_EQ(1, signals);
	EXPECT_EQ(SI_KERNEL, seen.si_code);
	EXPECT_EQ((long)code + 2, seen_ip);
	EXPECT_EQ(1, hits(set));
}

/* The last byte of "int 3" is not a breakpoint, and neither is a byte that once was ours. */
TEST(traps_at_a_former_site)
{
	__u8 *code = CODE("nop; nop; ret");

	set = probe(code + 1);
	on_signal(SIGTRAP, note, 0);
	ASSERT_EQ(0, remove_site(set, 0, code + 1));
	code[1] = INT3;
	call(code, 0);
	EXPECT_EQ(1, signals);
	put_code(code, ASM(".byte 0xcd, 3"));
	call(code, 0);
	EXPECT_EQ(2, signals);
	EXPECT_EQ(0, hits(set));
}

static long steps[8];

static void note_step(int signal, siginfo_t *info, void *context)
{
	must(signals < ARRAY_SIZE(steps));
	must((long)info->si_addr == context_regs(context)[REG_RIP]);
	steps[signals++] = (long)info->si_addr;
}

TEST(a_program_that_steps_itself)
{
	__u8 *code = CODE("pushfq; pushfq; or byte ptr [rsp + 1], 1; popfq;"
			  "nop; bswap eax; popfq; ret");
	long bare[ARRAY_SIZE(steps)];

	on_signal(SIGTRAP, note_step, 0);
	call(code, 0);
	ASSERT_EQ(3, signals);
	memcpy(bare, steps, sizeof(bare));
	signals = 0;
	set = with_site(probe(code + 8), 0, code + 9);
	call(code, 0);
	EXPECT_EQ(3, signals);
	EXPECT_EQ(0, memcmp(bare, steps, sizeof(bare)));
	EXPECT_EQ(2, hits(set));
}

static struct rseq_cs section;

/* Reads @length bytes as a critical section. Returns how many were left when it ended. */
static long critical_section(long length)
{
	struct rseq *rseq = __builtin_thread_pointer() + __rseq_offset;

	return ((long (*)(void *, void *, void *, long))(site - 3))(&rseq->rseq_cs, data, &section,
								    length);
}

static void probe_critical_section(void)
{
	site = map_code(SNIPPET("mov [rdi], rdx", "rep lodsb",
				"jmp 2f; .long 0x53053053; 2: mov rax, rcx; ret"));
	data = map_pages(LONG_STRING / PAGE, PROT_READ);
	section = (struct rseq_cs){
		.start_ip = (long)site,
		.post_commit_offset = 2,
		.abort_ip = (long)site + 8,
	};
	set = probe(site);
}

static void *keep_preempting(void *unused)
{
	for (;;)
		usleep(TICK_US);
	return NULL;
}

TEST(rseq_aborts_on_preemption_in_a_copy)
{
	long left;

	if (!__rseq_size)
		SKIP(return, "the C library has not registered rseq");
	probe_critical_section();
	stay_on_this_cpu();
	start_thread(keep_preempting, NULL);
	do {
		left = critical_section(LONG_STRING / 16);
	} while (left == LONG_STRING / 16);
	EXPECT_LT(0, left);
}

TEST(rseq_aborts_on_a_signal_and_commits_without_one)
{
	if (!__rseq_size)
		SKIP(return, "the C library has not registered rseq");
	probe_critical_section();
	while (critical_section(1))
		;
	on_signal(SIGSEGV, repair, 0);
	protect_data(PROT_NONE);
	while (!signals)
		EXPECT_EQ(1, critical_section(1));
	EXPECT_EQ(section.abort_ip, seen_ip);
}

/* No function can return to a caller from before the shadow stack, so this is all one snippet. */
TEST(shadow_stack)
{
	struct snippet snippet = SNIPPET(
		"mov eax, 158; syscall; test eax, eax; jnz 4f; rdsspq r8; lea rsi, [rip + 2f]",
		"call 2f",
		"call rsi; jmp 3f; 2: ret; 3: rdsspq r9; mov edi, edx; mov esi, 1; mov eax, 158;"
		"syscall; mov rax, r8; sub rax, r9; 4: ret");
	long result;

	site = map_code(snippet);
	set = with_site(with_site(probe(site), 0, site + 5), 0, site + 9);
	result = ((long (*)(int, long, int))(site - snippet.site))(ARCH_SHSTK_ENABLE,
								   ARCH_SHSTK_SHSTK,
								   ARCH_SHSTK_DISABLE);
	if (!hits(set))
		SKIP(return, "no shadow stacks on this CPU or kernel: %s", strerror(-result));
	EXPECT_EQ(0, result);
	EXPECT_EQ(4, hits(set));
}

TEST_HARNESS_MAIN

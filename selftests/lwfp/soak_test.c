// SPDX-License-Identifier: GPL-2.0
/* Everything at once, in a process's own memory. lib/soak.h has the plan. */
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "soak.h"
#include "harness.h"

#define WORKERS		4
#define LAPS		2
#define FORMS		8
#define STRIDE		64
/* Uprobes takes the first few forms. */
#define UPROBE_FORMS	3
#define WORKER_NICE	5
#define UNREADABLE_US	200000
#define FORKS_A_RACE	5

enum { CHANGES = SOAK_FIRST_TALLY, UPROBES, BREAKPOINTS, HEIR_CALLS, SIGNALS, RACES, CLASHES };

/* Each group has a function of each form. */
enum group {
	STEADY,		/* probed throughout, and counted in the target's threads */
	HEIR,		/* probed throughout, and called by its children alone */
	FICKLE,
	UPROBED,
	DEBUGGED,
	GROUPS,
};

/* Two places for a page that moves, far from each other and from all else. */
static __u8 * const places[] = { (__u8 *)0x200000000000, (__u8 *)0x200400000000 };

static __u8 *functions;
static int functions_file;
static __u16 semaphore;
static pthread_t workers[WORKERS];
static _Atomic pid_t *debuggee;

/* Adds its own address to its argument, if its site runs once and in its place. */
#define FUNCTION(before, insn, after) \
	SNIPPET("3:" before, insn, after "; lea rax, [rip + 3b]; add rax, rdi; ret")

static struct snippet form(int number)
{
	const struct snippet forms[FORMS] = {
		FUNCTION("", "push rdi", "pop rdi"),
		FUNCTION("", "mov rsi, rdi", "mov rdi, rsi"),
		FUNCTION("", "add rdi, 77", "sub rdi, 77"),
		FUNCTION("", "lea rsi, [rip + 3b]",
			 "lea rax, [rip + 3b]; sub rsi, rax; add rdi, rsi"),
		FUNCTION("", "call 2f",
			 "2: pop rsi; lea rax, [rip + 2b]; sub rsi, rax; add rdi, rsi"),
		FUNCTION("", "jmp 2f", "ud2; 2:"),
		FUNCTION("mov eax, 102", "syscall",
			 "2: lea rax, [rip + 2b]; sub rcx, rax; add rdi, rcx"),
		FUNCTION("mov ecx, 100; mov rdx, rdi; lea rdi, [rsp - 128]", "rep stosb",
			 "lea rdi, [rdx + rcx]"),
	};

	return forms[number];
}

static __u8 *function(enum group group, int number)
{
	return functions + (group * FORMS + number) * STRIDE;
}

static __u8 *site_of(enum group group, int number)
{
	return function(group, number) + form(number).site;
}

static void call_checked(const __u8 *code)
{
	must(call(code, 5) == (long)code + 5);
}

static void lap(enum group group)
{
	for (int i = 0; i < FORMS; i++)
		call_checked(function(group, i));
}

static void counted_lap(void)
{
	lap(STEADY);
	soak_count(SOAK_HITS, FORMS);
}

static void make_functions(void)
{
	static __u8 page[PAGE];

	for (int i = 0; i < GROUPS * FORMS; i++)
		put_code(page + i * STRIDE, form(i % FORMS));
	functions_file = code_file((struct snippet){ page, PAGE });
	functions = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, functions_file, 0);
	must(functions != MAP_FAILED);

	for (int i = 0; i < FORMS; i++) {
		soak_add_site(site_of(STEADY, i), WITNESSED);
		soak_add_site(site_of(FICKLE, i), WITNESSED);
		soak_add_site(site_of(DEBUGGED, i), CONTESTED);
		if (i < UPROBE_FORMS)
			soak_add_site(site_of(UPROBED, i), CONTESTED);
	}
	soak_add_site(places[0], FLEETING);
	soak_add_site(places[1], FLEETING);
}

static void take_signal(int signal, siginfo_t *info, void *context)
{
	__u64 ip = context_regs(context)[REG_RIP];

	/* Never in a copy. The program's own code lies below its data. */
	must(ip - (long)functions < PAGE || ip < (long)&functions);
	counted_lap();
	soak_count(SIGNALS, 1);
}

static void *keep_calling(void *last_group)
{
	must(nice(WORKER_NICE) >= 0);
	if ((long)last_group == DEBUGGED)
		*debuggee = gettid();
	else if (soak->short_of_memory)
		fail_my_allocations(true);
	while (soak_rest()) {
		for (int i = 0; i < LAPS; i++) {
			counted_lap();
			lap(FICKLE);
			lap((long)last_group);
		}
	}
	return NULL;
}

static void witness_lap(int lane)
{
	must(!pthread_kill(workers[below(WORKERS)], SIGUSR1));
	counted_lap();
	lap(FICKLE);
}

static void *keep_uprobing(void *unused)
{
	seed_random(1);
	while (soak_another(UPROBES)) {
		__u8 *code = function(UPROBED, below(UPROBE_FORMS));
		int uprobe = open_uprobe((struct perf_event_attr){}, functions_file,
					 code - functions);

		call_checked(code);
		must(hits(uprobe) == 1);
		close(uprobe);
		soak_count(UPROBES, 1);
	}
	return NULL;
}

static void proceed_to_trap(int how)
{
	must(!ptrace(how, *debuggee, NULL, NULL));
	must(await_status(*debuggee) == W_STOPCODE(SIGTRAP));
}

/* A breakpoint that the debugger was allowed to write must be the debugger's to take. */
static bool break_at(int memory, __u8 *site)
{
	struct user_regs_struct regs;
	__u8 byte;

	must(pread(memory, &byte, 1, (long)site) == 1);
	if (byte == INT3 || pwrite(memory, "\xcc", 1, (long)site) != 1)
		return false;
	proceed_to_trap(PTRACE_CONT);
	must(!ptrace(PTRACE_GETREGS, *debuggee, NULL, &regs) && --regs.rip == (long)site);
	must(!ptrace(PTRACE_SETREGS, *debuggee, NULL, &regs));
	must(pwrite(memory, &byte, 1, (long)site) == 1);
	return true;
}

static void keep_debugging(void)
{
	/* A kernel may force writes only through the file of the thread that we trace. */
	int memory = open_memory(*debuggee);

	while (soak_another(BREAKPOINTS)) {
		__u8 *site = site_of(DEBUGGED, below(FORMS));

		must(!ptrace(PTRACE_SEIZE, *debuggee, NULL, NULL));
		must(!ptrace(PTRACE_INTERRUPT, *debuggee, NULL, NULL));
		must(await_status(*debuggee) >> 16 == PTRACE_EVENT_STOP);
		for (int steps = below(12); steps; steps--)
			proceed_to_trap(PTRACE_SINGLESTEP);
		soak_count(break_at(memory, site) ? BREAKPOINTS : CLASHES, 1);
		must(!ptrace(PTRACE_DETACH, *debuggee, NULL, NULL));
	}
}

static void *keep_racing(void *unused)
{
	while (soak_another(RACES)) {
		must(!attach_to_new_children(FORKS_A_RACE) && !exec_with_work_pending());
		soak_count(RACES, 1);
	}
	return NULL;
}

static void debug_and_race(void)
{
	pthread_t racing = start_thread(keep_racing, NULL);

	keep_debugging();
	join_thread(racing);
}

#define DESPITE_FAILURES(succeeds) do {					\
	while (!(succeeds))						\
		must(soak->short_of_memory && (errno == ENOMEM || errno == EAGAIN));	\
} while (0)

static void be_heir(bool execs)
{
	lap(HEIR);
	soak_count(HEIR_CALLS, FORMS);
	lap(STEADY);
	lap(FICKLE);
	if (!execs)
		_exit(0);
	/* Late in an exec, a failure is fatal. */
	if (soak->short_of_memory)
		fail_my_allocations(false);
	run_again(THIS_PROGRAM);
}

static void *one_lap(void *unused)
{
	counted_lap();
	return NULL;
}

/*
 * Not writable, since uprobes would pass over such a mapping. And not for long,
 * since until it can be read again they keep restarting the debugger's int3.
 */
static void be_unreadable_for_a_while(void)
{
	DESPITE_FAILURES(!mprotect(functions, PAGE, PROT_EXEC));
	counted_lap();
	lap(FICKLE);
	usleep(below(UNREADABLE_US));
	DESPITE_FAILURES(!mprotect(functions, PAGE, PROT_READ | PROT_EXEC));
}

enum change {
	FORK, VFORK, FORK_AND_EXEC, VFORK_AND_EXEC, THREAD, PROTECT, ADVISE,
	/* These are to the page that moves. */
	MOVE, UNMAP, MAP_OVER, DISCARD, OVERWRITE, KINDS_OF_CHANGE,
};

static void change_process(enum change change)
{
	pthread_t thread;
	pid_t pid;

	switch (change) {
	case THREAD:
		DESPITE_FAILURES(!(errno = pthread_create(&thread, NULL, one_lap, NULL)));
		join_thread(thread);
		return;
	case PROTECT:
		be_unreadable_for_a_while();
		return;
	case ADVISE:
		DESPITE_FAILURES(!madvise(functions, PAGE, one_in(2) ? MADV_COLD : MADV_PAGEOUT));
		return;
	case FORK:
	case FORK_AND_EXEC:
		DESPITE_FAILURES((pid = fork()) >= 0);
		break;
	default:
		DESPITE_FAILURES((pid = vfork()) >= 0);
	}
	if (!pid)
		be_heir(change >= FORK_AND_EXEC);
	must(!await_status(pid));
}

/* Returns where the page is now. Only a move keeps its code. */
static __u8 *change_page(enum change change, __u8 *page)
{
	const int fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
	const int moving = MREMAP_MAYMOVE | MREMAP_FIXED;
	__u8 *other = places[page == places[0]];

	if (change == MOVE) {
		DESPITE_FAILURES(mremap(page, PAGE, PAGE, moving, other) == other);
		return other;
	}
	if (change == UNMAP)
		DESPITE_FAILURES(!munmap(page, PAGE));
	if (change == UNMAP || change == MAP_OVER)
		DESPITE_FAILURES(mmap(page, PAGE, RWX, fixed, -1, 0) == page);
	if (change == DISCARD)
		DESPITE_FAILURES(!madvise(page, PAGE, MADV_DONTNEED));
	put_code(page, form(below(FORMS)));
	return page;
}

/* A site has lasted through a move and no other change, unless it is reported as failed. */
static void check_page(int set, __u8 *page, bool moved)
{
	struct lwfp_info before = set_info(set);
	int status = add_site(set, 0, page);
	long counted = hits(set);

	call_checked(page);
	if (soak->short_of_memory && (status == -ENOMEM || set_info(set).failed > before.failed))
		return;
	must(status == (moved && before.live ? -EEXIST : 0));
	must(hits(set) == counted + 1);
}

static void keep_changing(void)
{
	int set = open_set(0);
	__u8 *page = places[0];

	seed_random(2);
	change_page(MAP_OVER, page);
	if (soak->short_of_memory)
		fail_my_allocations(true);
	for (long round = 0; soak_another(CHANGES); round++) {
		enum change change = round < KINDS_OF_CHANGE ? round : below(KINDS_OF_CHANGE);
		bool was_live = set_info(set).live;

		if (change < MOVE) {
			change_process(change);
		} else {
			page = change_page(change, page);
			must(change != MOVE || soak->short_of_memory ||
			     set_info(set).live == was_live);
			check_page(set, page, change == MOVE);
		}
		soak_count(CHANGES, 1);
	}
	close(set);
	/* This thread goes on to clear what is left, and to report to its parent. */
	if (soak->short_of_memory)
		fail_my_allocations(false);
}

static void be_target(void)
{
	pthread_t debugged, uprobing;
	sigset_t child_ended;

	/* It would stop the debuggee. */
	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	must(!sigprocmask(SIG_BLOCK, &child_ended, NULL));
	on_signal(SIGUSR1, take_signal, SA_RESTART);

	for (int i = 0; i < WORKERS; i++)
		workers[i] = start_thread(keep_calling, (void *)UPROBED);
	debugged = start_thread(keep_calling, (void *)DEBUGGED);
	uprobing = start_thread(keep_uprobing, NULL);
	soak_start_witnesses(witness_lap);
	while (!*debuggee)
		sched_yield();
	pause_child();

	keep_changing();
	join_thread(uprobing);
	join_thread(debugged);
	for (int i = 0; i < WORKERS; i++)
		join_thread(workers[i]);
	soak_join_witnesses();
	/* A breakpoint that could not be restored for want of memory goes at its next hit. */
	for (enum group group = FICKLE; soak->short_of_memory && group < GROUPS; group++)
		lap(group);
	pause_child();
	_exit(semaphore != 0);
}

static int probe_group(enum group group, int set)
{
	for (int i = 0; i < FORMS; i++)
		with_site(set, soak->target, site_of(group, i));
	return set;
}

static long changed_bytes(void)
{
	int memory = open_memory(soak->target);
	long changed = 0;
	__u8 page[PAGE];

	must(pread(memory, page, PAGE, (long)functions) == PAGE);
	close(memory);
	for (int i = 0; i < PAGE; i++)
		changed += page[i] != functions[i];
	return changed;
}

FIXTURE(soak) {
	struct failslab failslab;
};

FIXTURE_VARIANT(soak) {
	bool short_of_memory;
	long cycles;
};

FIXTURE_VARIANT_ADD(soak, plain) { false, 400 };
FIXTURE_VARIANT_ADD(soak, short_of_memory) { true, 100 };

FIXTURE_SETUP(soak)
{
	long cycles = scaled(variant->cycles);

	if (variant->short_of_memory && !start_failslab(&self->failslab))
		SKIP(return, "the kernel has no fault injection for its slabs");
	soak_create(100 * cycles, cycles, 1 + cycles / 250);
	soak_goal(CHANGES, "changes to the process or its pages", KINDS_OF_CHANGE + cycles / 4);
	soak_goal(UPROBES, "uprobes", 1 + cycles / 50);
	soak_goal(BREAKPOINTS, "breakpoints of a debugger", 1 + cycles / 20);
	soak_goal(HEIR_CALLS, "hits in children", 1);
	soak_goal(SIGNALS, "signals", 1);
	soak_goal(RACES, "races with new children and with an exec", 1 + cycles / 50);
	soak_goal(CLASHES, "clashes with a debugger", 0);
	soak->short_of_memory = variant->short_of_memory;
	soak->semaphore = &semaphore;
	debuggee = map_shared(sizeof(*debuggee));
	make_functions();
}

FIXTURE_TEARDOWN_PARENT(soak)
{
	stop_failslab(&self->failslab);
	soak_restore_cpu();
}

TEST_F_TIMEOUT(soak, nothing_goes_wrong, SOAK_TIMEOUT)
{
	struct child target;
	int steady, heirs;
	long missed;

	if (start_child(&target))
		be_target();
	soak->target = target.pid;
	steady = probe_group(STEADY, open_set(target.pid, .inherit = 1, .inherit_thread = 1));
	heirs = probe_group(HEIR, open_set(target.pid, .inherit = 1));
	run_to_pause(&target);
	resume(&target);
	soak_run(debug_and_race);
	await_pause(&target);

	EXPECT_EQ(soak->tallies[SOAK_HITS].done, hits(steady));
	missed = soak->tallies[HEIR_CALLS].done - hits(heirs);
	EXPECT_LE(0, missed);
	EXPECT_GE(set_info(heirs).failed, missed);
	EXPECT_TRUE(soak->short_of_memory || !set_info(heirs).failed);

	EXPECT_EQ(2 * FORMS, changed_bytes());
	close(steady);
	close(heirs);
	EXPECT_EQ(0, changed_bytes());
	EXPECT_EQ(0, finish(&target));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/*
 * Does what jump probes find hard, and checks every result. It takes orders from its arguments,
 * or else prints READY and takes them from lines of input, with "; " between them.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "filter.h"

#define VISIBLE		__attribute__((noipa))
#define PAGE		4096
#define THREADS		4
#define SET_MDWE	65
#define REACH		(1L << 31)

extern char __executable_start[], __etext[];

/* In entries.S. */
typedef long entry(long *pid);
entry entry_stores, entry_clobbers, entry_converts, entry_jumps, entry_hops, entry_asks_kernel;
entry entry_returns, framed;

static atomic_long calls;
static atomic_bool stopping;
static pthread_t threads[THREADS];
static int started;
static char *pristine;

/* It has a frame, and keeps its operands in the red zone across a USDT site. */
static VISIBLE long metered(long number, const char *text)
{
	volatile long kept = number * 3;

	STAP_PROBE1(jumped, step, number);
	return kept + strlen(text);
}

static VISIBLE long hammered_leaf(long number)
{
	volatile long kept = number ^ 0x55;

	return kept + 1;
}

static VISIBLE double hammered_float(double number)
{
	return number * 2 + hammered_leaf(0);
}

static VISIBLE long hammered_deep(long depth)
{
	volatile long kept = depth;

	return depth ? hammered_deep(depth - 1) + kept : (long)hammered_float(1);
}

/* A signal's handler can be entered at each instruction of this one. */
long stepped(long number);
asm(".text; .p2align 4; .type stepped, @function\n"
	"stepped: .cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8\n"
	"push %rdi; .cfi_adjust_cfa_offset 8; pop %rax; .cfi_adjust_cfa_offset -8\n"
	"inc %rax; inc %rax; inc %rax; inc %rax; inc %rax; inc %rax\n"
	"pop %rbx; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc\n"
	".size stepped, . - stepped; .p2align 4");

static void *meter(void *times)
{
	for (long i = 0; i < (long)times; i++) {
		errno = i & 63;
		if (metered(i, "four") != i * 3 + 4 || errno != (i & 63))
			errx(1, "metered() went wrong");
	}
	calls += (long)times;
	return NULL;
}

static void hammer_once(int unused)
{
	if (hammered_deep(5) != 15 + 2 + 0x56)
		errx(1, "hammered_deep() went wrong");
}

static void *hammer(void *unused)
{
	while (!stopping)
		hammer_once(0);
	return NULL;
}

static void start_threads(int count, void *(*run)(void *), long argument)
{
	for (; count; count--)
		pthread_create(&threads[started++], NULL, run, (void *)argument);
}

static void join_threads(int count)
{
	for (; count; count--)
		pthread_join(threads[--started], NULL);
}

static void start_hammering(int count)
{
	const struct itimerval often = { { 0, 700 }, { 0, 700 } };

	signal(SIGALRM, hammer_once);
	setitimer(ITIMER_REAL, &often, NULL);
	start_threads(count, hammer, 0);
}

static void in_child(pid_t child, long times)
{
	int status;

	if (!child) {
		meter((void *)times);
		_exit(0);
	}
	if (waitpid(child, &status, 0) < 0 || status)
		errx(1, "the child went wrong");
}

static void forbid(long call)
{
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter_against(call)))
		err(1, "seccomp");
}

static void forbid_unseen(long call)
{
	long (*confine)(long call) = dlsym(RTLD_DEFAULT, "confine");

	if (!confine)
		confine = dlsym(dlopen("libconfine.so", RTLD_NOW), "confine");
	if (confine(call))
		errx(1, "seccomp was refused");
}

static void call_entries(long times)
{
	long pid[2] = { getpid() };

	for (long i = 0; i < times; i++, calls++) {
		entry_returns(pid);
		if (entry_stores(pid) != *pid || entry_clobbers(pid) != *pid ||
		    entry_converts(pid) != *pid || entry_jumps(pid) != *pid ||
		    entry_hops(pid) != *pid || entry_asks_kernel(pid) != *pid)
			errx(1, "an entry went wrong");
	}
}

/* Calls `visit` for each mapping that jump probes have made. Returns how many there are. */
static int visit_ours(void (*visit)(char *start, char *end, int writable))
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], rights[5];
	int found = 0;
	void *start, *end;

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "memfd:perf-nee") ||
		    sscanf(line, "%p-%p %4s", &start, &end, rights) != 3)
			continue;
		found++;
		if (visit)
			visit(start, end, rights[1] == 'w');
	}
	fclose(maps);
	return found;
}

static void scribble(char *start, char *end, int writable)
{
	if (!writable && !mprotect(start, end - start, PROT_READ | PROT_WRITE))
		errx(1, "the stubs can be made writable");
	for (char *at = start; writable && at < end && at < start + 64 * PAGE; at++)
		*at = random();
}

/* Leaves no free page within a jump's reach of this program. */
static void fill_neighbourhood(void)
{
	const char *low = __executable_start - REACH, *high = __etext + REACH;
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	void *start, *end;

	while (low < high && fgets(line, sizeof(line), maps) &&
	       sscanf(line, "%p-%p", &start, &end) == 2) {
		const char *top = (char *)start < high ? start : high;

		if (top > low)
			mmap((void *)low, top - low, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
		if ((char *)end > low)
			low = end;
	}
	fclose(maps);
}

static void obey_line(char *line);

/* Stays in the handler, three bytes into stepped(), for one more line of orders. */
static void on_step(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	char line[256];

	if (registers[REG_RIP] != (greg_t)stepped + 3)
		return;
	registers[REG_EFL] &= ~0x100;
	puts("parked");
	if (fgets(line, sizeof(line), stdin))
		obey_line(line);
}

static void park(void)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	sigaction(SIGTRAP, &action, NULL);
	asm volatile("lea -128(%%rsp), %%rsp; pushfq; orl $0x100, (%%rsp); popfq\n"
		     "lea 128(%%rsp), %%rsp" ::: "cc");
	if (stepped(1) != 7)
		errx(1, "stepped() went wrong");
}

static void report_state(void)
{
	const int jumps = !!memcmp(pristine, __executable_start, __etext - __executable_start);

	printf("%s, %d mappings\n", jumps ? "patched" : "pristine", visit_ours(NULL));
}

static void obey(const char *order)
{
	char verb[16] = "";
	long number = 0;

	if (sscanf(order, "%15s %ld", verb, &number) < 1)
		return;
	if (!strcmp(verb, "call")) {
		meter((void *)number);
	} else if (!strcmp(verb, "pair")) {
		start_threads(2, meter, number);
		join_threads(2);
	} else if (!strcmp(verb, "fork")) {
		in_child(fork(), number);
		calls += number;
	} else if (!strcmp(verb, "vfork")) {
		const pid_t child = vfork();

		if (!child) {
			meter((void *)number);
			_exit(0);
		}
		in_child(child, 0);
	} else if (!strcmp(verb, "orphan")) {
		if (fork())
			exit(0);
	} else if (!strcmp(verb, "hammer")) {
		start_hammering(number);
	} else if (!strcmp(verb, "step")) {
		for (long i = 0; i < number; i++, calls++)
			stepped(i);
	} else if (!strcmp(verb, "park")) {
		park();
	} else if (!strcmp(verb, "forbid")) {
		forbid(number);
	} else if (!strcmp(verb, "forbid-unseen")) {
		forbid_unseen(number);
	} else if (!strcmp(verb, "entries")) {
		call_entries(number);
	} else if (!strcmp(verb, "framed")) {
		calls += framed(&number);
	} else if (!strcmp(verb, "no-tsc")) {
		prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
	} else if (!strcmp(verb, "mdwe")) {
		if (prctl(SET_MDWE, 1, 0, 0, 0))
			err(1, "MDWE");
	} else if (!strcmp(verb, "limit")) {
		setrlimit(RLIMIT_AS, &(struct rlimit){ PAGE, RLIM_INFINITY });
	} else if (!strcmp(verb, "fill")) {
		fill_neighbourhood();
	} else if (!strcmp(verb, "scribble")) {
		if (!visit_ours(scribble))
			errx(1, "there is nothing to scribble on");
	} else {
		errx(2, "no order is called %s", verb);
	}
}

static void obey_line(char *line)
{
	if (!strcmp(line, "state\n"))
		return report_state();
	for (char *order; (order = strsep(&line, ";"));)
		obey(order);
	printf("jumped: %ld calls\n", atomic_exchange(&calls, 0));
}

int main(int argc, char **argv)
{
	char line[256];

	setlinebuf(stdout);
	pristine = malloc(__etext - __executable_start);
	if (read(open("/proc/self/exe", O_RDONLY), pristine, __etext - __executable_start) < 0)
		err(1, "its own file");
	for (int i = 1; i < argc; i++)
		obey_line(argv[i]);
	if (argc > 1)
		return 0;
	printf("READY %d\n", getpid());
	while (fgets(line, sizeof(line), stdin))
		obey_line(line);
	stopping = 1;
	join_threads(started);
	return 0;
}

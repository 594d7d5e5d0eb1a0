// SPDX-License-Identifier: GPL-2.0
#include <setjmp.h>

#include "compare.h"

#define CODE_SIZE	(2 * PAGE)
#define MEMORY_SIZE	(2 * PAGE)
#define ARENA_PAGES	5
#define DEFAULT_RUNS	3
#define DEFAULT_MXCSR	0x1f80
#define TRAP_PAGE_FAULT	14
/* Offsets in the standard XSAVE layout, and the bits of SSE and AVX state. */
#define XSAVE_FEATURES	512
#define XSAVE_YMM_HIGH	576
#define FEATURE_SSE	2
#define FEATURE_AVX	4

struct state {
	gregset_t regs;
	__u8 xmm[256], ymm_high[256];
	struct _libc_fpxreg x87[8];
	long mxcsr, signal, code, address;
	__u8 memory[MEMORY_SIZE];
};

static const char * const reg_names[NGREG] = {
	"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi", "rbp", "rbx", "rdx",
	"rax", "rcx", "rsp", "rip", "flags", "segments", "error code", "trap", "mask", "cr2",
};

static __u8 noise[MEMORY_SIZE];
static const greg_t *start_regs;
static struct state *end_state;
static sigjmp_buf caller;

static void enter(int signal, siginfo_t *info, void *context)
{
	struct _libc_fpstate *fpu = ((ucontext_t *)context)->uc_mcontext.fpregs;

	memcpy(context_regs(context), start_regs, (REG_EFL + 1) * sizeof(greg_t));
	memcpy(fpu->_xmm, noise, sizeof(fpu->_xmm));
	/* The test's own arithmetic may have raised flags. */
	fpu->mxcsr = DEFAULT_MXCSR;
	if (__builtin_cpu_supports("avx")) {
		memcpy((__u8 *)fpu + XSAVE_YMM_HIGH, noise + PAGE, sizeof(end_state->ymm_high));
		((__u8 *)fpu)[XSAVE_FEATURES] |= FEATURE_SSE | FEATURE_AVX;
	}
}

static void leave(int signal, siginfo_t *info, void *context)
{
	struct _libc_fpstate *fpu = ((ucontext_t *)context)->uc_mcontext.fpregs;
	struct state *end = end_state;

	memcpy(end->regs, context_regs(context), sizeof(end->regs));
	/* It is left over from an earlier fault. */
	if (end->regs[REG_TRAPNO] != TRAP_PAGE_FAULT)
		end->regs[REG_CR2] = 0;
	memcpy(end->xmm, fpu->_xmm, sizeof(end->xmm));
	memcpy(end->x87, fpu->_st, sizeof(end->x87));
	if (__builtin_cpu_supports("avx"))
		memcpy(end->ymm_high, (__u8 *)fpu + XSAVE_YMM_HIGH, sizeof(end->ymm_high));
	end->mxcsr = fpu->mxcsr;
	end->signal = signal;
	end->code = info->si_code;
	end->address = (long)info->si_addr;
	siglongjmp(caller, 1);
}

static void prepare_process(void)
{
	static const int endings[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP };
	/* With room below it, or "ret imm16" could leave the stack pointer inside. */
	__u8 *room = map_pages(32, PROT_READ | PROT_WRITE);
	stack_t stack = { .ss_sp = room + 16 * PAGE, .ss_size = 16 * PAGE };

	must(!sigaltstack(&stack, NULL));
	on_signal(SIGUSR1, enter, SA_ONSTACK);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		on_signal(endings[i], leave, SA_ONSTACK | SA_NODEFER);
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = below(256);
}

static void choose_regs(greg_t *regs, __u8 *arena, __u8 *entry, int flag_bits)
{
	static const int flags[] = { FLAG_CF, FLAG_PF, FLAG_AF, FLAG_ZF, FLAG_SF, FLAG_OF };
	long data = (long)arena + CODE_SIZE;

	for (int reg = 0; reg < REG_RSP; reg++)
		regs[reg] = random_operand();
	regs[REG_RSI] = data + PAGE / 4;
	regs[REG_RBX] = data + PAGE / 2;
	regs[REG_RDI] = data + 3 * PAGE / 4;
	regs[REG_RSP] = data + PAGE + PAGE / 2;
	regs[REG_RIP] = (long)entry;
	regs[REG_EFL] = 0;
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		regs[REG_EFL] |= flag_bits >> i & 1 ? flags[i] : 0;
}

static void run(__u8 *arena, const greg_t *start, struct state *end)
{
	memcpy(arena + CODE_SIZE, noise, MEMORY_SIZE);
	start_regs = start;
	end_state = end;
	if (!sigsetjmp(caller, 0))
		raise(SIGUSR1);
	memcpy(end->memory, arena + CODE_SIZE, MEMORY_SIZE);
}

static bool same_value(const char *name, long expected, long seen)
{
	if (expected != seen)
		fprintf(stderr, "# %s is %#lx, not %#lx\n", name, seen, expected);
	return expected == seen;
}

static bool same_bytes(const char *name, const void *bare, const void *probed, size_t size)
{
	bool same = !memcmp(bare, probed, size);

	if (!same)
		fprintf(stderr, "# the probe changed the %s\n", name);
	return same;
}

static bool same_state(const struct state *bare, const struct state *probed)
{
	for (int reg = 0; reg < NGREG; reg++)
		if (!same_value(reg_names[reg], bare->regs[reg], probed->regs[reg]))
			return false;
	return same_value("the signal", bare->signal, probed->signal) &&
	       same_value("si_code", bare->code, probed->code) &&
	       same_value("si_addr", bare->address, probed->address) &&
	       same_value("mxcsr", bare->mxcsr, probed->mxcsr) &&
	       same_bytes("xmm registers", bare->xmm, probed->xmm, sizeof(bare->xmm)) &&
	       same_bytes("ymm registers", bare->ymm_high, probed->ymm_high, sizeof(bare->xmm)) &&
	       same_bytes("x87 registers", bare->x87, probed->x87, sizeof(bare->x87)) &&
	       same_bytes("memory", bare->memory, probed->memory, MEMORY_SIZE);
}

/* Guards against a trial that never does what it was written to do. */
static bool ends_as_meant(const struct trial *trial, const __u8 *arena, const struct state *bare)
{
	const __u8 *ip = (__u8 *)bare->regs[REG_RIP];
	bool halted = ip >= arena && ip < arena + CODE_SIZE && *ip == HLT;

	return trial->may_fault ||
	       same_value("the bare run's signal", trial->signal, halted ? 0 : bare->signal);
}

bool same_with_probe(struct trial trial)
{
	static struct state bare[ALL_FLAGS], probed;
	static gregset_t starts[ALL_FLAGS];
	static int set;
	int runs = trial.runs ?: DEFAULT_RUNS;
	__u8 *arena, *site, *entry;
	bool same = true;
	long before;
	int flags, status;

	if (!set) {
		prepare_process();
		set = open_set(0);
	}
	arena = map_pages(ARENA_PAGES, PROT_READ | PROT_WRITE);
	memset(arena, HLT, CODE_SIZE);
	entry = arena + (trial.offset ?: PAGE / 2) - trial.snippet.site;
	site = put_code(entry, trial.snippet);
	/* To enter at the site by sigreturn would be to resume the last run's fault. */
	entry = put_code(entry - 1, ASM("nop"));
	must(!mprotect(arena, CODE_SIZE, PROT_READ | PROT_EXEC));
	must(!mprotect(arena + CODE_SIZE + MEMORY_SIZE, PAGE, PROT_NONE));

	flags = below(ALL_FLAGS);
	for (int i = 0; i < runs && same; i++) {
		choose_regs(starts[i], arena, entry, flags + 27 * i);
		run(arena, starts[i], &bare[i]);
		same = ends_as_meant(&trial, arena, &bare[i]);
	}
	before = hits(set);
	status = add_site(set, 0, site);
	if (status == -EILSEQ && trial.refusals) {
		*trial.refusals += bare->signal != SIGILL;
		runs = 0;
	} else {
		same = same && same_value("the site's status", 0, status);
	}
	for (int i = 0; i < runs && same; i++) {
		run(arena, starts[i], &probed);
		same = same_state(&bare[i], &probed);
	}
	same = same && same_value("the count", runs, hits(set) - before);
	if (!same) {
		fprintf(stderr, "# in \"%s\" at %p:", trial.snippet.text, site);
		for (long i = trial.snippet.site; i < trial.snippet.size; i++)
			fprintf(stderr, " %02x", trial.snippet.bytes[i]);
		fputc('\n', stderr);
	}
	must(!munmap(arena, ARENA_PAGES * PAGE));
	return same;
}

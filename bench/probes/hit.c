// SPDX-License-Identifier: GPL-2.0
/* What one hit costs, for LWFP and its peers. */
#include "bench.h"

#define CALLS		200
#define RING_PAGES	64
#define TARGET_RATIO	0.30

enum instruction { NOP, PUSH, MOV, LONG_NOP, LOAD, COPIED, CALL, MARKER, SYSCALL, INSTRUCTIONS };

enum mechanism { LWFP, LWFP_FILTERED, LWFP_DISABLED, UPROBE, BREAKPOINT, NO_PROBE };

struct row {
	const char *name;
	enum mechanism mechanism;
	enum instruction instruction;
};

struct cost {
	double instructions, traps;
};

/* The two that the others are compared with come first. */
enum { ROW_UPROBE_NOP, ROW_BREAKPOINT };

static const struct row rows[] = {
	[ROW_UPROBE_NOP] = { "uprobe on nop", UPROBE, NOP },
	[ROW_BREAKPOINT] = { "hardware breakpoint", BREAKPOINT, NOP },
	{ "uprobe on push", UPROBE, PUSH },
	{ "uprobe on mov", UPROBE, MOV },
	/* Linux 7.3 turns this one into a call that makes a system call; 6.12 refuses it. */
	{ "optimized uprobe", UPROBE, LONG_NOP },
	{ "LWFP on nop", LWFP, NOP },
	{ "LWFP on a ten-byte nop", LWFP, LONG_NOP },
	{ "LWFP on push", LWFP, PUSH },
	{ "LWFP on mov", LWFP, MOV },
	{ "LWFP on mov from memory", LWFP, LOAD },
	{ "LWFP on imul (a slot)", LWFP, COPIED },
	{ "LWFP on call", LWFP, CALL },
	{ "LWFP on nop, with a filter", LWFP_FILTERED, NOP },
	{ "LWFP marker", LWFP, MARKER },
	{ "LWFP marker, event disabled", LWFP_DISABLED, MARKER },
	{ "system call (getppid)", NO_PROBE, SYSCALL },
};

#define THEN_TRIPLE(text) ASM(text "; lea rax, [rdi + rdi * 2]; ret")

static struct snippet function_starting_with(enum instruction instruction)
{
	const struct snippet functions[INSTRUCTIONS] = {
		[NOP] = THEN_TRIPLE("nop"),
		[PUSH] = THEN_TRIPLE("push rbp; pop rbp"),
		[MOV] = THEN_TRIPLE("mov rax, rdi"),
		[LONG_NOP] = THEN_TRIPLE(".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"),
		[LOAD] = THEN_TRIPLE("mov rax, [rsp]"),
		[COPIED] = THEN_TRIPLE("imul rax, rdi, 5"),
		[CALL] = THEN_TRIPLE("call 2f; 2: pop rax"),
		[MARKER] = THEN_TRIPLE("int3"),
		[SYSCALL] = THEN_TRIPLE("mov eax, 110; syscall"),
	};

	return functions[instruction];
}

static void *map_function(int file)
{
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);

	must(code != MAP_FAILED);
	return code;
}

static double cost_without_probe(enum instruction instruction)
{
	bool needs_kernel = instruction == MARKER || instruction == SYSCALL;
	struct snippet function = function_starting_with(needs_kernel ? NOP : instruction);

	return measure(call_triple, map_code(function), CALLS);
}

static int attach(const struct row *row, struct perf_event_attr attr, int file, void *code)
{
	/* di < CALLS, which always holds */
	static const struct lwfp_filter_insn filter[] = {
		{ LWFP_OP_REG, .imm = PERF_REG_X86_DI }, { LWFP_OP_CONST, .imm = CALLS },
		{ LWFP_OP_LT },
	};
	int set;

	if (row->mechanism == NO_PROBE)
		return -1;
	if (row->mechanism == UPROBE)
		return open_uprobe(attr, file, 0);
	if (row->mechanism == BREAKPOINT)
		return open_breakpoint(attr, code);

	attr.disabled = row->mechanism == LWFP_DISABLED;
	set = open_lwfp(attr, 0, -1);
	must(!(row->instruction == MARKER ? add_marker : add_site)(set, 0, code));
	if (row->mechanism == LWFP_FILTERED)
		must(!set_filter(set, filter, ARRAY_SIZE(filter)));
	return set;
}

static bool counts(const struct row *row)
{
	return row->mechanism != NO_PROBE && row->mechanism != LWFP_DISABLED;
}

static long calls_made;

static void counted_batch(const void *code, long times)
{
	call_triple(code, times);
	calls_made += times;
}

static struct cost cost_of(const struct row *row, struct perf_event_attr attr)
{
	int file = code_file(function_starting_with(row->instruction));
	void *code = map_function(file);
	int event = attach(row, attr, file, code);
	struct ring ring = {};
	struct cost cost = {};

	if (row->mechanism == UPROBE && row->instruction == LONG_NOP && event == -UPROBE_REFUSED)
		return cost;
	if (attr.sample_period)
		ring = map_ring(event, RING_PAGES);
	calls_made = 0;
	cost.instructions = measure(counted_batch, code, CALLS) -
			    cost_without_probe(row->instruction);
	cost.traps = (double)count_traps(counted_batch, code, CALLS) / CALLS;

	if (row->mechanism != NO_PROBE)
		must(hits(event) == (counts(row) ? calls_made : 0));
	if (attr.sample_period)
		must(count_samples(&ring) == calls_made);
	/* An optimized uprobe has no breakpoint. */
	if (row->mechanism == UPROBE)
		must((*(__u8 *)code == INT3) == (row->instruction != LONG_NOP));
	return cost;
}

/* A process keeps traces of a uprobe or a site after it has gone, so each row has its own. */
static struct cost cost_in_child(const struct row *row, struct perf_event_attr attr)
{
	struct cost *shared = map_shared(sizeof(*shared));
	struct child child;

	if (start_child(&child)) {
		*shared = cost_of(row, attr);
		_exit(0);
	}
	must(!finish(&child));
	return *shared;
}

static void print_table(const char *title, struct perf_event_attr attr, struct cost *costs)
{
	printf("%-30s %12s %6s %12s %12s\n", title, "instructions", "traps", "/ uprobe nop",
	       "/ breakpoint");
	for (int i = 0; i < ARRAY_SIZE(rows); i++)
		if (!attr.sample_period || counts(&rows[i]))
			costs[i] = cost_in_child(&rows[i], attr);
	for (int i = 0; i < ARRAY_SIZE(rows); i++)
		if ((!attr.sample_period || counts(&rows[i])) && costs[i].instructions)
			printf("  %-28s %12.0f %6.2f %12.2f %12.2f\n", rows[i].name,
			       costs[i].instructions, costs[i].traps,
			       costs[i].instructions / costs[ROW_UPROBE_NOP].instructions,
			       costs[i].instructions / costs[ROW_BREAKPOINT].instructions);
}

void bench_counting(void)
{
	struct cost costs[ARRAY_SIZE(rows)], worst = {};
	double uprobe, breakpoint;
	bool one_trap = true;

	print_table("A counted hit", (struct perf_event_attr){}, costs);
	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].mechanism != LWFP)
			continue;
		one_trap &= costs[i].traps == 1;
		if (rows[i].instruction <= MOV && costs[i].instructions > worst.instructions)
			worst = costs[i];
	}
	uprobe = costs[ROW_UPROBE_NOP].instructions;
	breakpoint = costs[ROW_BREAKPOINT].instructions;
	report_target(worst.instructions <= TARGET_RATIO * uprobe,
		      "a hit on nop, push or mov is at most %.2f of a uprobe on nop: %.3f",
		      TARGET_RATIO, worst.instructions / uprobe);
	report_target(worst.instructions < breakpoint,
		      "it is less than a hardware breakpoint: %.0f against %.0f",
		      worst.instructions, breakpoint);
	report_target(one_trap, "every hit takes one trap");
}

void bench_sampling(void)
{
	struct perf_event_attr attr = {
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
	};
	struct cost costs[ARRAY_SIZE(rows)];

	print_table("A sampled hit (ip, tid, time)", attr, costs);
}

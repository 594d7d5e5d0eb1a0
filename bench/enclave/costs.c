// SPDX-License-Identifier: GPL-2.0
/*
 * What hardware will charge for a hit and a sample in an enclave: the exits and
 * debug accesses that the SGX model counts. Exits with 1 if a target is missed.
 */
#include <err.h>

#include "probed.h"

#define HITS		1000
#define MAX_NOP_READS	8
#define DEEP		8192
/* Timer interrupts cause exits too. */
#define MAX_EXITS	1.05

enum { EXITS, READS, WRITES, COUNTERS };

struct cost {
	double each[COUNTERS];
};

static bool missed;

static struct cost measure(const char *name, const __u8 *site, int set, void *operand)
{
	static const char * const counters[COUNTERS] = { "aex", "edbgrd", "edbgwr" };
	long before[COUNTERS];
	struct cost cost;

	run_loop(site, 1, operand);
	for (int i = 0; i < COUNTERS; i++)
		before[i] = model_value(counters[i]);
	must(run_loop(site, HITS, operand) == HITS);
	for (int i = 0; i < COUNTERS; i++)
		cost.each[i] = (double)(model_value(counters[i]) - before[i]) / HITS;
	must(hits(set) == HITS + 1);
	close(set);

	printf("%-36s %6.2f %7.0f %7.0f\n", name, cost.each[EXITS], cost.each[READS],
	       cost.each[WRITES]);
	return cost;
}

static void target(bool met, const char *text)
{
	printf("%s: %s\n", met ? "met" : "MISSED", text);
	missed |= !met;
}

static struct cost count(const char *name, const __u8 *site)
{
	return measure(name, site, probe(site), data);
}

static struct cost filter(const char *name, const __u8 *site)
{
	const struct lwfp_filter_insn has_operand = { LWFP_OP_REG, .imm = PERF_REG_X86_DX };
	int set = probe(site);

	must(!set_filter(set, &has_operand, 1));
	return measure(name, site, set, data);
}

static struct cost sample(const char *name, long depth)
{
	__u8 *site = LOOP_AROUND("sub rsp, rdx", "nop", "add rsp, rdx");

	return measure(name, site, probe(site, .sample_period = 1, .sample_type = PERF_SAMPLE_IP),
		       (void *)depth);
}

int main(void)
{
	struct cost nop, push, shallow, deep;

	if (model_value("aex") < 0)
		errx(2, "the counters are the SGX model's, and it is not running");
	load_probed(OPTIONS());

	printf("\n%-36s %6s %7s %7s\n", "In an enclave, on the SGX model", "exits", "EDBGRD", "EDBGWR");
	nop = count("counted hit on nop", LOOP("nop"));
	push = count("counted hit on push", LOOP_AROUND("", "push rbp", "pop rbp"));
	filter("filtered hit on nop", LOOP("nop"));
	count("counted hit on a locked increment", LOOP_AROUND("", "lock inc qword ptr [rdx]",
							       "mov rcx, [rdx]"));
	open_states(LWFP_MAX_ENCLAVE_STACK, 1);
	shallow = sample("sampled hit, shallow stack", 0);
	deep = sample("sampled hit, 8 KiB deeper", DEEP);

	target(nop.each[EXITS] < MAX_EXITS && push.each[EXITS] < MAX_EXITS, "one exit a hit");
	target(nop.each[READS] <= MAX_NOP_READS, "at most 8 EDBGRDs for a counted hit on nop");
	target(deep.each[READS] - shallow.each[READS] == DEEP / sizeof(__u64) &&
	       shallow.each[READS] < PAGE / sizeof(__u64), "a stack is read as far as it is in use");
	return missed;
}

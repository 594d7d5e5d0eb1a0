// SPDX-License-Identifier: GPL-2.0
/* EDBGRD, EDBGWR, and what DBGOPTIN does to breakpoints and steps. */

#include "../lwfp/lib/harness.h"
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "helpers.h"

#define INT3	0xcc

static struct {
	int count;
	/* Those that came with an asynchronous exit, and the last of them. */
	int exits;
	uint64_t exit_info, rip, rflags;
	long site;
	int at_site;
} traps;

static bool note_trap(const ucontext_t *context)
{
	const greg_t *regs = context->uc_mcontext.gregs;

	traps.count++;
	if (regs[REG_RAX] != LEAF_ERESUME || regs[REG_RCX] != regs[REG_RIP] || !cssa())
		return false;

	traps.exits++;
	traps.exit_info = (uint32_t)peek(gprsgx(0) + GPR_EXITINFO);
	traps.rip = peek(gprsgx(0) + GPR_RIP);
	traps.rflags = peek(gprsgx(0) + GPR_RFLAGS);
	traps.at_site += traps.rip == traps.site;
	return true;
}

static void skip_breakpoint(int signal, siginfo_t *info, void *context)
{
	if (!note_trap(context))
		_exit(1);
	poke(gprsgx(0) + GPR_RIP, traps.rip + 1);
}

static void count_step(int signal, siginfo_t *info, void *context)
{
	note_trap(context);
}

TEST(reads_and_writes_any_alignment_across_pages)
{
	static const char text[] = "thirteen byte";
	char copy[sizeof(text)];
	char *address;

	load(OPTIONS(.heap_pages = 2));
	address = enclave.heap + PAGE - 5;
	ASSERT_TRUE(debug_write(address, text, sizeof(text)));
	ASSERT_TRUE(debug_read(address, copy, sizeof(copy)));
	EXPECT_STREQ(text, copy);
	EXPECT_EQ(*(long *)text, ecall(ECALL_LOAD, (long)address));
}

TEST(reads_only_the_fields_of_a_tcs)
{
	char fields[TCS_RESERVED];

	load(OPTIONS(.ssa_frames = 5));
	ASSERT_TRUE(debug_read(tcs, fields, sizeof(fields)));
	EXPECT_EQ(0, *(uint64_t *)(fields + TCS_FLAGS));
	EXPECT_EQ(5, *(uint32_t *)(fields + TCS_NSSA));
	EXPECT_FALSE(debug_read(tcs + PAGE / 2, fields, 8));
}

TEST(writes_only_the_flags_of_a_tcs)
{
	load(OPTIONS());
	for (size_t offset = 0; offset < 2 * TCS_RESERVED; offset += 8)
		EXPECT_EQ(offset == TCS_FLAGS,
			  debug_write(tcs + offset, &(uint64_t){ DBGOPTIN }, 8));
	EXPECT_EQ(DBGOPTIN, peek(tcs + TCS_FLAGS));
}

TEST(a_production_enclave_runs_but_refuses)
{
	uint64_t word = DBGOPTIN;

	load(OPTIONS(.production = true, .heap_pages = 1));
	EXPECT_EQ(1, ecall(ECALL_INCREMENT, (long)enclave.heap));
	EXPECT_FALSE(debug_read(enclave.heap, &word, sizeof(word)));
	EXPECT_FALSE(debug_write(tcs + TCS_FLAGS, &word, sizeof(word)));
	EXPECT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_INT3));
}

TEST(a_planted_int3_is_a_fault_at_the_aep)
{
	load(OPTIONS());
	traps.site = ecall(ECALL_SITE, SNIPPET_NOP);
	handle_signal(SIGTRAP, skip_breakpoint);
	ecall(ECALL_RUN, SNIPPET_NOP);

	poke(tcs + TCS_FLAGS, DBGOPTIN);
	ASSERT_TRUE(debug_write((void *)traps.site, &(uint8_t){ INT3 }, 1));
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_NOP));
	EXPECT_EQ(1, traps.count);
	EXPECT_EQ(traps.site, traps.rip);
	EXPECT_EQ(EXITINFO_BP, traps.exit_info);
}

TEST(dbgoptin_is_sampled_at_each_entry)
{
	load(OPTIONS());
	handle_signal(SIGTRAP, skip_breakpoint);
	ASSERT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_INT3));

	poke(tcs + TCS_FLAGS, DBGOPTIN);
	EXPECT_EQ(marks_sum(), resume_ecall());
	EXPECT_EQ(1, traps.count);

	poke(tcs + TCS_FLAGS, 0);
	EXPECT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_INT3));
}

static long step_through_nop(uint64_t tcs_flags)
{
	long result = 0;

	load(OPTIONS());
	traps.site = ecall(ECALL_SITE, SNIPPET_NOP);
	poke(tcs + TCS_FLAGS, tcs_flags);
	handle_signal(SIGTRAP, count_step);
	thread.exception = NULL;

	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | RFLAGS_TF);
	enclave_call(&thread, ECALL_RUN, (void *)SNIPPET_NOP, &result);
	traps.count = 0;
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~RFLAGS_TF);
	return result;
}

TEST(steps_inside_with_dbgoptin)
{
	EXPECT_EQ(marks_sum(), step_through_nop(DBGOPTIN));
	EXPECT_LT(2 * GPR_COUNT, traps.exits);
	EXPECT_EQ(1, traps.at_site);
	EXPECT_EQ(EXITINFO_DB, traps.exit_info);
	EXPECT_EQ(0, traps.rflags & RFLAGS_TF);
}

TEST(steps_over_the_enclave_without_dbgoptin)
{
	EXPECT_EQ(marks_sum(), step_through_nop(0));
	EXPECT_EQ(0, traps.exits);
	/* The host was still being stepped afterwards. */
	EXPECT_LT(0, __atomic_load_n(&traps.count, __ATOMIC_RELAXED));
}

static int watch_writes(const void *address)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT,
		.size = sizeof(attr),
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = (uintptr_t)address,
		.bp_len = HW_BREAKPOINT_LEN_8,
		.exclude_kernel = 1,
	};

	return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

static long hits_after_write(int watchpoint, const void *address)
{
	long hits;

	ecall(ECALL_INCREMENT, (long)address);
	return read(watchpoint, &hits, sizeof(hits)) == sizeof(hits) ? hits : -1;
}

TEST(watchpoints_inside_need_dbgoptin)
{
	static long host_word;
	int inside, outside;

	load(OPTIONS(.heap_pages = 1));
	inside = watch_writes(enclave.heap);
	if (inside < 0 && errno == EACCES)
		SKIP(return, "perf_event_paranoid forbids watchpoints");
	outside = watch_writes(&host_word);

	EXPECT_EQ(1, hits_after_write(outside, &host_word));
	EXPECT_EQ(0, hits_after_write(inside, enclave.heap));
	poke(tcs + TCS_FLAGS, DBGOPTIN);
	EXPECT_EQ(1, hits_after_write(inside, enclave.heap));
}

TEST(the_model_counts_what_it_does)
{
	static const struct {
		const char *name;
		long expected;
	} counters[] = {
		{ "eenter", 1 }, { "eexit", 1 }, { "aex_breakpoint", 1 }, { "edbgwr", 1 },
	};
	long before[ARRAY_SIZE(counters)], exits, resumes, reads;
	char words[10 * 8];

	if (model_value("aex") < 0)
		SKIP(return, "only the SGX model has counters");

	load(OPTIONS());
	handle_signal(SIGTRAP, skip_breakpoint);
	poke(tcs + TCS_FLAGS, DBGOPTIN);
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		before[i] = model_value(counters[i].name);
	exits = model_value("aex");
	resumes = model_value("eresume");

	ecall(ECALL_RUN, SNIPPET_INT3);
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		EXPECT_EQ(counters[i].expected, model_value(counters[i].name) - before[i]);
	EXPECT_LT(exits, model_value("aex"));
	EXPECT_EQ(model_value("aex") - exits, model_value("eresume") - resumes);

	reads = model_value("edbgrd");
	ASSERT_TRUE(debug_read(enclave.image, words, sizeof(words)));
	EXPECT_EQ(10, model_value("edbgrd") - reads);
}

TEST_HARNESS_MAIN

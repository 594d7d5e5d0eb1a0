// SPDX-License-Identifier: GPL-2.0
/*
 * Site programs: a filter's operations, plus reads of memory, conditions, values
 * to put in the sample, and marks. They too have no branches.
 *
 * A program first runs with page faults off. If it needs a page that is not
 * resident, it runs again from the start where it may sleep. Marks are its only
 * side effect, so they are changed after the run that completes.
 */
#include <linux/hash.h>
#include <linux/slab.h>

#include "filter.h"
#include "program.h"

static bool ends_statement(const struct lwfp_filter_insn *insn)
{
	return insn->op >= LWFP_OP_REQUIRE && insn->op <= LWFP_OP_EMIT_BYTES;
}

/* How many values an instruction pops, or -EINVAL. Each pushes one, or ends a statement. */
static int operands(const struct lwfp_filter_insn *insn)
{
	u64 imm = insn->imm;

	if (insn->reserved)
		return -EINVAL;

	switch (insn->op) {
	case LWFP_OP_REQUIRE:
	case LWFP_OP_EMIT:
	case LWFP_OP_MARK:
	case LWFP_OP_UNMARK:
		return imm ? -EINVAL : 1;
	case LWFP_OP_LOAD:
		return is_power_of_2(imm) && imm <= sizeof(u64) ? 1 : -EINVAL;
	case LWFP_OP_VECTOR:
		return imm < LWFP_NR_VECTOR_REGS ? 0 : -EINVAL;
	case LWFP_OP_SEGMENT:
		return imm < LWFP_NR_SEGMENTS ? 0 : -EINVAL;
	case LWFP_OP_EMIT_STRING:
		return imm ? 1 : -EINVAL;
	case LWFP_OP_EMIT_BYTES:
		return imm ? 2 : -EINVAL;
	}
	return lwfp_filter_operands(insn);
}

static int verify(struct lwfp_program *program)
{
	size_t record_size = sizeof(struct lwfp_hit);
	int depth = 0, marks = 0, unmarks = 0;

	for (u32 i = 0; i < program->nr; i++) {
		const struct lwfp_filter_insn *insn = &program->insns[i];
		int pops = operands(insn);

		if (pops < 0 || pops > depth)
			return -EINVAL;
		depth += !ends_statement(insn) - pops;
		if (ends_statement(insn) && depth)
			return -EINVAL;
		if (ends_statement(insn) && insn->op != LWFP_OP_REQUIRE) {
			program->nr_values++;
			record_size += sizeof(u64) + min_t(u64, insn->imm, LWFP_MAX_HIT_SIZE);
		}
		marks += insn->op == LWFP_OP_MARK;
		unmarks += insn->op == LWFP_OP_UNMARK;
		if (depth > LWFP_FILTER_MAX_DEPTH || program->nr_values > LWFP_MAX_VALUES ||
		    record_size > LWFP_MAX_HIT_SIZE || marks > 1 || unmarks > 1)
			return -E2BIG;
	}
	program->has_marks = marks || unmarks;
	return depth ? -EINVAL : 0;
}

struct lwfp_program *lwfp_program_load(const struct lwfp_filter *request)
{
	struct lwfp_program *program = lwfp_program_from_user(request);
	int err;

	if (IS_ERR(program))
		return program;
	err = verify(program);
	if (!err)
		return program;
	kfree(program);
	return ERR_PTR(err);
}

/* Returns the bytes read, or -EFAULT. A string ends before its NUL, or after @len. */
static int read_memory(struct lwfp_context *context, unsigned long addr, void *buf, int len,
		       bool string)
{
	/* No step crosses a page. A string takes short ones, as enclaves are slow to read. */
	unsigned int step = string ? 64 : PAGE_SIZE;

	for (int done = 0, part; done < len; done += part, addr += part) {
		part = min_t(int, len - done, step - addr % step);
		if (addr < PAGE_SIZE || context->read(context, addr, buf + done, part))
			return -EFAULT;
		if (string && strnlen(buf + done, part) < part)
			return done + strnlen(buf + done, part);
	}
	return len;
}

static void load(struct lwfp_machine *m, struct lwfp_context *context, int size)
{
	__le64 value = 0;

	if (!(m->unknown & 1) && read_memory(context, m->top, &value, size, false) < 0)
		m->unknown |= 1;
	m->top = le64_to_cpu(value);
}

static void emit(struct lwfp_machine *m, const struct lwfp_filter_insn *insn,
		 struct lwfp_context *context)
{
	struct lwfp_hit *hit = context->hit;
	u64 value = m->top, addr = m->top;
	int len = insn->imm;

	if (insn->op == LWFP_OP_EMIT_BYTES) {
		len = min(m->top, insn->imm);
		addr = lwfp_pop_second(m);
	}
	if (insn->op != LWFP_OP_EMIT && !m->unknown) {
		len = read_memory(context, addr, (void *)hit + context->hit_size, len,
				  insn->op == LWFP_OP_EMIT_STRING);
		m->unknown = len < 0;
		value = (u64)len << 32 | context->hit_size;
		context->hit_size += max(len, 0);
	}
	if (m->unknown)
		hit->faults |= BIT(hit->nr);
	hit->values[hit->nr++] = m->unknown ? 0 : value;
}

#define MARK_WAYS	ARRAY_SIZE(((struct lwfp_marks *)NULL)->buckets[0])

/* What a run will do to its set's marks once it has ended. */
struct mark_changes {
	u64 *to_clear;
	u64 to_set;
};

/* The word that stands for the current process's @key, or zero for none. */
static u64 mark_of(u64 key)
{
	return key ? key + current->tgid * GOLDEN_RATIO_64 : 0;
}

static u64 *bucket_of(struct lwfp_set *set, u64 mark)
{
	return set->marks->buckets[hash_64(mark, LWFP_MARK_BUCKET_BITS)];
}

static u64 *find_mark(struct lwfp_set *set, u64 mark)
{
	u64 *bucket = bucket_of(set, mark);

	for (int i = 0; mark && i < MARK_WAYS; i++) {
		if (READ_ONCE(bucket[i]) == mark)
			return &bucket[i];
	}
	return NULL;
}

static void set_mark(struct lwfp_set *set, u64 mark)
{
	u64 *bucket = bucket_of(set, mark);

	if (find_mark(set, mark))
		return;
	for (int i = 0; i < MARK_WAYS; i++) {
		if (!READ_ONCE(bucket[i]) && !cmpxchg64(&bucket[i], 0, mark))
			return;
	}
	/* Processes that died leave marks, so a full bucket must not stay as it is. */
	WRITE_ONCE(bucket[jiffies % MARK_WAYS], mark);
	atomic_long_inc(&set->fates[LWFP_FAILED]);
}

static void mark_or_unmark(struct lwfp_machine *m, u32 op, struct lwfp_set *set,
			   struct mark_changes *changes)
{
	u64 mark = m->unknown & 1 ? 0 : mark_of(m->top);

	if (op == LWFP_OP_MARK) {
		changes->to_set = mark;
		m->top = 0;
	} else {
		changes->to_clear = find_mark(set, mark);
		m->top = !!changes->to_clear;
	}
}

static int run(const struct lwfp_claim *claim, struct lwfp_context *context,
	       struct mark_changes *changes)
{
	const struct lwfp_program *program = claim->extra->program;
	struct lwfp_machine m;

	lwfp_machine_reset(&m);
	*context->hit = (struct lwfp_hit){ .cookie = claim->cookie };
	context->hit_size = struct_size(context->hit, values, program->nr_values);

	for (u32 i = 0; i < program->nr; i++) {
		const struct lwfp_filter_insn *insn = &program->insns[i];

		if (insn->op <= LWFP_OP_SGE)
			lwfp_compute(&m, insn, context->regs);
		else if (insn->op == LWFP_OP_LOAD)
			load(&m, context, insn->imm);
		else if (insn->op <= LWFP_OP_SEGMENT)
			lwfp_push(&m, context->special(context, insn->op, insn->imm));
		else if (insn->op >= LWFP_OP_MARK)
			mark_or_unmark(&m, insn->op, claim->set, changes);
		else if (insn->op != LWFP_OP_REQUIRE)
			emit(&m, insn, context);
		else if (m.unknown || !m.top)
			return m.unknown ? -EFAULT : -ECANCELED;

		if (unlikely(context->must_sleep))
			return -EAGAIN;
		if (ends_statement(insn))
			lwfp_machine_reset(&m);
	}
	return 0;
}

/**
 * lwfp_program_run() - run a site's program, and fill @context->hit
 * @claim:	the site, which has a program
 * @context:	the thread
 *
 * Return: zero if the hit counts, -ECANCELED if a condition is false, -EFAULT if
 * one could not be read, or -EAGAIN to run it again where a read may sleep.
 */
int lwfp_program_run(const struct lwfp_claim *claim, struct lwfp_context *context)
{
	struct mark_changes changes = {};
	int err = run(claim, context, &changes);

	if (err == -EAGAIN || context->dry_run)
		return err;
	if (changes.to_clear)
		WRITE_ONCE(*changes.to_clear, 0);
	if (changes.to_set)
		set_mark(claim->set, changes.to_set);
	return err;
}

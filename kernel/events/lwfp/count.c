// SPDX-License-Identifier: GPL-2.0
/*
 * Count a hit on a probe that has several sites, or one with a program or a hold.
 *
 * Counting starts with interrupts off. It moves to the slow path, which holds the
 * locks and can be preempted, at the first site that needs memory which is not
 * resident, or once the budget below is spent. Claims have serial numbers that fall
 * along a probe's list, so the slow path can go on from where the fast one stopped.
 */
#include <linux/slab.h>

#include "count.h"
#include "filter.h"
#include "output.h"
#include "probe.h"
#include "program.h"
#include "space.h"
#include "table.h"
#include "text.h"
#include "watch.h"

/* With interrupts off, a hit serves 64 sets that only count, or four that do more. */
#define FAST_BUDGET	64
#define COST_TO_COUNT	1
#define COST_TO_RUN	16

/* For hits that do not sleep, and so do not nest. */
static DEFINE_PER_CPU(u64, hit_buffer[LWFP_MAX_HIT_SIZE / sizeof(u64)]);

/* Returns as lwfp_program_run() does. */
static int evaluate(struct lwfp_claim *claim, struct lwfp_context *context)
{
	const struct lwfp_program *program = claim->extended ? claim->extra->program : NULL;
	const struct lwfp_program *filter;
	int err;

	context->hit_size = 0;
	scoped_guard(rcu) {
		filter = rcu_dereference(claim->set->filter);
		if (filter && !lwfp_filter_run(filter, context->regs))
			return -ECANCELED;
	}
	if (!program)
		return 0;

	if (!context->hit)
		context->hit = kmalloc(LWFP_MAX_HIT_SIZE, GFP_KERNEL | __GFP_NOFAIL);
	err = lwfp_program_run(claim, context);
	return err == -EFAULT && context->must_sleep ? -EAGAIN : err;
}

/* Returns false if the claim's program must be run again where it may sleep. */
static bool count_claim(struct lwfp_claim *claim, struct lwfp_context *context)
{
	struct perf_raw_record raw = {};
	int err = evaluate(claim, context);

	if (err == -EFAULT)
		atomic_long_inc(&claim->set->unreadable);
	if (err)
		return err != -EAGAIN;

	raw.frag.data = context->hit;
	raw.frag.size = context->hit_size;
	guard(irqsave)();
	if (lwfp_bpf_admits(claim, context->regs, &raw))
		lwfp_count_events(this_cpu_ptr(claim->set->events), context->regs, &raw);
	return true;
}

/* copy_from_user() checks the address under speculation too, as chained loads need. */
static int read_resident(struct lwfp_context *context, unsigned long addr, void *buf, size_t len)
{
	context->must_sleep = copy_from_user(buf, (void __user *)addr, len);
	return context->must_sleep ? -EFAULT : 0;
}

static u64 read_special(struct lwfp_context *context, enum lwfp_op op, unsigned int nr)
{
	return op == LWFP_OP_VECTOR ? arch_lwfp_vector_reg(nr) : arch_lwfp_segment_base(nr);
}

/*
 * With interrupts and page faults off. Returns zero, or the serial number of the
 * first claim that is left for lwfp_count_slowly().
 */
u64 lwfp_count_quickly(struct lwfp_probe *probe, struct pt_regs *regs)
{
	struct lwfp_context context = {
		.regs = regs,
		.read = read_resident,
		.special = read_special,
		.hit = (void *)this_cpu_ptr(hit_buffer),
	};
	struct lwfp_claim *claim;
	int budget = FAST_BUDGET;

	hlist_for_each_entry_rcu(claim, &probe->claims, in_probe) {
		bool listens = lwfp_set_listens(claim->set);
		bool runs = listens && READ_ONCE(claim->set->needs_regs);

		budget -= runs ? COST_TO_RUN : COST_TO_COUNT;
		if (budget < 0 || (listens && !count_claim(claim, &context)))
			return claim->serial;
	}
	return 0;
}

/* Count the claims from @context->next on. The probe's space is entered. */
void lwfp_count_slowly(struct lwfp_probe *probe, struct lwfp_context *context)
{
	struct lwfp_claim *claim;

	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		if (claim->serial <= context->next)
			count_claim(claim, context);
		cond_resched();
	}
	kfree(context->hit);
	context->hit = NULL;
}

static int read_paged(struct lwfp_context *context, unsigned long addr, void *buf, size_t len)
{
	return lwfp_text_peek(addr, buf, len);
}

/* For a hit in the process's own memory, counted under its mmap_lock. */
struct lwfp_context lwfp_paged_context(struct pt_regs *regs, u64 next)
{
	return (struct lwfp_context){
		.regs = regs, .read = read_paged, .special = read_special, .next = next,
	};
}

/* Hold the thread for each site at its ip that asks for it, and whose conditions hold. */
void lwfp_hold_at_site(struct lwfp_mm *lmm, struct lwfp_space *space, struct lwfp_context context)
{
	struct lwfp_probe *probe;
	struct lwfp_claim *claim;
	LIST_HEAD(holds);

	context.dry_run = true;
	lwfp_space_enter(space);
	probe = lwfp_probe_at(space, instruction_pointer(context.regs));
	if (probe && !lwfp_probe_check(space, probe, true)) {
		hlist_for_each_entry(claim, &probe->claims, in_probe) {
			if (lwfp_claim_holds(claim) && !evaluate(claim, &context))
				lwfp_watch_post_site(lmm, claim->set, &context, &holds);
			cond_resched();
		}
	}
	lwfp_space_leave(space);
	kfree(context.hit);

	/* The tool will need the locks. */
	lwfp_watch_wait(&holds);
}

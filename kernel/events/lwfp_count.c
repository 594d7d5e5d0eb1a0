// SPDX-License-Identifier: GPL-2.0
/* Count a hit on a probe whose sites may have conditions, or want their thread held. */
#include <linux/slab.h>

#include "lwfp_internal.h"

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
	err = lwfp_program_run(program, claim->cookie, context);
	return err == -EFAULT && context->must_sleep ? -EAGAIN : err;
}

/* Returns false if the claims from @context->next on are left for a context that sleeps. */
static bool count_claims(struct lwfp_probe *probe, struct lwfp_context *context, bool may_sleep)
{
	struct lwfp_claim *claim;

	hlist_for_each_entry_rcu(claim, &probe->claims, in_probe, may_sleep) {
		struct perf_raw_record raw = {};
		int err;

		if (claim->serial > context->next || (!may_sleep && !lwfp_set_listens(claim->set)))
			continue;

		err = evaluate(claim, context);
		if (err == -EAGAIN) {
			context->next = claim->serial;
			return false;
		}
		if (err == -EFAULT)
			atomic_long_inc(&claim->set->unreadable);
		if (err)
			continue;

		raw.frag.data = context->hit;
		raw.frag.size = context->hit_size;
		guard(irqsave)();
		if (lwfp_bpf_admits(claim, context->regs, &raw))
			lwfp_count_events(this_cpu_ptr(claim->set->events), context->regs, &raw);
	}
	return true;
}

/* A program can chain its loads, so the check must hold under speculation too. */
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
 * first claim that needs memory which is not resident.
 */
u64 lwfp_count_quickly(struct lwfp_probe *probe, struct pt_regs *regs)
{
	struct lwfp_context context = {
		.regs = regs,
		.read = read_resident,
		.special = read_special,
		.hit = (void *)this_cpu_ptr(hit_buffer),
		.next = LWFP_ALL_CLAIMS,
	};

	return count_claims(probe, &context, false) ? 0 : context.next;
}

/* The probe's space is entered. */
void lwfp_count_slowly(struct lwfp_probe *probe, struct lwfp_context *context)
{
	count_claims(probe, context, true);
	kfree(context->hit);
	context->hit = NULL;
}

static int read_paged(struct lwfp_context *context, unsigned long addr, void *buf, size_t len)
{
	return lwfp_peek(current->mm, addr, buf, len);
}

/* For a hit in the process's own memory, counted under its mmap_lock. */
struct lwfp_context lwfp_paged_context(struct pt_regs *regs, u64 next)
{
	return (struct lwfp_context){
		.regs = regs, .read = read_paged, .special = read_special, .next = next,
	};
}

/* Evaluate the next site that wants a hold. Returns its set's id, or zero if none. */
static u64 next_holder(struct lwfp_space *space, struct lwfp_context *context)
{
	struct lwfp_probe *probe = lwfp_probe_at(space, instruction_pointer(context->regs));
	struct lwfp_claim *claim;

	if (!probe || lwfp_probe_check(space, probe, true))
		return 0;
	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		if (claim->serial > context->next || !lwfp_claim_holds(claim))
			continue;
		context->next = claim->serial - 1;
		if (!evaluate(claim, context))
			return claim->set->id;
	}
	return 0;
}

/* Hold the thread for each site at its ip that asks. The tool will need the locks. */
void lwfp_hold_at_site(struct lwfp_space *space, struct pt_regs *regs)
{
	struct lwfp_context context = lwfp_paged_context(regs, LWFP_ALL_CLAIMS);
	u64 set_id;

	do {
		lwfp_space_enter(space);
		set_id = next_holder(space, &context);
		lwfp_space_leave(space);
		if (set_id)
			lwfp_watch_notify_site(set_id, &context);
	} while (set_id);
	kfree(context.hit);
}

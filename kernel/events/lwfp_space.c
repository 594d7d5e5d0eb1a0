// SPDX-License-Identifier: GPL-2.0
/* The probes of a space: finding, making and freeing them. No code is touched. */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "lwfp_internal.h"

static void tidy_work(struct work_struct *work)
{
	lwfp_space_tidy(container_of(work, struct lwfp_space, tidy));
}

int lwfp_space_init(struct lwfp_space *space, const struct lwfp_space_ops *ops)
{
	space->ops = ops;
	refcount_set(&space->refs, 1);
	mutex_init(&space->lock);
	INIT_LIST_HEAD(&space->dying);
	INIT_WORK(&space->tidy, tidy_work);
	return rhashtable_init(&space->table, &lwfp_table_params);
}

void lwfp_space_put(struct lwfp_space *space)
{
	if (!refcount_dec_and_test(&space->refs))
		return;
	WARN_ON_ONCE(!RB_EMPTY_ROOT(&space->probes));
	rhashtable_destroy(&space->table);
	space->ops->free(space);
}

/*
 * A thread may have trapped on a breakpoint just before it was restored, and
 * would get SIGTRAP if it then found no probe. So a probe leaves the table only
 * after a sync, and one sync serves all that have died under this hold.
 */
static void bury_dying(struct lwfp_space *space)
{
	struct lwfp_probe *probe, *next;

	if (!space->needs_sync)
		return;
	space->needs_sync = false;
	space->ops->sync(space);

	list_for_each_entry_safe(probe, next, &space->dying, in_dying) {
		rhashtable_remove_fast(&space->table, &probe->in_table, lwfp_table_params);
		space->ops->strip(space, probe);
		kfree_rcu(probe, rcu);
		WRITE_ONCE(space->nr_probes, space->nr_probes - 1);
		cond_resched();
	}
	INIT_LIST_HEAD(&space->dying);
}

/* For those who hold the outer locks already, or know that the memory has gone. */
void lwfp_space_lock(struct lwfp_space *space, bool entered)
{
	mutex_lock(&space->lock);
	space->entered = entered;
	space->untidy = false;
}

/* Changes now hold on every CPU. */
void lwfp_space_unlock(struct lwfp_space *space)
{
	bury_dying(space);
	mutex_unlock(&space->lock);
}

/* Lock a space. Returns false if its memory has gone; it is locked all the same. */
bool lwfp_space_enter(struct lwfp_space *space)
{
	bool entered = space->ops->enter(space);

	lwfp_space_lock(space, entered);
	return entered;
}

void lwfp_space_leave(struct lwfp_space *space)
{
	bool entered = space->entered, untidy = space->untidy;

	lwfp_space_unlock(space);
	if (entered)
		space->ops->leave(space);

	/* A task that has been killed cannot pin a page, but a worker can. */
	if (untidy && fatal_signal_pending(current)) {
		queue_work(system_unbound_wq, &space->tidy);
		flush_work(&space->tidy);
	}
}

/* The first probe at or above @addr. */
struct lwfp_probe *lwfp_probe_from(struct lwfp_space *space, unsigned long addr)
{
	struct rb_node *node = space->probes.rb_node;
	struct lwfp_probe *found = NULL;

	while (node) {
		struct lwfp_probe *probe = rb_entry(node, struct lwfp_probe, in_order);

		if (probe->addr < addr) {
			node = node->rb_right;
		} else {
			found = probe;
			node = node->rb_left;
		}
	}
	return found;
}

struct lwfp_probe *lwfp_probe_at(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_probe *probe = lwfp_probe_from(space, addr);

	return probe && probe->addr == addr ? probe : NULL;
}

static bool probe_less(struct rb_node *a, const struct rb_node *b)
{
	return rb_entry(a, struct lwfp_probe, in_order)->addr <
	       rb_entry(b, struct lwfp_probe, in_order)->addr;
}

static int table_insert(struct lwfp_space *space, struct lwfp_probe *probe)
{
	/* One of the dying may have the same address. */
	if (!list_empty(&space->dying))
		bury_dying(space);

	if (!rhashtable_insert_fast(&space->table, &probe->in_table, lwfp_table_params))
		return 0;
	/* It could not grow without sleeping; its worker can. */
	flush_work(&space->table.run_work);
	return rhashtable_insert_fast(&space->table, &probe->in_table, lwfp_table_params) ?
	       -ENOMEM : 0;
}

/* The probe is not ready, and has no claim yet. */
struct lwfp_probe *lwfp_probe_create(struct lwfp_space *space, unsigned long addr,
				     const struct lwfp_insn *insn, bool marker)
{
	struct lwfp_probe *probe = kzalloc(sizeof(*probe), GFP_KERNEL_ACCOUNT);

	lockdep_assert_held(&space->lock);

	if (!probe)
		return NULL;
	probe->addr = addr;
	probe->insn = *insn;
	probe->marker = marker;
	if (table_insert(space, probe)) {
		kfree(probe);
		return NULL;
	}
	WRITE_ONCE(space->nr_probes, space->nr_probes + 1);
	rb_add(&probe->in_order, &space->probes, probe_less);
	return probe;
}

/* On failure the probe has moved, but hits cannot find it. */
int lwfp_probe_move(struct lwfp_space *space, struct lwfp_probe *probe, unsigned long addr)
{
	lockdep_assert_held(&space->lock);

	space->ops->strip(space, probe);
	rhashtable_remove_fast(&space->table, &probe->in_table, lwfp_table_params);
	rb_erase(&probe->in_order, &space->probes);
	WRITE_ONCE(probe->addr, addr);
	rb_add(&probe->in_order, &space->probes, probe_less);
	return table_insert(space, probe);
}

/* Let hits use the probe without a lock, if its claims allow. */
void lwfp_probe_publish(struct lwfp_probe *probe)
{
	bool ready = !hlist_empty(&probe->claims);
	struct lwfp_claim *claim;

	hlist_for_each_entry(claim, &probe->claims, in_probe)
		ready &= !lwfp_claim_holds(claim);
	/* Pairs with the acquire in is_runnable(), which then reads the instruction. */
	smp_store_release(&probe->ready, ready);
}

/* End every site on a probe. */
void lwfp_probe_disown(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	struct lwfp_claim *claim;
	struct hlist_node *next;

	WRITE_ONCE(probe->ready, false);
	hlist_for_each_entry_safe(claim, next, &probe->claims, in_probe)
		lwfp_claim_drop(space, claim, fate);
}

/* Forget a probe whose breakpoint is no longer there. */
void lwfp_probe_destroy(struct lwfp_space *space, struct lwfp_probe *probe,
			enum lwfp_fate fate)
{
	lockdep_assert_held(&space->lock);

	lwfp_probe_disown(space, probe, fate);
	space->nr_orphans -= probe->orphan;
	rb_erase(&probe->in_order, &space->probes);
	list_add(&probe->in_dying, &space->dying);
	space->needs_sync = true;
}

/* Forget the probes of memory that has gone. */
void lwfp_space_clear(struct lwfp_space *space, unsigned long start, unsigned long end,
		      enum lwfp_fate fate)
{
	struct lwfp_probe *probe;

	lwfp_semaphores_unmapped(space, start, end);
	lwfp_for_each_probe(probe, space, start, end) {
		lwfp_probe_destroy(space, probe, fate);
		cond_resched();
	}
}

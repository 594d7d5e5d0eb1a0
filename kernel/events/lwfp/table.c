// SPDX-License-Identifier: GPL-2.0
/*
 * The probes of a space. Each is in a hash table, which hits read without a lock,
 * and in a tree ordered by address, for all else. No code is touched here.
 */
#include <linux/slab.h>

#include "table.h"

/*
 * Make all changes so far hold on every CPU, and free the dying probes.
 *
 * A thread may have trapped on a breakpoint just before it was restored, and
 * would get SIGTRAP if it then found no probe. So a probe leaves the table only
 * after a sync, and one sync serves all that have died since the last.
 */
void lwfp_table_sync(struct lwfp_space *space)
{
	struct lwfp_probe *probe, *next;

	if (!space->needs_sync)
		return;
	space->needs_sync = false;
	space->ops->sync(space);

	list_for_each_entry_safe(probe, next, &space->dying, in_dying) {
		rhashtable_remove_fast(&space->table, &probe->in_table, lwfp_table_params);
		space->ops->unprepare(space, probe);
		kfree_rcu(probe, rcu);
		cond_resched();
	}
	INIT_LIST_HEAD(&space->dying);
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
	/* A dying probe may have the same address. */
	if (!list_empty(&space->dying))
		lwfp_table_sync(space);

	if (!rhashtable_insert_fast(&space->table, &probe->in_table, lwfp_table_params))
		return 0;
	/* The table could not grow without sleeping, so wait for its worker to grow it. */
	flush_work(&space->table.run_work);
	return rhashtable_insert_fast(&space->table, &probe->in_table, lwfp_table_params) ?
	       -ENOMEM : 0;
}

/* The probe is not ready, and has no claim yet. */
struct lwfp_probe *lwfp_probe_create(struct lwfp_space *space, unsigned long addr,
				     const struct lwfp_insn *insn, const u8 *before, bool marker)
{
	struct lwfp_probe *probe = kzalloc_obj(*probe, GFP_KERNEL_ACCOUNT);

	lockdep_assert_held(&space->lock);

	if (!probe)
		return NULL;
	probe->addr = addr;
	probe->insn = *insn;
	probe->marker = marker;
	memcpy(probe->before, before, sizeof(probe->before));
	if (table_insert(space, probe)) {
		kfree(probe);
		return NULL;
	}
	WRITE_ONCE(space->was_patched, true);
	space->nr_probes++;
	rb_add(&probe->in_order, &space->probes, probe_less);
	return probe;
}

/* On failure the probe has moved, but hits cannot find it. */
int lwfp_probe_move(struct lwfp_space *space, struct lwfp_probe *probe, unsigned long addr)
{
	lockdep_assert_held(&space->lock);

	space->ops->unprepare(space, probe);
	rhashtable_remove_fast(&space->table, &probe->in_table, lwfp_table_params);
	rb_erase(&probe->in_order, &space->probes);
	WRITE_ONCE(probe->addr, addr);
	rb_add(&probe->in_order, &space->probes, probe_less);
	return table_insert(space, probe);
}

/* The probe has no claims. It is freed by the next lwfp_table_sync(). */
void lwfp_probe_unlink(struct lwfp_space *space, struct lwfp_probe *probe)
{
	lockdep_assert_held(&space->lock);

	rb_erase(&probe->in_order, &space->probes);
	space->nr_probes--;
	list_add(&probe->in_dying, &space->dying);
	space->needs_sync = true;
}

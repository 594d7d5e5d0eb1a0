// SPDX-License-Identifier: GPL-2.0
/*
 * The lifetime and the locking of a space. To enter one is to pin its memory and
 * take all its locks. Leaving it makes the changes visible on every CPU.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "history.h"
#include "probe.h"
#include "semaphore.h"
#include "space.h"
#include "table.h"

struct workqueue_struct *lwfp_wq __ro_after_init;

/* The slow way to restore a leftover, for code that has changed. False if memory is short. */
static bool release_leftover(struct lwfp_space *space, const struct lwfp_leftover *leftover)
{
	struct lwfp_probe *probe;

	if (lwfp_probe_at(space, leftover->addr))
		return true;
	probe = lwfp_probe_adopt(space, leftover->addr, &leftover->imprint);
	if (!IS_ERR(probe))
		lwfp_probe_release(space, probe);
	return probe != ERR_PTR(-ENOMEM);
}

/* Whoever first locks a new child's space does this, so nobody else sees leftovers. */
static void restore_leftovers(struct lwfp_space *space)
{
	struct lwfp_leftovers *leftovers = space->leftovers;

	while (leftovers->nr) {
		unsigned int restored = space->ops->restore_leftovers(space);

		if (!restored) {
			if (!release_leftover(space, &leftovers->at[leftovers->nr - 1]))
				return;
			leftovers->nr--;
		}
		while (restored--)
			lwfp_history_add(space, &leftovers->at[--leftovers->nr].imprint);
		cond_resched();
	}
	kvfree(leftovers);
	space->leftovers = NULL;
}

/* For a caller that holds the outer locks already, or knows that the memory has gone. */
void lwfp_space_lock(struct lwfp_space *space, bool entered)
{
	mutex_lock(&space->lock);
	space->entered = entered;
	space->needs_tidy = false;
	if (unlikely(space->leftovers) && entered)
		restore_leftovers(space);
}

void lwfp_space_unlock(struct lwfp_space *space)
{
	lwfp_table_sync(space);
	mutex_unlock(&space->lock);
}

/* Lock a space. Returns false if its memory has gone; it is locked all the same. */
bool lwfp_space_enter(struct lwfp_space *space)
{
	bool entered = space->ops->enter(space);

	lwfp_space_lock(space, entered);
	return entered;
}

/* A task that has been killed cannot fault a page in, but a worker can. */
static void tidy_in_worker(struct lwfp_space *space)
{
	refcount_inc(&space->refs);
	atomic_inc(&space->nr_tidying);
	if (!queue_work(lwfp_wq, &space->tidy)) {
		atomic_dec(&space->nr_tidying);
		refcount_dec(&space->refs);
	}
	wait_var_event_timeout(&space->nr_tidying, !atomic_read(&space->nr_tidying), LWFP_PATIENCE);
}

void lwfp_space_leave(struct lwfp_space *space)
{
	bool entered = space->entered, needs_tidy = space->needs_tidy;

	lwfp_space_unlock(space);
	if (entered)
		space->ops->leave(space);
	if (needs_tidy && fatal_signal_pending(current))
		tidy_in_worker(space);
}

/* Answer an -EAGAIN from prepare(). Drops the locks, so any probe may go. */
int lwfp_space_grow(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_insn insn = space->grow_for;
	int err;

	lwfp_space_leave(space);
	err = space->ops->grow(space, &insn, addr);
	return lwfp_space_enter(space) ? err : -ESRCH;
}

/* Take out the breakpoints and lower the semaphores that no site needs. */
void lwfp_space_tidy(struct lwfp_space *space)
{
	struct lwfp_probe *probe;

	lwfp_space_enter(space);
	lwfp_for_each_probe(probe, space, 0, ULONG_MAX) {
		lwfp_probe_release(space, probe);
		cond_resched();
	}
	lwfp_semaphores_settle(space);
	lwfp_space_leave(space);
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

void lwfp_space_put(struct lwfp_space *space)
{
	if (!refcount_dec_and_test(&space->refs))
		return;
	WARN_ON_ONCE(!RB_EMPTY_ROOT(&space->probes));
	rhashtable_destroy(&space->table);
	lwfp_history_put(space->history);
	kvfree(space->leftovers);
	space->ops->free(space);
}

static void tidy_work(struct work_struct *work)
{
	struct lwfp_space *space = container_of(work, struct lwfp_space, tidy);

	lwfp_space_tidy(space);
	if (atomic_dec_and_test(&space->nr_tidying))
		wake_up_var(&space->nr_tidying);
	lwfp_space_put(space);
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

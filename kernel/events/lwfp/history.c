// SPDX-License-Identifier: GPL-2.0
/*
 * The imprints of a process's past breakpoints. The program may have copied one
 * while it was there, and may run that copy long after its tracer has gone;
 * heal.c then looks here. A child shares its parent's history until either adds
 * to it, so a fork does not pay for past probes.
 */
#include <linux/slab.h>

#include "history.h"

#define MIN_HISTORY	16
#define MAX_HISTORY	(1U << 17)

void lwfp_history_put(struct lwfp_history *history)
{
	if (history && refcount_dec_and_test(&history->refs))
		kvfree(history);
}

void lwfp_history_share(struct lwfp_space *parent, struct lwfp_space *child)
{
	child->history = parent->history;
	if (child->history)
		refcount_inc(&child->history->refs);
}

/* The space's history, unshared and grown as needed, or NULL if memory is short. */
static struct lwfp_history *make_writable(struct lwfp_space *space)
{
	struct lwfp_history *old = space->history, *new;
	unsigned int size = old ? old->size : MIN_HISTORY;

	if (old && old->nr == size && size < MAX_HISTORY) {
		size *= 2;
	} else if (old && refcount_read(&old->refs) == 1) {
		/* Pairs with the last sharer's lwfp_history_put(), after its reads. */
		smp_acquire__after_ctrl_dep();
		return old;
	}

	new = kvmalloc(struct_size(new, imprints, size), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!new)
		return NULL;
	refcount_set(&new->refs, 1);
	new->size = size;
	new->nr = old ? old->nr : 0;
	new->oldest = old ? old->oldest : 0;
	if (old)
		memcpy(new->imprints, old->imprints, flex_array_size(old, imprints, old->nr));
	lwfp_history_put(old);
	space->history = new;
	return new;
}

void lwfp_history_add(struct lwfp_space *space, const struct lwfp_imprint *imprint)
{
	struct lwfp_history *history = make_writable(space);

	lockdep_assert_held(&space->lock);

	if (!history)
		return;
	if (history->nr < history->size)
		history->imprints[history->nr++] = *imprint;
	else
		history->imprints[history->oldest++ % history->size] = *imprint;
}

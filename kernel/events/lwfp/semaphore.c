// SPDX-License-Identifier: GPL-2.0
/*
 * USDT semaphores: 16-bit counters by which a program knows that a probe's
 * arguments are worth computing. Each goes up by one for every site that names it.
 *
 * A counter is written only while its page is private and writable. Until then it
 * waits, and is brought up to date when the program next makes memory writable.
 */
#include <linux/slab.h>

#include "semaphore.h"

/* Lasts while it has users, or has been raised. Under space->lock. */
struct lwfp_semaphore {
	struct rb_node in_space;	/* cleared once its memory has gone */
	unsigned long addr;
	/* While its memory is yet to be mapped, the address of one of its sites. */
	unsigned long waiting_site;
	bool read_only;			/* its page was so when it was last to change */
	int users;			/* the sites that name it */
	int raised;			/* what we have added to the counter */
};

static struct lwfp_semaphore *to_semaphore(const struct rb_node *node)
{
	return rb_entry_safe(node, struct lwfp_semaphore, in_space);
}

/* The first at or above @addr. */
static struct lwfp_semaphore *semaphore_from(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_semaphore *found = NULL, *semaphore;
	struct rb_node *node = space->semaphores.rb_node;

	while ((semaphore = to_semaphore(node))) {
		if (semaphore->addr >= addr)
			found = semaphore;
		node = found == semaphore ? node->rb_left : node->rb_right;
	}
	return found;
}

#define for_each_semaphore(semaphore, space, start, end)			\
	lwfp_for_each_from(semaphore, semaphore_from, space, start, end)

static bool semaphore_less(struct rb_node *a, const struct rb_node *b)
{
	return to_semaphore(a)->addr < to_semaphore(b)->addr;
}

static struct lwfp_semaphore *semaphore_create(struct lwfp_space *space, unsigned long addr,
					       unsigned long waiting_site)
{
	struct lwfp_semaphore *semaphore = kzalloc_obj(*semaphore, GFP_KERNEL_ACCOUNT);

	if (!semaphore)
		return NULL;
	semaphore->addr = addr;
	semaphore->waiting_site = waiting_site;
	space->nr_waiting += !!waiting_site;
	rb_add(&semaphore->in_space, &space->semaphores, semaphore_less);
	return semaphore;
}

static void stop_waiting(struct lwfp_space *space, struct lwfp_semaphore *semaphore)
{
	space->nr_waiting -= !!semaphore->waiting_site;
	semaphore->waiting_site = 0;
}

static void set_read_only(struct lwfp_space *space, struct lwfp_semaphore *semaphore, bool value)
{
	space->nr_waiting += value - semaphore->read_only;
	semaphore->read_only = value;
}

static void forget(struct lwfp_space *space, struct lwfp_semaphore *semaphore)
{
	stop_waiting(space, semaphore);
	set_read_only(space, semaphore, false);
	if (!RB_EMPTY_NODE(&semaphore->in_space))
		rb_erase(&semaphore->in_space, &space->semaphores);
	RB_CLEAR_NODE(&semaphore->in_space);
	if (!semaphore->users)
		kfree(semaphore);
}

/* Bring the counter in line with its users. Frees a semaphore that is done with. */
int lwfp_semaphore_settle(struct lwfp_space *space, struct lwfp_semaphore *semaphore)
{
	int delta = semaphore->users - semaphore->raised, err = 0;

	lockdep_assert_held(&space->lock);

	if (RB_EMPTY_NODE(&semaphore->in_space)) {
		semaphore->raised = 0;
	} else if (delta && space->entered && !semaphore->waiting_site) {
		err = space->ops->bump(space, semaphore->addr, delta);
		set_read_only(space, semaphore, err == -EACCES);
		if (semaphore->read_only)
			err = 0;
		else if (!err || (err == -EFAULT && delta < 0))
			semaphore->raised = semaphore->users;
		else
			space->needs_tidy = true;
	}
	if (!semaphore->users && !semaphore->raised)
		forget(space, semaphore);
	return err;
}

/* Add a user. The counter is raised by lwfp_semaphore_settle(). */
struct lwfp_semaphore *lwfp_semaphore_get(struct lwfp_space *space, const struct lwfp_site *site)
{
	struct lwfp_semaphore *semaphore = semaphore_from(space, site->semaphore);
	int err;

	if (!semaphore || semaphore->addr != site->semaphore) {
		err = space->ops->admit_semaphore(space, site->semaphore, site->addr);
		if (err && err != -EAGAIN)
			return ERR_PTR(err);
		semaphore = semaphore_create(space, site->semaphore, err ? site->addr : 0);
		if (!semaphore)
			return ERR_PTR(-ENOMEM);
	}
	semaphore->users++;
	return semaphore;
}

void lwfp_semaphore_put(struct lwfp_space *space, struct lwfp_semaphore *semaphore)
{
	semaphore->users--;
	lwfp_semaphore_settle(space, semaphore);
}

/* Zero once its memory has gone. */
unsigned long lwfp_semaphore_addr(const struct lwfp_semaphore *semaphore)
{
	return semaphore && !RB_EMPTY_NODE(&semaphore->in_space) ? semaphore->addr : 0;
}

/* After a fork, or a new mapping that some may have been waiting for. */
void lwfp_semaphores_settle(struct lwfp_space *space)
{
	struct lwfp_semaphore *semaphore;

	for_each_semaphore(semaphore, space, 0, ULONG_MAX) {
		if (semaphore->waiting_site &&
		    !space->ops->admit_semaphore(space, semaphore->addr, semaphore->waiting_site))
			stop_waiting(space, semaphore);
		lwfp_semaphore_settle(space, semaphore);
		cond_resched();
	}
}

/* One that is yet to be mapped is kept: a loader maps a file's data over a placeholder. */
void lwfp_semaphores_unmapped(struct lwfp_space *space, unsigned long start, unsigned long end)
{
	struct lwfp_semaphore *semaphore;

	for_each_semaphore(semaphore, space, start, end) {
		if (!semaphore->waiting_site || !semaphore->users)
			forget(space, semaphore);
	}
}

void lwfp_semaphores_moved(struct lwfp_space *space, unsigned long from, unsigned long to,
			   unsigned long len)
{
	struct lwfp_semaphore *semaphore;

	for_each_semaphore(semaphore, space, to, to + len)
		forget(space, semaphore);
	for_each_semaphore(semaphore, space, from, from + len) {
		rb_erase(&semaphore->in_space, &space->semaphores);
		semaphore->addr += to - from;
		rb_add(&semaphore->in_space, &space->semaphores, semaphore_less);
	}
}

/* A child's counters start as high as its parent's, whichever sites it keeps. */
int lwfp_semaphores_dup(struct lwfp_space *parent, struct lwfp_space *child,
			bool (*inherits)(struct lwfp_space *child, unsigned long addr))
{
	struct lwfp_semaphore *old, *new;

	for_each_semaphore(old, parent, 0, ULONG_MAX) {
		if (!old->waiting_site && !inherits(child, old->addr))
			continue;
		new = semaphore_create(child, old->addr, old->waiting_site);
		if (!new)
			return -ENOMEM;
		new->raised = old->raised;
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Sites whose code is replaced by a copy of itself.
 *
 * To get its text into huge pages, a program copies it, breakpoints included, and
 * puts the copy where the original was. The sites end with the old mapping, but
 * each probe is remembered here as dormant. If its breakpoint turns up again at the
 * same address, amid the same bytes, it is revived with those sites whose sets are
 * still open. We look when memory becomes executable, when a request touches the
 * address, and at the latest when a thread traps there, so no hit is missed.
 */
#include <linux/slab.h>

#include "claim.h"
#include "dormant.h"
#include "history.h"
#include "probe.h"
#include "set.h"
#include "table.h"

/* Most unmapped code never comes back. Past this many, the next munmap drops them all. */
#define KEPT_DORMANT	4096
#define MAX_DORMANT	(1U << 18)

struct lwfp_dormant {
	struct rb_node in_space;
	unsigned long addr;
	struct lwfp_imprint imprint;
	u8 len;				/* of the instruction */
	unsigned int nr;
	struct dormant_site {
		struct lwfp_set *set;	/* a reference, but not a user */
		struct lwfp_site site;
	} sites[];
};

static struct lwfp_dormant *to_dormant(const struct rb_node *node)
{
	return rb_entry_safe(node, struct lwfp_dormant, in_space);
}

/* The first at or above @addr. */
static struct lwfp_dormant *dormant_from(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_dormant *found = NULL, *dormant;
	struct rb_node *node = space->dormant.rb_node;

	while ((dormant = to_dormant(node))) {
		if (dormant->addr >= addr)
			found = dormant;
		node = found == dormant ? node->rb_left : node->rb_right;
	}
	return found;
}

#define for_each_dormant(dormant, space, start, end)				\
	lwfp_for_each_from(dormant, dormant_from, space, start, end)

static struct lwfp_dormant *dormant_at(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_dormant *dormant = dormant_from(space, addr);

	return dormant && dormant->addr == addr ? dormant : NULL;
}

static bool dormant_less(struct rb_node *a, const struct rb_node *b)
{
	return to_dormant(a)->addr < to_dormant(b)->addr;
}

static struct lwfp_dormant *dormant_create(struct lwfp_space *space, unsigned long addr,
					   const struct lwfp_imprint *imprint, u8 len,
					   unsigned int max_sites)
{
	struct lwfp_dormant *dormant;

	dormant = kzalloc(struct_size(dormant, sites, max_sites),
			  GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!dormant)
		return NULL;
	dormant->addr = addr;
	dormant->imprint = *imprint;
	dormant->len = len;
	rb_add(&dormant->in_space, &space->dormant, dormant_less);
	WRITE_ONCE(space->nr_dormant, space->nr_dormant + 1);
	return dormant;
}

static void keep_site(struct lwfp_space *space, struct lwfp_dormant *dormant, struct lwfp_set *set,
		      struct lwfp_site site)
{
	refcount_inc(&set->refs);
	dormant->sites[dormant->nr++] = (struct dormant_site){ set, site };
	WRITE_ONCE(space->nr_dormant, space->nr_dormant + 1);
}

static void drop_site(struct lwfp_space *space, struct lwfp_dormant *dormant, unsigned int index)
{
	lwfp_set_unref(dormant->sites[index].set);
	dormant->sites[index] = dormant->sites[--dormant->nr];
	WRITE_ONCE(space->nr_dormant, space->nr_dormant - 1);
}

static void dormant_free(struct lwfp_space *space, struct lwfp_dormant *dormant)
{
	while (dormant->nr)
		drop_site(space, dormant, 0);
	rb_erase(&dormant->in_space, &space->dormant);
	WRITE_ONCE(space->nr_dormant, space->nr_dormant - 1);
	kfree(dormant);
}

void lwfp_dormant_forget(struct lwfp_space *space, unsigned long start, unsigned long end)
{
	struct lwfp_dormant *dormant;

	for_each_dormant(dormant, space, start, end) {
		dormant_free(space, dormant);
		cond_resched();
	}
}

static void remember(struct lwfp_space *space, struct lwfp_probe *probe)
{
	struct lwfp_imprint imprint = lwfp_probe_imprint(probe);
	struct lwfp_dormant *dormant;
	struct lwfp_claim *claim;

	lwfp_dormant_forget(space, probe->addr, probe->addr + 1);
	dormant = dormant_create(space, probe->addr, &imprint, probe->insn.len,
				 hlist_count_nodes(&probe->claims));
	if (!dormant)
		return;
	hlist_for_each_entry(claim, &probe->claims, in_probe)
		keep_site(space, dormant, claim->set, lwfp_claim_site(claim));
}

/* Remember the probes of a range that is being unmapped. The caller then destroys them. */
void lwfp_dormant_add(struct lwfp_space *space, unsigned long start, unsigned long end)
{
	struct lwfp_probe *probe = lwfp_probe_from(space, start);

	lockdep_assert_held(&space->lock);

	if (probe && probe->addr < end && space->nr_dormant > KEPT_DORMANT)
		lwfp_dormant_forget(space, 0, ULONG_MAX);
	lwfp_for_each_probe(probe, space, start, end) {
		if (!probe->marker && space->nr_dormant < MAX_DORMANT)
			remember(space, probe);
		cond_resched();
	}
}

void lwfp_dormant_remove_site(struct lwfp_space *space, struct lwfp_set *set, unsigned long addr)
{
	struct lwfp_dormant *dormant = dormant_at(space, addr);

	for (unsigned int i = 0; dormant && i < dormant->nr; i++) {
		if (dormant->sites[i].set == set)
			drop_site(space, dormant, i);
	}
}

/* Apart from its first byte, is the code at the probe's address what it was? */
static bool has_same_context(struct lwfp_space *space, const struct lwfp_dormant *dormant,
			     const struct lwfp_imprint *imprint)
{
	const u8 *then = (const u8 *)&dormant->imprint, *now = (const u8 *)imprint;
	bool all_filler = true;

	if (memcmp(imprint->code + 1, dormant->imprint.code + 1, dormant->len - 1))
		return false;
	for (int i = 0; i < sizeof(*imprint); i++) {
		unsigned long addr = dormant->addr - LWFP_BYTES_BEFORE + i;

		/* Another page need not have been copied along with this one. */
		if (addr == dormant->addr || PFN_DOWN(addr) != PFN_DOWN(dormant->addr))
			continue;
		/* The breakpoints of its neighbours were copied too. */
		if (now[i] != then[i] && (now[i] != LWFP_BREAKPOINT || !dormant_at(space, addr)))
			return false;
		all_filler &= !now[i] || now[i] == LWFP_BREAKPOINT;
	}
	return !all_filler;
}

static void revive_site(struct lwfp_space *space, struct lwfp_probe *probe,
			const struct dormant_site *site)
{
	struct lwfp_set *set = site->set;
	int err;

	if (!refcount_inc_not_zero(&set->users))
		return;
	err = lwfp_probe_claim(space, probe, set, &site->site);
	atomic_long_inc(&set->fates[err ? LWFP_FAILED : LWFP_REVIVED]);
	lwfp_set_put(set);
}

/* Returns true if the breakpoint is back, even if memory was too short to revive it. */
static bool try_to_revive(struct lwfp_space *space, struct lwfp_dormant *dormant)
{
	struct lwfp_imprint now;
	struct lwfp_probe *probe;

	if (!space->ops->may_hold_copy(space, dormant->addr) ||
	    lwfp_read_imprint(space, dormant->addr, &now) < dormant->len ||
	    !has_same_context(space, dormant, &now))
		return false;

	/* The code has come back without our breakpoint, so a later one is somebody else's. */
	if (now.code[0] != LWFP_BREAKPOINT || lwfp_probe_at(space, dormant->addr)) {
		if (now.code[0] == dormant->imprint.code[0])
			dormant_free(space, dormant);
		return false;
	}

	probe = lwfp_probe_adopt(space, dormant->addr, &dormant->imprint);
	if (IS_ERR(probe))
		return true;
	for (unsigned int i = 0; i < dormant->nr; i++)
		revive_site(space, probe, &dormant->sites[i]);
	dormant_free(space, dormant);
	lwfp_probe_release(space, probe);
	return true;
}

/* The space is entered. Returns true if any dormant probe's breakpoint is back. */
bool lwfp_dormant_revive(struct lwfp_space *space, unsigned long start, unsigned long end)
{
	struct lwfp_dormant *dormant;
	bool found = false;

	lockdep_assert_held(&space->lock);

	for_each_dormant(dormant, space, start, end) {
		found |= try_to_revive(space, dormant);
		cond_resched();
	}
	return found;
}

/*
 * Is this fresh memory, to which a dormant probe's code may yet be copied back? A
 * probe on its zeros would take the returning breakpoint for its own, and run the
 * instruction with a zero as its first byte.
 */
bool lwfp_dormant_awaits_copy(struct lwfp_space *space, unsigned long addr)
{
	u8 code[LWFP_MAX_INSN];
	int len = dormant_at(space, addr) ? lwfp_read_raw(space, addr, code, sizeof(code)) : 0;

	return len > 0 && !memchr_inv(code, 0, len);
}

/* Before a fork: drop those that no copy has replaced, so that later forks need not look. */
void lwfp_dormant_prune(struct lwfp_space *space)
{
	struct lwfp_dormant *dormant;

	for_each_dormant(dormant, space, 0, ULONG_MAX) {
		if (!space->ops->may_hold_copy(space, dormant->addr))
			dormant_free(space, dormant);
		cond_resched();
	}
}

int lwfp_dormant_dup(struct lwfp_space *parent, struct lwfp_space *child)
{
	struct lwfp_dormant *old, *new;

	for_each_dormant(old, parent, 0, ULONG_MAX) {
		new = dormant_create(child, old->addr, &old->imprint, old->len, old->nr);
		if (!new)
			return -ENOMEM;
		for (unsigned int i = 0; i < old->nr; i++) {
			if (old->sites[i].set->follows_fork)
				keep_site(child, new, old->sites[i].set, old->sites[i].site);
		}
		cond_resched();
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * What a forked child gets of its parent's probes.
 *
 * Its pages have every breakpoint. Those that an inherited set wants become its
 * own probes. The others are only listed as leftovers, and the child takes them
 * out before its first instruction. So the parent, which forks with all its other
 * threads locked out of its mm, pays for one array and copies no page.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "claim.h"
#include "dormant.h"
#include "fork.h"
#include "history.h"
#include "probe.h"
#include "process.h"
#include "semaphore.h"
#include "space.h"
#include "table.h"

/* Has a new child got its parent's memory at @addr? */
static bool inherits(struct lwfp_space *child, unsigned long addr)
{
	struct vm_area_struct *vma = vma_lookup(to_lmm(child)->mm, addr);

	return vma && !(vma->vm_flags & VM_WIPEONFORK);
}

static bool is_followed(const struct lwfp_probe *probe)
{
	struct lwfp_claim *claim;

	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		if (claim->set->follows_fork)
			return true;
	}
	return false;
}

/* If no claim can be made, the child's lwfp_space_tidy() takes the breakpoint out. */
static int dup_probe(struct lwfp_space *child, const struct lwfp_probe *old)
{
	struct lwfp_probe *probe;
	struct lwfp_claim *claim;

	probe = lwfp_probe_create(child, old->addr, &old->insn, old->before, old->marker);
	if (!probe)
		return -ENOMEM;
	hlist_for_each_entry(claim, &old->claims, in_probe) {
		struct lwfp_site site = lwfp_claim_site(claim);

		if (claim->set->follows_fork &&
		    IS_ERR(lwfp_claim_add(child, probe, claim->set, &site)))
			atomic_long_inc(&claim->set->fates[LWFP_FAILED]);
	}
	lwfp_probe_publish(probe);
	return 0;
}

/* @most is how many there can be in all. */
static int add_leftover(struct lwfp_space *child, const struct lwfp_probe *probe, size_t most)
{
	struct lwfp_leftovers *leftovers = child->leftovers;

	if (!leftovers) {
		leftovers = kvmalloc(struct_size(leftovers, at, most), GFP_KERNEL_ACCOUNT);
		if (!leftovers)
			return -ENOMEM;
		leftovers->nr = 0;
		child->leftovers = leftovers;
	}
	leftovers->at[leftovers->nr].addr = probe->addr;
	leftovers->at[leftovers->nr++].imprint = lwfp_probe_imprint(probe);
	return 0;
}

static int dup_probes(struct lwfp_space *parent, struct lwfp_space *child)
{
	unsigned long page = ULONG_MAX;
	bool has_page = false;
	int err = 0;

	for (struct rb_node *node = rb_first(&parent->probes); node && !err; node = rb_next(node)) {
		struct lwfp_probe *probe = rb_entry(node, struct lwfp_probe, in_order);

		if (PFN_DOWN(probe->addr) != page) {
			page = PFN_DOWN(probe->addr);
			has_page = inherits(child, probe->addr);
			cond_resched();
		}
		if (!has_page)
			continue;
		if (is_followed(probe))
			err = dup_probe(child, probe);
		else if (!probe->marker)
			err = add_leftover(child, probe, parent->nr_probes);
	}
	return err;
}

/* Both mms are locked for writing, which keeps everybody else out of the parent's space. */
int lwfp_fork_probes(struct lwfp_mm *parent_lmm, struct mm_struct *mm)
{
	struct lwfp_space *parent = &parent_lmm->space, *child;
	struct lwfp_mm *lmm;
	int err;

	mmap_assert_write_locked(parent_lmm->mm);
	mmap_assert_write_locked(mm);

	if (!parent->was_patched)
		return 0;
	/* Memory was too short for the parent to take its own out. */
	if (parent->leftovers)
		return -ENOMEM;
	lmm = lwfp_mm_get(mm);
	if (!lmm)
		return -ENOMEM;
	child = &lmm->space;

	lwfp_space_lock(parent, true);
	lwfp_dormant_prune(parent);
	lwfp_space_unlock(parent);

	/* The child's memory is not complete, and must not be touched yet. */
	lwfp_space_lock(child, false);
	child->was_patched = true;
	lwfp_history_share(parent, child);
	err = lwfp_semaphores_dup(parent, child, inherits) ?: lwfp_dormant_dup(parent, child) ?:
	      dup_probes(parent, child);
	lwfp_space_unlock(child);
	return err;
}

// SPDX-License-Identifier: GPL-2.0
/* A process's own memory as a space, and what becomes of its probes as that changes. */
#include <linux/mm.h>
#include <linux/sched/exec_state.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "access.h"
#include "dormant.h"
#include "probe.h"
#include "process.h"
#include "semaphore.h"
#include "slot.h"
#include "space.h"
#include "table.h"
#include "text.h"

static bool mm_enter(struct lwfp_space *space)
{
	struct mm_struct *mm = to_lmm(space)->mm;

	if (!mmget_not_zero(mm))
		return false;
	mmap_read_lock(mm);
	return true;
}

static void mm_leave(struct lwfp_space *space)
{
	struct mm_struct *mm = to_lmm(space)->mm;

	mmap_read_unlock(mm);
	mmput(mm);
}

static int mm_prepare(struct lwfp_space *space, struct lwfp_probe *probe)
{
	return arch_lwfp_is_emulated(&probe->insn) ? 0 : lwfp_slot_assign(to_lmm(space), probe);
}

static int mm_grow(struct lwfp_space *space, const struct lwfp_insn *insn, unsigned long addr)
{
	return lwfp_slot_map_area(to_lmm(space), insn, addr);
}

static void mm_unprepare(struct lwfp_space *space, struct lwfp_probe *probe)
{
	lwfp_slot_retire(to_lmm(space), probe);
}

static void mm_free(struct lwfp_space *space)
{
	put_task_exec_state(to_lmm(space)->exec_state);
	mmdrop(to_lmm(space)->mm);
	kfree(to_lmm(space));
}

static bool mm_may_inspect(struct lwfp_space *space)
{
	return lwfp_may_inspect(to_lmm(space));
}

static const struct lwfp_space_ops lwfp_mm_ops = {
	.enter			= mm_enter,
	.leave			= mm_leave,
	.read			= lwfp_text_read,
	.poke			= lwfp_text_poke,
	.sync			= lwfp_text_sync,
	.admit			= lwfp_text_admit,
	.admit_semaphore	= lwfp_text_admit_semaphore,
	.bump			= lwfp_text_bump,
	.prepare		= mm_prepare,
	.grow			= mm_grow,
	.unprepare		= mm_unprepare,
	.free			= mm_free,
	.may_inspect		= mm_may_inspect,
	.may_hold_copy		= lwfp_text_may_hold_copy,
	.restore_leftovers	= lwfp_text_restore_leftovers,
};

/* The result lasts while the caller is a user of @mm. NULL if memory is short. */
struct lwfp_mm *lwfp_mm_get(struct mm_struct *mm)
{
	struct lwfp_mm *lmm = READ_ONCE(mm->lwfp), *other = NULL;

	if (lmm)
		return lmm;

	lmm = kzalloc_obj(*lmm, GFP_KERNEL_ACCOUNT);
	if (!lmm || lwfp_space_init(&lmm->space, &lwfp_mm_ops)) {
		kfree(lmm);
		return NULL;
	}
	mmgrab(mm);
	lmm->mm = mm;
	INIT_LIST_HEAD(&lmm->areas);
	xa_init(&lmm->watches);

	if (try_cmpxchg(&mm->lwfp, &other, lmm))
		return lmm;
	lwfp_space_put(&lmm->space);
	return other;
}

/* The same for @task's mm, if the caller may probe it. Release it with mmput(lmm->mm). */
struct lwfp_mm *lwfp_mm_access(struct task_struct *task)
{
	for (;;) {
		struct mm_struct *mm = lwfp_access(task);
		struct lwfp_mm *lmm;

		if (IS_ERR(mm))
			return ERR_CAST(mm);
		lmm = lwfp_mm_get(mm);
		if (lmm && lwfp_keep_exec_state(lmm, task))
			return lmm;
		mmput(mm);
		if (!lmm)
			return ERR_PTR(-ENOMEM);
	}
}

void lwfp_mm_unmap(struct lwfp_mm *lmm, unsigned long start, unsigned long end)
{
	struct lwfp_space *space = &lmm->space;

	mmap_assert_write_locked(lmm->mm);

	lwfp_space_lock(space, true);
	lwfp_dormant_add(space, start, end);
	lwfp_space_clear(space, start, end, LWFP_UNMAPPED);
	lwfp_slots_unmapped(lmm, start, end);
	lwfp_space_unlock(space);
}

/* The pages of @len bytes at @from are now at @to, with their breakpoints. */
void lwfp_mm_move(struct lwfp_mm *lmm, unsigned long from, unsigned long to, unsigned long len)
{
	struct lwfp_space *space = &lmm->space;
	struct lwfp_probe *probe;

	mmap_assert_write_locked(lmm->mm);

	lwfp_space_lock(space, true);
	lwfp_semaphores_moved(space, from, to, len);
	lwfp_for_each_probe(probe, space, from, from + len) {
		if (lwfp_probe_move(space, probe, probe->addr - from + to))
			lwfp_probe_restore(space, probe, LWFP_FAILED);
		cond_resched();
	}
	lwfp_space_unlock(space);
}

/* The mm has lost its last user, so nobody can find @lmm through it any more. */
void lwfp_mm_release(struct lwfp_mm *lmm)
{
	struct lwfp_space *space = &lmm->space;

	lwfp_space_lock(space, false);
	lwfp_dormant_forget(space, 0, ULONG_MAX);
	lwfp_space_clear(space, 0, ULONG_MAX, LWFP_REMOVED);
	lwfp_slots_unmapped(lmm, 0, ULONG_MAX);
	lwfp_space_unlock(space);

	lmm->mm->lwfp = NULL;
	lwfp_space_put(space);
}

// SPDX-License-Identifier: GPL-2.0
/* A task's own state, and what happens as it forks, execs, maps code and exits. */
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/task_work.h>

#include "lwfp_internal.h"

/* In lwfp_task::notices, above the real ones: semaphores may have been mapped. */
#define NEW_DATA	BIT(31)

static void give_notices(struct callback_head *work)
{
	struct lwfp_task *task = container_of(work, struct lwfp_task, notify);
	unsigned long notices = current->flags & PF_EXITING ? 0 : task->notices;
	unsigned int type;

	task->notices = 0;
	if (notices & NEW_DATA) {
		lwfp_space_enter(&current->mm->lwfp->space);
		lwfp_semaphores_settle(&current->mm->lwfp->space);
		lwfp_space_leave(&current->mm->lwfp->space);
	}
	for_each_set_bit(type, &notices, LWFP_NOTICE_EXIT)
		lwfp_watch_notify(type, task);
	put_pid(task->forked_from);
	task->forked_from = NULL;
}

/*
 * Lasts as long as @owner. A signal or a new mapping has nobody to report a
 * failure to, and would count a hit twice or leave a semaphore down.
 */
struct lwfp_task *lwfp_task_get(struct task_struct *owner)
{
	struct lwfp_task *task = READ_ONCE(owner->lwfp), *other = NULL;

	if (task)
		return task;

	task = kzalloc(sizeof(*task), GFP_KERNEL_ACCOUNT | __GFP_NOFAIL);
	init_task_work(&task->notify, give_notices);
	INIT_LIST_HEAD(&task->armed_at_exec);

	if (try_cmpxchg(&owner->lwfp, &other, task))
		return task;
	kfree(task);
	return other;
}

void __lwfp_free_task(struct task_struct *owner)
{
	put_pid(owner->lwfp->forked_from);
	kfree(owner->lwfp);
}

/* Leave work for @owner, which is current or has yet to run, until it holds no lock. */
static struct lwfp_task *defer(struct task_struct *owner, unsigned int work)
{
	struct lwfp_task *task = lwfp_task_get(owner);

	if (!task->notices) {
		if (task_work_add(owner, &task->notify, TWA_RESUME))
			return NULL;
		task->map_start = ULONG_MAX;
		task->map_end = 0;
	}
	task->notices |= work;
	return task;
}

/* Returns NULL if nobody will hear of it. */
static struct lwfp_task *queue_notice(struct task_struct *owner, enum lwfp_notice_type type)
{
	struct lwfp_mm *lmm = owner->mm->lwfp;

	return lmm && !xa_empty(&lmm->watches) ? defer(owner, BIT(type)) : NULL;
}

void lwfp_note_data(void)
{
	if (!(current->flags & PF_KTHREAD))
		defer(current, NEW_DATA);
}

void lwfp_note_code(unsigned long start, unsigned long end)
{
	struct lwfp_task *task;

	/* The notice of an exec covers all that it maps. */
	if (current->in_execve || (current->flags & PF_KTHREAD))
		return;

	task = queue_notice(current, LWFP_NOTICE_MAP);
	if (task) {
		task->map_start = min(task->map_start, start);
		task->map_end = max(task->map_end, end);
	}
}

/* The child of a probed system call starts in our copy, which is not its to keep. */
static void leave_parents_copy(struct task_struct *child)
{
	struct pt_regs *regs = task_pt_regs(child);
	const struct lwfp_slot *slot;

	guard(rcu)();
	slot = lwfp_copy_at(current->mm->lwfp, instruction_pointer(regs));
	if (slot)
		arch_lwfp_leave_slot(slot, regs);
}

void __lwfp_fork(struct task_struct *child)
{
	struct lwfp_task *task;

	leave_parents_copy(child);
	if (child->mm == current->mm)
		return;

	lwfp_space_tidy(&child->mm->lwfp->space);
	task = queue_notice(child, LWFP_NOTICE_FORK);
	if (task)
		task->forked_from = get_pid(task_tgid(current));
}

void __lwfp_execve(bool secure)
{
	struct mm_struct *mm = current->mm;

	if (current->lwfp) {
		memset(current->lwfp->interrupted, 0, sizeof(current->lwfp->interrupted));
		lwfp_arm_at_exec(secure);
	}
	if (mm->lwfp)
		lwfp_watch_drop_unfit(mm->lwfp, secure);
	queue_notice(current, LWFP_NOTICE_EXEC);
}

void __lwfp_exit(void)
{
	lwfp_watch_notify(LWFP_NOTICE_EXIT, NULL);
}

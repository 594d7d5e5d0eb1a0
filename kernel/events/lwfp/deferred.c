// SPDX-License-Identifier: GPL-2.0
/*
 * Work that a hook cannot do under its caller's locks. It is left for the task to
 * do on its way back to user mode, so it is done before any new code can run.
 */
#include <linux/sched/signal.h>
#include <linux/task_work.h>

#include "deferred.h"
#include "dormant.h"
#include "semaphore.h"
#include "space.h"
#include "task.h"
#include "watch.h"

/* The bits of lwfp_task::deferred */
#define NEW_CODE	BIT(0)		/* from map_start to map_end */
#define NEW_DATA	BIT(1)
#define FORKED		BIT(2)
#define EXECUTED	BIT(3)

static void update_space(struct lwfp_space *space, struct lwfp_task *task, unsigned int work)
{
	if (work & FORKED)
		lwfp_space_tidy(space);
	if (!(work & NEW_DATA) && !((work & NEW_CODE) && READ_ONCE(space->nr_dormant)))
		return;

	lwfp_space_enter(space);
	if (work & NEW_DATA)
		lwfp_semaphores_settle(space);
	if (work & NEW_CODE)
		lwfp_dormant_revive(space, task->map_start, task->map_end);
	lwfp_space_leave(space);
}

static void give_notices(struct lwfp_mm *lmm, struct lwfp_task *task, unsigned int work)
{
	const struct lwfp_notice map = {
		.type = LWFP_NOTICE_MAP,
		.addr = task->map_start,
		.len = task->map_end - task->map_start,
	};

	if (work & EXECUTED)
		lwfp_watch_notify(lmm, (struct lwfp_notice){ .type = LWFP_NOTICE_EXEC }, NULL);
	if (work & NEW_CODE)
		lwfp_watch_notify(lmm, map, NULL);
	if (work & FORKED)
		lwfp_watch_notify(lmm, (struct lwfp_notice){ .type = LWFP_NOTICE_FORK },
				  task->forked_from);
}

static void run_deferred(struct callback_head *head)
{
	struct lwfp_task *task = container_of(head, struct lwfp_task, deferred_work);
	/* The work was left for an mm that an exit or a failed exec may have taken away. */
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);
	unsigned int work = task->deferred;

	task->deferred_queued = false;
	task->deferred = 0;
	if (lmm && !(current->flags & PF_EXITING) && !current->in_execve) {
		update_space(&lmm->space, task, work);
		give_notices(lmm, task, work);
	}
	put_pid(task->forked_from);
	task->forked_from = NULL;
}

/* @owner is current, or has yet to run. Returns NULL if it will not return to user mode. */
static struct lwfp_task *defer(struct task_struct *owner, unsigned int work)
{
	struct lwfp_task *task;

	if (owner->flags & PF_KTHREAD)
		return NULL;
	task = lwfp_task_get(owner);
	if (!task->deferred_queued) {
		init_task_work(&task->deferred_work, run_deferred);
		if (task_work_add(owner, &task->deferred_work, TWA_RESUME))
			return NULL;
		task->deferred_queued = true;
	}
	if (!(task->deferred & NEW_CODE)) {
		task->map_start = ULONG_MAX;
		task->map_end = 0;
	}
	task->deferred |= work;
	return task;
}

/* The current task has made memory executable. */
void lwfp_defer_new_code(struct lwfp_mm *lmm, unsigned long start, unsigned long end)
{
	struct lwfp_task *task;

	/* The notice of an exec covers all that it maps. */
	if (current->in_execve || !(lwfp_is_watched(lmm) || READ_ONCE(lmm->space.nr_dormant)))
		return;

	task = defer(current, NEW_CODE);
	if (task) {
		task->map_start = min(task->map_start, start);
		task->map_end = max(task->map_end, end);
	}
}

/* The current task has made memory writable, which a semaphore may be waiting for. */
void lwfp_defer_new_data(struct lwfp_mm *lmm)
{
	if (READ_ONCE(lmm->space.nr_waiting))
		defer(current, NEW_DATA);
}

/* @child has an mm of its own, with breakpoints or watches. */
void lwfp_defer_fork(struct task_struct *child)
{
	struct lwfp_task *task = defer(child, FORKED);

	if (task)
		task->forked_from = get_pid(task_tgid(current));
}

void lwfp_defer_exec(struct lwfp_mm *lmm)
{
	if (lwfp_is_watched(lmm))
		defer(current, EXECUTED);
}

/* An exec has replaced the mm that the pending work was for. */
void lwfp_defer_cancel(struct lwfp_task *task)
{
	task->deferred = 0;
}

// SPDX-License-Identifier: GPL-2.0
/* The state that LWFP keeps for a task. */
#include <linux/slab.h>

#include "task.h"

/*
 * The result lasts as long as @owner. This cannot fail, as its callers have nobody
 * to report to: a signal would count a hit twice, or a semaphore would stay down.
 */
struct lwfp_task *lwfp_task_get(struct task_struct *owner)
{
	struct lwfp_task *task = READ_ONCE(owner->lwfp), *other = NULL;

	if (task)
		return task;

	task = kzalloc_obj(*task, GFP_KERNEL_ACCOUNT | __GFP_NOFAIL);
	INIT_LIST_HEAD(&task->armed_at_exec);

	if (try_cmpxchg(&owner->lwfp, &other, task))
		return task;
	kfree(task);
	return other;
}

void lwfp_task_free(struct lwfp_task *task)
{
	put_pid(task->forked_from);
	kfree(task);
}

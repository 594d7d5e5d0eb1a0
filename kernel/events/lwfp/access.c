// SPDX-License-Identifier: GPL-2.0
/* Who may probe whom. A probe writes code, so it takes a debugger's rights. */
#include <linux/ptrace.h>
#include <linux/sched/exec_state.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/security.h>

#include "access.h"

/* The mm of @task, if the caller may write to its code. Release it with mmput(). */
struct mm_struct *lwfp_access(struct task_struct *task)
{
	struct mm_struct *mm = mm_access(task, PTRACE_MODE_ATTACH_REALCREDS);

	if (!IS_ERR(mm) && !arch_lwfp_supports(mm)) {
		mmput(mm);
		return ERR_PTR(-EMEDIUMTYPE);
	}
	return mm;
}

/*
 * A site leads to an mm, but dumpability is in the state that the mm's tasks share.
 * Keep that for lwfp_may_inspect(). Returns false if @task has left the mm.
 */
bool lwfp_keep_exec_state(struct lwfp_mm *lmm, struct task_struct *task)
{
	struct task_exec_state *state;

	guard(task_lock)(task);
	if (task->mm != lmm->mm)
		return false;
	state = task_exec_state_rcu(task);
	if (!cmpxchg(&lmm->exec_state, NULL, state))
		refcount_inc(&state->count);
	return true;
}

/* For a process that the caller had access to: has it not closed itself since? */
bool lwfp_may_inspect(struct lwfp_mm *lmm)
{
	struct task_exec_state *state = READ_ONCE(lmm->exec_state);

	/* Without one it is still being forked, so its parent answers for it. */
	return !state || lmm->mm == current->mm ||
	       READ_ONCE(state->dumpable) == TASK_DUMPABLE_OWNER ||
	       ns_capable_noaudit(state->user_ns, CAP_SYS_PTRACE);
}

struct lwfp_tracer lwfp_tracer_get(void)
{
	return (struct lwfp_tracer){ get_current_cred(), get_task_struct(current) };
}

void lwfp_tracer_put(struct lwfp_tracer *tracer)
{
	put_cred(tracer->cred);
	put_task_struct(tracer->task);
}

/*
 * May the caller use a set that @tracer opened? Its descriptor is not enough: with
 * a filter, whoever it was passed to could read the registers of a process that
 * is closed to them.
 */
bool lwfp_may_act_as(const struct lwfp_tracer *tracer)
{
	const struct cred *cred = current_cred(), *owner = tracer->cred;

	if (uid_eq(cred->uid, owner->uid) && cred->user_ns == owner->user_ns &&
	    cap_issubset(owner->cap_effective, cred->cap_permitted))
		return true;
	return ns_capable_noaudit(owner->user_ns, CAP_SYS_PTRACE);
}

static bool has_rights_over_current(const struct cred *tracer, bool secure)
{
	struct user_namespace *exec_ns = unrcu_pointer(current->exec_state)->user_ns;
	const struct cred *cred = current_cred();

	if (!security_capable(tracer, exec_ns, CAP_SYS_PTRACE, CAP_OPT_NOAUDIT))
		return true;
	return !secure && uid_eq(tracer->uid, cred->uid) && gid_eq(tracer->gid, cred->gid) &&
	       tracer->user_ns == cred->user_ns &&
	       cap_issubset(cred->cap_permitted, tracer->cap_permitted);
}

/*
 * The current task has just executed a program. May @tracer, who had access
 * before, keep it? Under ptrace the program would not have gained privileges;
 * here it gains them, and the tracer is dropped. Being dumpable is not enough,
 * because of fs.suid_dumpable. Security modules are asked as for PTRACE_TRACEME,
 * which is the one hook in which the tracee is the caller.
 */
bool lwfp_may_follow_exec(const struct lwfp_tracer *tracer, bool secure)
{
	return task_exec_state_get_dumpable(current) == TASK_DUMPABLE_OWNER &&
	       has_rights_over_current(tracer->cred, secure) &&
	       !security_ptrace_traceme(tracer->task);
}

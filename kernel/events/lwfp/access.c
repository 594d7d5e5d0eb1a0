// SPDX-License-Identifier: GPL-2.0
/* Who may probe whom. A probe writes code, so it takes a debugger's rights. */
#include <linux/ptrace.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/security.h>

#include "access.h"

/* The mm of @task, if the caller may write to its code. Release it with mmput(). */
struct mm_struct *lwfp_access(struct task_struct *task)
{
	struct mm_struct *mm = mm_access(task, PTRACE_MODE_ATTACH_REALCREDS);

	if (IS_ERR_OR_NULL(mm))
		return mm ?: ERR_PTR(-ESRCH);
	if (!arch_lwfp_supports(mm)) {
		mmput(mm);
		return ERR_PTR(-EMEDIUMTYPE);
	}
	return mm;
}

/* For a process that the caller had access to: has it not closed itself since? */
bool lwfp_may_inspect(struct mm_struct *mm)
{
	return mm == current->mm || get_dumpable(mm) == SUID_DUMP_USER ||
	       ns_capable_noaudit(mm->user_ns, CAP_SYS_PTRACE);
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
	const struct cred *cred = current_cred();

	if (!security_capable(tracer, current->mm->user_ns, CAP_SYS_PTRACE, CAP_OPT_NOAUDIT))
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
	return get_dumpable(current->mm) == SUID_DUMP_USER &&
	       has_rights_over_current(tracer->cred, secure) &&
	       !security_ptrace_traceme(tracer->task);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The calls from the rest of the kernel. <linux/lwfp.h> says when each is made, and
 * filters out processes that have never been probed. It passes the very lwfp_mm that
 * it tested, since an mm can get one at any time, and a fork or an exec has two mms.
 */
#include <linux/mm.h>
#include <linux/sched/task_stack.h>

#include "access.h"
#include "deferred.h"
#include "enclave.h"
#include "enclave_events.h"
#include "enclave_hit.h"
#include "enclave_opt_in.h"
#include "fixed.h"
#include "foreign.h"
#include "fork.h"
#include "hit.h"
#include "process.h"
#include "slot.h"
#include "task.h"
#include "watch.h"

DEFINE_STATIC_KEY_FALSE(lwfp_in_use);

/* Signals and samples */

void __lwfp_interrupt(struct lwfp_mm *lmm, struct pt_regs *regs)
{
	lwfp_hit_interrupted(lmm, regs);
}

void __lwfp_resume(struct lwfp_mm *lmm, struct pt_regs *regs)
{
	lwfp_hit_resume(lmm, regs);
}

void __lwfp_kill(struct task_struct *task)
{
	lwfp_watch_kill(task);
}

unsigned long __lwfp_user_ip(struct lwfp_mm *lmm, unsigned long ip)
{
	return lwfp_original_ip(lmm, ip);
}

void __lwfp_prepare_sample(struct perf_sample_data *data, struct perf_event *event)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);

	/* A precise sample has the enclave's ip among its registers, with the host's stack. */
	if (lwfp_enclave_sampled(event) &&
	    (event->attr.sample_type & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)) &&
	    data->regs_user.regs)
		data->regs_user.regs = task_pt_regs(current);
	if (lmm && (data->sample_flags & PERF_SAMPLE_IP))
		data->ip = lwfp_original_ip(lmm, data->ip);

	if (!lmm || !(data->sample_flags & PERF_SAMPLE_CALLCHAIN))
		return;
	for (u64 i = 1; i < data->callchain->nr; i++) {
		if (data->callchain->ip[i - 1] == PERF_CONTEXT_USER) {
			data->callchain->ip[i] = lwfp_original_ip(lmm, data->callchain->ip[i]);
			break;
		}
	}
}

/* Changes to memory */

void __lwfp_mmap(struct lwfp_mm *lmm, struct vm_area_struct *vma)
{
	if (lmm->mm != current->mm || lwfp_is_slot_area(vma))
		return;
	if (vma->vm_flags & VM_EXEC)
		lwfp_defer_new_code(lmm, vma->vm_start, vma->vm_end);
	if (vma->vm_flags & VM_WRITE)
		lwfp_defer_new_data(lmm);
}

void __lwfp_munmap(struct lwfp_mm *lmm, unsigned long start, unsigned long end)
{
	lwfp_mm_unmap(lmm, start, end);
}

void __lwfp_mremap(struct lwfp_mm *lmm, struct vm_area_struct *vma, unsigned long from,
		   unsigned long to, unsigned long len)
{
	lwfp_mm_move(lmm, from, to, len);
	__lwfp_mmap(lmm, vma);
}

/* Uprobes and debuggers */

bool __lwfp_uprobe_write(struct lwfp_mm *lmm, unsigned long addr, int len, bool is_register)
{
	if (!is_register)
		return !lwfp_owns_breakpoint(lmm, addr);
	for (int i = 0; i < len; i++)
		lwfp_yield_to_uprobe(lmm, addr + i);
	return true;
}

bool __lwfp_has_breakpoint(struct lwfp_mm *lmm, unsigned long addr)
{
	return lwfp_owns_breakpoint(lmm, addr);
}

bool __lwfp_came_after_trap(struct lwfp_mm *lmm, unsigned long addr)
{
	return lwfp_trap_is_stale(lmm, addr);
}

bool __lwfp_write_clashes(struct lwfp_mm *lmm, unsigned long addr, const void *buf, int len,
			  unsigned int gup_flags)
{
	if (len < 1 || len > sizeof(long) || *(const u8 *)buf != LWFP_BREAKPOINT)
		return false;
	return lwfp_enclave_has_site(lmm->mm, addr, buf, len) ||
	       lwfp_debugger_clashes(lmm, addr, buf, len, gup_flags & FOLL_FORCE);
}

/* Fork, exec and exit */

int __lwfp_dup_mmap(struct lwfp_mm *parent, struct mm_struct *mm)
{
	lwfp_watch_inherit(parent, mm, false);
	return lwfp_fork_probes(parent, mm);
}

/* The child of a probed system call starts in its parent's slot, which may be reused. */
static void leave_parents_slot(struct lwfp_mm *parent, struct task_struct *child)
{
	struct pt_regs *regs = task_pt_regs(child);
	const struct lwfp_slot *slot;

	guard(rcu)();
	slot = lwfp_slot_at(parent, instruction_pointer(regs));
	if (slot)
		arch_lwfp_leave_slot(slot, regs);
}

void __lwfp_fork(struct lwfp_mm *parent, struct task_struct *child)
{
	struct lwfp_mm *lmm = lwfp_mm_of(child->mm);

	leave_parents_slot(parent, child);
	if (!lmm || lmm == parent)
		return;
	lwfp_keep_exec_state(lmm, child);
	lwfp_defer_fork(child);
}

void __lwfp_exec_mmap(struct lwfp_mm *old, struct mm_struct *mm)
{
	lwfp_watch_inherit(old, mm, true);
}

void __lwfp_execve(bool secure)
{
	struct lwfp_task *task = READ_ONCE(current->lwfp);
	struct lwfp_mm *lmm;

	if (task) {
		memset(task->interrupted, 0, sizeof(task->interrupted));
		lwfp_defer_cancel(task);
		lwfp_fixed_arm_at_exec(task, secure);
	}
	lmm = lwfp_mm_of(current->mm);
	if (lmm) {
		lwfp_watch_check_exec(lmm, secure);
		lwfp_defer_exec(lmm);
	}
}

void __lwfp_exit(struct lwfp_mm *lmm)
{
	lwfp_watch_notify(lmm, (struct lwfp_notice){ .type = LWFP_NOTICE_EXIT }, NULL);
}

void __lwfp_exit_mmap(struct lwfp_mm *lmm)
{
	lwfp_watch_drop_all(lmm);
	lwfp_mm_release(lmm);
}

void __lwfp_free_task(struct lwfp_task *task)
{
	lwfp_task_free(task);
}

#ifdef CONFIG_LWFP_ENCLAVE
bool __lwfp_enclave_trap(struct pt_regs *regs, int trapnr)
{
	return lwfp_enclave_hit(regs, trapnr);
}

void __lwfp_enclave_exit(struct pt_regs *regs)
{
	lwfp_count_aex(regs);
}

/* A loader may have mapped its enclave before there was any code in it. */
void lwfp_enclave_initialized(struct sgx_encl *encl)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);
	struct sgx_debug_info info;

	lwfp_opt_in_new_enclave(encl);
	sgx_debug_describe(encl, &info);
	if (lmm)
		lwfp_defer_new_code(lmm, info.base, info.base + info.size);
}

void lwfp_enclave_new_thread(struct lwfp_enclave *enclave)
{
	if (enclave)
		lwfp_enclave_await_thread(enclave);
}

void lwfp_enclave_released(struct lwfp_enclave *enclave)
{
	if (enclave)
		lwfp_enclave_release(enclave);
}

void lwfp_count_epc_fault(void)
{
	lwfp_count_source(LWFP_SOURCE_EPC_FAULT);
}

/* Any task may do the evicting, so this is counted by address space. */
void lwfp_count_eviction(struct mm_struct *mm)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	if (lmm)
		atomic_long_inc(&lmm->evictions);
}
#endif

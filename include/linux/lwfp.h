/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lightweight flexible probes: the hooks that the rest of the kernel calls.
 *
 * A static key keeps them off until the first LWFP event is opened. After that,
 * each costs one test of a pointer in a process that has never been probed.
 */
#ifndef _LINUX_LWFP_H
#define _LINUX_LWFP_H

#include <linux/jump_label.h>
#include <linux/mm_types.h>
#include <linux/sched.h>
#include <uapi/linux/lwfp.h>

#ifdef CONFIG_LWFP_ENCLAVE
#include <asm/sgx_debug.h>
#endif

struct lwfp_enclave;
struct lwfp_mm;
struct lwfp_task;
struct perf_event;
struct sgx_encl;
struct perf_sample_data;
struct pt_regs;

bool __lwfp_trap(struct pt_regs *regs, struct lwfp_mm *lmm);
void __lwfp_interrupt(struct lwfp_mm *lmm, struct pt_regs *regs);
void __lwfp_resume(struct lwfp_mm *lmm, struct pt_regs *regs);
void __lwfp_kill(struct task_struct *task);
unsigned long __lwfp_user_ip(struct lwfp_mm *lmm, unsigned long ip);
void __lwfp_prepare_sample(struct perf_sample_data *data, struct perf_event *event);

void __lwfp_mmap(struct lwfp_mm *lmm, struct vm_area_struct *vma);
void __lwfp_munmap(struct lwfp_mm *lmm, unsigned long start, unsigned long end);
void __lwfp_mremap(struct lwfp_mm *lmm, struct vm_area_struct *vma, unsigned long from,
		   unsigned long to, unsigned long len);

bool __lwfp_uprobe_write(struct lwfp_mm *lmm, unsigned long addr, int len, bool is_register);
bool __lwfp_has_breakpoint(struct lwfp_mm *lmm, unsigned long addr);
bool __lwfp_came_after_trap(struct lwfp_mm *lmm, unsigned long addr);
bool __lwfp_write_clashes(struct lwfp_mm *lmm, unsigned long addr, const void *buf, int len,
			  unsigned int gup_flags);

int __lwfp_dup_mmap(struct lwfp_mm *parent, struct mm_struct *mm);
void __lwfp_fork(struct lwfp_mm *parent, struct task_struct *child);
void __lwfp_exec_mmap(struct lwfp_mm *old, struct mm_struct *mm);
void __lwfp_execve(bool secure);
void __lwfp_exit(struct lwfp_mm *lmm);
void __lwfp_exit_mmap(struct lwfp_mm *lmm);
void __lwfp_free_task(struct lwfp_task *task);

bool __lwfp_missed_hits(struct perf_event *event);
long lwfp_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg);

#ifdef CONFIG_LWFP
DECLARE_STATIC_KEY_FALSE(lwfp_in_use);

static __always_inline bool lwfp_active(void)
{
	return static_branch_unlikely(&lwfp_in_use);
}

/* LWFP's state for @mm, which may be NULL. Once there, it stays while @mm has users. */
static __always_inline struct lwfp_mm *lwfp_mm_of(struct mm_struct *mm)
{
	return lwfp_active() && mm ? READ_ONCE(mm->lwfp) : NULL;
}

static __always_inline struct lwfp_task *lwfp_task_of(struct task_struct *task)
{
	return lwfp_active() ? READ_ONCE(task->lwfp) : NULL;
}

static inline void lwfp_init_mm(struct mm_struct *mm)
{
	mm->lwfp = NULL;
}

static inline void lwfp_init_task(struct task_struct *task)
{
	task->lwfp = NULL;
}

/*
 * A breakpoint trap from user mode, with interrupts off ever since it was taken.
 * Returns true if it was ours. May enable interrupts for a while. This path is hot
 * only in a probed process, so it does without the static key.
 */
static inline bool lwfp_trap(struct pt_regs *regs)
{
	struct lwfp_mm *lmm = READ_ONCE(current->mm->lwfp);

	return lmm && __lwfp_trap(regs, lmm);
}
#else
static __always_inline bool lwfp_active(void) { return false; }
static __always_inline struct lwfp_mm *lwfp_mm_of(struct mm_struct *mm) { return NULL; }
static __always_inline struct lwfp_task *lwfp_task_of(struct task_struct *task) { return NULL; }
static inline void lwfp_init_mm(struct mm_struct *mm) { }
static inline void lwfp_init_task(struct task_struct *task) { }
static inline bool lwfp_trap(struct pt_regs *regs) { return false; }
#endif

static inline bool lwfp_is_ioctl(unsigned int cmd)
{
	return IS_ENABLED(CONFIG_LWFP) && _IOC_TYPE(cmd) == LWFP_IOC_TYPE &&
	       _IOC_NR(cmd) >= LWFP_IOC_BASE;
}

/*
 * Has @event, or a member of the group that it leads, lost its one address while the
 * code there could still run? The caller holds a lock of its context.
 */
static inline bool lwfp_missed_hits(struct perf_event *event)
{
	return lwfp_active() && __lwfp_missed_hits(event);
}

/* @regs are about to be shown to a signal handler, a debugger or seccomp. */
static inline void lwfp_interrupt(struct pt_regs *regs)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);

	if (lmm)
		__lwfp_interrupt(lmm, regs);
}

/* Signal handling is over, and the thread goes on from @regs. */
static inline void lwfp_resume(struct pt_regs *regs)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);

	if (lmm)
		__lwfp_resume(lmm, regs);
}

/* SIGKILL for a process that is exiting already. The caller holds its siglock. */
static inline void lwfp_kill(struct task_struct *task)
{
	if (lwfp_active())
		__lwfp_kill(task);
}

/* The program's own address for @ip, which may be in a slot. Safe in an NMI. */
static inline unsigned long lwfp_user_ip(unsigned long ip)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);

	return lmm ? __lwfp_user_ip(lmm, ip) : ip;
}

/* A sample of any event has its ip and its callchain. Safe in an NMI. */
static inline void lwfp_prepare_sample(struct perf_sample_data *data, struct perf_event *event)
{
	if (lwfp_mm_of(current->mm) || lwfp_task_of(current))
		__lwfp_prepare_sample(data, event);
}

/* @vma is new, or has grown, or has new protections. */
static inline void lwfp_mmap(struct vm_area_struct *vma)
{
	struct lwfp_mm *lmm = lwfp_mm_of(vma->vm_mm);

	if (lmm)
		__lwfp_mmap(lmm, vma);
}

static inline void lwfp_munmap(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	if (lmm)
		__lwfp_munmap(lmm, start, end);
}

/* The pages of @len bytes at @from are now at @to, in @vma. */
static inline void lwfp_mremap(struct vm_area_struct *vma, unsigned long from, unsigned long to,
			       unsigned long len)
{
	struct lwfp_mm *lmm = lwfp_mm_of(vma->vm_mm);

	if (lmm)
		__lwfp_mremap(lmm, vma, from, to, len);
}

/*
 * Uprobes is about to write @len bytes of its own at @addr, which retires any site
 * there, or to remove its breakpoint. Returns false if the one that it would remove
 * is ours. The caller holds mmap_lock for writing.
 */
static inline bool lwfp_uprobe_write(struct mm_struct *mm, unsigned long addr, int len,
				     bool is_register)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	return !lmm || __lwfp_uprobe_write(lmm, addr, len, is_register);
}

/* Is the breakpoint at @addr ours? The caller holds mmap_lock. */
static inline bool lwfp_has_breakpoint(struct mm_struct *mm, unsigned long addr)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	return lmm && __lwfp_has_breakpoint(lmm, addr);
}

/*
 * A trap that was not ours has found a breakpoint at @addr, and no uprobe. Is that
 * breakpoint a later one of ours? The caller holds mmap_lock.
 */
static inline bool lwfp_came_after_trap(struct mm_struct *mm, unsigned long addr)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	return lmm && __lwfp_came_after_trap(lmm, addr);
}

/* Is this a debugger putting its breakpoint on ours? The caller holds mmap_lock. */
static inline bool lwfp_write_clashes(struct mm_struct *mm, unsigned long addr, const void *buf,
				      int len, unsigned int gup_flags)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	return lmm && __lwfp_write_clashes(lmm, addr, buf, len, gup_flags);
}

static inline int lwfp_dup_mmap(struct mm_struct *oldmm, struct mm_struct *mm)
{
	struct lwfp_mm *parent = lwfp_mm_of(oldmm);

	return parent ? __lwfp_dup_mmap(parent, mm) : 0;
}

/* The current task has made @child, which has yet to run. */
static inline void lwfp_fork(struct task_struct *child)
{
	struct lwfp_mm *parent = lwfp_mm_of(current->mm);

	if (parent)
		__lwfp_fork(parent, child);
}

static inline void lwfp_exec_mmap(struct mm_struct *oldmm, struct mm_struct *mm)
{
	struct lwfp_mm *old = lwfp_mm_of(oldmm);

	if (old)
		__lwfp_exec_mmap(old, mm);
}

/* The new program is loaded. It is @secure if it has gained privileges. */
static inline void lwfp_execve(bool secure)
{
	if (lwfp_active())
		__lwfp_execve(secure);
}

/* The last thread of a process is exiting. */
static inline void lwfp_exit(void)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);

	if (lmm)
		__lwfp_exit(lmm);
}

static inline void lwfp_exit_mmap(struct mm_struct *mm)
{
	struct lwfp_mm *lmm = lwfp_mm_of(mm);

	if (lmm)
		__lwfp_exit_mmap(lmm);
}

static inline void lwfp_free_task(struct task_struct *owner)
{
	struct lwfp_task *task = lwfp_task_of(owner);

	if (task)
		__lwfp_free_task(task);
}

#ifdef CONFIG_LWFP_ENCLAVE
/* On while an event counts asynchronous exits. */
DECLARE_STATIC_KEY_FALSE(lwfp_counts_aex);

bool __lwfp_enclave_trap(struct pt_regs *regs, int trapnr);
void __lwfp_enclave_exit(struct pt_regs *regs);

/* The SGX driver's hooks */
void lwfp_enclave_initialized(struct sgx_encl *encl);
void lwfp_enclave_new_thread(struct lwfp_enclave *enclave);
void lwfp_enclave_released(struct lwfp_enclave *enclave);
void lwfp_count_epc_fault(void);
void lwfp_count_eviction(struct mm_struct *mm);

static inline bool lwfp_at_enclave_exit(struct pt_regs *regs)
{
	return sgx_looks_like_aex(regs);
}

/* As lwfp_trap(), for the #BP or #UD of a breakpoint in an enclave. */
static inline bool lwfp_enclave_trap(struct pt_regs *regs, int trapnr)
{
	return lwfp_active() && sgx_looks_like_aex(regs) && user_mode(regs) &&
	       __lwfp_enclave_trap(regs, trapnr);
}

/* An interrupt or an exception from user mode, with interrupts off. */
static __always_inline void lwfp_irqentry(struct pt_regs *regs)
{
	if (static_branch_unlikely(&lwfp_counts_aex) && sgx_looks_like_aex(regs))
		__lwfp_enclave_exit(regs);
}
#else
static inline void lwfp_enclave_initialized(struct sgx_encl *encl) { }
static inline void lwfp_enclave_new_thread(struct lwfp_enclave *enclave) { }
static inline void lwfp_enclave_released(struct lwfp_enclave *enclave) { }
static inline void lwfp_count_epc_fault(void) { }
static inline void lwfp_count_eviction(struct mm_struct *mm) { }
static inline bool lwfp_at_enclave_exit(struct pt_regs *regs) { return false; }
static inline bool lwfp_enclave_trap(struct pt_regs *regs, int trapnr) { return false; }
static __always_inline void lwfp_irqentry(struct pt_regs *regs) { }
#endif

#endif /* _LINUX_LWFP_H */

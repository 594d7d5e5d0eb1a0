/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lightweight flexible probes: the hooks that the rest of the kernel calls.
 * Each costs one test of a pointer in a process that has never been probed.
 */
#ifndef _LINUX_LWFP_H
#define _LINUX_LWFP_H

#include <linux/mm_types.h>
#include <linux/sched.h>
#include <uapi/linux/lwfp.h>

#ifdef CONFIG_LWFP_ENCLAVE
#include <linux/sched/task_stack.h>
#include <asm/sgx_debug.h>
#endif

struct perf_event;
struct perf_sample_data;
struct pt_regs;

bool __lwfp_trap(struct pt_regs *regs);
void __lwfp_interrupt(struct pt_regs *regs);
void __lwfp_resume(struct pt_regs *regs);
unsigned long __lwfp_user_ip(unsigned long ip);
void __lwfp_prepare_sample(struct perf_sample_data *data);

void __lwfp_mmap(struct vm_area_struct *vma);
void __lwfp_munmap(struct mm_struct *mm, unsigned long start, unsigned long end);
void __lwfp_mremap(struct vm_area_struct *vma, unsigned long from,
		   unsigned long to, unsigned long len);
int __lwfp_dup_mmap(struct mm_struct *oldmm, struct mm_struct *mm);
void __lwfp_exec_mmap(struct mm_struct *oldmm, struct mm_struct *mm);
void __lwfp_exit_mmap(struct mm_struct *mm);
bool __lwfp_has_site(struct mm_struct *mm, unsigned long addr);
bool __lwfp_came_after_trap(struct mm_struct *mm, unsigned long addr);
bool __lwfp_write_clashes(struct mm_struct *mm, unsigned long addr,
			  const void *buf, int len, unsigned int gup_flags);

void __lwfp_fork(struct task_struct *child);
void __lwfp_execve(bool secure);
void __lwfp_exit(void);
void __lwfp_free_task(struct task_struct *task);

long lwfp_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg);

#ifdef CONFIG_LWFP
static inline void lwfp_init_mm(struct mm_struct *mm)
{
	mm->lwfp = NULL;
}

static inline void lwfp_init_task(struct task_struct *task)
{
	task->lwfp = NULL;
}

static inline bool lwfp_in_mm(struct mm_struct *mm)
{
	return unlikely(mm && READ_ONCE(mm->lwfp));
}

static inline bool lwfp_in_task(struct task_struct *task)
{
	return unlikely(READ_ONCE(task->lwfp));
}
#else
static inline void lwfp_init_mm(struct mm_struct *mm) { }
static inline void lwfp_init_task(struct task_struct *task) { }
static __always_inline bool lwfp_in_mm(struct mm_struct *mm) { return false; }
static __always_inline bool lwfp_in_task(struct task_struct *task) { return false; }
#endif

static inline bool lwfp_is_ioctl(unsigned int cmd)
{
	return IS_ENABLED(CONFIG_LWFP) && _IOC_TYPE(cmd) == LWFP_IOC_TYPE &&
	       _IOC_NR(cmd) >= LWFP_IOC_BASE;
}

/*
 * A breakpoint trap from user mode, with interrupts off ever since it was
 * taken. Returns true if it was ours. May enable interrupts for a while.
 */
static inline bool lwfp_trap(struct pt_regs *regs)
{
	return lwfp_in_mm(current->mm) && __lwfp_trap(regs);
}

/* @regs are about to be shown to a signal handler, a debugger or seccomp. */
static inline void lwfp_interrupt(struct pt_regs *regs)
{
	if (lwfp_in_mm(current->mm))
		__lwfp_interrupt(regs);
}

/* Signal handling is over, and the thread goes on from @regs. */
static inline void lwfp_resume(struct pt_regs *regs)
{
	if (lwfp_in_task(current))
		__lwfp_resume(regs);
}

/* The program's own address for @ip, which may be in a copy. Safe in an NMI. */
static inline unsigned long lwfp_user_ip(unsigned long ip)
{
	return lwfp_in_mm(current->mm) ? __lwfp_user_ip(ip) : ip;
}

static inline void lwfp_prepare_sample(struct perf_sample_data *data)
{
	if (lwfp_in_mm(current->mm))
		__lwfp_prepare_sample(data);
}

static inline void lwfp_mmap(struct vm_area_struct *vma)
{
	if (lwfp_in_mm(vma->vm_mm))
		__lwfp_mmap(vma);
}

static inline void lwfp_munmap(struct mm_struct *mm, unsigned long start,
			       unsigned long end)
{
	if (lwfp_in_mm(mm))
		__lwfp_munmap(mm, start, end);
}

/* The pages of @len bytes at @from are now at @to, in @vma. */
static inline void lwfp_mremap(struct vm_area_struct *vma, unsigned long from,
			       unsigned long to, unsigned long len)
{
	if (lwfp_in_mm(vma->vm_mm))
		__lwfp_mremap(vma, from, to, len);
}

static inline int lwfp_dup_mmap(struct mm_struct *oldmm, struct mm_struct *mm)
{
	return lwfp_in_mm(oldmm) ? __lwfp_dup_mmap(oldmm, mm) : 0;
}

static inline void lwfp_exec_mmap(struct mm_struct *oldmm, struct mm_struct *mm)
{
	if (lwfp_in_mm(oldmm))
		__lwfp_exec_mmap(oldmm, mm);
}

static inline void lwfp_exit_mmap(struct mm_struct *mm)
{
	if (lwfp_in_mm(mm))
		__lwfp_exit_mmap(mm);
}

/* The caller holds mmap_lock. */
static inline bool lwfp_has_site(struct mm_struct *mm, unsigned long addr)
{
	return lwfp_in_mm(mm) && __lwfp_has_site(mm, addr);
}

/*
 * A trap that was not ours has found a breakpoint at @addr, and no uprobe. Is that
 * breakpoint a later one of ours? The caller holds mmap_lock.
 */
static inline bool lwfp_came_after_trap(struct mm_struct *mm, unsigned long addr)
{
	return lwfp_in_mm(mm) && __lwfp_came_after_trap(mm, addr);
}

/* Is this a debugger putting its breakpoint on ours? The caller holds mmap_lock. */
static inline bool lwfp_write_clashes(struct mm_struct *mm, unsigned long addr,
				      const void *buf, int len, unsigned int gup_flags)
{
	return lwfp_in_mm(mm) && __lwfp_write_clashes(mm, addr, buf, len, gup_flags);
}

static inline void lwfp_fork(struct task_struct *child)
{
	if (lwfp_in_mm(child->mm))
		__lwfp_fork(child);
}

/* The new program is loaded. It is @secure if it has gained privileges. */
static inline void lwfp_execve(bool secure)
{
	if (lwfp_in_mm(current->mm) || lwfp_in_task(current))
		__lwfp_execve(secure);
}

/* The last thread of a process is exiting. */
static inline void lwfp_exit(void)
{
	if (lwfp_in_mm(current->mm))
		__lwfp_exit();
}

static inline void lwfp_free_task(struct task_struct *task)
{
	if (lwfp_in_task(task))
		__lwfp_free_task(task);
}

struct lwfp_enclave;

#ifdef CONFIG_LWFP_ENCLAVE
bool __lwfp_enclave_trap(struct pt_regs *regs, int trapnr);
void __lwfp_enclave_exit(struct pt_regs *regs);
void __lwfp_enclave_sampled(struct perf_event *event);

/* The SGX driver's hooks */
void lwfp_enclave_initialized(unsigned long base, unsigned long size);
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
	return sgx_looks_like_aex(regs) && user_mode(regs) && __lwfp_enclave_trap(regs, trapnr);
}

/* An interrupt or an exception from user mode, with interrupts off. */
static __always_inline void lwfp_irqentry(struct pt_regs *regs)
{
	if (sgx_looks_like_aex(regs))
		__lwfp_enclave_exit(regs);
}

/* A sample of @event is being taken, in any context. */
static inline void lwfp_enclave_sampled(struct perf_event *event)
{
	if (lwfp_in_task(current) && sgx_looks_like_aex(task_pt_regs(current)))
		__lwfp_enclave_sampled(event);
}
#else
static inline void lwfp_enclave_initialized(unsigned long base, unsigned long size) { }
static inline void lwfp_enclave_released(struct lwfp_enclave *enclave) { }
static inline void lwfp_count_epc_fault(void) { }
static inline void lwfp_count_eviction(struct mm_struct *mm) { }
static inline bool lwfp_at_enclave_exit(struct pt_regs *regs) { return false; }
static inline bool lwfp_enclave_trap(struct pt_regs *regs, int trapnr) { return false; }
static __always_inline void lwfp_irqentry(struct pt_regs *regs) { }
static inline void lwfp_enclave_sampled(struct perf_event *event) { }
#endif

#endif /* _LINUX_LWFP_H */

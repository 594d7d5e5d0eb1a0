// SPDX-License-Identifier: GPL-2.0
/*
 * The memory operands of an enclave's instruction. Debug access ignores page
 * permissions, so they are checked here. Memory outside the enclave's range is
 * the process's own.
 */
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <asm/mmu_context.h>
#include <asm/trap_pf.h>

#include "lwfp_sgx.h"

static bool is_inside(struct lwfp_sgx_cpu *cpu, unsigned long addr)
{
	struct sgx_debug_info info;

	sgx_debug_describe(cpu->encl, &info);
	return addr - info.base < info.size;
}

static void page_fault(struct lwfp_sgx_cpu *cpu, unsigned long addr, bool write, int signal,
		       int code, unsigned long cause)
{
	lwfp_sgx_fault(cpu, (struct lwfp_sgx_fault){
		.vector	    = X86_TRAP_PF,
		.signal	    = signal,
		.code	    = code,
		.error_code = X86_PF_USER | (write ? X86_PF_WRITE : 0) | cause,
		.addr	    = addr,
	});
}

static bool is_present(struct vm_area_struct *vma, unsigned long addr)
{
	struct follow_pfnmap_args args = { .vma = vma, .address = addr };
	u8 byte;

	if (!(vma->vm_flags & VM_ACCESS_FLAGS))
		return false;
	if (follow_pfnmap_start(&args))
		return !copy_from_user_nofault(&byte, (void __user *)addr, 1);
	follow_pfnmap_end(&args);
	return true;
}

/* Returns the VMA if it allows the access. If not, faults as the kernel would have. */
static struct vm_area_struct *check_mapping(struct lwfp_sgx_cpu *cpu, unsigned long addr,
					    bool write)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, addr);

	if (!lwfp_is_canonical(addr))
		lwfp_sgx_fault(cpu, LWFP_SGX_GP);
	else if (!vma)
		page_fault(cpu, addr, write, SIGSEGV, SEGV_MAPERR,
			   addr >= TASK_SIZE_MAX ? X86_PF_PROT : 0);
	else if (!(vma->vm_flags & (write ? VM_WRITE : VM_ACCESS_FLAGS)))
		page_fault(cpu, addr, write, SIGSEGV, SEGV_ACCERR,
			   is_present(vma, addr) ? X86_PF_PROT : 0);
	else
		return vma;
	return NULL;
}

/* An access to the process's own memory has failed. */
static void fault_outside(struct lwfp_sgx_cpu *cpu, unsigned long addr, bool write)
{
	struct vm_area_struct *vma;

	mmap_read_lock(current->mm);
	vma = check_mapping(cpu, addr, write);
	if (vma && !arch_vma_access_permitted(vma, write, false, false))
		page_fault(cpu, addr, write, SIGSEGV, SEGV_PKUERR, X86_PF_PROT | X86_PF_PK);
	else if (vma)
		page_fault(cpu, addr, write, SIGBUS, BUS_ADRERR, 0);
	mmap_read_unlock(current->mm);
}

static void check_outside(struct lwfp_sgx_cpu *cpu, unsigned long addr, bool write)
{
	char __user *user = (char __user *)addr;

	if (write ? !access_ok(user, 1) || fault_in_safe_writeable(user, 1) :
		    fault_in_readable(user, 1))
		fault_outside(cpu, addr, write);
}

static void check_inside(struct lwfp_sgx_cpu *cpu, unsigned long addr, bool write)
{
	unsigned long access = write ? VM_WRITE : VM_READ;
	struct vm_area_struct *vma;
	bool ours, pending;

	mmap_read_lock(current->mm);
	vma = check_mapping(cpu, addr, write);
	ours = sgx_debug_vma_enclave(vma) == cpu->encl;
	/* With SGX2, the driver answers the fault on an absent page with a pending one. */
	if (ours && !cpu->err && !sgx_debug_has_page(cpu->encl, addr) &&
	    fixup_user_fault(current->mm, addr, write ? FAULT_FLAG_WRITE : 0, NULL))
		page_fault(cpu, addr, write, SIGBUS, BUS_ADRERR, 0);
	mmap_read_unlock(current->mm);
	if (cpu->err)
		return;

	/* The EPC was full, and nothing was added. */
	if (ours && !sgx_debug_has_page(cpu->encl, addr)) {
		cpu->err = -EAGAIN;
		return;
	}

	pending = ours && sgx_debug_is_pending(cpu->encl, addr);
	if (!ours || pending || !(sgx_debug_page_access(cpu->encl, addr) & access))
		page_fault(cpu, addr, write, SIGSEGV, SEGV_ACCERR, X86_PF_PROT | X86_PF_SGX);
	else if (sgx_debug_is_restricted(cpu->encl, addr, access))
		lwfp_sgx_give_up(cpu);
	cpu->fault.is_retried = pending;
}

/* Returns whether the operand is in the enclave. */
static bool check(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, bool write)
{
	unsigned long last_page = (ref.addr + ref.size - 1) & PAGE_MASK;
	bool inside = is_inside(cpu, ref.addr), two_pages = last_page != (ref.addr & PAGE_MASK);

	/* Alignment checking does not apply to the kernel's accesses. */
	if ((lwfp_sgx_get(cpu, SGX_GPR_RFLAGS) & X86_EFLAGS_AC) && ref.addr % ref.size)
		lwfp_sgx_give_up(cpu);

	/* Host memory is checked by the access itself, unless that could be half done. */
	if (inside)
		check_inside(cpu, ref.addr, write);
	else if (two_pages)
		check_outside(cpu, ref.addr, write);
	if (!two_pages)
		return inside;

	if (is_inside(cpu, last_page))
		check_inside(cpu, last_page, write);
	else
		check_outside(cpu, last_page, write);
	if (inside != is_inside(cpu, last_page))
		lwfp_sgx_give_up(cpu);
	return inside;
}

/* One access of the operand's size, as other threads expect. */
static int load_outside(struct lwfp_sgx_ref ref, void *buf)
{
	void __user *user = (void __user *)ref.addr;

	switch (ref.size) {
	case 2:
		return get_user(*(u16 *)buf, (u16 __user *)user);
	case 4:
		return get_user(*(u32 *)buf, (u32 __user *)user);
	case 8:
		return get_user(*(u64 *)buf, (u64 __user *)user);
	}
	return copy_from_user(buf, user, ref.size);
}

static int store_outside(struct lwfp_sgx_ref ref, const void *buf)
{
	void __user *user = (void __user *)ref.addr;

	switch (ref.size) {
	case 2:
		return put_user(*(const u16 *)buf, (u16 __user *)user);
	case 4:
		return put_user(*(const u32 *)buf, (u32 __user *)user);
	case 8:
		return put_user(*(const u64 *)buf, (u64 __user *)user);
	}
	return copy_to_user(user, buf, ref.size);
}

#define exchange_as(type, user, old, new, label) ({				\
	type __old = (old);							\
										\
	unsafe_try_cmpxchg_user((type __user *)(user), &__old, (type)(new), label); \
})

/* Returns 1 if @old was replaced, zero if it was not there, or -EFAULT. */
static int exchange_outside(struct lwfp_sgx_ref ref, u64 old, u64 new)
{
	void __user *user = (void __user *)ref.addr;
	bool done;

	if (!user_access_begin(user, ref.size))
		return -EFAULT;
	if (ref.size == 1)
		done = exchange_as(u8, user, old, new, fault);
	else if (ref.size == 2)
		done = exchange_as(u16, user, old, new, fault);
	else if (ref.size == 4)
		done = exchange_as(u32, user, old, new, fault);
	else
		done = exchange_as(u64, user, old, new, fault);
	user_access_end();
	return done;
fault:
	user_access_end();
	return -EFAULT;
}

void lwfp_sgx_load(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, void *buf)
{
	bool inside = check(cpu, ref, false);

	if (cpu->err)
		return;
	if (inside)
		cpu->err = sgx_debug_read(cpu->encl, ref.addr, buf, ref.size);
	else if (load_outside(ref, buf))
		fault_outside(cpu, ref.addr, false);
}

static bool may_harm_neighbour(struct lwfp_sgx_ref ref)
{
	return !IS_ALIGNED(ref.addr | ref.size, sizeof(u64));
}

void lwfp_sgx_store(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, const void *buf)
{
	bool inside = check(cpu, ref, true);

	if (cpu->err)
		return;
	if (inside) {
		sgx_debug_begin_store(cpu->encl, ref.addr, ref.size, may_harm_neighbour(ref));
		cpu->err = sgx_debug_write(cpu->encl, ref.addr, buf, ref.size);
		sgx_debug_end_store(cpu->encl);
	} else if (store_outside(ref, buf)) {
		fault_outside(cpu, ref.addr, true);
	}
}

/* Replace a value of up to eight bytes with @fn's, which may be asked more than once. */
void lwfp_sgx_update(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, bool atomic,
		     lwfp_sgx_update_fn *fn, void *context)
{
	bool inside = check(cpu, ref, true);
	u64 value = 0;
	int ret;

	if (cpu->err)
		return;
	if (inside) {
		sgx_debug_begin_store(cpu->encl, ref.addr, ref.size,
				      atomic || may_harm_neighbour(ref));
		cpu->err = sgx_debug_read(cpu->encl, ref.addr, &value, ref.size);
		value = fn(context, value);
		if (!cpu->err)
			cpu->err = sgx_debug_write(cpu->encl, ref.addr, &value, ref.size);
		sgx_debug_end_store(cpu->encl);
		return;
	}

	/* Where split locks are detected, one in the kernel is fatal. */
	if (atomic && ref.addr % cache_line_size() + ref.size > cache_line_size()) {
		lwfp_sgx_give_up(cpu);
		return;
	}

	do {
		cond_resched();
		if (load_outside(ref, &value)) {
			ret = -EFAULT;
		} else if (atomic) {
			ret = exchange_outside(ref, value, fn(context, value));
		} else {
			value = fn(context, value);
			ret = store_outside(ref, &value) ? -EFAULT : 1;
		}
	} while (!ret);
	if (ret < 0)
		fault_outside(cpu, ref.addr, true);
}

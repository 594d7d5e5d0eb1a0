// SPDX-License-Identifier: GPL-2.0
/*
 * The memory operands of an enclave's instruction. Debug access ignores page
 * permissions, so they are checked here. Memory outside the enclave's range is
 * the process's own.
 */
#include <linux/mm.h>
#include <asm/trap_pf.h>
#include <asm/trapnr.h>

#include "lwfp_sgx.h"

static bool is_inside(struct lwfp_sgx_cpu *cpu, unsigned long addr)
{
	struct sgx_debug_info info;

	sgx_debug_describe(cpu->encl, &info);
	return addr - info.base < info.size;
}

static void page_fault(struct lwfp_sgx_cpu *cpu, unsigned long addr, bool write, bool present)
{
	if (!__is_canonical_address(addr, __VIRTUAL_MASK_SHIFT + 1))
		lwfp_sgx_fault(cpu, X86_TRAP_GP, 0, 0);
	else
		lwfp_sgx_fault(cpu, X86_TRAP_PF, X86_PF_USER | (write ? X86_PF_WRITE : 0) |
			       (present ? X86_PF_PROT : 0), addr);
}

static void check_page(struct lwfp_sgx_cpu *cpu, unsigned long addr, bool write)
{
	struct vm_area_struct *vma;
	unsigned long allowed = 0;

	/* Outside, the access itself will tell. */
	if (!is_inside(cpu, addr))
		return;

	mmap_read_lock(current->mm);
	vma = vma_lookup(current->mm, addr);
	if (sgx_debug_vma_enclave(vma) == cpu->encl)
		allowed = vma->vm_flags;
	mmap_read_unlock(current->mm);

	allowed &= sgx_debug_page_access(cpu->encl, addr);
	if (!(allowed & (write ? VM_WRITE : VM_READ)))
		page_fault(cpu, addr, write, allowed);
}

/* Returns whether the operand is in the enclave. One that is only half in faults. */
static bool check(struct lwfp_sgx_cpu *cpu, struct lwfp_sgx_ref ref, bool write)
{
	unsigned long last_page = (ref.addr + ref.size - 1) & PAGE_MASK;
	bool inside = is_inside(cpu, ref.addr);

	check_page(cpu, ref.addr, write);
	if (last_page > ref.addr)
		check_page(cpu, last_page, write);
	if (inside != is_inside(cpu, last_page))
		page_fault(cpu, last_page, write, false);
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
		page_fault(cpu, ref.addr, false, false);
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
		page_fault(cpu, ref.addr, true, false);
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
		page_fault(cpu, ref.addr, true, false);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * A debug enclave's memory, through EDBGRD and EDBGWR.
 *
 * sgx_vma_access() does the same for ptrace, but it needs a mapping, reads before
 * every write, and spins under mmap_lock while the EPC is full.
 */
#include <linux/lwfp.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <asm/lwfp.h>

#include "encl.h"
#include "encls.h"

#define WORD	sizeof(u64)

void sgx_debug_init(struct sgx_encl *encl, const struct sgx_secs *secs)
{
	encl->debug.ssa_frame_pages = secs->ssa_frame_size;
	encl->debug.miscselect = secs->miscselect;
	mutex_init(&encl->debug.store_lock);
}

/* The enclave that @vma maps, if any. It lasts while the caller holds mmap_lock. */
struct sgx_encl *sgx_debug_vma_enclave(struct vm_area_struct *vma)
{
	struct sgx_encl *encl = vma && vma->vm_ops == &sgx_vm_ops ? vma->vm_private_data : NULL;

	return encl && test_bit_acquire(SGX_ENCL_CREATED, &encl->flags) ? encl : NULL;
}

bool sgx_debug_get(struct sgx_encl *encl)
{
	return kref_get_unless_zero(&encl->refcount);
}

void sgx_debug_put(struct sgx_encl *encl)
{
	kref_put(&encl->refcount, sgx_encl_release);
}

struct sgx_debug *sgx_debug_state(struct sgx_encl *encl)
{
	return &encl->debug;
}

void sgx_debug_describe(struct sgx_encl *encl, struct sgx_debug_info *info)
{
	*info = (struct sgx_debug_info){
		.base		 = encl->base,
		.size		 = encl->size,
		.ssa_frame_pages = encl->debug.ssa_frame_pages,
		.debug		 = test_bit(SGX_ENCL_DEBUG, &encl->flags),
		.initialized	 = test_bit(SGX_ENCL_INITIALIZED, &encl->flags),
		.reports_faults	 = encl->debug.miscselect & SGX_MISC_EXINFO,
	};
}

/* What the enclave's code may do with a page, as VM_* flags. Nothing, with a TCS. */
unsigned long sgx_debug_page_access(struct sgx_encl *encl, unsigned long addr)
{
	struct sgx_encl_page *page;

	guard(mutex)(&encl->lock);
	page = xa_load(&encl->page_array, PFN_DOWN(addr));
	return page && page->type == SGX_PAGE_TYPE_REG ? page->vm_max_prot_bits : 0;
}

bool sgx_debug_has_page(struct sgx_encl *encl, unsigned long addr)
{
	return xa_load(&encl->page_array, PFN_DOWN(addr));
}

/*
 * Did the last EMODPR take @access from the page? The enclave may have given it
 * back since, with EMODPE, and only the CPU would know.
 */
bool sgx_debug_is_restricted(struct sgx_encl *encl, unsigned long addr, unsigned long access)
{
	struct sgx_encl_page *page;

	guard(mutex)(&encl->lock);
	page = xa_load(&encl->page_array, PFN_DOWN(addr));
	return page && (page->restricted_bits & access);
}

/* The kernel's address for @addr, with encl->lock held to keep it in the EPC. */
static void *lock_resident(struct sgx_encl *encl, unsigned long addr)
{
	struct sgx_encl_page *page;

	for (;;) {
		mutex_lock(&encl->lock);
		page = sgx_encl_load_page(encl, addr);
		if (!IS_ERR(page))
			return sgx_get_epc_virt_addr(page->epc_page) + offset_in_page(addr);
		mutex_unlock(&encl->lock);

		if (PTR_ERR(page) != -EBUSY)
			return ERR_CAST(page);
		if (fatal_signal_pending(current))
			return ERR_PTR(-EINTR);
		/* The page is being evicted, or there is no room to bring it back. */
		sgx_reclaim_direct();
		cond_resched();
	}
}

static int access_word(void *epc, void *buf, size_t len, bool write)
{
	void *aligned = PTR_ALIGN_DOWN(epc, WORD);
	unsigned long word = 0;
	void *part = (void *)&word + (epc - aligned);

	if ((!write || len < WORD) && __edbgrd(aligned, &word))
		return -EFAULT;
	if (!write) {
		memcpy(buf, part, len);
		return 0;
	}
	memcpy(part, buf, len);
	return __edbgwr(aligned, &word) ? -EFAULT : 0;
}

static int access(struct sgx_encl *encl, unsigned long addr, void *buf, size_t len, bool write)
{
	int err = 0;

	if (!test_bit(SGX_ENCL_DEBUG, &encl->flags))
		return -EPERM;

	while (len && !err) {
		void *epc = lock_resident(encl, addr);

		if (IS_ERR(epc))
			return PTR_ERR(epc);
		do {
			size_t part = min(len, WORD - addr % WORD);

			err = access_word(epc, buf, part, write);
			epc += part;
			addr += part;
			buf += part;
			len -= part;
		} while (len && !err && !PAGE_ALIGNED(addr));
		mutex_unlock(&encl->lock);
	}
	return err;
}

/*
 * Returns zero, -EPERM for a production enclave, -EFAULT for a page that is absent
 * or yet to be accepted, or a transient error.
 */
int sgx_debug_read(struct sgx_encl *encl, unsigned long addr, void *buf, size_t len)
{
	return access(encl, addr, buf, len, false);
}

/* Page permissions do not apply. Part of a word is written by rewriting all of it. */
int sgx_debug_write(struct sgx_encl *encl, unsigned long addr, const void *buf, size_t len)
{
	return access(encl, addr, (void *)buf, len, true);
}

static bool maybe_pending(struct sgx_encl *encl, unsigned long addr, bool seen_accepted)
{
	struct sgx_encl_page *page;

	guard(mutex)(&encl->lock);
	page = xa_load(&encl->page_array, PFN_DOWN(addr));
	if (page && seen_accepted)
		page->maybe_pending = false;
	return page && page->maybe_pending;
}

/* Has EAUG added the page, and the enclave not accepted it yet? */
bool sgx_debug_is_pending(struct sgx_encl *encl, unsigned long addr)
{
	u8 byte;
	int err;

	if (!maybe_pending(encl, addr, false))
		return false;
	err = sgx_debug_read(encl, addr, &byte, 1);
	return maybe_pending(encl, addr, !err) && err == -EFAULT;
}

static void set_closed(struct sgx_encl *encl, unsigned long start, unsigned long end)
{
	guard(mutex)(&encl->lock);
	encl->debug.closed_start = start;
	encl->debug.closed_end = end;
}

/**
 * sgx_debug_begin_store() - start a write to memory that other threads may use
 * @encl:	the enclave
 * @addr:	the first byte
 * @len:	how many
 * @exclusive:	also keep the enclave's own code off those pages, whose faults
 *		are retried until sgx_debug_end_store()
 *
 * EDBGWR has no lock prefix and no size but eight bytes, so it takes @exclusive
 * to make an update atomic, or to spare a neighbour in the same word.
 */
void sgx_debug_begin_store(struct sgx_encl *encl, unsigned long addr, size_t len, bool exclusive)
{
	unsigned long start = addr & PAGE_MASK, end = PAGE_ALIGN(addr + len);

	mutex_lock(&encl->debug.store_lock);
	if (!exclusive)
		return;
	set_closed(encl, start, end);
	for (addr = start; addr < end; addr += PAGE_SIZE)
		sgx_zap_enclave_ptes(encl, addr);
}

void sgx_debug_end_store(struct sgx_encl *encl)
{
	if (encl->debug.closed_end)
		set_closed(encl, 0, 0);
	mutex_unlock(&encl->debug.store_lock);
}

bool sgx_debug_is_closed(struct sgx_encl *encl, unsigned long addr)
{
	lockdep_assert_held(&encl->lock);
	return addr >= encl->debug.closed_start && addr < encl->debug.closed_end;
}

static void visit_users(struct sgx_encl *encl, void (*fn)(struct mm_struct *mm))
{
	struct sgx_encl_mm *user;

	guard(srcu)(&encl->srcu);
	list_for_each_entry_srcu(user, &encl->mm_list, list, srcu_read_lock_held(&encl->srcu)) {
		if (!mmget_not_zero(user->mm))
			continue;
		fn(user->mm);
		mmput_async(user->mm);
	}
}

static void interrupt_mm(struct mm_struct *mm)
{
	on_each_cpu_mask(mm_cpumask(mm), arch_lwfp_sync_core, NULL, true);
}

/* Make every thread leave the enclave once, and so see its code and TCS afresh. */
void sgx_debug_interrupt(struct sgx_encl *encl)
{
	/* A CPU that joins a mask after we have read it must see our writes. */
	smp_mb();
	visit_users(encl, interrupt_mm);
}

void sgx_debug_evicting(struct sgx_encl *encl)
{
	visit_users(encl, lwfp_count_eviction);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Read and patch a process's memory. The caller holds mmap_lock.
 *
 * A byte is changed in place, with a compare and exchange, since the program may
 * be writing to the same page. The write breaks copy-on-write first, so no file
 * and no other process sees it. Nothing here grows a stack, reads a device or
 * waits for a userfaultfd.
 */
#include <linux/highmem.h>
#include <linux/hugetlb_inline.h>
#include <linux/mm.h>

#include "text.h"

static struct vm_area_struct *vma_at(struct lwfp_space *space, unsigned long addr)
{
	return vma_lookup(to_lmm(space)->mm, addr);
}

static struct page *page_or_error(long gup_result, struct page *page)
{
	if (gup_result == 1)
		return page;
	return ERR_PTR(gup_result == -ENOMEM || gup_result == -EINTR ? gup_result : -EFAULT);
}

/*
 * Forced, as a debugger's read is: protections and their keys do not apply. It
 * takes no pin, because a pin would unshare a page that fork has shared.
 */
static struct page *get_for_read(struct lwfp_space *space, unsigned long addr)
{
	struct page *page = NULL;
	long ret = -EFAULT;

	/* Without a VMA, get_user_pages() may warn or look at the gate area. */
	if (vma_at(space, addr))
		ret = get_user_pages_remote(to_lmm(space)->mm, addr, 1, FOLL_FORCE, &page, NULL);
	return page_or_error(ret, page);
}

static struct page *pin_for_write(struct lwfp_space *space, unsigned long addr, unsigned int flags)
{
	struct page *page = NULL;
	long ret;

	ret = pin_user_pages_remote(to_lmm(space)->mm, addr, 1, FOLL_WRITE | flags, &page, NULL);
	return page_or_error(ret, page);
}

static bool takes_private_write(const struct vm_area_struct *vma)
{
	return vma_is_cow_mapping(vma) &&
	       !(vma->vm_flags & (VM_MAYSHARE | VM_HUGETLB | VM_IO | VM_PFNMAP));
}

static struct page *pin_code(struct lwfp_space *space, unsigned long addr)
{
	struct vm_area_struct *vma = vma_at(space, addr);

	if (!vma || !takes_private_write(vma))
		return ERR_PTR(vma ? -EROFS : -EFAULT);
	return pin_for_write(space, addr, FOLL_FORCE);
}

static int read_and_put(struct page *page, unsigned long addr, void *buf, size_t len)
{
	if (IS_ERR(page))
		return PTR_ERR(page);
	memcpy_from_page(buf, page, offset_in_page(addr), len);
	put_page(page);
	return 0;
}

int lwfp_text_read(struct lwfp_space *space, unsigned long addr, void *buf, size_t len)
{
	return read_and_put(get_for_read(space, addr), addr, buf, len);
}

/* Read, within one page, what the current thread could. Its protection keys apply. */
int lwfp_text_peek(unsigned long addr, void *buf, size_t len)
{
	struct page *page = NULL;
	long ret = -EFAULT;
	bool resident;

	pagefault_disable();
	resident = !copy_from_user(buf, (void __user *)addr, len);
	pagefault_enable();
	if (resident)
		return 0;

	if (vma_lookup(current->mm, untagged_addr(addr)))
		ret = get_user_pages(addr, 1, 0, &page);
	return read_and_put(page_or_error(ret, page), addr, buf, len);
}

void lwfp_text_sync(struct lwfp_space *space)
{
	/* Pairs with the barrier in switch_mm(), which also serializes a CPU that joins. */
	smp_mb();
	on_each_cpu_mask(mm_cpumask(to_lmm(space)->mm), arch_lwfp_sync_core, NULL, true);
}

static bool swap_byte(struct page *page, unsigned long addr, u8 from, u8 to)
{
	u8 *bytes = kmap_local_page(page);
	bool swapped = try_cmpxchg(bytes + offset_in_page(addr), &from, to);

	kunmap_local(bytes);
	return swapped;
}

int lwfp_text_poke(struct lwfp_space *space, unsigned long addr, u8 from, u8 to)
{
	struct page *page = pin_code(space, addr);
	bool swapped;

	if (IS_ERR(page))
		return PTR_ERR(page);
	swapped = swap_byte(page, addr, from, to);
	unpin_user_pages_dirty_lock(&page, 1, swapped);
	space->needs_sync |= swapped;
	return swapped ? 0 : -ESTALE;
}

static bool restore_if_unchanged(u8 *page, const struct lwfp_leftover *leftover)
{
	unsigned int offset = offset_in_page(leftover->addr);
	const u8 *code = leftover->imprint.code;
	u8 breakpoint = LWFP_BREAKPOINT;

	return offset + LWFP_MAX_INSN <= PAGE_SIZE &&
	       !memcmp(page + offset + 1, code + 1, LWFP_MAX_INSN - 1) &&
	       try_cmpxchg(page + offset, &breakpoint, code[0]);
}

/*
 * Restore the last few of space->leftovers with one lookup of their page. It goes
 * downwards, so that the bytes after each have no breakpoint left, and stops at
 * one whose code has changed. Returns how many it restored.
 */
unsigned int lwfp_text_restore_leftovers(struct lwfp_space *space)
{
	const struct lwfp_leftover *at = space->leftovers->at;
	unsigned int left = space->leftovers->nr;
	unsigned long start = at[left - 1].addr & PAGE_MASK;
	struct page *page = pin_code(space, start);
	u8 *bytes;

	if (IS_ERR(page))
		return 0;
	bytes = kmap_local_page(page);
	while (left && at[left - 1].addr >= start && restore_if_unchanged(bytes, &at[left - 1]))
		left--;
	kunmap_local(bytes);
	unpin_user_pages_dirty_lock(&page, 1, true);
	space->needs_sync = true;
	return space->leftovers->nr - left;
}

static bool is_private_data(const struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_WRITE | VM_MAYSHARE)) == VM_WRITE;
}

int lwfp_text_bump(struct lwfp_space *space, unsigned long addr, int delta)
{
	struct vm_area_struct *vma = vma_at(space, addr);
	struct page *page;
	u16 *counter, old;

	if (!vma || !is_private_data(vma))
		return vma ? -EACCES : -EFAULT;
	page = pin_for_write(space, addr, 0);
	if (IS_ERR(page))
		return PTR_ERR(page);

	counter = kmap_local_page(page) + offset_in_page(addr);
	old = READ_ONCE(*counter);
	while (!try_cmpxchg(counter, &old, clamp_t(int, old + delta, 0, U16_MAX)))
		;
	kunmap_local(counter);
	unpin_user_pages_dirty_lock(&page, 1, true);
	return 0;
}

static bool may_have_uprobes(const struct vm_area_struct *vma)
{
	return IS_ENABLED(CONFIG_UPROBES) && vma->vm_file &&
	       mm_flags_test(MMF_HAS_UPROBES, vma->vm_mm);
}

/* A uprobe's breakpoint is in a private copy of a file's page. */
static bool may_be_uprobe(struct lwfp_space *space, struct vm_area_struct *vma, unsigned long addr)
{
	struct page *page;
	bool private;

	if (!may_have_uprobes(vma))
		return false;
	page = get_for_read(space, addr);
	if (IS_ERR(page))
		return false;
	private = folio_test_anon(page_folio(page));
	put_page(page);
	return private;
}

/*
 * An optimized uprobe is a call with no breakpoint, and never crosses a page. It could
 * not be taken out while one of its bytes was ours. Returns -EBUSY if @addr is in one.
 */
static int avoid_optimized_uprobe(struct lwfp_space *space, struct vm_area_struct *vma,
				  unsigned long addr)
{
	const int size = OPTIMIZED_UPROBE_SIZE;
	int before = min_t(int, size - 1, offset_in_page(addr));
	int len = before + min_t(int, size, PAGE_SIZE - offset_in_page(addr));
	u8 code[2 * OPTIMIZED_UPROBE_SIZE - 1];
	int err;

	if (!may_have_uprobes(vma))
		return 0;
	err = lwfp_text_read(space, addr - before, code, len);
	for (int i = 0; !err && i + size <= len; i++) {
		if (arch_uprobe_is_optimized(vma->vm_mm, code + i, addr - before + i))
			err = -EBUSY;
	}
	return err;
}

int lwfp_text_admit(struct lwfp_space *space, unsigned long addr, size_t len, bool marker)
{
	struct vm_area_struct *first = vma_at(space, addr), *last = vma_at(space, addr + len - 1);

	if (!first || !last)
		return -EFAULT;
	if (!(first->vm_flags & last->vm_flags & VM_EXEC))
		return -ENOEXEC;
	if (marker)
		return may_be_uprobe(space, first, addr) ? -EBUSY : 0;
	return takes_private_write(first) ? avoid_optimized_uprobe(space, first, addr) : -EROFS;
}

int lwfp_text_admit_semaphore(struct lwfp_space *space, unsigned long addr, unsigned long site)
{
	struct vm_area_struct *data = vma_at(space, addr), *code = vma_at(space, site);

	if (data && is_private_data(data))
		return 0;
	/* A loader maps a file's code before it makes the file's data writable. */
	return code && code->vm_file && data && data->vm_file == code->vm_file ? -EAGAIN : -ENXIO;
}

/*
 * Programs copy code to anonymous memory, a memfd or huge pages. A breakpoint in
 * an ordinary file's mapping is the file's own, a debugger's or a uprobe.
 */
bool lwfp_text_may_hold_copy(struct lwfp_space *space, unsigned long addr)
{
	struct vm_area_struct *vma = vma_at(space, addr);

	if (!vma || !(vma->vm_flags & VM_EXEC))
		return false;
	/* Uprobes leave these alone. */
	if (vma_is_anonymous(vma) || is_vm_hugetlb_page(vma))
		return true;
	return vma_is_shmem(vma) && ((vma->vm_flags & VM_MAYSHARE) || !may_have_uprobes(vma));
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Slots, in which displaced instructions run out of line. Each probe whose
 * instruction is not emulated has its own. All threads share it, and it does not
 * change while any of them can be in it.
 *
 * A thread enters a slot only by a return from the kernel, and signal handling
 * moves it out first, so no signal frame ever points at one. A thread that is in
 * a slot therefore has that slot in its pt_regs, whether or not it is running.
 * That is how we know when a retired slot can be used again.
 */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/security.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "slot.h"
#include "table.h"
#include "text.h"

#define AREA_SIZE	SZ_256K
#define AREA_PAGES	(AREA_SIZE / PAGE_SIZE)
#define SLOT_SIZE	sizeof(struct lwfp_slot)
#define AREA_SLOTS	(AREA_SIZE / SLOT_SIZE)
#define PAGE_SLOTS	(PAGE_SIZE / SLOT_SIZE)
#define MAX_AREAS	1024

/* One "[lwfp]" mapping. Freed a grace period after it is unmapped. */
struct lwfp_area {
	struct list_head in_mm;
	unsigned long start;
	unsigned int nr_used, nr_retired;
	struct page *pages[AREA_PAGES];		/* allocated when first used */
	DECLARE_BITMAP(used, AREA_SLOTS);
	DECLARE_BITMAP(retired, AREA_SLOTS);	/* used, but by no probe */
	struct rcu_head rcu;
};

static bool area_has(const struct lwfp_area *area, unsigned long addr)
{
	return addr - area->start < AREA_SIZE;
}

static unsigned int slot_index(const struct lwfp_area *area, unsigned long addr)
{
	return (addr - area->start) / SLOT_SIZE;
}

static struct lwfp_area *area_at(struct lwfp_mm *lmm, unsigned long addr)
{
	struct lwfp_area *area;

	list_for_each_entry_rcu(area, &lmm->areas, in_mm, lockdep_is_held(&lmm->space.lock)) {
		if (area_has(area, addr))
			return area;
	}
	return NULL;
}

static struct page *page_at(struct lwfp_mm *lmm, unsigned long addr)
{
	struct lwfp_area *area = area_at(lmm, addr);

	return area ? READ_ONCE(area->pages[slot_index(area, addr) / PAGE_SLOTS]) : NULL;
}

/* The slot that holds @ip, if any. The caller is an RCU reader. */
const struct lwfp_slot *lwfp_slot_at(struct lwfp_mm *lmm, unsigned long ip)
{
	struct page *page = page_at(lmm, ip);

	return page ? page_address(page) + ALIGN_DOWN(offset_in_page(ip), SLOT_SIZE) : NULL;
}

static void keep_if_inside(struct lwfp_area *area, struct task_struct *task, unsigned long *spare)
{
	unsigned long ip;

	if (!try_get_task_stack(task))
		return;
	/* A running thread may write it, but can no longer enter a retired slot. */
	ip = data_race(instruction_pointer(task_pt_regs(task)));
	if (area_has(area, ip))
		__clear_bit(slot_index(area, ip), spare);
	put_task_stack(task);
}

static void reclaim_retired(struct lwfp_mm *lmm, struct lwfp_area *area)
{
	unsigned long *spare = kmemdup(area->retired, sizeof(area->retired), GFP_KERNEL);
	struct task_struct *process, *thread;
	unsigned int nr;

	if (!spare)
		return;
	/* After this, no hit is about to send its thread to a retired slot. */
	lwfp_text_sync(&lmm->space);

	rcu_read_lock();
	for_each_process(process) {
		for_each_thread(process, thread) {
			struct mm_struct *mm = READ_ONCE(thread->mm);

			if (mm == lmm->mm)
				keep_if_inside(area, thread, spare);
			else if (mm)
				break;
		}
	}
	rcu_read_unlock();

	nr = bitmap_weight(spare, AREA_SLOTS);
	area->nr_used -= nr;
	area->nr_retired -= nr;
	bitmap_andnot(area->used, area->used, spare, AREA_SLOTS);
	bitmap_andnot(area->retired, area->retired, spare, AREA_SLOTS);
	kfree(spare);
}

/* Returns the index of a free slot, or -EAGAIN if the area is full. */
static int take_slot(struct lwfp_mm *lmm, struct lwfp_area *area)
{
	unsigned int index;
	struct page *page;

	/* Reclaiming looks at every thread, so do it only in place of a new page. */
	if (area->nr_retired >= PAGE_SLOTS && IS_ALIGNED(area->nr_used, PAGE_SLOTS))
		reclaim_retired(lmm, area);
	if (area->nr_used == AREA_SLOTS)
		return -EAGAIN;

	index = find_first_zero_bit(area->used, AREA_SLOTS);
	if (!area->pages[index / PAGE_SLOTS]) {
		page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
		if (!page)
			return -ENOMEM;
		/* Whoever finds the page in page_at() must find it zeroed. */
		smp_store_release(&area->pages[index / PAGE_SLOTS], page);
	}
	__set_bit(index, area->used);
	area->nr_used++;
	return index;
}

static void slot_reach(const struct lwfp_insn *insn, unsigned long addr,
		       unsigned long *low, unsigned long *high)
{
	*low = max_t(unsigned long, mmap_min_addr, SZ_64K);
	*high = addr < DEFAULT_MAP_WINDOW ? DEFAULT_MAP_WINDOW : TASK_SIZE_MAX;
	arch_lwfp_slot_reach(insn, addr, low, high);
}

/* Give @probe a slot. -EAGAIN if no area within its reach has room. */
int lwfp_slot_assign(struct lwfp_mm *lmm, struct lwfp_probe *probe)
{
	unsigned long low, high, slot_addr;
	struct lwfp_area *area;
	struct lwfp_slot *slots;
	int index;

	lockdep_assert_held(&lmm->space.lock);

	if (probe->slot)
		return 0;
	slot_reach(&probe->insn, probe->addr, &low, &high);
	list_for_each_entry(area, &lmm->areas, in_mm) {
		if (area->start < low || area->start + AREA_SIZE > high)
			continue;
		index = take_slot(lmm, area);
		if (index == -EAGAIN)
			continue;
		if (index < 0)
			return index;

		slots = page_address(area->pages[index / PAGE_SLOTS]);
		slot_addr = area->start + index * SLOT_SIZE;
		arch_lwfp_fill_slot(&slots[index % PAGE_SLOTS], slot_addr, &probe->insn,
				    probe->addr);
		/* A hit that reads the address must find the slot filled. */
		smp_store_release(&probe->slot, slot_addr);
		return 0;
	}
	lmm->space.grow_for = probe->insn;
	return -EAGAIN;
}

void lwfp_slot_retire(struct lwfp_mm *lmm, struct lwfp_probe *probe)
{
	struct lwfp_area *area = probe->slot ? area_at(lmm, probe->slot) : NULL;

	/*
	 * A call runs in a slot only so that it can fault. Should it succeed, it
	 * will return there at a time that we cannot know, so the slot stays used.
	 */
	if (area && !arch_lwfp_is_call(&probe->insn)) {
		__set_bit(slot_index(area, probe->slot), area->retired);
		area->nr_retired++;
	}
	WRITE_ONCE(probe->slot, 0);
}

static vm_fault_t area_fault(const struct vm_special_mapping *sm, struct vm_area_struct *vma,
			     struct vm_fault *vmf)
{
	guard(rcu)();
	vmf->page = page_at(vma->vm_mm->lwfp, vmf->address);
	if (!vmf->page)
		return VM_FAULT_SIGBUS;
	get_page(vmf->page);
	return 0;
}

static int area_mremap(const struct vm_special_mapping *sm, struct vm_area_struct *vma)
{
	return -EINVAL;
}

static const struct vm_special_mapping area_mapping = {
	.name	= "[lwfp]",
	.fault	= area_fault,
	.mremap	= area_mremap,
};

bool lwfp_is_slot_area(const struct vm_area_struct *vma)
{
	return vma_is_special_mapping(vma, &area_mapping);
}

/* The highest free place for an area in [@low, @high), or zero. */
static unsigned long highest_gap(struct mm_struct *mm, unsigned long low, unsigned long high)
{
	struct vm_area_struct *vma;

	for (high &= PAGE_MASK; high >= low + AREA_SIZE; high = vm_start_gap(vma)) {
		vma = find_vma(mm, high - AREA_SIZE);
		if (!vma || vm_start_gap(vma) >= high)
			return high - AREA_SIZE;
	}
	return 0;
}

/*
 * Well below the code is where the program is least likely to want the space:
 * its own mappings will not come that far for a while, and its heap grows up.
 */
static unsigned long place_area(struct mm_struct *mm, const struct lwfp_insn *insn,
				unsigned long addr)
{
	unsigned long low, high;

	slot_reach(insn, addr, &low, &high);
	return highest_gap(mm, low, min(high, addr - min_t(unsigned long, addr, SZ_1G))) ?:
	       highest_gap(mm, low, min(high, addr)) ?:
	       highest_gap(mm, low, high);
}

/* Map an area that has slots within reach of @insn. The caller is a user of the mm. */
int lwfp_slot_map_area(struct lwfp_mm *lmm, const struct lwfp_insn *insn, unsigned long addr)
{
	const vm_flags_t flags = VM_READ | VM_EXEC | VM_MAYREAD | VM_MAYEXEC | VM_DONTCOPY | VM_IO;
	struct lwfp_area *area = kzalloc_obj(*area, GFP_KERNEL_ACCOUNT);
	struct mm_struct *mm = lmm->mm;
	int err = -ERANGE;

	if (!area)
		return -ENOMEM;
	if (mmap_write_lock_killable(mm)) {
		kfree(area);
		return -EINTR;
	}

	area->start = place_area(mm, insn, addr);
	if (area->start && lmm->nr_areas < MAX_AREAS && mm->map_count < get_sysctl_max_map_count())
		err = PTR_ERR_OR_ZERO(_install_special_mapping(mm, area->start, AREA_SIZE, flags,
							       &area_mapping));
	if (err) {
		kfree(area);
	} else {
		list_add_rcu(&area->in_mm, &lmm->areas);
		lmm->nr_areas++;
	}
	mmap_write_unlock(mm);
	return err;
}

static void area_free(struct rcu_head *rcu)
{
	struct lwfp_area *area = container_of(rcu, struct lwfp_area, rcu);

	for (int i = 0; i < AREA_PAGES && area->pages[i]; i++)
		put_page(area->pages[i]);
	kfree(area);
}

/* A probe whose area the program has unmapped gets a new slot at its next hit. */
void lwfp_slots_unmapped(struct lwfp_mm *lmm, unsigned long start, unsigned long end)
{
	struct lwfp_area *area, *next;
	struct lwfp_probe *probe;

	lockdep_assert_held(&lmm->space.lock);

	list_for_each_entry_safe(area, next, &lmm->areas, in_mm) {
		if (area->start < start || area->start >= end)
			continue;
		lwfp_for_each_probe(probe, &lmm->space, 0, ULONG_MAX) {
			if (area_has(area, probe->slot))
				WRITE_ONCE(probe->slot, 0);
			cond_resched();
		}
		list_del_rcu(&area->in_mm);
		lmm->nr_areas--;
		call_rcu(&area->rcu, area_free);
	}
}

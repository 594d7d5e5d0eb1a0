// SPDX-License-Identifier: GPL-2.0
/* A process's own memory as a space, and what becomes of its probes as it changes. */
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "lwfp_internal.h"

static struct lwfp_mm *to_lmm(struct lwfp_space *space)
{
	return container_of(space, struct lwfp_mm, space);
}

static bool mm_enter(struct lwfp_space *space)
{
	struct mm_struct *mm = to_lmm(space)->mm;

	if (!mmget_not_zero(mm))
		return false;
	mmap_read_lock(mm);
	return true;
}

static void mm_leave(struct lwfp_space *space)
{
	struct mm_struct *mm = to_lmm(space)->mm;

	mmap_read_unlock(mm);
	mmput(mm);
}

/* Never grows a stack, reads a device or waits for a userfaultfd. */
static struct page *pin(struct mm_struct *mm, unsigned long addr, unsigned int flags)
{
	struct page *page;
	long ret;

	/* A wild pointer is no reason for get_user_pages() to warn, or to look at the gate. */
	if (!vma_lookup(mm, untagged_addr_remote(mm, addr)))
		return ERR_PTR(-EFAULT);
	ret = pin_user_pages_remote(mm, addr, 1, flags, &page, NULL);
	if (ret == 1)
		return page;
	return ERR_PTR(ret == -ENOMEM || ret == -EINTR ? ret : -EFAULT);
}

/* Forced, as a debugger's access is: protections and their keys do not apply. */
static struct page *pin_code(struct lwfp_space *space, unsigned long addr, unsigned int flags)
{
	return pin(to_lmm(space)->mm, addr, flags | FOLL_FORCE);
}

static int read_pinned(struct page *page, unsigned long addr, void *buf, size_t len)
{
	if (IS_ERR(page))
		return PTR_ERR(page);
	memcpy_from_page(buf, page, offset_in_page(addr), len);
	unpin_user_page(page);
	return 0;
}

static int mm_read(struct lwfp_space *space, unsigned long addr, void *buf, size_t len)
{
	return read_pinned(pin_code(space, addr, 0), addr, buf, len);
}

/* Read, within one page, what the process could. The caller holds mmap_lock. */
int lwfp_peek(struct mm_struct *mm, unsigned long addr, void *buf, size_t len)
{
	return read_pinned(pin(mm, addr, 0), addr, buf, len);
}

/* In place and atomically, since the program may be writing to the same page. */
static bool swap_byte(const struct lwfp_poke *poke, u8 from)
{
	u8 *bytes = kmap_local_page(poke->page);
	bool swapped = try_cmpxchg(bytes + poke->offset, &from, poke->byte);

	kunmap_local(bytes);
	return swapped;
}

static void do_nothing(void *unused)
{
}

static void interrupt_cpus(struct mm_struct *mm)
{
	/* Pairs with the barrier in switch_mm(), for a CPU that is about to run it. */
	smp_mb();
	on_each_cpu_mask(mm_cpumask(mm), do_nothing, NULL, true);
}

static void mm_sync(struct lwfp_space *space)
{
	struct lwfp_mm *lmm = to_lmm(space);

	interrupt_cpus(lmm->mm);
	if (!lmm->nr_pokes)
		return;

	/*
	 * A CPU that QEMU 7.2 emulates, if it was translating a byte as we wrote
	 * it, keeps the old translation until that byte is next written.
	 */
	while (lmm->nr_pokes) {
		struct lwfp_poke *poke = &lmm->pokes[--lmm->nr_pokes];

		swap_byte(poke, poke->byte);
		unpin_user_pages_dirty_lock(&poke->page, 1, true);
	}
	interrupt_cpus(lmm->mm);
}

static int mm_poke(struct lwfp_space *space, unsigned long addr, u8 from, u8 to)
{
	struct lwfp_poke poke = { pin_code(space, addr, FOLL_WRITE), offset_in_page(addr), to };
	struct lwfp_mm *lmm = to_lmm(space);

	if (IS_ERR(poke.page))
		return PTR_ERR(poke.page);
	if (!swap_byte(&poke, from)) {
		unpin_user_page(poke.page);
		return -ESTALE;
	}
	if (lmm->nr_pokes == ARRAY_SIZE(lmm->pokes))
		mm_sync(space);
	lmm->pokes[lmm->nr_pokes++] = poke;
	space->needs_sync = true;
	return 0;
}

static int mm_bump(struct lwfp_space *space, unsigned long addr, int delta)
{
	struct page *page = pin_code(space, addr, FOLL_WRITE);
	u16 *counter, old;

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

/* A uprobe's breakpoint is in a private copy of a file's page. */
static bool may_be_uprobe(struct lwfp_space *space, struct vm_area_struct *vma, unsigned long addr)
{
	struct page *page;
	bool copied;

	if (!vma->vm_file || !test_bit(MMF_HAS_UPROBES, &vma->vm_mm->flags))
		return false;
	page = pin_code(space, addr, 0);
	if (IS_ERR(page))
		return false;
	copied = folio_test_anon(page_folio(page));
	unpin_user_page(page);
	return copied;
}

static int mm_admit(struct lwfp_space *space, unsigned long addr, size_t len, bool marker)
{
	struct vm_area_struct *first = vma_lookup(to_lmm(space)->mm, addr);
	struct vm_area_struct *last = vma_lookup(to_lmm(space)->mm, addr + len - 1);

	if (!first || !last)
		return -EFAULT;
	if (!(first->vm_flags & last->vm_flags & VM_EXEC))
		return -ENOEXEC;
	if (marker)
		return may_be_uprobe(space, first, addr) ? -EBUSY : 0;
	if (!is_cow_mapping(first->vm_flags) ||
	    (first->vm_flags & (VM_MAYSHARE | VM_HUGETLB | VM_IO | VM_PFNMAP)))
		return -EROFS;
	return 0;
}

static int mm_admit_semaphore(struct lwfp_space *space, unsigned long addr, unsigned long site)
{
	struct vm_area_struct *data = vma_lookup(to_lmm(space)->mm, addr);
	struct vm_area_struct *code = vma_lookup(to_lmm(space)->mm, site);

	if (data && (data->vm_flags & (VM_WRITE | VM_MAYSHARE)) == VM_WRITE)
		return 0;
	/* A loader maps a file's code first. */
	return code && code->vm_file && data && data->vm_file == code->vm_file ? -EAGAIN : -ENXIO;
}

static int mm_equip(struct lwfp_space *space, struct lwfp_probe *probe)
{
	return arch_lwfp_is_emulated(&probe->insn) ? 0 : lwfp_copy_make(to_lmm(space), probe);
}

static int mm_grow(struct lwfp_space *space, const struct lwfp_insn *insn, unsigned long addr)
{
	return lwfp_copy_map_area(to_lmm(space), insn, addr);
}

static void mm_strip(struct lwfp_space *space, struct lwfp_probe *probe)
{
	lwfp_copy_retire(to_lmm(space), probe);
}

static void mm_free(struct lwfp_space *space)
{
	mmdrop(to_lmm(space)->mm);
	kfree(to_lmm(space));
}

static const struct lwfp_space_ops lwfp_mm_ops = {
	.enter	= mm_enter,
	.leave	= mm_leave,
	.read	= mm_read,
	.poke	= mm_poke,
	.sync	= mm_sync,
	.admit	= mm_admit,
	.admit_semaphore = mm_admit_semaphore,
	.bump	= mm_bump,
	.equip	= mm_equip,
	.grow	= mm_grow,
	.strip	= mm_strip,
	.free	= mm_free,
	.can_hold = true,
};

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

/*
 * May @tracer, who had access before this exec, keep it? ptrace would have taken
 * the privileges away from the program; we take the program away from the tracer.
 * Being dumpable is not enough, with fs.suid_dumpable or a security module.
 */
bool lwfp_may_follow_exec(const struct cred *tracer, bool secure)
{
	const struct cred *cred = current_cred();

	if (get_dumpable(current->mm) != SUID_DUMP_USER)
		return false;
	if (!security_capable(tracer, current->mm->user_ns, CAP_SYS_PTRACE, CAP_OPT_NOAUDIT))
		return true;
	return !secure && uid_eq(tracer->uid, cred->uid) && gid_eq(tracer->gid, cred->gid) &&
	       tracer->user_ns == cred->user_ns &&
	       cap_issubset(cred->cap_permitted, tracer->cap_permitted);
}

/* Lasts as long as the caller's use of @mm. NULL if memory is short. */
struct lwfp_mm *lwfp_mm_get(struct mm_struct *mm)
{
	struct lwfp_mm *lmm = READ_ONCE(mm->lwfp), *other = NULL;

	if (lmm)
		return lmm;

	lmm = kzalloc(sizeof(*lmm), GFP_KERNEL_ACCOUNT);
	if (!lmm || lwfp_space_init(&lmm->space, &lwfp_mm_ops)) {
		kfree(lmm);
		return NULL;
	}
	mmgrab(mm);
	lmm->mm = mm;
	INIT_LIST_HEAD(&lmm->areas);
	xa_init(&lmm->watches);

	if (try_cmpxchg(&mm->lwfp, &other, lmm))
		return lmm;
	lwfp_space_put(&lmm->space);
	return other;
}

static void forget_range(struct lwfp_mm *lmm, unsigned long start, unsigned long end,
			 enum lwfp_fate fate)
{
	lwfp_space_lock(&lmm->space, atomic_read(&lmm->mm->mm_users));
	lwfp_space_clear(&lmm->space, start, end, fate);
	lwfp_copy_unmapped(lmm, start, end);
	lwfp_space_unlock(&lmm->space);
}

void __lwfp_munmap(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	mmap_assert_write_locked(mm);
	forget_range(mm->lwfp, start, end, LWFP_UNMAPPED);
}

void __lwfp_exit_mmap(struct mm_struct *mm)
{
	struct lwfp_mm *lmm = mm->lwfp;

	forget_range(lmm, 0, ULONG_MAX, LWFP_REMOVED);
	lwfp_watch_drop_all(lmm);
	mm->lwfp = NULL;
	lwfp_space_put(&lmm->space);
}

void __lwfp_mmap(struct vm_area_struct *vma)
{
	if (vma->vm_mm != current->mm || lwfp_copy_is_area(vma))
		return;
	if (vma->vm_flags & VM_EXEC)
		lwfp_note_code(vma->vm_start, vma->vm_end);
	if ((vma->vm_flags & VM_WRITE) && READ_ONCE(vma->vm_mm->lwfp->space.nr_waiting))
		lwfp_note_data();
}

void __lwfp_mremap(struct vm_area_struct *vma, unsigned long from,
		   unsigned long to, unsigned long len)
{
	struct lwfp_space *space = &vma->vm_mm->lwfp->space;
	struct lwfp_probe *probe;

	mmap_assert_write_locked(vma->vm_mm);

	lwfp_space_lock(space, true);
	lwfp_semaphores_moved(space, from, to, len);
	lwfp_for_each_probe(probe, space, from, from + len) {
		if (lwfp_probe_move(space, probe, probe->addr - from + to))
			lwfp_probe_lift(space, probe, LWFP_FAILED);
		cond_resched();
	}
	lwfp_space_unlock(space);
	__lwfp_mmap(vma);
}

static int dup_probe(struct lwfp_space *space, struct lwfp_probe *old)
{
	struct lwfp_probe *probe = lwfp_probe_create(space, old->addr, &old->insn, old->marker);
	struct lwfp_claim *claim;

	if (!probe)
		return -ENOMEM;
	hlist_for_each_entry(claim, &old->claims, in_probe) {
		struct lwfp_site site = lwfp_claim_site(claim);

		if (claim->set->follows_fork &&
		    IS_ERR(lwfp_claim_add(space, probe, claim->set, &site)))
			atomic_long_inc(&claim->set->fates[LWFP_FAILED]);
	}
	lwfp_probe_publish(probe);
	return 0;
}

/* Has a new child got its parent's memory at @addr? */
bool lwfp_was_copied(struct mm_struct *child, unsigned long addr)
{
	struct vm_area_struct *vma = vma_lookup(child, addr);

	return vma && !(vma->vm_flags & VM_WIPEONFORK);
}

/*
 * The child's pages have every breakpoint, so it gets every probe. Those that no
 * set follows are taken out by __lwfp_fork(), once the mm is complete.
 */
int __lwfp_dup_mmap(struct mm_struct *oldmm, struct mm_struct *mm)
{
	struct lwfp_probe *probe;
	int err;

	mmap_assert_write_locked(oldmm);
	mmap_assert_write_locked(mm);

	lwfp_watch_inherit(oldmm->lwfp, mm, false);
	/* With no probe left, the child may still have to be moved out of a copy. */
	if (RB_EMPTY_ROOT(&oldmm->lwfp->space.probes) && !oldmm->lwfp->nr_areas)
		return 0;
	if (!lwfp_mm_get(mm))
		return -ENOMEM;

	lwfp_space_lock(&mm->lwfp->space, false);
	err = lwfp_semaphores_dup(&oldmm->lwfp->space, mm->lwfp);
	lwfp_for_each_probe(probe, &oldmm->lwfp->space, 0, ULONG_MAX) {
		if (!err && lwfp_was_copied(mm, probe->addr))
			err = dup_probe(&mm->lwfp->space, probe);
		cond_resched();
	}
	lwfp_space_unlock(&mm->lwfp->space);
	return err;
}

void __lwfp_exec_mmap(struct mm_struct *oldmm, struct mm_struct *mm)
{
	lwfp_watch_inherit(oldmm->lwfp, mm, true);
}

static bool has_site(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_probe *probe = lwfp_probe_at(space, addr);

	return probe && lwfp_probe_check(space, probe, false) != -ESTALE;
}

bool __lwfp_has_site(struct mm_struct *mm, unsigned long addr)
{
	struct lwfp_space *space = &mm->lwfp->space;
	bool found;

	mmap_assert_locked(mm);

	lwfp_space_lock(space, true);
	found = has_site(space, addr);
	lwfp_space_unlock(space);
	return found;
}

/* Did our breakpoint come after a trap on another's, and perhaps go again? */
bool __lwfp_came_after_trap(struct mm_struct *mm, unsigned long addr)
{
	struct lwfp_space *space = &mm->lwfp->space;
	bool came;
	u8 byte;

	mmap_assert_locked(mm);

	lwfp_space_lock(space, true);
	came = has_site(space, addr) ||
	       (!mm_read(space, addr, &byte, 1) && byte != LWFP_BREAKPOINT);
	lwfp_space_unlock(space);
	return came;
}

static bool write_clashes(struct lwfp_space *space, unsigned long addr, const u8 *buf, int len,
			  bool forced)
{
	bool taken = has_site(space, addr);
	u8 now[sizeof(long)];

	if (mm_admit(space, addr, 1, false) && !taken)
		return false;
	if (lwfp_read_raw(space, addr, now, len) != len || memcmp(now + 1, buf + 1, len - 1))
		return false;
	/* Plant it now, or a site could come between this and the debugger's write. */
	if (!taken && forced)
		mm_poke(space, addr, now[0], LWFP_BREAKPOINT);
	return taken;
}

/*
 * A debugger would take our breakpoint for the program's byte, and put it "back"
 * after we had gone. Its write is a byte or a word that starts at the site and
 * changes nothing else; a write that only passes over the site must go through.
 */
bool __lwfp_write_clashes(struct mm_struct *mm, unsigned long addr, const void *buf, int len,
			  unsigned int gup_flags)
{
	struct lwfp_space *space = &mm->lwfp->space;
	bool clashes;

	if (len < 1 || len > sizeof(long) || *(const u8 *)buf != LWFP_BREAKPOINT)
		return false;
	if (lwfp_enclave_has_site(mm, addr, buf, len))
		return true;

	lwfp_space_lock(space, true);
	clashes = write_clashes(space, addr, buf, len, gup_flags & FOLL_FORCE);
	lwfp_space_unlock(space);
	return clashes;
}

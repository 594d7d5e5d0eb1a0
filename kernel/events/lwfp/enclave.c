// SPDX-License-Identifier: GPL-2.0
/*
 * An SGX debug enclave as a space. An enclave is shared by every process that maps
 * it, so its probes belong to the enclave and not to an mm. Its memory is reached
 * through the debug instructions, by drivers/sgx/debug.c.
 */
#include <linux/mm.h>
#include <linux/slab.h>
#include <asm/lwfp_sgx.h>

#include "enclave.h"
#include "space.h"
#include "table.h"

#define MAX_RETRY_DELAY	(10 * HZ)

static atomic_t lwfp_nr_enclaves;

bool lwfp_any_enclave_space(void)
{
	return atomic_read(&lwfp_nr_enclaves);
}

static bool enclave_enter(struct lwfp_space *space)
{
	struct lwfp_enclave *enclave = to_enclave(space);

	guard(spinlock_irqsave)(&enclave->encl_lock);
	return enclave->encl && sgx_debug_get(enclave->encl);
}

static void enclave_leave(struct lwfp_space *space)
{
	sgx_debug_put(to_enclave(space)->encl);
}

static int enclave_read(struct lwfp_space *space, unsigned long addr, void *buf, size_t len)
{
	return sgx_debug_read(to_enclave(space)->encl, addr, buf, len);
}

static int enclave_poke(struct lwfp_space *space, unsigned long addr, u8 from, u8 to)
{
	struct sgx_encl *encl = to_enclave(space)->encl;
	u8 now;
	int err;

	sgx_debug_begin_store(encl, addr, 1, sgx_debug_page_access(encl, addr) & VM_WRITE);
	err = sgx_debug_read(encl, addr, &now, 1);
	if (!err)
		err = now == from ? sgx_debug_write(encl, addr, &to, 1) : -ESTALE;
	sgx_debug_end_store(encl);
	return err;
}

static int enclave_bump(struct lwfp_space *space, unsigned long addr, int delta)
{
	struct sgx_encl *encl = to_enclave(space)->encl;
	u16 counter = 0;
	int err;

	sgx_debug_begin_store(encl, addr, sizeof(counter), true);
	err = sgx_debug_read(encl, addr, &counter, sizeof(counter));
	counter = clamp_t(int, counter + delta, 0, U16_MAX);
	if (!err)
		err = sgx_debug_write(encl, addr, &counter, sizeof(counter));
	sgx_debug_end_store(encl);
	return err;
}

static void enclave_sync(struct lwfp_space *space)
{
	if (space->entered)
		sgx_debug_interrupt(to_enclave(space)->encl);
}

static int enclave_admit(struct lwfp_space *space, unsigned long addr, size_t len, bool marker)
{
	struct sgx_encl *encl = to_enclave(space)->encl;
	unsigned long first = sgx_debug_page_access(encl, addr);
	unsigned long last = sgx_debug_page_access(encl, addr + len - 1);
	struct sgx_debug_info info;

	sgx_debug_describe(encl, &info);
	if (!info.debug)
		return -EPERM;
	if (!first || !last)
		return -EFAULT;
	return first & last & VM_EXEC ? 0 : -ENOEXEC;
}

static int enclave_admit_semaphore(struct lwfp_space *space, unsigned long addr,
				   unsigned long site)
{
	return sgx_debug_page_access(to_enclave(space)->encl, addr) & VM_WRITE ? 0 : -ENXIO;
}

static int opt_in(struct lwfp_enclave *enclave)
{
	int ret;

	if (enclave->opted_in)
		return 0;
	enclave->opted_in = true;
	ret = sgx_debug_opt_in(enclave->encl);
	if (ret > 0)
		lwfp_enclave_await_thread(enclave);
	return min(ret, 0);
}

static void opt_out_if_unused(struct lwfp_enclave *enclave)
{
	if (enclave->space.entered && enclave->opted_in && !enclave->nr_keepers &&
	    RB_EMPTY_ROOT(&enclave->space.probes)) {
		enclave->opted_in = false;
		sgx_debug_opt_out(enclave->encl);
	}
}

/* Undo it with lwfp_enclave_drop_opt_in(), even if it fails. */
int lwfp_enclave_keep_opt_in(struct lwfp_space *space)
{
	int err = lwfp_space_enter(space) ? opt_in(to_enclave(space)) : -ENOENT;

	to_enclave(space)->nr_keepers++;
	lwfp_space_leave(space);
	return err;
}

void lwfp_enclave_drop_opt_in(struct lwfp_space *space)
{
	lwfp_space_enter(space);
	to_enclave(space)->nr_keepers--;
	opt_out_if_unused(to_enclave(space));
	lwfp_space_leave(space);
}

/* A new TCS cannot be written until the enclave accepts it, and nothing says when that is. */
static void opt_in_new_threads(struct work_struct *work)
{
	struct lwfp_enclave *enclave =
		container_of(to_delayed_work(work), struct lwfp_enclave, opt_in_new_threads);
	unsigned long delay = READ_ONCE(enclave->retry_delay);

	if (lwfp_space_enter(&enclave->space) && enclave->opted_in &&
	    sgx_debug_opt_in(enclave->encl) && delay < MAX_RETRY_DELAY) {
		WRITE_ONCE(enclave->retry_delay, 2 * delay);
		queue_delayed_work(lwfp_wq, &enclave->opt_in_new_threads, delay);
	}
	lwfp_space_leave(&enclave->space);
}

void lwfp_enclave_await_thread(struct lwfp_enclave *enclave)
{
	WRITE_ONCE(enclave->retry_delay, 1);
	mod_delayed_work(lwfp_wq, &enclave->opt_in_new_threads, 1);
}

static int enclave_prepare(struct lwfp_space *space, struct lwfp_probe *probe)
{
	return lwfp_sgx_can_emulate(&probe->insn) ? opt_in(to_enclave(space)) : -EOPNOTSUPP;
}

static void enclave_unprepare(struct lwfp_space *space, struct lwfp_probe *probe)
{
	opt_out_if_unused(to_enclave(space));
}

static void enclave_free(struct lwfp_space *space)
{
	atomic_dec(&lwfp_nr_enclaves);
	kfree(to_enclave(space));
}

static const struct lwfp_space_ops lwfp_enclave_ops = {
	.enter			= enclave_enter,
	.leave			= enclave_leave,
	.read			= enclave_read,
	.poke			= enclave_poke,
	.sync			= enclave_sync,
	.admit			= enclave_admit,
	.admit_semaphore	= enclave_admit_semaphore,
	.bump			= enclave_bump,
	.prepare		= enclave_prepare,
	.unprepare		= enclave_unprepare,
	.free			= enclave_free,
};

static void forget_enclave(struct work_struct *work)
{
	struct lwfp_space *space = &container_of(work, struct lwfp_enclave, release)->space;

	disable_delayed_work_sync(&to_enclave(space)->opt_in_new_threads);
	lwfp_space_enter(space);
	lwfp_space_clear(space, 0, ULONG_MAX, LWFP_UNMAPPED);
	lwfp_space_leave(space);
	lwfp_space_put(space);
}

/* The driver may drop its last reference from an SRCU callback, so do not sleep. */
void lwfp_enclave_release(struct lwfp_enclave *enclave)
{
	scoped_guard(spinlock_irqsave, &enclave->encl_lock)
		enclave->encl = NULL;
	queue_work(lwfp_wq, &enclave->release);
}

/* NULL if it has none. The space lasts while the caller has @encl. */
struct lwfp_space *lwfp_enclave_space(struct sgx_encl *encl)
{
	struct lwfp_enclave *enclave = encl ? READ_ONCE(sgx_debug_state(encl)->lwfp) : NULL;

	return enclave ? &enclave->space : NULL;
}

/* The same, but NULL only if memory is short. */
struct lwfp_space *lwfp_enclave_make_space(struct sgx_encl *encl)
{
	static struct lock_class_key enclave_lock_class;
	struct lwfp_enclave *enclave;

	if (lwfp_enclave_space(encl))
		return lwfp_enclave_space(encl);

	enclave = kzalloc_obj(*enclave, GFP_KERNEL_ACCOUNT);
	if (!enclave || lwfp_space_init(&enclave->space, &lwfp_enclave_ops)) {
		kfree(enclave);
		return NULL;
	}
	lockdep_set_class(&enclave->space.lock, &enclave_lock_class);
	spin_lock_init(&enclave->encl_lock);
	enclave->encl = encl;
	INIT_WORK(&enclave->release, forget_enclave);
	INIT_DELAYED_WORK(&enclave->opt_in_new_threads, opt_in_new_threads);
	atomic_inc(&lwfp_nr_enclaves);

	if (cmpxchg(&sgx_debug_state(encl)->lwfp, NULL, enclave))
		lwfp_space_put(&enclave->space);
	return lwfp_enclave_space(encl);
}

/* The enclave that is mapped at @addr, if any. Release it with sgx_debug_put(). */
struct sgx_encl *lwfp_enclave_get(struct mm_struct *mm, unsigned long addr)
{
	struct sgx_encl *encl;

	mmap_read_lock(mm);
	encl = sgx_debug_vma_enclave(vma_lookup(mm, addr));
	if (encl && !sgx_debug_get(encl))
		encl = NULL;
	mmap_read_unlock(mm);
	return encl;
}

/* Get the first enclave from *@addr on, and move *@addr past it. */
struct sgx_encl *lwfp_enclave_get_next(struct mm_struct *mm, unsigned long *addr)
{
	VMA_ITERATOR(vmi, mm, *addr);
	struct sgx_encl *encl = NULL;
	struct vm_area_struct *vma;
	struct sgx_debug_info info;

	mmap_read_lock(mm);
	for_each_vma(vmi, vma) {
		struct sgx_encl *mapped = sgx_debug_vma_enclave(vma);

		if (!mapped)
			continue;
		/* The device can also be mapped outside the enclave's range; skip that. */
		sgx_debug_describe(mapped, &info);
		if (vma->vm_start < info.base + info.size && vma->vm_end > info.base &&
		    info.base + info.size > *addr && sgx_debug_get(mapped)) {
			encl = mapped;
			*addr = info.base + info.size;
			break;
		}
	}
	mmap_read_unlock(mm);
	return encl;
}

/* Get the space that @addr is in. Release it with lwfp_space_put(). */
struct lwfp_space *lwfp_space_of(struct lwfp_mm *lmm, unsigned long addr)
{
	struct sgx_encl *encl = lwfp_enclave_get(lmm->mm, addr);
	struct lwfp_space *space = &lmm->space;

	if (encl)
		space = lwfp_enclave_make_space(encl);
	if (space)
		refcount_inc(&space->refs);
	if (encl)
		sgx_debug_put(encl);
	return space ?: ERR_PTR(-ENOMEM);
}

/* Get the space of the next enclave that has one. */
struct lwfp_space *lwfp_next_enclave_space(struct mm_struct *mm, unsigned long *addr)
{
	struct lwfp_space *space = NULL;
	struct sgx_encl *encl;

	while (!space && (encl = lwfp_enclave_get_next(mm, addr))) {
		space = lwfp_enclave_space(encl);
		if (space)
			refcount_inc(&space->refs);
		sgx_debug_put(encl);
	}
	return space;
}

int lwfp_next_enclave_info(struct mm_struct *mm, unsigned long *addr,
			   struct lwfp_enclave_info *out)
{
	struct sgx_encl *encl = lwfp_enclave_get_next(mm, addr);
	struct sgx_debug_info info;

	if (!encl)
		return -ENOENT;
	sgx_debug_describe(encl, &info);
	*out = (struct lwfp_enclave_info){
		.base = info.base,
		.len = info.size,
		.flags = (info.debug ? LWFP_ENCLAVE_DEBUG : 0) |
			 (info.initialized ? LWFP_ENCLAVE_INITIALIZED : 0),
		.threads = sgx_debug_count_threads(encl),
		.ssa_frame_pages = info.ssa_frame_pages,
	};
	sgx_debug_put(encl);
	return 0;
}

/*
 * Is there a site at @addr, with the rest of @buf after its breakpoint? The caller
 * holds mmap_lock, so the space cannot be locked, nor the enclave read.
 */
bool lwfp_enclave_has_site(struct mm_struct *mm, unsigned long addr, const u8 *buf, int len)
{
	struct sgx_encl *encl = sgx_debug_vma_enclave(vma_lookup(mm, addr));
	struct lwfp_space *space = lwfp_enclave_space(encl);
	struct lwfp_probe *probe;

	guard(rcu)();
	probe = space ? rhashtable_lookup(&space->table, &addr, lwfp_table_params) : NULL;
	return probe && !memcmp(buf + 1, probe->insn.code + 1, len - 1);
}

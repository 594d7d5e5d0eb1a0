// SPDX-License-Identifier: GPL-2.0
/*
 * A debug enclave's threads: their control structures, saved state and stacks.
 *
 * The enclave's owner chooses every value that is read here. Each is used only as
 * an address for sgx_debug_read(), which knows the enclave's pages.
 */
#include <linux/mm.h>

#include "encl.h"

/* In encl->page_array: a TCS whose DBGOPTIN we set, and so must clear. */
#define OPTED_IN	XA_MARK_0

/* An enclave can have millions of pages, and its faults need the lock. */
#define PAGES_PER_HOLD	1024

/* Move *@index to the first TCS from there on. */
static bool find_tcs(struct sgx_encl *encl, unsigned long *index)
{
	for (;; cond_resched()) {
		guard(mutex)(&encl->lock);

		for (int i = 0; i < PAGES_PER_HOLD; i++, ++*index) {
			struct sgx_encl_page *page;

			page = xa_find(&encl->page_array, index, ULONG_MAX, XA_PRESENT);
			if (!page || page->type == SGX_PAGE_TYPE_TCS)
				return page;
		}
	}
}

static bool is_tcs(struct sgx_encl *encl, unsigned long addr)
{
	struct sgx_encl_page *page;

	guard(mutex)(&encl->lock);
	page = xa_load(&encl->page_array, PFN_DOWN(addr));
	return PAGE_ALIGNED(addr) && page && page->type == SGX_PAGE_TYPE_TCS;
}

unsigned int sgx_debug_count_threads(struct sgx_encl *encl)
{
	unsigned int nr = 0;

	for (unsigned long index = 0; find_tcs(encl, &index); index++)
		nr++;
	return nr;
}

/* Returns 1 if the flag had to be changed, zero if not, or an error. */
static int set_dbgoptin(struct sgx_encl *encl, unsigned long index, bool on)
{
	unsigned long addr = PFN_PHYS(index) + offsetof(struct sgx_tcs, flags);
	u64 flags;
	int err = sgx_debug_read(encl, addr, &flags, sizeof(flags));

	if (err || !!(flags & SGX_TCS_DBGOPTIN) == on)
		return err;
	flags ^= SGX_TCS_DBGOPTIN;
	return sgx_debug_write(encl, addr, &flags, sizeof(flags)) ?: 1;
}

/*
 * Have a breakpoint raise #BP rather than #UD, on every TCS that there is now.
 * Performance counters run in the enclave too from then on. Callers take turns, and
 * call sgx_debug_opt_out() even after an error. Returns how many TCS pages had to be
 * left out because the enclave is yet to accept them.
 */
int sgx_debug_opt_in(struct sgx_encl *encl)
{
	int left_out = 0;

	for (unsigned long index = 0; find_tcs(encl, &index); index++) {
		int ret = set_dbgoptin(encl, index, true);

		if (ret > 0)
			xa_set_mark(&encl->page_array, index, OPTED_IN);
		else if (ret == -EFAULT)
			left_out++;
		else if (ret)
			return ret;
	}
	/* The CPU reads the flag only as it enters. */
	sgx_debug_interrupt(encl);
	return left_out;
}

/* A flag that a debugger or the runtime had set stays set. */
void sgx_debug_opt_out(struct sgx_encl *encl)
{
	unsigned long index;
	void *page;

	xa_for_each_marked(&encl->page_array, index, page, OPTED_IN) {
		if (set_dbgoptin(encl, index, false) >= 0)
			xa_clear_mark(&encl->page_array, index, OPTED_IN);
	}
}

/* Returns -ENOENT unless @tcs is a thread that has been interrupted. */
int sgx_debug_find_frames(struct sgx_encl *encl, unsigned long tcs,
			  struct sgx_debug_frames *frames)
{
	struct {
		u64 offset;
		u32 in_use, total;
	} ssa;
	int err;

	if (!is_tcs(encl, tcs))
		return -ENOENT;
	err = sgx_debug_read(encl, tcs + offsetof(struct sgx_tcs, ssa_offset), &ssa, sizeof(ssa));
	if (err)
		return err;

	frames->first = encl->base + ssa.offset;
	frames->size = (unsigned long)encl->debug.ssa_frame_pages * PAGE_SIZE;
	frames->nr = ssa.in_use;
	return ssa.in_use ? 0 : -ENOENT;
}

/* The registers end a frame, however many pages it has. */
unsigned long sgx_debug_gpr(const struct sgx_debug_frames *frames, unsigned int frame,
			    enum sgx_gpr gpr)
{
	return frames->first + (frame + 1UL) * frames->size - SGX_SSA_GPRS_SIZE +
	       gpr * sizeof(u64);
}

/*
 * Read a stack from @sp up, as far as it is in use. Nothing records its top, but
 * runtimes put a guard page, a TCS, the SSA or the thread's own data there, and
 * point FS or GS at that data. Returns the bytes read.
 */
size_t sgx_debug_read_stack(struct sgx_encl *encl, const struct sgx_debug_frames *frames,
			    unsigned long sp, void *buf, size_t max)
{
	size_t done = 0;
	u64 bases[2];

	if (!max || sgx_debug_read(encl, sgx_debug_gpr(frames, frames->nr - 1, SGX_GPR_FSBASE),
				   bases, sizeof(bases)))
		return 0;
	/* A bound below the stack pointer wraps to a huge size, and so is ignored. */
	max = min3((u64)max, bases[0] - sp, bases[1] - sp);

	while (done < max) {
		unsigned long addr = sp + done;
		size_t part = min(max - done, PAGE_SIZE - offset_in_page(addr));

		if (addr == frames->first || !(sgx_debug_page_access(encl, addr) & VM_WRITE) ||
		    sgx_debug_is_restricted(encl, addr, VM_WRITE) ||
		    sgx_debug_read(encl, addr, buf + done, part))
			break;
		done += part;
	}
	return done;
}

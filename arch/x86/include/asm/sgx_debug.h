/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Debug access to SGX enclaves, for the kernel's own tracing.
 *
 * Whatever takes an enclave may sleep, unless it says otherwise, and must not be
 * called under mmap_lock: it may wait for the reclaimer, which needs that lock.
 */
#ifndef _ASM_X86_SGX_DEBUG_H
#define _ASM_X86_SGX_DEBUG_H

#include <linux/mutex.h>
#include <linux/types.h>
#include <asm/page_types.h>
#include <asm/ptrace.h>

struct lwfp_enclave;
struct sgx_encl;
struct sgx_secs;
struct vm_area_struct;

/* Part of every struct sgx_encl. */
struct sgx_debug {
	/* From the SECS, which cannot be read back. */
	u32 ssa_frame_pages;
	u32 miscselect;

	struct mutex store_lock;		/* nests outside encl->lock */
	unsigned long closed_start, closed_end;	/* under both locks */
	struct lwfp_enclave *lwfp;
};

struct sgx_debug_info {
	unsigned long base, size;
	u32 ssa_frame_pages;
	bool debug, initialized, reports_faults;
};

/* The 8-byte words of GPRSGX. The first sixteen are in the order of ModRM. */
enum sgx_gpr {
	SGX_GPR_RAX	 = 0,
	SGX_GPR_RCX	 = 1,
	SGX_GPR_RDX	 = 2,
	SGX_GPR_RSP	 = 4,
	SGX_GPR_RBP	 = 5,
	SGX_GPR_RFLAGS	 = 16,
	SGX_GPR_RIP	 = 17,
	SGX_GPR_EXITINFO = 20,
	SGX_GPR_FSBASE	 = 21,
	SGX_GPR_GSBASE	 = 22,
};

#define SGX_EXITINFO(type, vector)	(BIT(31) | (type) << 8 | (vector))
#define SGX_EXIT_HARDWARE		3
#define SGX_EXIT_SOFTWARE		6

/* The SSA frames in use on one TCS. The last holds what was running. */
struct sgx_debug_frames {
	unsigned long first;
	unsigned long size;	/* of each */
	unsigned int nr;
};

/*
 * Do these look like the registers that an asynchronous exit leaves: ERESUME's
 * leaf, a TCS, and the exit pointer twice? A process can fake them, and gains
 * nothing but a look at its own enclave.
 */
static __always_inline bool sgx_looks_like_aex(const struct pt_regs *regs)
{
	return unlikely(regs->cx == regs->ip) && regs->ax == 3 && !(regs->bx & ~PAGE_MASK);
}

/* The driver's hooks */
#ifdef CONFIG_LWFP_ENCLAVE
void sgx_debug_init(struct sgx_encl *encl, const struct sgx_secs *secs);
bool sgx_debug_is_closed(struct sgx_encl *encl, unsigned long addr);
void sgx_debug_evicting(struct sgx_encl *encl);
#else
static inline void sgx_debug_init(struct sgx_encl *encl, const struct sgx_secs *secs) { }
static inline bool sgx_debug_is_closed(struct sgx_encl *encl, unsigned long addr) { return false; }
static inline void sgx_debug_evicting(struct sgx_encl *encl) { }
#endif

/* References. None of these sleeps, but the last put does. */
struct sgx_encl *sgx_debug_vma_enclave(struct vm_area_struct *vma);
bool sgx_debug_get(struct sgx_encl *encl);
void sgx_debug_put(struct sgx_encl *encl);
struct sgx_debug *sgx_debug_state(struct sgx_encl *encl);
void sgx_debug_describe(struct sgx_encl *encl, struct sgx_debug_info *info);

/* Memory */
unsigned long sgx_debug_page_access(struct sgx_encl *encl, unsigned long addr);
bool sgx_debug_is_restricted(struct sgx_encl *encl, unsigned long addr, unsigned long access);
bool sgx_debug_is_pending(struct sgx_encl *encl, unsigned long addr);
bool sgx_debug_has_page(struct sgx_encl *encl, unsigned long addr);
int sgx_debug_read(struct sgx_encl *encl, unsigned long addr, void *buf, size_t len);
int sgx_debug_write(struct sgx_encl *encl, unsigned long addr, const void *buf, size_t len);
void sgx_debug_begin_store(struct sgx_encl *encl, unsigned long addr, size_t len, bool exclusive);
void sgx_debug_end_store(struct sgx_encl *encl);
void sgx_debug_interrupt(struct sgx_encl *encl);

/* Threads */
unsigned int sgx_debug_count_threads(struct sgx_encl *encl);
int sgx_debug_opt_in(struct sgx_encl *encl);
void sgx_debug_opt_out(struct sgx_encl *encl);
int sgx_debug_find_frames(struct sgx_encl *encl, unsigned long tcs,
			  struct sgx_debug_frames *frames);
unsigned long sgx_debug_gpr(const struct sgx_debug_frames *frames, unsigned int frame,
			    enum sgx_gpr gpr);
size_t sgx_debug_read_stack(struct sgx_encl *encl, const struct sgx_debug_frames *frames,
			    unsigned long sp, void *buf, size_t max);

#endif /* _ASM_X86_SGX_DEBUG_H */

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The model keeps what it relies on in the EPCM, which is ordinary kernel
 * memory. Whatever it reads from an EPC page is a user's, and may change.
 */
#ifndef _SGX_MODEL_H
#define _SGX_MODEL_H

#include <crypto/sha2.h>
#include <linux/atomic.h>
#include <linux/percpu.h>
#include <linux/spinlock.h>
#include <asm/sgx_model.h>
#include <asm/trapnr.h>

#undef pr_fmt
#define pr_fmt(fmt) "sgx_model: " fmt

/* Error codes that the driver has no name for. */
#define SGX_INVALID_SIG_STRUCT	1
#define SGX_INVALID_ATTRIBUTE	2
#define SGX_BLKSTATE		3
#define SGX_INVALID_MEASUREMENT	4
#define SGX_NOTBLOCKABLE	5
#define SGX_PG_INVLD		6
#define SGX_INVALID_SIGNATURE	8
#define SGX_MAC_COMPARE_FAIL	9
#define SGX_PAGE_NOT_BLOCKED	10
#define SGX_VA_SLOT_OCCUPIED	12
#define SGX_ENCLAVE_ACT		14
#define SGX_PREV_TRK_INCMPL	17
#define SGX_PG_IS_SECS		18
#define SGX_PAGE_ATTRIBUTES_MISMATCH 19
#define SGX_INVALID_CPUSVN	32
#define SGX_INVALID_ISVSVN	64
#define SGX_INVALID_KEYNAME	256

/* The leaves of ENCLU that only an enclave runs. */
#define EREPORT		0
#define EGETKEY		1
#define EACCEPT		5
#define EMODPE		6
#define EACCEPTCOPY	7
#define EDECCSSA	9

/* Changes to a page that its enclave is yet to accept, as SECINFO has them. */
#define SGX_SECINFO_PENDING	BIT(3)
#define SGX_SECINFO_MODIFIED	BIT(4)
#define SGX_SECINFO_PR		BIT(5)
#define SGX_SECINFO_STATE_MASK	GENMASK(5, 3)

#define SGX_TCS_AEXNOTIFY	BIT(1)

#define ENCLS_GP	(SGX_ENCLS_FAULT_FLAG | X86_TRAP_GP)
#define ENCLS_PF	(SGX_ENCLS_FAULT_FLAG | X86_TRAP_PF)

#define SGX_MODEL_ATTRIBUTES	(SGX_ATTR_DEBUG | SGX_ATTR_MODE64BIT | SGX_ATTR_PRIV_MASK | \
				 SGX_ATTR_ASYNC_EXIT_NOTIFY)
#define SGX_MODEL_MISCSELECT	SGX_MISC_EXINFO

#define ENCLU_SIZE	3

#define ARITHMETIC_FLAGS	(X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | \
				 X86_EFLAGS_ZF | X86_EFLAGS_SF | X86_EFLAGS_OF)

struct insn;

/* What a SECS holds. It has no pointers, so that it can be evicted. */
struct sgx_model_enclave {
	u64 id;
	u64 base;
	u64 size;
	u64 attributes;
	u64 xfrm;
	u32 ssa_frame_size;
	u32 miscselect;
	struct sha256_ctx measurement;
	/* Its identity, from EINIT on. */
	u8 mrenclave[SHA256_DIGEST_SIZE];
	u8 mrsigner[SHA256_DIGEST_SIZE];
	u16 product;
	u16 version;
	unsigned long resident_pages;
	/* ETRACK starts an epoch. A thread counts in the one that it entered in. */
	u64 epoch;
	atomic_t threads[2];
};

/* One for each EPC page, never freed. All zeroes while the page is unused. */
struct sgx_model_epcm {
	bool valid;
	bool blocked;
	bool entered;
	u8 type;
	u8 permissions;
	u8 state;		/* SGX_SECINFO_STATE_MASK */
	bool needs_tracking;	/* EMODPR or EMODT ran in changed_epoch */
	unsigned long address;
	u64 blocked_epoch;
	u64 changed_epoch;
	/* The owner of a regular, TCS or trimmed page, which is resident while they are. */
	struct sgx_model_enclave *enclave;
	struct sgx_model_enclave secs;
};

/* An interrupt or an exception on its way to the kernel's handler. */
struct sgx_model_event {
	int vector;
	unsigned long error_code;
	unsigned long address;
};

#define SGX_MODEL_NO_EVENT	(-1)

static inline void sgx_model_raise(struct sgx_model_event *event, int vector)
{
	*event = (struct sgx_model_event){ .vector = vector };
}

/* How a leaf of ENCLU returns @error, which may be zero. */
static inline void sgx_model_return(struct pt_regs *regs, unsigned int error)
{
	regs->ax = error;
	regs->flags = (regs->flags & ~ARITHMETIC_FLAGS) | (error ? X86_EFLAGS_ZF : 0);
}

static inline bool sgx_model_is_settled(const struct sgx_model_epcm *page)
{
	return !(page->state & (SGX_SECINFO_PENDING | SGX_SECINFO_MODIFIED));
}

/* What its enclave's own code may do with @page. */
static inline u8 sgx_model_rights(const struct sgx_model_epcm *page)
{
	return sgx_model_is_settled(page) ? page->permissions : 0;
}

static inline bool sgx_model_contains(const struct sgx_model_enclave *enclave,
				      unsigned long address)
{
	return address - enclave->base < enclave->size;
}

/* epc.c */

/*
 * Makes ENCLS and entries atomic. Exits can be in an NMI and do without it:
 * what they touch stays resident for as long as the thread is counted.
 */
extern raw_spinlock_t sgx_model_lock;
extern phys_addr_t sgx_model_epc_base;
extern unsigned long sgx_model_epc_size;

int sgx_model_epc_init(unsigned long size);
struct sgx_model_epcm *sgx_model_pfn_epcm(unsigned long pfn);
struct sgx_model_epcm *sgx_model_epcm(const void *address);
struct sgx_model_epcm *sgx_model_unused_page(const void *address);
struct sgx_model_enclave *sgx_model_enclave(const void *secs);
void *sgx_model_contents(const struct sgx_model_epcm *page);
void sgx_model_adopt(struct sgx_model_epcm *page, struct sgx_model_enclave *enclave,
		     unsigned long address, u64 secinfo_flags);
u64 sgx_model_secinfo_flags(const struct sgx_model_epcm *page);
void sgx_model_release(struct sgx_model_epcm *page);

/* build.c */
int sgx_model_ecreate(const struct sgx_pageinfo *info, void *secs);
int sgx_model_eadd(const struct sgx_pageinfo *info, void *address);
int sgx_model_eextend(void *secs, void *chunk);
int sgx_model_einit(const struct sgx_sigstruct *sigstruct, void *secs);
int sgx_model_eremove(void *address);

/* signature.c */
int sgx_model_check_sigstruct(const struct sgx_sigstruct *sigstruct);

/* debug.c */
int sgx_model_edbgrd(u64 *address, unsigned long *value);
int sgx_model_edbgwr(u64 *address, unsigned long value);

/* paging.c */
void sgx_model_paging_init(void);
bool sgx_model_drained(const struct sgx_model_enclave *enclave, u64 epoch);
int sgx_model_epa(void *address);
int sgx_model_eblock(void *address);
int sgx_model_etrack(void *secs);
int sgx_model_ewb(struct sgx_pageinfo *info, void *address, u64 *slot);
int sgx_model_eldu(const struct sgx_pageinfo *info, void *address, u64 *slot);

/*
 * The leaves of ENCLU below run under sgx_model_lock, and return false with
 * @fault set if they raise an exception.
 */

/* dynamic.c */
int sgx_model_eaug(const struct sgx_pageinfo *info, void *address);
int sgx_model_emodpr(const struct sgx_secinfo *secinfo, void *address);
int sgx_model_emodt(const struct sgx_secinfo *secinfo, void *address);
bool sgx_model_eaccept(struct pt_regs *regs, struct sgx_model_event *fault);
bool sgx_model_eacceptcopy(struct pt_regs *regs, struct sgx_model_event *fault);
bool sgx_model_emodpe(struct pt_regs *regs, struct sgx_model_event *fault);

/* keys.c */
void sgx_model_keys_init(void);
bool sgx_model_ereport(struct pt_regs *regs, struct sgx_model_event *fault);
bool sgx_model_egetkey(struct pt_regs *regs, struct sgx_model_event *fault);

/* mapping.c */
u32 sgx_model_enclave_pkru(u32 host_pkru);
bool sgx_model_peek(unsigned long address, u8 *byte);
bool sgx_model_fetch(unsigned long ip, struct insn *insn, u8 *code);
bool sgx_model_copy(unsigned long address, void *buffer, size_t size, bool write,
		    struct sgx_model_event *fault);
bool sgx_model_maps_epc(unsigned long address, bool write);
void sgx_model_page_fault(struct sgx_model_event *event);
void *sgx_model_deny(unsigned long address, bool write, struct sgx_model_event *fault);
struct sgx_model_epcm *sgx_model_walk(unsigned long address, bool write,
				      struct sgx_model_event *fault);
void *sgx_model_translate(unsigned long address, const struct sgx_model_enclave *owner, bool write,
			  struct sgx_model_event *fault);
void *sgx_model_operand(unsigned long address, size_t alignment, bool write,
			struct sgx_model_event *fault);

/* abort_page.c */
bool sgx_model_abort_access(struct pt_regs *regs, struct sgx_model_event *event);

/* xstate.c */
u64 sgx_model_supported_xfrm(void);
bool sgx_model_valid_xfrm(u64 xfrm);
void sgx_model_save_xstate(void *area, u64 xfrm, int vector);
bool sgx_model_restore_xstate(const void *area, u64 xfrm);
bool sgx_model_run_compacted(struct pt_regs *regs, struct insn *insn,
			     struct sgx_model_event *event);

/* transition.c */

/* This CPU is in enclave mode. The entry code tests it. */
DECLARE_PER_CPU(bool, sgx_model_inside);

bool sgx_model_opted_in(void);
struct sgx_model_enclave *sgx_model_current(void);
bool sgx_model_in_range(unsigned long address);
void sgx_model_enter(struct pt_regs *regs, struct sgx_model_event *event);
bool sgx_model_edeccssa(struct sgx_model_event *fault);
void sgx_model_exit(struct pt_regs *regs);
void sgx_model_aex(struct pt_regs *regs, struct sgx_model_event *event);

/* counters.c */
enum sgx_model_counter {
	SGX_MODEL_EENTER,
	SGX_MODEL_EEXIT,
	SGX_MODEL_ERESUME,
	SGX_MODEL_AEX,
	SGX_MODEL_AEX_BREAKPOINT,
	SGX_MODEL_EDBGRD,
	SGX_MODEL_EDBGWR,
	SGX_MODEL_EWB,
	SGX_MODEL_ELDU,
	SGX_MODEL_NR_COUNTERS
};

void sgx_model_count(enum sgx_model_counter counter);
void sgx_model_counters_init(void);

#endif /* _SGX_MODEL_H */

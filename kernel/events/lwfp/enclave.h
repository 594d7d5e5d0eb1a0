/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_ENCLAVE_H
#define _LWFP_ENCLAVE_H

#include "types.h"

#ifdef CONFIG_LWFP_ENCLAVE
/* An enclave's space. Made on first use. The enclave's reference is dropped by @release. */
struct lwfp_enclave {
	struct lwfp_space space;
	/* Its threads are opted in while it has probes or keepers. Under space.lock. */
	bool opted_in;
	unsigned int nr_keepers;
	struct delayed_work opt_in_new_threads;
	unsigned long retry_delay;

	spinlock_t encl_lock;	/* to get a reference to encl */
	struct sgx_encl *encl;	/* NULL once it has been released */
	struct work_struct release;
};

static inline struct lwfp_enclave *to_enclave(struct lwfp_space *space)
{
	return container_of(space, struct lwfp_enclave, space);
}

bool lwfp_any_enclave_space(void);
struct sgx_encl *lwfp_enclave_get(struct mm_struct *mm, unsigned long addr);
struct sgx_encl *lwfp_enclave_get_next(struct mm_struct *mm, unsigned long *addr);
struct lwfp_space *lwfp_enclave_space(struct sgx_encl *encl);
struct lwfp_space *lwfp_enclave_make_space(struct sgx_encl *encl);
int lwfp_enclave_keep_opt_in(struct lwfp_space *space);
void lwfp_enclave_drop_opt_in(struct lwfp_space *space);
void lwfp_enclave_await_thread(struct lwfp_enclave *enclave);
void lwfp_enclave_release(struct lwfp_enclave *enclave);

struct lwfp_space *lwfp_space_of(struct lwfp_mm *lmm, unsigned long addr);
struct lwfp_space *lwfp_next_enclave_space(struct mm_struct *mm, unsigned long *addr);
int lwfp_next_enclave_info(struct mm_struct *mm, unsigned long *addr,
			   struct lwfp_enclave_info *info);
bool lwfp_enclave_has_site(struct mm_struct *mm, unsigned long addr, const u8 *buf, int len);
#else
static inline struct lwfp_space *lwfp_space_of(struct lwfp_mm *lmm, unsigned long addr)
{
	refcount_inc(&lmm->space.refs);
	return &lmm->space;
}

static inline struct lwfp_space *lwfp_next_enclave_space(struct mm_struct *mm, unsigned long *addr)
{
	return NULL;
}

static inline int lwfp_next_enclave_info(struct mm_struct *mm, unsigned long *addr,
					 struct lwfp_enclave_info *info)
{
	return -ENOENT;
}

static inline bool lwfp_enclave_has_site(struct mm_struct *mm, unsigned long addr, const u8 *buf,
					 int len)
{
	return false;
}
#endif

#endif /* _LWFP_ENCLAVE_H */

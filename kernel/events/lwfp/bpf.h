/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_BPF_H
#define _LWFP_BPF_H

#include "types.h"

#ifdef CONFIG_BPF_EVENTS
int lwfp_bpf_attach(struct lwfp_set *set, const struct lwfp_bpf *request);
u64 lwfp_bpf_dropped(struct lwfp_set *set);
void lwfp_bpf_release(struct lwfp_set *set);
#else
static inline int lwfp_bpf_attach(struct lwfp_set *set, const struct lwfp_bpf *request)
{
	return -EOPNOTSUPP;
}

static inline u64 lwfp_bpf_dropped(struct lwfp_set *set)
{
	return 0;
}

static inline void lwfp_bpf_release(struct lwfp_set *set)
{
}
#endif

bool __lwfp_bpf_admits(struct lwfp_claim *claim, struct pt_regs *regs, struct perf_raw_record *raw);

static __always_inline bool lwfp_has_bpf(const struct lwfp_set *set)
{
	return IS_ENABLED(CONFIG_BPF_EVENTS) && rcu_access_pointer(set->bpf);
}

/* Run the set's BPF programs, and say if the hit still counts. Interrupts are off. */
static __always_inline bool lwfp_bpf_admits(struct lwfp_claim *claim, struct pt_regs *regs,
					    struct perf_raw_record *raw)
{
	return likely(!lwfp_has_bpf(claim->set)) || __lwfp_bpf_admits(claim, regs, raw);
}

#endif /* _LWFP_BPF_H */

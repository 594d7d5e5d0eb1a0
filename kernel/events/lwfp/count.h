/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_COUNT_H
#define _LWFP_COUNT_H

#include "bpf.h"
#include "types.h"

u64 lwfp_count_quickly(struct lwfp_probe *probe, struct pt_regs *regs);
void lwfp_count_slowly(struct lwfp_probe *probe, struct lwfp_context *context);
struct lwfp_context lwfp_paged_context(struct pt_regs *regs, u64 next);
void lwfp_hold_at_site(struct lwfp_mm *lmm, struct lwfp_space *space, struct lwfp_context context);

/* Would anything come of a hit on this CPU? */
static __always_inline bool lwfp_set_listens(struct lwfp_set *set)
{
	return !hlist_empty(this_cpu_ptr(set->events)) || lwfp_has_bpf(set) ||
	       READ_ONCE(set->marks);
}

#endif /* _LWFP_COUNT_H */

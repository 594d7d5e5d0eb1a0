/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_SPACE_H
#define _LWFP_SPACE_H

#include "types.h"

/* How long a killed task waits for a worker that is making no progress. */
#define LWFP_PATIENCE	(5 * HZ)

/* For work that takes a target's locks, and so can be blocked for as long as it likes. */
extern struct workqueue_struct *lwfp_wq;

int lwfp_space_init(struct lwfp_space *space, const struct lwfp_space_ops *ops);
void lwfp_space_put(struct lwfp_space *space);

bool lwfp_space_enter(struct lwfp_space *space);
void lwfp_space_leave(struct lwfp_space *space);
void lwfp_space_lock(struct lwfp_space *space, bool entered);
void lwfp_space_unlock(struct lwfp_space *space);

int lwfp_space_grow(struct lwfp_space *space, unsigned long addr);
void lwfp_space_tidy(struct lwfp_space *space);
void lwfp_space_clear(struct lwfp_space *space, unsigned long start, unsigned long end,
		      enum lwfp_fate fate);

#endif /* _LWFP_SPACE_H */

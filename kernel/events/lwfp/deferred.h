/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_DEFERRED_H
#define _LWFP_DEFERRED_H

#include "types.h"

void lwfp_defer_new_code(struct lwfp_mm *lmm, unsigned long start, unsigned long end);
void lwfp_defer_new_data(struct lwfp_mm *lmm);
void lwfp_defer_fork(struct task_struct *child);
void lwfp_defer_exec(struct lwfp_mm *lmm);
void lwfp_defer_cancel(struct lwfp_task *task);

#endif /* _LWFP_DEFERRED_H */

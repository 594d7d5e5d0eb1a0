/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_FIXED_H
#define _LWFP_FIXED_H

#include "types.h"

struct lwfp_set *lwfp_fixed_open(struct perf_event *event, struct mm_struct *mm);
void lwfp_fixed_close(struct perf_event *event);
void lwfp_fixed_arm_at_exec(struct lwfp_task *task, bool secure);

#endif /* _LWFP_FIXED_H */

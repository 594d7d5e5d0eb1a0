/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_ACCESS_H
#define _LWFP_ACCESS_H

#include "types.h"

struct mm_struct *lwfp_access(struct task_struct *task);
bool lwfp_keep_exec_state(struct lwfp_mm *lmm, struct task_struct *task);
bool lwfp_may_inspect(struct lwfp_mm *lmm);

struct lwfp_tracer lwfp_tracer_get(void);
void lwfp_tracer_put(struct lwfp_tracer *tracer);
bool lwfp_may_act_as(const struct lwfp_tracer *tracer);
bool lwfp_may_follow_exec(const struct lwfp_tracer *tracer, bool secure);

#endif /* _LWFP_ACCESS_H */

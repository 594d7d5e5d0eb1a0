/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_TASK_H
#define _LWFP_TASK_H

#include "types.h"

struct lwfp_task *lwfp_task_get(struct task_struct *owner);
void lwfp_task_free(struct lwfp_task *task);

#endif /* _LWFP_TASK_H */

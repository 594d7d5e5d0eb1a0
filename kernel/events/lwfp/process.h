/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_PROCESS_H
#define _LWFP_PROCESS_H

#include "types.h"

struct lwfp_mm *lwfp_mm_get(struct mm_struct *mm);
struct lwfp_mm *lwfp_mm_access(struct task_struct *task);
void lwfp_mm_unmap(struct lwfp_mm *lmm, unsigned long start, unsigned long end);
void lwfp_mm_move(struct lwfp_mm *lmm, unsigned long from, unsigned long to, unsigned long len);
void lwfp_mm_release(struct lwfp_mm *lmm);

#endif /* _LWFP_PROCESS_H */

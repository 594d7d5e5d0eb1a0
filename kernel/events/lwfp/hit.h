/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_HIT_H
#define _LWFP_HIT_H

#include "types.h"

void lwfp_hit_interrupted(struct lwfp_mm *lmm, struct pt_regs *regs);
void lwfp_hit_resume(struct lwfp_mm *lmm, struct pt_regs *regs);
unsigned long lwfp_original_ip(struct lwfp_mm *lmm, unsigned long ip);

#endif /* _LWFP_HIT_H */

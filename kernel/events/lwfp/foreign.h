/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_FOREIGN_H
#define _LWFP_FOREIGN_H

#include "types.h"

void lwfp_yield_to_uprobe(struct lwfp_mm *lmm, unsigned long addr);
bool lwfp_owns_breakpoint(struct lwfp_mm *lmm, unsigned long addr);
bool lwfp_trap_is_stale(struct lwfp_mm *lmm, unsigned long addr);
bool lwfp_debugger_clashes(struct lwfp_mm *lmm, unsigned long addr, const u8 *buf, int len,
			   bool forced);

#endif /* _LWFP_FOREIGN_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_SLOT_H
#define _LWFP_SLOT_H

#include "types.h"

int lwfp_slot_assign(struct lwfp_mm *lmm, struct lwfp_probe *probe);
void lwfp_slot_retire(struct lwfp_mm *lmm, struct lwfp_probe *probe);
const struct lwfp_slot *lwfp_slot_at(struct lwfp_mm *lmm, unsigned long ip);

int lwfp_slot_map_area(struct lwfp_mm *lmm, const struct lwfp_insn *insn, unsigned long addr);
void lwfp_slots_unmapped(struct lwfp_mm *lmm, unsigned long start, unsigned long end);
bool lwfp_is_slot_area(const struct vm_area_struct *vma);

#endif /* _LWFP_SLOT_H */

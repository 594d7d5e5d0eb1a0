/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_HEAL_H
#define _LWFP_HEAL_H

#include "types.h"

bool lwfp_heal_copy(struct lwfp_space *space, unsigned long addr);

#endif /* _LWFP_HEAL_H */

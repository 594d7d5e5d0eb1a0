/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_FORK_H
#define _LWFP_FORK_H

#include "types.h"

int lwfp_fork_probes(struct lwfp_mm *parent, struct mm_struct *mm);

#endif /* _LWFP_FORK_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_DORMANT_H
#define _LWFP_DORMANT_H

#include "types.h"

void lwfp_dormant_add(struct lwfp_space *space, unsigned long start, unsigned long end);
bool lwfp_dormant_revive(struct lwfp_space *space, unsigned long start, unsigned long end);
bool lwfp_dormant_awaits_copy(struct lwfp_space *space, unsigned long addr);
void lwfp_dormant_forget(struct lwfp_space *space, unsigned long start, unsigned long end);
void lwfp_dormant_remove_site(struct lwfp_space *space, struct lwfp_set *set, unsigned long addr);

void lwfp_dormant_prune(struct lwfp_space *space);
int lwfp_dormant_dup(struct lwfp_space *parent, struct lwfp_space *child);

#endif /* _LWFP_DORMANT_H */

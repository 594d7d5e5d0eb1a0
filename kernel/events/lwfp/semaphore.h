/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_SEMAPHORE_H
#define _LWFP_SEMAPHORE_H

#include "types.h"

struct lwfp_semaphore *lwfp_semaphore_get(struct lwfp_space *space, const struct lwfp_site *site);
void lwfp_semaphore_put(struct lwfp_space *space, struct lwfp_semaphore *semaphore);
int lwfp_semaphore_settle(struct lwfp_space *space, struct lwfp_semaphore *semaphore);
unsigned long lwfp_semaphore_addr(const struct lwfp_semaphore *semaphore);

void lwfp_semaphores_settle(struct lwfp_space *space);
void lwfp_semaphores_unmapped(struct lwfp_space *space, unsigned long start, unsigned long end);
void lwfp_semaphores_moved(struct lwfp_space *space, unsigned long from, unsigned long to,
			   unsigned long len);
int lwfp_semaphores_dup(struct lwfp_space *parent, struct lwfp_space *child,
			bool (*inherits)(struct lwfp_space *child, unsigned long addr));

#endif /* _LWFP_SEMAPHORE_H */

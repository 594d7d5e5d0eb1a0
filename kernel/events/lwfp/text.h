/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_TEXT_H
#define _LWFP_TEXT_H

#include "types.h"

int lwfp_text_peek(unsigned long addr, void *buf, size_t len);

/* A process's struct lwfp_space_ops */
int lwfp_text_read(struct lwfp_space *space, unsigned long addr, void *buf, size_t len);
int lwfp_text_poke(struct lwfp_space *space, unsigned long addr, u8 from, u8 to);
void lwfp_text_sync(struct lwfp_space *space);
int lwfp_text_bump(struct lwfp_space *space, unsigned long addr, int delta);
unsigned int lwfp_text_restore_leftovers(struct lwfp_space *space);
int lwfp_text_admit(struct lwfp_space *space, unsigned long addr, size_t len, bool marker);
int lwfp_text_admit_semaphore(struct lwfp_space *space, unsigned long addr, unsigned long site);
bool lwfp_text_may_hold_copy(struct lwfp_space *space, unsigned long addr);

#endif /* _LWFP_TEXT_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_PROBE_H
#define _LWFP_PROBE_H

#include "types.h"

/* Far more than chance makes, so only a hostile program reaches it. */
#define LWFP_MAX_ORPHANS	4096

int lwfp_read_raw(struct lwfp_space *space, unsigned long addr, u8 *buf, int len);
int lwfp_read_code(struct lwfp_space *space, unsigned long addr, u8 *buf, int len);
int lwfp_read_imprint(struct lwfp_space *space, unsigned long addr, struct lwfp_imprint *imprint);

struct lwfp_probe *lwfp_probe_adopt(struct lwfp_space *space, unsigned long addr,
				    const struct lwfp_imprint *imprint);
int lwfp_probe_claim(struct lwfp_space *space, struct lwfp_probe *probe, struct lwfp_set *set,
		     const struct lwfp_site *site);
void lwfp_probe_publish(struct lwfp_probe *probe);
int lwfp_probe_check(struct lwfp_space *space, struct lwfp_probe *probe, bool insn_starts);
void lwfp_probe_release(struct lwfp_space *space, struct lwfp_probe *probe);
bool lwfp_probe_restore(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate);
void lwfp_probe_discard(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate);
void lwfp_probe_destroy(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate);

#endif /* _LWFP_PROBE_H */

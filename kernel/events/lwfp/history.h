/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_HISTORY_H
#define _LWFP_HISTORY_H

#include "types.h"

/* A ring that grows to a limit, and then overwrites its oldest entries. */
struct lwfp_history {
	refcount_t refs;
	unsigned int nr, size, oldest;
	struct lwfp_imprint imprints[];
};

void lwfp_history_add(struct lwfp_space *space, const struct lwfp_imprint *imprint);
void lwfp_history_share(struct lwfp_space *parent, struct lwfp_space *child);
void lwfp_history_put(struct lwfp_history *history);

static inline struct lwfp_imprint lwfp_probe_imprint(const struct lwfp_probe *probe)
{
	struct lwfp_imprint imprint;

	memcpy(imprint.before, probe->before, sizeof(imprint.before));
	memcpy(imprint.code, probe->insn.code, sizeof(imprint.code));
	return imprint;
}

#endif /* _LWFP_HISTORY_H */

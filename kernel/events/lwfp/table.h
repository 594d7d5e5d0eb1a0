/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_TABLE_H
#define _LWFP_TABLE_H

#include <linux/hash.h>
#include <linux/rhashtable.h>

#include "types.h"

static __always_inline u32 lwfp_hash(const void *key, u32 len, u32 seed)
{
	/* The table uses the low bits, but a multiplicative hash mixes the high ones best. */
	return swab32(hash_64(*(const unsigned long *)key ^ seed, 32));
}

static const struct rhashtable_params lwfp_table_params = {
	.head_offset		= offsetof(struct lwfp_probe, in_table),
	.key_offset		= offsetof(struct lwfp_probe, addr),
	.key_len		= sizeof(unsigned long),
	.hashfn			= lwfp_hash,
	.automatic_shrinking	= true,
};

void lwfp_table_sync(struct lwfp_space *space);

struct lwfp_probe *lwfp_probe_from(struct lwfp_space *space, unsigned long addr);
struct lwfp_probe *lwfp_probe_at(struct lwfp_space *space, unsigned long addr);
struct lwfp_probe *lwfp_probe_create(struct lwfp_space *space, unsigned long addr,
				     const struct lwfp_insn *insn, const u8 *before, bool marker);
int lwfp_probe_move(struct lwfp_space *space, struct lwfp_probe *probe, unsigned long addr);
void lwfp_probe_unlink(struct lwfp_space *space, struct lwfp_probe *probe);

#define lwfp_for_each_probe(probe, space, start, end)				\
	lwfp_for_each_from(probe, lwfp_probe_from, space, start, end)

#endif /* _LWFP_TABLE_H */

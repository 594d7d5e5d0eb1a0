/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_PROGRAM_H
#define _LWFP_PROGRAM_H

#include "types.h"

#define LWFP_MARK_BUCKET_BITS	9

/* A set's marks: a hash table that hits change without a lock. Zero is a free word. */
struct lwfp_marks {
	u64 buckets[1 << LWFP_MARK_BUCKET_BITS][8];
};

#ifdef CONFIG_LWFP_PROGRAMS
struct lwfp_program *lwfp_program_load(const struct lwfp_filter *request);
int lwfp_program_run(const struct lwfp_claim *claim, struct lwfp_context *context);
#else
static inline struct lwfp_program *lwfp_program_load(const struct lwfp_filter *request)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static inline int lwfp_program_run(const struct lwfp_claim *claim, struct lwfp_context *context)
{
	return 0;
}
#endif

#endif /* _LWFP_PROGRAM_H */

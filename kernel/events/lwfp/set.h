/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_SET_H
#define _LWFP_SET_H

#include "types.h"

struct lwfp_set *lwfp_set_create(const struct perf_event_attr *attr);
void lwfp_set_put(struct lwfp_set *set);
void lwfp_set_unref(struct lwfp_set *set);

bool lwfp_set_may_inspect(struct lwfp_set *set);
void lwfp_set_filter(struct lwfp_set *set, struct lwfp_program *filter);
int lwfp_set_add_program(struct lwfp_set *set, struct lwfp_program *program);

static inline bool lwfp_follows_fork(const struct perf_event_attr *attr)
{
	return attr->inherit && !attr->inherit_thread;
}

#endif /* _LWFP_SET_H */

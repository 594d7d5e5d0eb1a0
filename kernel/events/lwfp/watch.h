/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_WATCH_H
#define _LWFP_WATCH_H

#include "types.h"

#ifdef CONFIG_LWFP_WATCH
int lwfp_watch_open(struct lwfp_set *set, struct task_struct *task,
		    const struct lwfp_watch *request);
void lwfp_watch_inherit(struct lwfp_mm *from, struct mm_struct *to, bool exec);
void lwfp_watch_check_exec(struct lwfp_mm *lmm, bool secure);
void lwfp_watch_drop_all(struct lwfp_mm *lmm);

void lwfp_watch_notify(struct lwfp_mm *lmm, struct lwfp_notice notice, struct pid *parent);
void lwfp_watch_post_site(struct lwfp_mm *lmm, const struct lwfp_set *set,
			  const struct lwfp_context *context, struct list_head *holds);
void lwfp_watch_wait(struct list_head *holds);
void lwfp_watch_kill(struct task_struct *task);
#else
static inline int lwfp_watch_open(struct lwfp_set *set, struct task_struct *task,
				  const struct lwfp_watch *request)
{
	return -EOPNOTSUPP;
}

static inline void lwfp_watch_inherit(struct lwfp_mm *from, struct mm_struct *to, bool exec) { }
static inline void lwfp_watch_check_exec(struct lwfp_mm *lmm, bool secure) { }
static inline void lwfp_watch_drop_all(struct lwfp_mm *lmm) { }
static inline void lwfp_watch_notify(struct lwfp_mm *lmm, struct lwfp_notice notice,
				     struct pid *parent) { }
static inline void lwfp_watch_post_site(struct lwfp_mm *lmm, const struct lwfp_set *set,
					const struct lwfp_context *context,
					struct list_head *holds) { }
static inline void lwfp_watch_wait(struct list_head *holds) { }
static inline void lwfp_watch_kill(struct task_struct *task) { }
#endif

static inline bool lwfp_is_watched(struct lwfp_mm *lmm)
{
	return IS_ENABLED(CONFIG_LWFP_WATCH) && !xa_empty(&lmm->watches);
}

#endif /* _LWFP_WATCH_H */

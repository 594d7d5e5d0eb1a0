// SPDX-License-Identifier: GPL-2.0
/*
 * LWFP_SOURCE_OPT_IN: an event that keeps its tasks' enclaves opted in, so that
 * hardware counters run inside them. However its owner ends, the flags are put back.
 */
#include <linux/perf_event.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "access.h"
#include "enclave.h"
#include "enclave_events.h"
#include "enclave_opt_in.h"
#include "space.h"

/* The pmu_private of an event that was opened. Its heirs use it, and never outlive it. */
struct lwfp_keeper {
	refcount_t refs;
	struct xarray spaces;		/* by their own address; each has a reference */
	struct work_struct release;
};

static unsigned long index_of(struct lwfp_space *space)
{
	return (unsigned long)space / sizeof(long);
}

static void let_go(struct lwfp_keeper *keeper, unsigned long index)
{
	struct lwfp_space *space = xa_erase(&keeper->spaces, index);

	if (!space)
		return;
	lwfp_enclave_drop_opt_in(space);
	lwfp_space_put(space);
}

/* An event can be freed under mmap_lock, which debug access must not be. */
static void release_keeper(struct work_struct *work)
{
	struct lwfp_keeper *keeper = container_of(work, struct lwfp_keeper, release);
	struct lwfp_space *space;
	unsigned long index;

	xa_for_each(&keeper->spaces, index, space)
		let_go(keeper, index);
	kfree(keeper);
}

static void keeper_put(struct lwfp_keeper *keeper)
{
	if (refcount_dec_and_test(&keeper->refs))
		queue_work(lwfp_wq, &keeper->release);
}

/* A server that makes an enclave for each request must not fill the keeper. */
static void forget_ended(struct lwfp_keeper *keeper)
{
	struct lwfp_space *space;
	unsigned long index;

	xa_lock(&keeper->spaces);
	xa_for_each(&keeper->spaces, index, space) {
		if (READ_ONCE(to_enclave(space)->encl))
			continue;
		xa_unlock(&keeper->spaces);
		let_go(keeper, index);
		xa_lock(&keeper->spaces);
	}
	xa_unlock(&keeper->spaces);
}

/* Returns whether the enclave's threads are opted in now. */
static bool keep(struct lwfp_keeper *keeper, struct sgx_encl *encl)
{
	struct sgx_debug_info info;
	struct lwfp_space *space;
	int err, stored;

	sgx_debug_describe(encl, &info);
	space = info.debug ? lwfp_enclave_make_space(encl) : NULL;
	if (!space)
		return false;

	err = lwfp_enclave_keep_opt_in(space);
	stored = xa_insert(&keeper->spaces, index_of(space), space, GFP_KERNEL_ACCOUNT);
	if (stored)
		lwfp_enclave_drop_opt_in(space);
	else
		refcount_inc(&space->refs);
	return !err && (!stored || stored == -EBUSY);
}

static struct lwfp_keeper *keeper_of(struct perf_event *event)
{
	return (event->parent ?: event)->pmu_private;
}

/* Get this task's keeper that comes next after @last in memory. The list can change meanwhile. */
static struct lwfp_keeper *next_keeper(struct lwfp_keeper *last)
{
	struct lwfp_keeper *next = NULL;
	struct perf_event *event;

	guard(irq)();
	hlist_for_each_entry(event, lwfp_source_events(LWFP_SOURCE_OPT_IN), hlist_entry) {
		if (keeper_of(event) > last && (!next || keeper_of(event) < next))
			next = keeper_of(event);
	}
	if (next)
		refcount_inc(&next->refs);
	return next;
}

static void count_failure(struct lwfp_keeper *keeper)
{
	struct perf_event *event;

	guard(irq)();
	hlist_for_each_entry(event, lwfp_source_events(LWFP_SOURCE_OPT_IN), hlist_entry) {
		if (keeper_of(event) == keeper)
			local64_inc(&event->count);
	}
}

/* The current task has just initialized @encl. */
void lwfp_opt_in_new_enclave(struct sgx_encl *encl)
{
	for (struct lwfp_keeper *keeper = NULL; (keeper = next_keeper(keeper));) {
		forget_ended(keeper);
		if (!keep(keeper, encl))
			count_failure(keeper);
		keeper_put(keeper);
	}
}

static void destroy_event(struct perf_event *event)
{
	keeper_put(event->pmu_private);
}

int lwfp_opt_in_event_init(struct perf_event *event)
{
	struct lwfp_keeper *keeper;
	struct sgx_debug_info info;
	unsigned long addr = 0;
	struct sgx_encl *encl;
	struct mm_struct *mm;

	if (event->parent)
		return 0;
	mm = lwfp_access(event->hw.target);
	if (IS_ERR(mm))
		return PTR_ERR(mm);
	keeper = kzalloc_obj(*keeper, GFP_KERNEL_ACCOUNT);
	if (!keeper) {
		mmput(mm);
		return -ENOMEM;
	}
	refcount_set(&keeper->refs, 1);
	xa_init_flags(&keeper->spaces, XA_FLAGS_ACCOUNT);
	INIT_WORK(&keeper->release, release_keeper);
	event->pmu_private = keeper;
	event->destroy = destroy_event;

	while ((encl = lwfp_enclave_get_next(mm, &addr))) {
		sgx_debug_describe(encl, &info);
		if (info.initialized && !keep(keeper, encl))
			local64_inc(&event->count);
		sgx_debug_put(encl);
	}
	mmput(mm);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * One-address events, which any perf can open: the site and its one comparison are
 * in the attributes. With enable_on_exec, the address belongs to the program that
 * the task is about to run, so the site is added at the exec.
 *
 * perf opens an event for each thread and CPU. Those with the same attributes and
 * credentials share a set, or every hit would have to visit them all.
 */
#include <linux/bitfield.h>

#include "access.h"
#include "enclave.h"
#include "filter.h"
#include "fixed.h"
#include "probe.h"
#include "process.h"
#include "set.h"
#include "site.h"
#include "space.h"
#include "table.h"
#include "task.h"

#define FIXED_CONFIG	(LWFP_CONFIG_MARKER | LWFP_CONFIG_CMP_MASK | LWFP_CONFIG_REG_MASK)

/* Keeps the events on a task's armed_at_exec list from being freed. */
static DEFINE_SPINLOCK(lwfp_exec_lock);

static struct lwfp_fixed fixed_attributes(const struct perf_event_attr *attr)
{
	return (struct lwfp_fixed){ attr->config, attr->config1, attr->config2, attr->config3 };
}

/* Become a user of @set, if an event with @attr can share it. */
static bool get_if_twin(struct lwfp_set *set, const struct perf_event_attr *attr)
{
	struct lwfp_fixed fixed = fixed_attributes(attr);

	return set->tracer.cred == current_cred() && set->follows_fork == lwfp_follows_fork(attr) &&
	       !memcmp(&set->fixed, &fixed, sizeof(fixed)) && refcount_inc_not_zero(&set->users);
}

static struct lwfp_set *find_twin(struct lwfp_space *space, const struct perf_event_attr *attr)
{
	struct lwfp_probe *probe = lwfp_probe_at(space, attr->config1);
	struct lwfp_claim *claim;

	if (!probe || lwfp_probe_check(space, probe, true))
		return NULL;
	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		if (get_if_twin(claim->set, attr))
			return claim->set;
	}
	return NULL;
}

static struct lwfp_set *find_twin_at_exec(struct lwfp_task *task,
					  const struct perf_event_attr *attr)
{
	struct perf_event *event;

	guard(spinlock)(&lwfp_exec_lock);
	list_for_each_entry(event, &task->armed_at_exec, active_entry) {
		if (get_if_twin(event->pmu_private, attr))
			return event->pmu_private;
	}
	return NULL;
}

static struct lwfp_set *create_fixed(const struct perf_event_attr *attr)
{
	u32 cmp = FIELD_GET(LWFP_CONFIG_CMP_MASK, attr->config);
	u32 reg = FIELD_GET(LWFP_CONFIG_REG_MASK, attr->config);
	struct lwfp_program *filter = NULL;
	struct lwfp_set *set;

	if ((attr->config & ~FIXED_CONFIG) || (!cmp && (reg || attr->config2 || attr->config3)))
		return ERR_PTR(-EINVAL);
	if (cmp)
		filter = lwfp_filter_compare(reg, attr->config3, cmp, attr->config2);
	if (IS_ERR(filter))
		return ERR_CAST(filter);

	set = lwfp_set_create(attr);
	if (IS_ERR(set)) {
		lwfp_program_free(filter);
		return set;
	}
	set->fixed = fixed_attributes(attr);
	lwfp_set_filter(set, filter);
	return set;
}

static int arm_fixed(struct lwfp_set *set, struct lwfp_space *space)
{
	struct lwfp_site site = {
		.addr = set->fixed.addr,
		.flags = set->fixed.config & LWFP_CONFIG_MARKER ? LWFP_SITE_MARKER : 0,
	};
	int err = lwfp_space_enter(space) ? lwfp_site_add(space, set, &site) : -EFAULT;

	lwfp_space_leave(space);
	return err;
}

static struct lwfp_set *open_in_space(struct lwfp_space *space, const struct perf_event_attr *attr)
{
	struct lwfp_set *set = lwfp_space_enter(space) ? find_twin(space, attr) : NULL;
	int err;

	lwfp_space_leave(space);
	if (set)
		return set;

	set = create_fixed(attr);
	err = PTR_ERR_OR_ZERO(set) ?: arm_fixed(set, space);
	if (err && !IS_ERR(set))
		lwfp_set_put(set);
	return err ? ERR_PTR(err) : set;
}

static struct lwfp_set *open_now(const struct perf_event_attr *attr, struct mm_struct *mm)
{
	struct lwfp_mm *lmm = lwfp_mm_get(mm);
	struct lwfp_space *space;
	struct lwfp_set *set;

	if (!lmm)
		return ERR_PTR(-ENOMEM);
	space = lwfp_space_of(lmm, attr->config1);
	if (IS_ERR(space))
		return ERR_CAST(space);
	set = open_in_space(space, attr);
	lwfp_space_put(space);
	return set;
}

static struct lwfp_set *open_at_exec(struct perf_event *event)
{
	struct lwfp_task *task = lwfp_task_get(event->hw.target);
	struct lwfp_set *set = find_twin_at_exec(task, &event->attr) ?: create_fixed(&event->attr);

	if (IS_ERR(set))
		return set;
	event->pmu_private = set;
	guard(spinlock)(&lwfp_exec_lock);
	list_add_tail(&event->active_entry, &task->armed_at_exec);
	return set;
}

/* @event is not inherited, and the caller has access to @mm, its target's. */
struct lwfp_set *lwfp_fixed_open(struct perf_event *event, struct mm_struct *mm)
{
	return event->attr.enable_on_exec ? open_at_exec(event) : open_now(&event->attr, mm);
}

/* An exec clears enable_on_exec before it takes the event off the list, so do not test it. */
void lwfp_fixed_close(struct perf_event *event)
{
	guard(spinlock)(&lwfp_exec_lock);
	list_del_init(&event->active_entry);
}

/*
 * A read of an event in the error state fails, but only until its task exits. With
 * no running time, perf then shows "<not counted>" rather than zero.
 */
static void mark_not_counted(struct perf_event_context *ctx, struct perf_event *event)
{
	if (ctx->task == current)
		perf_event_disable_local(event);

	guard(raw_spinlock)(&ctx->lock);
	if (event->state == PERF_EVENT_STATE_OFF)
		event->state = PERF_EVENT_STATE_ERROR;
	if (event->state < PERF_EVENT_STATE_OFF) {
		event->total_time_enabled = 0;
		event->total_time_running = 0;
	}
}

/* There is nobody to return an error to. A group is read with its leader's times. */
static void fail_event(struct perf_event *event)
{
	struct perf_event_context *ctx = READ_ONCE(event->ctx);

	/* With interrupts off, RCU keeps a leader that is being closed. */
	guard(irqsave)();
	if (!ctx)
		return;
	mark_not_counted(ctx, event);
	mark_not_counted(ctx, READ_ONCE(event->group_leader));
}

static bool arm_after_exec(struct lwfp_set *set, bool secure)
{
	struct lwfp_mm *lmm;
	int err;

	if (!lwfp_may_follow_exec(&set->tracer, secure) || !arch_lwfp_supports(current->mm))
		return false;
	lmm = lwfp_mm_get(current->mm);
	err = lmm ? arm_fixed(set, &lmm->space) : -ENOMEM;
	/* Another of the set's events may have come first. */
	return !err || err == -EEXIST;
}

static struct perf_event *first_waiting(struct lwfp_task *task)
{
	lockdep_assert_held(&lwfp_exec_lock);
	return list_first_entry_or_null(&task->armed_at_exec, struct perf_event, active_entry);
}

/* @task is the current one's, which has just executed a program. */
void lwfp_fixed_arm_at_exec(struct lwfp_task *task, bool secure)
{
	struct perf_event *event;

	spin_lock(&lwfp_exec_lock);
	while ((event = first_waiting(task))) {
		struct lwfp_set *set = event->pmu_private;
		bool armed;

		refcount_inc(&set->users);
		spin_unlock(&lwfp_exec_lock);
		armed = arm_after_exec(set, secure);
		spin_lock(&lwfp_exec_lock);

		/* The event may have been closed meanwhile. */
		event = first_waiting(task);
		if (event && event->pmu_private == set) {
			list_del_init(&event->active_entry);
			if (!armed)
				fail_event(event);
		}
		lwfp_set_put(set);
	}
	spin_unlock(&lwfp_exec_lock);
}

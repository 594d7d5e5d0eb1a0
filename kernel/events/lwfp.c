// SPDX-License-Identifier: GPL-2.0
/*
 * The "lwfp" PMU: breakpoint probes keyed by an address in a process.
 *
 * An event names a probe set, and while it is scheduled in it hangs on that
 * set's list for its CPU. A hit goes from the address to the sets that have a
 * site there, and from each to those events, whatever the number of sites.
 */
#include <linux/bitfield.h>
#include <linux/file.h>
#include <linux/perf_event.h>
#include <linux/sched/mm.h>
#include <linux/sched/task_stack.h>

#include "internal.h"
#include "lwfp_internal.h"

#define FIXED_CONFIG	(LWFP_CONFIG_MARKER | LWFP_CONFIG_CMP_MASK | LWFP_CONFIG_REG_MASK)
#define SHARED_CONFIG	(LWFP_CONFIG_SHARE | LWFP_CONFIG_FD_MASK)

static struct pmu lwfp_pmu;

/* Keeps the events on a task's armed_at_exec list from being freed. */
static DEFINE_SPINLOCK(lwfp_exec_lock);

struct lwfp_set *lwfp_event_set(const struct perf_event *event)
{
	return event->pmu == &lwfp_pmu ? event->pmu_private : NULL;
}

enum lwfp_source lwfp_event_source(const struct perf_event *event)
{
	return event->pmu == &lwfp_pmu ? FIELD_GET(LWFP_CONFIG_SOURCE_MASK, event->attr.config) :
					 LWFP_SOURCE_SITES;
}

/* An enclave's stack cannot be read from here, so this sample gets the host's. */
static noinline void sample_host_side(struct perf_event *event, struct perf_sample_data *data)
{
	struct pt_regs *host = task_pt_regs(current);

	/* The event keeps the callchain's buffers alive from here on. */
	scoped_guard(rcu)
		perf_sample_save_callchain(data, event, host);
	data->regs_user = (struct perf_regs){ .abi = perf_reg_abi(current), .regs = host };
	data->sample_flags |= PERF_SAMPLE_REGS_USER;
	if (event->attr.sample_type & PERF_SAMPLE_REGS_USER)
		data->dyn_size += (1 + hweight64(event->attr.sample_regs_user)) * sizeof(u64);
}

/* Unlike a timer's, these overflows are the program's own doing: never throttle them. */
void lwfp_sample(struct perf_event *event, struct pt_regs *regs, struct perf_raw_record *raw)
{
	struct perf_sample_data data __uninitialized;
	struct hw_perf_event *hwc = &event->hw;
	u64 period = hwc->last_period;

	if (local64_sub_return(1, &hwc->period_left) > 0)
		return;
	hwc->last_period = hwc->sample_period;
	local64_set(&hwc->period_left, hwc->sample_period);

	perf_sample_data_init(&data, instruction_pointer(regs), period);
	if (raw && raw->frag.size)
		perf_sample_save_raw_data(&data, event, raw);
	if (IS_ENABLED(CONFIG_LWFP_ENCLAVE) && regs != task_pt_regs(current))
		sample_host_side(event, &data);
	if (perf_event_overflow_unthrottled(event, &data, regs))
		hwc->state = PERF_HES_STOPPED;
}

static void lwfp_start(struct perf_event *event, int flags)
{
	struct hw_perf_event *hwc = &event->hw;

	/* The core zeroes what is left of a period that it has changed. */
	if (local64_read(&hwc->period_left) <= 0) {
		hwc->last_period = hwc->sample_period;
		local64_set(&hwc->period_left, hwc->sample_period);
	}
	hwc->state = 0;
}

static void lwfp_stop(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
}

static int lwfp_add(struct perf_event *event, int flags)
{
	struct lwfp_set *set = event->pmu_private;

	event->hw.state = PERF_HES_STOPPED;
	if (flags & PERF_EF_START)
		lwfp_start(event, flags);
	hlist_add_head(&event->hlist_entry, set ? this_cpu_ptr(set->events) :
						 lwfp_source_events(lwfp_event_source(event)));
	perf_event_update_userpage(event);
	return 0;
}

static void lwfp_del(struct perf_event *event, int flags)
{
	hlist_del(&event->hlist_entry);
}

static void lwfp_read(struct perf_event *event)
{
}

static bool follows_fork(const struct perf_event_attr *attr)
{
	return attr->inherit && !attr->inherit_thread;
}

static struct lwfp_set *open_shared(const struct perf_event_attr *attr)
{
	struct lwfp_set *set;
	struct file *file;

	if (attr->config & ~SHARED_CONFIG)
		return ERR_PTR(-EINVAL);
	file = perf_event_get(FIELD_GET(LWFP_CONFIG_FD_MASK, attr->config));
	if (IS_ERR(file))
		return ERR_CAST(file);

	set = lwfp_event_set(perf_get_event(file));
	if (!set)
		set = ERR_PTR(-EINVAL);
	else if (!lwfp_set_permitted(set))
		set = ERR_PTR(-EACCES);
	else
		refcount_inc(&set->users);
	fput(file);
	return set;
}

static struct lwfp_fixed fixed_attributes(const struct perf_event_attr *attr)
{
	return (struct lwfp_fixed){ attr->config, attr->config1, attr->config2, attr->config3 };
}

/*
 * perf opens an event for each thread and CPU. They share a set, or every hit
 * would have to visit them all.
 */
static struct lwfp_set *find_twin(struct lwfp_space *space, const struct perf_event_attr *attr)
{
	struct lwfp_fixed fixed = fixed_attributes(attr);
	struct lwfp_probe *probe = lwfp_probe_at(space, fixed.addr);
	struct lwfp_claim *claim;

	if (!probe || lwfp_probe_check(space, probe, true))
		return NULL;
	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		struct lwfp_set *set = claim->set;

		if (set->cred == current_cred() && set->follows_fork == follows_fork(attr) &&
		    !memcmp(&set->fixed, &fixed, sizeof(fixed)) &&
		    refcount_inc_not_zero(&set->users))
			return set;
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
		filter = lwfp_program_compare(reg, attr->config3, cmp, attr->config2);
	if (IS_ERR(filter))
		return ERR_CAST(filter);

	set = lwfp_set_create(follows_fork(attr));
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

/* The address is one of the program that the task is about to run. */
static void defer_to_exec(struct perf_event *event)
{
	struct lwfp_task *task = lwfp_task_get(event->hw.target);

	guard(spinlock)(&lwfp_exec_lock);
	list_add_tail(&event->active_entry, &task->armed_at_exec);
}

static bool armed_at_exec(const struct perf_event *event)
{
	return event->attr.config1 && event->attr.enable_on_exec && !event->parent;
}

/* There is nobody to return an error to, so make the event unreadable. */
static void fail_event(struct perf_event *event)
{
	struct perf_event_context *ctx = READ_ONCE(event->ctx);

	guard(irqsave)();
	if (!ctx || ctx->task != current)
		return;
	perf_event_disable_local(event);
	guard(raw_spinlock)(&ctx->lock);
	if (event->state == PERF_EVENT_STATE_OFF)
		event->state = PERF_EVENT_STATE_ERROR;
}

static struct perf_event *first_deferred(void)
{
	lockdep_assert_held(&lwfp_exec_lock);
	return list_first_entry_or_null(&current->lwfp->armed_at_exec, struct perf_event,
					active_entry);
}

void lwfp_arm_at_exec(bool secure)
{
	struct mm_struct *mm = current->mm;
	struct perf_event *event;

	spin_lock(&lwfp_exec_lock);
	while ((event = first_deferred())) {
		struct lwfp_set *set = event->pmu_private;
		bool armed;

		refcount_inc(&set->users);
		spin_unlock(&lwfp_exec_lock);
		armed = lwfp_may_follow_exec(set->cred, secure) && arch_lwfp_supports(mm) &&
			lwfp_mm_get(mm) && !arm_fixed(set, &mm->lwfp->space);
		spin_lock(&lwfp_exec_lock);

		/* It may have been closed meanwhile. */
		event = first_deferred();
		if (event && event->pmu_private == set) {
			list_del_init(&event->active_entry);
			if (!armed)
				fail_event(event);
		}
		lwfp_set_put(set);
	}
	spin_unlock(&lwfp_exec_lock);
}

static struct lwfp_set *open_fixed_in(struct lwfp_space *space, const struct perf_event_attr *attr)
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

static struct lwfp_set *open_fixed(const struct perf_event_attr *attr, struct mm_struct *mm)
{
	struct lwfp_space *space;
	struct lwfp_set *set;

	if (!lwfp_mm_get(mm))
		return ERR_PTR(-ENOMEM);
	space = lwfp_space_of(mm->lwfp, attr->config1);
	if (IS_ERR(space))
		return ERR_CAST(space);
	set = open_fixed_in(space, attr);
	lwfp_space_put(space);
	return set;
}

static struct lwfp_set *open_set(struct perf_event *event, struct mm_struct *mm)
{
	const struct perf_event_attr *attr = &event->attr;

	if (armed_at_exec(event))
		return create_fixed(attr);
	if (attr->config1)
		return open_fixed(attr, mm);
	if (attr->config2 || attr->config3)
		return ERR_PTR(-EINVAL);
	if (attr->config & LWFP_CONFIG_SHARE)
		return open_shared(attr);
	return attr->config ? ERR_PTR(-EINVAL) : lwfp_set_create(follows_fork(attr));
}

static void lwfp_event_destroy(struct perf_event *event)
{
	/* An exec clears enable_on_exec well before it takes the event off the list. */
	if (event->attr.config1 && !event->parent) {
		guard(spinlock)(&lwfp_exec_lock);
		list_del_init(&event->active_entry);
	}
	lwfp_set_put(event->pmu_private);
}

static int lwfp_event_init(struct perf_event *event)
{
	struct lwfp_set *set;
	struct mm_struct *mm;

	if (event->attr.type != lwfp_pmu.type)
		return -ENOENT;
	if (has_branch_stack(event))
		return -EOPNOTSUPP;
	if (!(event->attach_state & PERF_ATTACH_TASK) || event->attr.exclude_user)
		return -EINVAL;

	if (lwfp_event_source(event))
		return lwfp_source_event_init(event);

	if (event->parent) {
		set = event->parent->pmu_private;
		refcount_inc(&set->users);
	} else {
		/* perf's own check is for reading, and CAP_PERFMON passes it. */
		mm = lwfp_access(event->hw.target);
		if (IS_ERR(mm))
			return PTR_ERR(mm);
		set = open_set(event, mm);
		mmput(mm);
		if (IS_ERR(set))
			return PTR_ERR(set);
	}

	if (is_sampling_event(event))
		WRITE_ONCE(set->needs_regs, true);
	lwfp_choose_output(event);
	event->pmu_private = set;
	if (armed_at_exec(event))
		defer_to_exec(event);
	event->destroy = lwfp_event_destroy;
	return 0;
}

PMU_FORMAT_ATTR(marker,	"config:0");
PMU_FORMAT_ATTR(share,	"config:1");
PMU_FORMAT_ATTR(source,	"config:4-7");
PMU_FORMAT_ATTR(cmp,	"config:8-10");
PMU_FORMAT_ATTR(reg,	"config:16-23");
PMU_FORMAT_ATTR(fd,	"config:32-63");
PMU_FORMAT_ATTR(addr,	"config1:0-63");
PMU_FORMAT_ATTR(value,	"config2:0-63");
PMU_FORMAT_ATTR(mask,	"config3:0-63");

static struct attribute *lwfp_format_attrs[] = {
	&format_attr_marker.attr,
	&format_attr_share.attr,
	&format_attr_source.attr,
	&format_attr_cmp.attr,
	&format_attr_reg.attr,
	&format_attr_fd.attr,
	&format_attr_addr.attr,
	&format_attr_value.attr,
	&format_attr_mask.attr,
	NULL,
};

static const struct attribute_group lwfp_format_group = {
	.name	= "format",
	.attrs	= lwfp_format_attrs,
};

static const struct attribute_group *lwfp_attr_groups[] = {
	&lwfp_format_group,
	NULL,
};

static struct pmu lwfp_pmu = {
	.task_ctx_nr	= perf_sw_context,
	.capabilities	= PERF_PMU_CAP_NO_NMI,
	.attr_groups	= lwfp_attr_groups,
	.event_init	= lwfp_event_init,
	.add		= lwfp_add,
	.del		= lwfp_del,
	.start		= lwfp_start,
	.stop		= lwfp_stop,
	.read		= lwfp_read,
};

static bool lwfp_enabled __initdata = true;

static int __init lwfp_setup(char *value)
{
	return !kstrtobool(value, &lwfp_enabled);
}
__setup("lwfp=", lwfp_setup);

/* Without the PMU nothing can be probed, and so no hook has work to do. */
static int __init lwfp_init(void)
{
	return lwfp_enabled ? perf_pmu_register(&lwfp_pmu, "lwfp", -1) : 0;
}
subsys_initcall(lwfp_init);

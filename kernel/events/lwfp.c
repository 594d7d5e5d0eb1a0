// SPDX-License-Identifier: GPL-2.0
/*
 * The "lwfp" PMU: breakpoint probes keyed by an address in a process.
 *
 * An event names a probe set, and while it is scheduled in it is on that set's
 * list for its CPU. A hit goes from the address to the sets that have a site there,
 * and from each to those events, so its cost does not depend on the number of sites.
 * The rest is in lwfp/; start with lwfp/types.h.
 */
#include <linux/bitfield.h>
#include <linux/file.h>
#include <linux/perf_event.h>
#include <linux/sched/mm.h>

#include "lwfp/access.h"
#include "lwfp/enclave_events.h"
#include "lwfp/enclave_opt_in.h"
#include "lwfp/fixed.h"
#include "lwfp/ioctl.h"
#include "lwfp/output.h"
#include "lwfp/set.h"
#include "lwfp/space.h"

#define SHARED_CONFIG	(LWFP_CONFIG_SHARE | LWFP_CONFIG_FD_MASK)

static struct pmu lwfp_pmu;

static enum lwfp_source event_source(const struct perf_event *event)
{
	return FIELD_GET(LWFP_CONFIG_SOURCE_MASK, event->attr.config);
}

/* NULL for an event of another PMU, or one about enclaves. */
static struct lwfp_set *event_set(const struct perf_event *event)
{
	return event->pmu == &lwfp_pmu && !event_source(event) ? event->pmu_private : NULL;
}

long lwfp_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg)
{
	struct lwfp_set *set = event_set(event);

	return set ? lwfp_set_ioctl(set, cmd, (void __user *)arg) : -ENOTTY;
}

/* The owner of any other set asks with LWFP_IOC_INFO. */
static bool has_lost_its_address(const struct perf_event *event)
{
	struct lwfp_set *set = event_set(event);

	return set && set->fixed.addr && (atomic_long_read(&set->fates[LWFP_YIELDED]) ||
					  atomic_long_read(&set->fates[LWFP_FAILED]));
}

bool __lwfp_missed_hits(struct perf_event *event)
{
	struct perf_event *sibling;

	for_each_sibling_event(sibling, event) {
		if (has_lost_its_address(sibling))
			return true;
	}
	return has_lost_its_address(event);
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
	struct lwfp_set *set = event_set(event);

	event->hw.state = PERF_HES_STOPPED;
	if (flags & PERF_EF_START)
		lwfp_start(event, flags);
	hlist_add_head(&event->hlist_entry, set ? this_cpu_ptr(set->events) :
						 lwfp_source_events(event_source(event)));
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

static struct lwfp_set *open_shared(const struct perf_event_attr *attr)
{
	struct lwfp_set *set;
	struct file *file;

	if (attr->config & ~SHARED_CONFIG)
		return ERR_PTR(-EINVAL);
	file = perf_event_get(FIELD_GET(LWFP_CONFIG_FD_MASK, attr->config));
	if (IS_ERR(file))
		return ERR_CAST(file);

	set = event_set(perf_get_event(file));
	if (!set)
		set = ERR_PTR(-EINVAL);
	else if (!lwfp_may_act_as(&set->tracer))
		set = ERR_PTR(-EACCES);
	else
		refcount_inc(&set->users);
	fput(file);
	return set;
}

static struct lwfp_set *open_set(struct perf_event *event, struct mm_struct *mm)
{
	const struct perf_event_attr *attr = &event->attr;

	if (attr->config1)
		return lwfp_fixed_open(event, mm);
	if (attr->config2 || attr->config3)
		return ERR_PTR(-EINVAL);
	if (attr->config & LWFP_CONFIG_SHARE)
		return open_shared(attr);
	return attr->config ? ERR_PTR(-EINVAL) : lwfp_set_create(attr);
}

static void lwfp_event_destroy(struct perf_event *event)
{
	if (event->attr.config1 && !event->parent)
		lwfp_fixed_close(event);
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

	/* It stays on, as slots and copied breakpoints can outlive every event. */
	if (!event->parent)
		static_branch_enable(&lwfp_in_use);

	if (IS_ENABLED(CONFIG_LWFP_ENCLAVE) && event_source(event) == LWFP_SOURCE_OPT_IN)
		return lwfp_source_event_init(event, LWFP_SOURCE_OPT_IN) ?:
		       lwfp_opt_in_event_init(event);
	if (event_source(event))
		return lwfp_source_event_init(event, event_source(event));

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
	/* By the return to user mode, the thread may be past the site or have branched. */
	event->attr.defer_callchain = 0;
	lwfp_choose_output(event);
	event->pmu_private = set;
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

/* Without the PMU no event is opened, so the hooks stay off. */
static int __init lwfp_init(void)
{
	if (!lwfp_enabled)
		return 0;
	lwfp_wq = alloc_workqueue("lwfp", WQ_UNBOUND, WQ_MAX_ACTIVE);
	return lwfp_wq ? perf_pmu_register(&lwfp_pmu, "lwfp", -1) : -ENOMEM;
}
subsys_initcall(lwfp_init);

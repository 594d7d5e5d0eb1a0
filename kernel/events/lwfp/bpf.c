// SPDX-License-Identifier: GPL-2.0
/*
 * BPF programs on a probe set. They are of the type that uprobes take, and
 * belong to the set, so they run once a hit however many events it has.
 */
#include <linux/bpf.h>
#include <linux/filter.h>

#include "bpf.h"

/* The context, and what uapi/linux/lwfp.h promises after it. */
struct lwfp_bpf_context {
	struct pt_regs regs;
	u64 hit_size;
	u64 hit[LWFP_MAX_HIT_SIZE / sizeof(u64)];
};

/* Hits come from user mode and run programs with interrupts off, so none nests. */
static DEFINE_PER_CPU(struct lwfp_bpf_context, lwfp_bpf_context);

/* To change any set's programs. */
static DEFINE_MUTEX(lwfp_bpf_mutex);

/*
 * Like bpf_prog_run_array(), but that disables migration, which is needless with
 * interrupts off, and tests only the lowest bit of each result.
 */
static bool run_all(const struct bpf_prog_array *array, struct lwfp_bpf_context *context)
{
	struct bpf_trace_run_ctx run_ctx = {};
	struct bpf_run_ctx *outer = bpf_set_run_ctx(&run_ctx.run_ctx);
	bool admitted = true;

	for (const struct bpf_prog_array_item *item = array->items; item->prog; item++) {
		run_ctx.bpf_cookie = item->bpf_cookie;
		if (!bpf_prog_run(item->prog, context))
			admitted = false;
	}
	bpf_reset_run_ctx(outer);
	return admitted;
}

bool __lwfp_bpf_admits(struct lwfp_claim *claim, struct pt_regs *regs, struct perf_raw_record *raw)
{
	struct lwfp_bpf_context *context = this_cpu_ptr(&lwfp_bpf_context);
	struct lwfp_set *set = claim->set;
	const struct bpf_prog_array *array;

	lockdep_assert_irqs_disabled();

	context->regs = *regs;
	if (raw && raw->frag.size) {
		context->hit_size = raw->frag.size;
		memcpy(context->hit, raw->frag.data, raw->frag.size);
	} else {
		context->hit_size = sizeof(struct lwfp_hit);
		*(struct lwfp_hit *)context->hit = (struct lwfp_hit){ .cookie = claim->cookie };
	}

	guard(rcu)();
	array = rcu_dereference(set->bpf);
	if (!array || run_all(array, context))
		return true;
	__this_cpu_inc(*set->dropped);
	return false;
}

static int append(struct lwfp_set *set, struct bpf_prog *prog, u64 cookie)
{
	struct bpf_prog_array *old, *new;
	int err;

	guard(mutex)(&lwfp_bpf_mutex);
	old = rcu_dereference_protected(set->bpf, lockdep_is_held(&lwfp_bpf_mutex));
	if (old && bpf_prog_array_length(old) >= LWFP_MAX_BPF_PROGRAMS)
		return -E2BIG;
	if (!set->dropped)
		set->dropped = alloc_percpu_gfp(u64, GFP_KERNEL_ACCOUNT);
	if (!set->dropped)
		return -ENOMEM;

	err = bpf_prog_array_copy(old, NULL, prog, cookie, &new);
	if (err)
		return err;
	WRITE_ONCE(set->needs_regs, true);
	rcu_assign_pointer(set->bpf, new);
	bpf_prog_array_free(old);
	return 0;
}

int lwfp_bpf_attach(struct lwfp_set *set, const struct lwfp_bpf *request)
{
	struct bpf_prog *prog = bpf_prog_get_type(request->prog_fd, BPF_PROG_TYPE_KPROBE);
	int err = -EINVAL;

	if (IS_ERR(prog))
		return PTR_ERR(prog);
	/*
	 * The helpers of any other attach type expect another run context. The registers
	 * are a copy, so a write to them would be lost.
	 */
	if (!prog->sleepable && !prog->kprobe_override && !prog->expected_attach_type &&
	    !prog->aux->kprobe_write_ctx)
		err = append(set, prog, request->cookie);
	if (err)
		bpf_prog_put(prog);
	return err;
}

u64 lwfp_bpf_dropped(struct lwfp_set *set)
{
	u64 total = 0;
	int cpu;

	guard(mutex)(&lwfp_bpf_mutex);
	if (!set->dropped)
		return 0;
	for_each_possible_cpu(cpu)
		total += READ_ONCE(*per_cpu_ptr(set->dropped, cpu));
	return total;
}

/* The set has no users left. A hit may still be running, under RCU. */
void lwfp_bpf_release(struct lwfp_set *set)
{
	struct bpf_prog_array *array = rcu_replace_pointer(set->bpf, NULL, true);

	if (!array)
		return;
	for (struct bpf_prog_array_item *item = array->items; item->prog; item++)
		bpf_prog_put(item->prog);
	bpf_prog_array_free(array);
}

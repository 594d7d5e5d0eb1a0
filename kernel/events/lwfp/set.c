// SPDX-License-Identifier: GPL-2.0
/* Probe sets: their filter and programs, and the teardown that follows their last event. */
#include <linux/slab.h>
#include <linux/task_work.h>

#include "access.h"
#include "bpf.h"
#include "claim.h"
#include "filter.h"
#include "probe.h"
#include "program.h"
#include "set.h"
#include "space.h"

/* Other memory counts against the quota as one site for each 256 bytes. */
#define AS_SITES(bytes)	DIV_ROUND_UP(bytes, 256)

static long weight(const struct lwfp_program *program)
{
	return AS_SITES(struct_size(program, insns, program->nr));
}

static int allocate_marks(struct lwfp_set *set)
{
	struct lwfp_marks *marks;

	if (READ_ONCE(set->marks))
		return 0;
	if (lwfp_charge(set, AS_SITES(sizeof(*marks))))
		return -ENOSPC;
	marks = kvzalloc_obj(*marks, GFP_KERNEL_ACCOUNT);
	if (marks && !cmpxchg(&set->marks, NULL, marks))
		return 0;
	kvfree(marks);
	lwfp_uncharge(set, AS_SITES(sizeof(*marks)));
	return READ_ONCE(set->marks) ? 0 : -ENOMEM;
}

/* Takes @program, and returns its number. */
int lwfp_set_add_program(struct lwfp_set *set, struct lwfp_program *program)
{
	int err = program->has_marks ? allocate_marks(set) : 0;
	u32 id;

	WRITE_ONCE(set->needs_regs, true);
	if (!err)
		err = lwfp_charge(set, weight(program));
	if (!err) {
		err = xa_alloc(&set->programs, &id, program, xa_limit_31b, GFP_KERNEL_ACCOUNT);
		if (!err)
			return id;
		lwfp_uncharge(set, weight(program));
	}
	lwfp_program_free(program);
	return err;
}

/* Takes @filter, which may be NULL. */
void lwfp_set_filter(struct lwfp_set *set, struct lwfp_program *filter)
{
	if (filter)
		WRITE_ONCE(set->needs_regs, true);
	guard(spinlock)(&set->lock);
	lwfp_program_free(rcu_replace_pointer(set->filter, filter, lockdep_is_held(&set->lock)));
}

/* A new filter or BPF program sees the registers of every process that has the sites. */
bool lwfp_set_may_inspect(struct lwfp_set *set)
{
	struct lwfp_binding *binding;

	guard(spinlock)(&set->lock);
	list_for_each_entry(binding, &set->bindings, in_set) {
		struct lwfp_space *space = binding->space;

		if (space->ops->may_inspect && !space->ops->may_inspect(space))
			return false;
	}
	return true;
}

static void set_free(struct rcu_head *rcu)
{
	struct lwfp_set *set = container_of(rcu, struct lwfp_set, rcu);

	lwfp_program_free(rcu_access_pointer(set->filter));
	free_percpu(set->events);
	free_percpu(set->dropped);
	kvfree(set->marks);
	lwfp_tracer_put(&set->tracer);
	kfree(set);
}

void lwfp_set_unref(struct lwfp_set *set)
{
	if (refcount_dec_and_test(&set->refs))
		call_rcu(&set->rcu, set_free);
}

static struct lwfp_space *get_any_space(struct lwfp_set *set)
{
	struct lwfp_binding *binding;

	guard(spinlock)(&set->lock);
	binding = list_first_entry_or_null(&set->bindings, struct lwfp_binding, in_set);
	if (!binding)
		return NULL;
	refcount_inc(&binding->space->refs);
	return binding->space;
}

static void remove_some_sites(struct lwfp_space *space, struct lwfp_set *set)
{
	struct lwfp_binding *binding;

	lwfp_space_enter(space);
	for (int i = 0; i < LWFP_CHUNK && (binding = lwfp_binding_find(space, set)); i++) {
		struct lwfp_claim *claim;
		struct lwfp_probe *probe;

		claim = list_first_entry(&binding->claims, struct lwfp_claim, in_binding);
		probe = claim->probe;
		lwfp_claim_drop(space, claim, LWFP_REMOVED);
		lwfp_probe_release(space, probe);
		WRITE_ONCE(set->last_progress, jiffies);
	}
	lwfp_space_leave(space);
}

static void set_teardown(struct work_struct *work)
{
	struct lwfp_set *set = container_of(work, struct lwfp_set, teardown);
	struct lwfp_program *program;
	struct lwfp_space *space;
	unsigned long id;

	while ((space = get_any_space(set))) {
		remove_some_sites(space, set);
		lwfp_space_put(space);
		cond_resched();
	}

	xa_for_each(&set->programs, id, program) {
		lwfp_uncharge(set, weight(program));
		lwfp_program_free(program);
		cond_resched();
	}
	xa_destroy(&set->programs);
	if (set->marks)
		lwfp_uncharge(set, AS_SITES(sizeof(*set->marks)));
	lwfp_bpf_release(set);
	complete(&set->torn_down);
	lwfp_set_unref(set);
}

/*
 * The worker needs the target's locks, which the target can keep for ever. So the
 * wait is killable. A task that has been killed or is exiting gets no more signals,
 * and waits only for as long as the worker makes progress.
 */
static void wait_for_teardown(struct callback_head *wait)
{
	struct lwfp_set *set = container_of(wait, struct lwfp_set, wait);
	long left;

	if ((current->flags & PF_EXITING) || wait_for_completion_killable(&set->torn_down)) {
		do {
			left = READ_ONCE(set->last_progress) + LWFP_PATIENCE - jiffies;
		} while (left > 0 && !wait_for_completion_timeout(&set->torn_down, left));
	}
	lwfp_set_unref(set);
}

/*
 * Drop a user.
 *
 * The last event may be freed under some mmap_lock, or by a tracer that has been
 * killed and so cannot fault pages in. A worker therefore restores the code, and
 * the task waits for it before close() returns or its parent sees it exit.
 */
void lwfp_set_put(struct lwfp_set *set)
{
	if (!refcount_dec_and_test(&set->users))
		return;

	refcount_inc(&set->refs);
	set->last_progress = jiffies;
	queue_work(lwfp_wq, &set->teardown);
	if ((current->flags & PF_KTHREAD) || task_work_add(current, &set->wait, TWA_RESUME))
		lwfp_set_unref(set);
}

struct lwfp_set *lwfp_set_create(const struct perf_event_attr *attr)
{
	struct lwfp_set *set = kzalloc_obj(*set, GFP_KERNEL_ACCOUNT);
	static atomic64_t last_id;

	if (!set)
		return ERR_PTR(-ENOMEM);
	set->events = alloc_percpu_gfp(struct hlist_head, GFP_KERNEL_ACCOUNT);
	if (!set->events) {
		kfree(set);
		return ERR_PTR(-ENOMEM);
	}

	set->tracer = lwfp_tracer_get();
	set->id = atomic64_inc_return(&last_id);
	xa_init_flags(&set->programs, XA_FLAGS_ALLOC1);
	set->follows_fork = lwfp_follows_fork(attr);
	refcount_set(&set->users, 1);
	refcount_set(&set->refs, 1);
	spin_lock_init(&set->lock);
	INIT_LIST_HEAD(&set->bindings);
	INIT_WORK(&set->teardown, set_teardown);
	init_completion(&set->torn_down);
	init_task_work(&set->wait, wait_for_teardown);
	return set;
}

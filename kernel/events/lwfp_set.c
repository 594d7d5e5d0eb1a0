// SPDX-License-Identifier: GPL-2.0
/* Probe sets: their sites in each space, the quota on those, and their end. */
#include <linux/cred.h>
#include <linux/slab.h>
#include <linux/sysctl.h>
#include <linux/task_work.h>

#include "lwfp_internal.h"

static unsigned long lwfp_max_sites __read_mostly = 1UL << 20;

#ifdef CONFIG_SYSCTL
static struct ctl_table lwfp_sysctls[] = {
	{
		.procname	= "lwfp_max_sites",
		.data		= &lwfp_max_sites,
		.maxlen		= sizeof(lwfp_max_sites),
		.mode		= 0644,
		.proc_handler	= proc_doulongvec_minmax,
	},
};

static int __init lwfp_sysctl_init(void)
{
	register_sysctl_init("kernel", lwfp_sysctls);
	return 0;
}
late_initcall(lwfp_sysctl_init);
#endif

static int binding_cmp(const void *set, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct lwfp_binding, in_space)->set;

	return (set > other) - (set < other);
}

static bool binding_less(struct rb_node *a, const struct rb_node *b)
{
	return binding_cmp(rb_entry(a, struct lwfp_binding, in_space)->set, b) < 0;
}

static struct lwfp_binding *binding_find(struct lwfp_space *space, struct lwfp_set *set)
{
	struct rb_node *node = rb_find(set, &space->bindings, binding_cmp);

	return rb_entry_safe(node, struct lwfp_binding, in_space);
}

static struct lwfp_binding *binding_create(struct lwfp_space *space, struct lwfp_set *set)
{
	struct lwfp_binding *binding = kmalloc(sizeof(*binding), GFP_KERNEL_ACCOUNT);

	if (!binding)
		return ERR_PTR(-ENOMEM);
	binding->set = set;
	binding->space = space;
	INIT_LIST_HEAD(&binding->claims);

	/* A fork must not hand on a set whose teardown may have passed. */
	guard(spinlock)(&set->lock);
	if (!refcount_read(&set->users)) {
		kfree(binding);
		return ERR_PTR(-ESRCH);
	}
	list_add(&binding->in_set, &set->bindings);
	rb_add(&binding->in_space, &space->bindings, binding_less);
	return binding;
}

static void binding_destroy(struct lwfp_binding *binding)
{
	rb_erase(&binding->in_space, &binding->space->bindings);
	/* The set is freed by RCU, and may be on its way once the list is empty. */
	scoped_guard(rcu) {
		guard(spinlock)(&binding->set->lock);
		list_del(&binding->in_set);
	}
	kfree(binding);
}

struct lwfp_claim *lwfp_claim_find(struct lwfp_probe *probe, const struct lwfp_set *set)
{
	struct lwfp_claim *claim;

	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		if (claim->set == set)
			return claim;
	}
	return NULL;
}

static int charge(struct lwfp_set *set, long sites)
{
	atomic_long_t *used = &set->cred->user->lwfp_sites;

	if (atomic_long_add_return(sites, used) <= READ_ONCE(lwfp_max_sites))
		return 0;
	atomic_long_sub(sites, used);
	return -ENOSPC;
}

static void uncharge(struct lwfp_set *set, long sites)
{
	atomic_long_sub(sites, &set->cred->user->lwfp_sites);
}

static void claim_free(struct lwfp_space *space, struct lwfp_claim *claim)
{
	if (claim->extended && claim->extra->semaphore)
		lwfp_semaphore_put(space, claim->extra->semaphore);
	kfree_rcu(claim, rcu);
}

static struct lwfp_claim *claim_create(struct lwfp_space *space, struct lwfp_set *set,
				       const struct lwfp_site *site)
{
	const struct lwfp_program *program = xa_load(&set->programs, site->program);
	bool holds = site->flags & LWFP_SITE_HOLD, extended = program || site->semaphore || holds;
	struct lwfp_semaphore *semaphore;
	struct lwfp_claim *claim;

	if (site->program && !program)
		return ERR_PTR(-EINVAL);
	claim = kzalloc(struct_size(claim, extra, extended), GFP_KERNEL_ACCOUNT);
	if (!claim)
		return ERR_PTR(-ENOMEM);
	claim->set = set;
	claim->cookie = site->cookie;
	claim->serial = ++space->last_serial;
	claim->extended = extended;
	if (!extended)
		return claim;

	semaphore = site->semaphore ? lwfp_semaphore_get(space, site) : NULL;
	if (IS_ERR(semaphore)) {
		kfree(claim);
		return ERR_CAST(semaphore);
	}
	claim->extra->semaphore = semaphore;
	claim->extra->program = program;
	claim->extra->program_id = site->program;
	claim->extra->holds = holds;
	return claim;
}

/* The caller publishes the probe, and settles any semaphore. */
struct lwfp_claim *lwfp_claim_add(struct lwfp_space *space, struct lwfp_probe *probe,
				  struct lwfp_set *set, const struct lwfp_site *site)
{
	struct lwfp_binding *binding;
	struct lwfp_claim *claim;

	lockdep_assert_held(&space->lock);

	if (charge(set, 1))
		return ERR_PTR(-ENOSPC);
	claim = claim_create(space, set, site);
	if (IS_ERR(claim)) {
		uncharge(set, 1);
		return claim;
	}
	binding = binding_find(space, set) ?: binding_create(space, set);
	if (IS_ERR(binding)) {
		claim_free(space, claim);
		uncharge(set, 1);
		return ERR_CAST(binding);
	}

	claim->probe = probe;
	list_add_tail(&claim->in_binding, &binding->claims);
	hlist_add_head_rcu(&claim->in_probe, &probe->claims);
	WRITE_ONCE(space->nr_holds, space->nr_holds + lwfp_claim_holds(claim));
	atomic_long_inc(&set->live);
	return claim;
}

/* The caller then calls lwfp_probe_release(), or is destroying the probe. */
void lwfp_claim_drop(struct lwfp_space *space, struct lwfp_claim *claim, enum lwfp_fate fate)
{
	struct lwfp_set *set = claim->set;
	struct lwfp_binding *binding = binding_find(space, set);

	lockdep_assert_held(&space->lock);

	atomic_long_inc(&set->fates[fate]);
	atomic_long_dec(&set->live);
	uncharge(set, 1);
	WRITE_ONCE(space->nr_holds, space->nr_holds - lwfp_claim_holds(claim));
	hlist_del_rcu(&claim->in_probe);
	list_del(&claim->in_binding);
	claim_free(space, claim);
	space->needs_sync = true;
	if (list_empty(&binding->claims))
		binding_destroy(binding);
}

/* What would add this site again. */
struct lwfp_site lwfp_claim_site(const struct lwfp_claim *claim)
{
	return (struct lwfp_site){
		.addr = claim->probe->addr,
		.cookie = claim->cookie,
		.flags = (claim->probe->marker ? LWFP_SITE_MARKER : 0) |
			 (lwfp_claim_holds(claim) ? LWFP_SITE_HOLD : 0),
		.semaphore = claim->extended ? lwfp_semaphore_addr(claim->extra->semaphore) : 0,
		.program = claim->extended ? claim->extra->program_id : 0,
	};
}

/* Takes @program, and returns its number. */
int lwfp_set_add_program(struct lwfp_set *set, struct lwfp_program *program)
{
	int err = charge(set, lwfp_program_weight(program));
	u32 id;

	WRITE_ONCE(set->needs_regs, true);
	if (!err) {
		err = xa_alloc(&set->programs, &id, program, xa_limit_31b, GFP_KERNEL_ACCOUNT);
		if (!err)
			return id;
		uncharge(set, lwfp_program_weight(program));
	}
	lwfp_program_free(program);
	return err;
}

void lwfp_set_filter(struct lwfp_set *set, struct lwfp_program *program)
{
	if (program)
		WRITE_ONCE(set->needs_regs, true);
	guard(spinlock)(&set->lock);
	lwfp_program_free(rcu_replace_pointer(set->filter, program, lockdep_is_held(&set->lock)));
}

/*
 * A descriptor alone is not enough to use a set. With a filter, whoever it was
 * passed to could read the registers of a process that is closed to them.
 */
bool lwfp_set_permitted(const struct lwfp_set *set)
{
	const struct cred *cred = current_cred(), *owner = set->cred;

	if (uid_eq(cred->uid, owner->uid) && cred->user_ns == owner->user_ns &&
	    cap_issubset(owner->cap_effective, cred->cap_permitted))
		return true;
	return ns_capable_noaudit(owner->user_ns, CAP_SYS_PTRACE);
}

static void set_free(struct rcu_head *rcu)
{
	struct lwfp_set *set = container_of(rcu, struct lwfp_set, rcu);

	lwfp_program_free(rcu_access_pointer(set->filter));
	free_percpu(set->events);
	free_percpu(set->dropped);
	put_cred(set->cred);
	kfree(set);
}

static void set_unref(struct lwfp_set *set)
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
	for (int i = 0; i < LWFP_CHUNK && (binding = binding_find(space, set)); i++) {
		struct lwfp_claim *claim;
		struct lwfp_probe *probe;

		claim = list_first_entry(&binding->claims, struct lwfp_claim, in_binding);
		probe = claim->probe;
		lwfp_claim_drop(space, claim, LWFP_REMOVED);
		lwfp_probe_release(space, probe);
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
		uncharge(set, lwfp_program_weight(program));
		lwfp_program_free(program);
		cond_resched();
	}
	xa_destroy(&set->programs);
	lwfp_bpf_release(set);
	set_unref(set);
}

static void wait_for_teardown(struct callback_head *wait)
{
	struct lwfp_set *set = container_of(wait, struct lwfp_set, wait);

	flush_work(&set->teardown);
	set_unref(set);
}

/*
 * The last event may be freed under some mmap_lock, or by a tracer that has been
 * killed and so cannot fault pages in. A worker therefore restores the code, and
 * the task waits for it before close() returns or its parent sees it exit.
 */
void lwfp_set_put(struct lwfp_set *set)
{
	if (!refcount_dec_and_test(&set->users))
		return;

	refcount_inc(&set->refs);
	queue_work(system_unbound_wq, &set->teardown);
	if ((current->flags & PF_KTHREAD) || task_work_add(current, &set->wait, TWA_RESUME))
		set_unref(set);
}

struct lwfp_set *lwfp_set_create(bool follows_fork)
{
	struct lwfp_set *set = kzalloc(sizeof(*set), GFP_KERNEL_ACCOUNT);
	static atomic64_t last_id;

	if (!set)
		return ERR_PTR(-ENOMEM);
	set->events = alloc_percpu_gfp(struct hlist_head, GFP_KERNEL_ACCOUNT);
	if (!set->events) {
		kfree(set);
		return ERR_PTR(-ENOMEM);
	}

	set->cred = get_current_cred();
	set->id = atomic64_inc_return(&last_id);
	xa_init_flags(&set->programs, XA_FLAGS_ALLOC1);
	set->follows_fork = follows_fork;
	refcount_set(&set->users, 1);
	refcount_set(&set->refs, 1);
	spin_lock_init(&set->lock);
	INIT_LIST_HEAD(&set->bindings);
	INIT_WORK(&set->teardown, set_teardown);
	init_task_work(&set->wait, wait_for_teardown);
	return set;
}

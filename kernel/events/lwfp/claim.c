// SPDX-License-Identifier: GPL-2.0
/*
 * Claims, which link sets to probes, and each user's quota of them. A probe lists
 * its claims for hits. A set finds them again through its bindings, of which it
 * has one for each space.
 */
#include <linux/cred.h>
#include <linux/slab.h>
#include <linux/sysctl.h>

#include "claim.h"
#include "semaphore.h"

static unsigned long lwfp_max_sites __read_mostly = 1UL << 20;

#ifdef CONFIG_SYSCTL
static const struct ctl_table lwfp_sysctls[] = {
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

struct lwfp_binding *lwfp_binding_find(struct lwfp_space *space, struct lwfp_set *set)
{
	struct rb_node *node = rb_find(set, &space->bindings, binding_cmp);

	return rb_entry_safe(node, struct lwfp_binding, in_space);
}

static struct lwfp_binding *binding_create(struct lwfp_space *space, struct lwfp_set *set)
{
	struct lwfp_binding *binding = kmalloc_obj(*binding, GFP_KERNEL_ACCOUNT);

	if (!binding)
		return ERR_PTR(-ENOMEM);
	binding->set = set;
	binding->space = space;
	INIT_LIST_HEAD(&binding->claims);

	/* Once a set has no users, its teardown may already have missed this binding. */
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
	/* Emptying the list may let the set be freed, so RCU covers the unlock. */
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

int lwfp_charge(struct lwfp_set *set, long sites)
{
	atomic_long_t *used = &set->tracer.cred->user->lwfp_sites;

	if (atomic_long_add_return(sites, used) <= READ_ONCE(lwfp_max_sites))
		return 0;
	atomic_long_sub(sites, used);
	return -ENOSPC;
}

void lwfp_uncharge(struct lwfp_set *set, long sites)
{
	atomic_long_sub(sites, &set->tracer.cred->user->lwfp_sites);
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

	if (lwfp_charge(set, 1))
		return ERR_PTR(-ENOSPC);
	claim = claim_create(space, set, site);
	if (IS_ERR(claim)) {
		lwfp_uncharge(set, 1);
		return claim;
	}
	binding = lwfp_binding_find(space, set) ?: binding_create(space, set);
	if (IS_ERR(binding)) {
		claim_free(space, claim);
		lwfp_uncharge(set, 1);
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
	struct lwfp_binding *binding = lwfp_binding_find(space, set);

	lockdep_assert_held(&space->lock);

	atomic_long_inc(&set->fates[fate]);
	atomic_long_dec(&set->live);
	lwfp_uncharge(set, 1);
	WRITE_ONCE(space->nr_holds, space->nr_holds - lwfp_claim_holds(claim));
	hlist_del_rcu(&claim->in_probe);
	list_del(&claim->in_binding);
	claim_free(space, claim);
	space->needs_sync = true;
	if (list_empty(&binding->claims))
		binding_destroy(binding);
}

/* The site as it would be passed to LWFP_IOC_ADD. */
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

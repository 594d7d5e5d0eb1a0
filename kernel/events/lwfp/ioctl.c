// SPDX-License-Identifier: GPL-2.0
/* The requests that an event's descriptor takes; see uapi/linux/lwfp.h. */
#include <linux/oom.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "access.h"
#include "bpf.h"
#include "claim.h"
#include "dormant.h"
#include "enclave.h"
#include "filter.h"
#include "ioctl.h"
#include "probe.h"
#include "process.h"
#include "program.h"
#include "set.h"
#include "site.h"
#include "space.h"
#include "table.h"
#include "watch.h"

/* Returns the size of the caller's struct, which is at least @first_size, or an error. */
static int copy_versioned(void *request, size_t size, size_t first_size, const void __user *user)
{
	u32 user_size;

	if (get_user(user_size, (const u32 __user *)user))
		return -EFAULT;
	if (user_size != first_size && user_size < size)
		return -EINVAL;
	if (user_size > PAGE_SIZE)
		return -E2BIG;
	return copy_struct_from_user(request, size, user, user_size) ?: user_size;
}

/* For a struct that has only ever had one size. */
static int copy_request(void *request, size_t size, const void __user *user)
{
	int ret = copy_versioned(request, size, size, user);

	return ret < 0 ? ret : 0;
}

/* A thread of the process that still has its memory; a leader may have exited. */
static struct task_struct *get_live_thread(pid_t pid)
{
	struct task_struct *task;

	guard(rcu)();
	task = find_task_by_vpid(pid);
	task = task ? find_lock_task_mm(task) : NULL;
	if (task) {
		get_task_struct(task);
		task_unlock(task);
	}
	return task;
}

/* Release it with mmput(lmm->mm). */
static struct lwfp_mm *get_target(pid_t pid)
{
	struct task_struct *task = get_live_thread(pid);
	struct lwfp_mm *lmm;

	if (!task)
		return ERR_PTR(-ESRCH);
	lmm = lwfp_mm_access(task);
	put_task_struct(task);
	return lmm;
}

/* One request's array, which is copied a chunk at a time with no lock held. */
struct site_batch {
	struct lwfp_sites request;
	struct lwfp_set *set;
	struct lwfp_mm *lmm;
	struct lwfp_site chunk[LWFP_CHUNK];
	struct lwfp_space *spaces[LWFP_CHUNK];
};

static struct lwfp_site __user *user_site(const struct site_batch *batch, u32 index)
{
	return u64_to_user_ptr(batch->request.sites + (u64)index * batch->request.site_size);
}

/* Add or remove a chunk's sites, entering a space once for each run of them. */
static void change_chunk(struct site_batch *batch, u32 nr, bool add)
{
	struct lwfp_space **spaces = batch->spaces;
	u32 i;

	for (i = 0; i < nr; i++)
		spaces[i] = lwfp_space_of(batch->lmm, batch->chunk[i].addr);

	for (i = 0; i < nr; i++) {
		struct lwfp_site *site = &batch->chunk[i];
		struct lwfp_space *space = spaces[i];

		site->status = PTR_ERR_OR_ZERO(space);
		if (site->status)
			continue;
		if (!i || space != spaces[i - 1])
			lwfp_space_enter(space);
		if (!space->entered)
			site->status = -EFAULT;
		else
			site->status = add ? lwfp_site_add(space, batch->set, site) :
					     lwfp_site_remove(space, batch->set, site);
		if (i == nr - 1 || space != spaces[i + 1])
			lwfp_space_leave(space);
		lwfp_space_put(space);
	}
}

static long change_sites(struct site_batch *batch, bool add)
{
	struct lwfp_site *sites = batch->chunk;
	long succeeded = 0;
	int err;

	for (u32 first = 0; first < batch->request.nr; first += LWFP_CHUNK) {
		u32 i, nr = min_t(u32, batch->request.nr - first, LWFP_CHUNK);

		if (fatal_signal_pending(current))
			return -EINTR;
		for (i = 0; i < nr; i++) {
			err = copy_struct_from_user(&sites[i], sizeof(*sites),
						    user_site(batch, first + i),
						    batch->request.site_size);
			if (err)
				return err;
		}

		change_chunk(batch, nr, add);

		for (i = 0; i < nr; i++) {
			if (put_user(sites[i].status, &user_site(batch, first + i)->status))
				return -EFAULT;
			succeeded += !sites[i].status;
		}
		cond_resched();
	}
	return succeeded;
}

/* Check some probes from *@next on, which becomes ULONG_MAX after the last. */
static u32 collect_sites(struct site_batch *batch, struct lwfp_space *space, unsigned long *next)
{
	struct lwfp_probe *probe;
	u32 seen = 0, nr = 0;

	if (!*next)
		lwfp_dormant_revive(space, 0, ULONG_MAX);
	lwfp_for_each_probe(probe, space, *next, ULONG_MAX) {
		struct lwfp_claim *claim = lwfp_claim_find(probe, batch->set);

		if (seen++ == LWFP_CHUNK) {
			*next = probe->addr;
			return nr;
		}
		if (claim && lwfp_probe_check(space, probe, false) != -ESTALE)
			batch->chunk[nr++] = lwfp_claim_site(claim);
	}
	*next = ULONG_MAX;
	return nr;
}

/* Store an array's element, and zero the rest if the caller's elements are longer. */
static int put_element(void __user *to, size_t user_size, const void *from, size_t size)
{
	return copy_to_user(to, from, size) || clear_user(to + size, user_size - size) ?
	       -EFAULT : 0;
}

/* Returns @total plus the set's sites in @space. */
static long list_space(struct site_batch *batch, struct lwfp_space *space, long total)
{
	unsigned long next = 0;

	while (next != ULONG_MAX) {
		u32 nr = 0;

		if (fatal_signal_pending(current))
			return -EINTR;
		if (lwfp_space_enter(space))
			nr = collect_sites(batch, space, &next);
		else
			next = ULONG_MAX;
		lwfp_space_leave(space);

		for (u32 i = 0; i < nr && total + i < batch->request.nr; i++) {
			if (put_element(user_site(batch, total + i), batch->request.site_size,
					&batch->chunk[i], sizeof(struct lwfp_site)))
				return -EFAULT;
		}
		total += nr;
		cond_resched();
	}
	return total;
}

static long list_sites(struct site_batch *batch)
{
	long total = list_space(batch, &batch->lmm->space, 0);
	struct lwfp_space *space;
	unsigned long addr = 0;

	while (total >= 0 && (space = lwfp_next_enclave_space(batch->lmm->mm, &addr))) {
		total = list_space(batch, space, total);
		lwfp_space_put(space);
	}
	return total;
}

static long ioctl_sites(struct lwfp_set *set, unsigned int cmd, void __user *arg)
{
	struct site_batch *batch __free(kvfree) = kvmalloc_obj(*batch, GFP_KERNEL);
	struct lwfp_sites *request;
	long ret;

	if (!batch)
		return -ENOMEM;
	request = &batch->request;
	ret = copy_request(request, sizeof(*request), arg);
	if (ret)
		return ret;
	if (request->flags || request->reserved || request->site_size < sizeof(struct lwfp_site))
		return -EINVAL;
	if (request->nr > LWFP_MAX_BATCH || request->site_size > PAGE_SIZE)
		return -E2BIG;

	batch->set = set;
	batch->lmm = get_target(request->pid);
	if (IS_ERR(batch->lmm))
		return PTR_ERR(batch->lmm);
	ret = cmd == LWFP_IOC_LIST ? list_sites(batch) : change_sites(batch, cmd == LWFP_IOC_ADD);
	mmput(batch->lmm->mm);
	return ret;
}

static long ioctl_info(struct lwfp_set *set, void __user *arg)
{
	struct lwfp_info info;
	int size = copy_versioned(&info, sizeof(info), LWFP_INFO_SIZE_VER0, arg);

	if (size < 0)
		return size;
	if (info.flags)
		return -EINVAL;

	info.live = atomic_long_read(&set->live);
	info.redecoded = atomic_long_read(&set->fates[LWFP_REDECODED]);
	info.overwritten = atomic_long_read(&set->fates[LWFP_OVERWRITTEN]);
	info.unmapped = atomic_long_read(&set->fates[LWFP_UNMAPPED]);
	info.failed = atomic_long_read(&set->fates[LWFP_FAILED]);
	info.unreadable = atomic_long_read(&set->unreadable);
	info.dropped = lwfp_bpf_dropped(set);
	info.yielded = atomic_long_read(&set->fates[LWFP_YIELDED]);
	info.copied = atomic_long_read(&set->fates[LWFP_COPIED]);
	info.revived = atomic_long_read(&set->fates[LWFP_REVIVED]);
	if (size == LWFP_INFO_SIZE_VER0)
		info.overwritten += info.yielded;
	return copy_to_user(arg, &info, min_t(size_t, size, sizeof(info))) ? -EFAULT : 0;
}

static long ioctl_program(struct lwfp_set *set, bool for_site, void __user *arg)
{
	struct lwfp_program *program = NULL;
	struct lwfp_filter request;
	int err = copy_request(&request, sizeof(request), arg);

	if (err)
		return err;
	if (request.flags || request.reserved)
		return -EINVAL;
	if (!for_site && !lwfp_set_may_inspect(set))
		return -EACCES;

	if (for_site)
		program = lwfp_program_load(&request);
	else if (request.nr)
		program = lwfp_filter_load(&request);
	if (IS_ERR(program))
		return PTR_ERR(program);
	if (for_site)
		return lwfp_set_add_program(set, program);
	lwfp_set_filter(set, program);
	return 0;
}

static long ioctl_bpf(struct lwfp_set *set, void __user *arg)
{
	struct lwfp_bpf request;
	int err = copy_request(&request, sizeof(request), arg);

	if (err)
		return err;
	if (request.flags || request.reserved)
		return -EINVAL;
	return lwfp_set_may_inspect(set) ? lwfp_bpf_attach(set, &request) : -EACCES;
}

static int read_page(struct lwfp_mm *lmm, unsigned long addr, u8 *buf, int len)
{
	struct lwfp_space *space = lwfp_space_of(lmm, addr);

	if (IS_ERR(space))
		return PTR_ERR(space);
	if (lwfp_space_enter(space)) {
		lwfp_dormant_revive(space, addr, addr + len);
		len = lwfp_read_code(space, addr, buf, len);
	} else {
		len = -EFAULT;
	}
	lwfp_space_leave(space);
	lwfp_space_put(space);
	return len;
}

static long read_target(struct lwfp_mm *lmm, const struct lwfp_read *request, u8 *page)
{
	u32 done = 0;

	while (done < request->len) {
		unsigned long addr = request->addr + done;
		int len = min_t(u32, request->len - done, PAGE_SIZE - offset_in_page(addr));

		len = addr < TASK_SIZE_MAX ? read_page(lmm, addr, page, len) : -EFAULT;
		if (len < 0)
			return (long)done ?: len;

		if (copy_to_user(u64_to_user_ptr(request->buf + done), page, len))
			return -EFAULT;
		done += len;
		cond_resched();
	}
	return done;
}

static long ioctl_read(void __user *arg)
{
	u8 *page __free(kfree) = kmalloc(PAGE_SIZE, GFP_KERNEL);
	struct lwfp_read request;
	struct lwfp_mm *lmm;
	long ret = copy_request(&request, sizeof(request), arg);

	if (ret)
		return ret;
	if (request.flags || request.len > INT_MAX)
		return -EINVAL;
	if (!page)
		return -ENOMEM;

	lmm = get_target(request.pid);
	if (IS_ERR(lmm))
		return PTR_ERR(lmm);
	ret = read_target(lmm, &request, page);
	mmput(lmm->mm);
	return ret;
}

static long list_enclaves(struct lwfp_mm *lmm, const struct lwfp_enclaves *request)
{
	void __user *array = u64_to_user_ptr(request->enclaves);
	struct lwfp_enclave_info info;
	unsigned long addr = 0;
	long nr;

	for (nr = 0; !lwfp_next_enclave_info(lmm->mm, &addr, &info); nr++) {
		if (nr < request->nr && put_element(array + nr * request->info_size,
						    request->info_size, &info, sizeof(info)))
			return -EFAULT;
	}
	return nr;
}

static long ioctl_enclaves(struct lwfp_enclaves __user *arg)
{
	struct lwfp_enclaves request;
	struct lwfp_mm *lmm;
	long ret = copy_request(&request, sizeof(request), arg);

	if (ret)
		return ret;
	if (request.flags || request.reserved ||
	    request.info_size < sizeof(struct lwfp_enclave_info))
		return -EINVAL;
	if (request.info_size > PAGE_SIZE)
		return -E2BIG;

	lmm = get_target(request.pid);
	if (IS_ERR(lmm))
		return PTR_ERR(lmm);
	ret = put_user(atomic_long_read(&lmm->evictions), &arg->evictions) ?:
	      list_enclaves(lmm, &request);
	mmput(lmm->mm);
	return ret;
}

static long ioctl_watch(struct lwfp_set *set, void __user *arg)
{
	struct lwfp_watch request;
	struct task_struct *task;
	long ret = copy_request(&request, sizeof(request), arg);

	if (ret)
		return ret;
	task = get_live_thread(request.pid);
	if (!task)
		return -ESRCH;
	ret = lwfp_watch_open(set, task, &request);
	put_task_struct(task);
	return ret;
}

long lwfp_set_ioctl(struct lwfp_set *set, unsigned int cmd, void __user *request)
{
	bool fixed = set->fixed.addr;

	if (!lwfp_may_act_as(&set->tracer))
		return -EACCES;

	switch (cmd) {
	case LWFP_IOC_LIST:
		return ioctl_sites(set, cmd, request);
	case LWFP_IOC_INFO:
		return ioctl_info(set, request);
	case LWFP_IOC_ADD:
	case LWFP_IOC_REMOVE:
		return fixed ? -EINVAL : ioctl_sites(set, cmd, request);
	case LWFP_IOC_SET_FILTER:
	case LWFP_IOC_ADD_PROGRAM:
		return fixed ? -EINVAL : ioctl_program(set, cmd == LWFP_IOC_ADD_PROGRAM, request);
	case LWFP_IOC_ATTACH_BPF:
		return fixed ? -EINVAL : ioctl_bpf(set, request);
	case LWFP_IOC_READ:
		return fixed ? -EINVAL : ioctl_read(request);
	case LWFP_IOC_ENCLAVES:
		return fixed ? -EINVAL : ioctl_enclaves(request);
	case LWFP_IOC_WATCH:
		return fixed ? -EINVAL : ioctl_watch(set, request);
	}
	return -ENOTTY;
}

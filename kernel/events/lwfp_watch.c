// SPDX-License-Identifier: GPL-2.0
/*
 * Watches: hold a thread that has just got new code until a tool has armed it.
 *
 * A notice lives on the stack of the thread that it holds, so a tool that stops
 * reading costs no memory, and costs the target one timeout.
 */
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/idr.h>
#include <linux/oom.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "lwfp_internal.h"

#define ALL_NOTICES	GENMASK(LWFP_NOTICE_SITE, LWFP_NOTICE_LOST)

/* Referenced by its file, by each mm that it watches and by each held thread. */
struct lwfp_watcher {
	refcount_t refs;
	int id;			/* its index in lmm->watches */
	struct pid *process;
	const struct cred *cred;
	u64 set_id;
	struct lwfp_watch request;

	wait_queue_head_t readers;
	spinlock_t lock;	/* for all below */
	bool closed;
	bool lost;
	u64 last_id;
	struct list_head unread, held;
};

struct lwfp_hold {
	struct list_head in_watcher;
	struct lwfp_notice notice;
	struct task_struct *thread;
	struct pid *parent;
	void *hit;		/* passes to the reader */
	struct completion released;
};

static DEFINE_IDA(watcher_ids);

static void watcher_put(struct lwfp_watcher *watcher)
{
	if (!refcount_dec_and_test(&watcher->refs))
		return;
	ida_free(&watcher_ids, watcher->id);
	put_pid(watcher->process);
	put_cred(watcher->cred);
	kfree(watcher);
}

static void detach(struct lwfp_mm *lmm, unsigned long id)
{
	struct lwfp_watcher *watcher = xa_erase(&lmm->watches, id);

	if (watcher)
		watcher_put(watcher);
}

/* Get the first open watcher from *@id on. Closed ones are dropped as they are met. */
static struct lwfp_watcher *next_watcher(struct lwfp_mm *lmm, unsigned long *id)
{
	struct lwfp_watcher *watcher;

	for (;;) {
		xa_lock(&lmm->watches);
		watcher = xa_find(&lmm->watches, id, ULONG_MAX, XA_PRESENT);
		if (watcher)
			refcount_inc(&watcher->refs);
		xa_unlock(&lmm->watches);

		if (!watcher || !READ_ONCE(watcher->closed))
			return watcher;
		detach(lmm, *id);
		watcher_put(watcher);
	}
}

/* The body may sleep, but must not leave the loop. */
#define for_each_watcher(watcher, lmm)						\
	for (unsigned long __id = 0; ((watcher) = next_watcher(lmm, &__id));	\
	     watcher_put(watcher), __id++)

static int attach(struct lwfp_watcher *watcher, struct mm_struct *mm)
{
	struct lwfp_mm *lmm = lwfp_mm_get(mm);
	int err;

	if (!lmm)
		return -ENOMEM;
	refcount_inc(&watcher->refs);
	err = xa_insert(&lmm->watches, watcher->id, watcher, GFP_KERNEL_ACCOUNT);
	if (err)
		refcount_dec(&watcher->refs);
	return err == -EBUSY ? 0 : err;
}

static void lose(struct lwfp_watcher *watcher)
{
	scoped_guard(spinlock, &watcher->lock)
		watcher->lost = true;
	wake_up_interruptible_poll(&watcher->readers, EPOLLIN);
}

void lwfp_watch_drop_all(struct lwfp_mm *lmm)
{
	struct lwfp_watcher *watcher;

	for_each_watcher(watcher, lmm)
		detach(lmm, watcher->id);
}

/* After an exec: drop those whose owners may not see the new program. */
void lwfp_watch_drop_unfit(struct lwfp_mm *lmm, bool secure)
{
	struct lwfp_watcher *watcher;

	for_each_watcher(watcher, lmm) {
		if (!lwfp_may_follow_exec(watcher->cred, secure))
			detach(lmm, watcher->id);
	}
}

/* An mm can be shared with a child of vfork, which is another process. */
static bool watches_current(const struct lwfp_watcher *watcher)
{
	return (watcher->request.flags & LWFP_WATCH_INHERIT) ||
	       watcher->process == task_tgid(current);
}

static bool wants(const struct lwfp_watcher *watcher, enum lwfp_notice_type type)
{
	return (watcher->request.notices & BIT(type)) && watches_current(watcher);
}

void lwfp_watch_inherit(struct lwfp_mm *from, struct mm_struct *to, bool exec)
{
	struct lwfp_watcher *watcher;

	for_each_watcher(watcher, from) {
		bool follows = exec ? watches_current(watcher) :
				      watcher->request.flags & LWFP_WATCH_INHERIT;

		if (follows && attach(watcher, to))
			lose(watcher);
	}
}

static void hold_current(struct lwfp_watcher *watcher, struct lwfp_hold *hold)
{
	long timeout = msecs_to_jiffies(watcher->request.timeout_ms);
	bool unanswered;

	init_completion(&hold->released);
	scoped_guard(spinlock, &watcher->lock) {
		if (watcher->closed || watcher->lost)
			return;
		hold->notice.id = ++watcher->last_id;
		list_add_tail(&hold->in_watcher, &watcher->unread);
	}
	wake_up_interruptible_poll(&watcher->readers, EPOLLIN);

	timeout = wait_for_completion_killable_timeout(&hold->released, timeout);

	spin_lock(&watcher->lock);
	unanswered = !list_empty(&hold->in_watcher);
	list_del(&hold->in_watcher);
	spin_unlock(&watcher->lock);
	/* A thread that was killed will run no new code. */
	if (unanswered && !timeout)
		lose(watcher);
}

void lwfp_watch_notify(enum lwfp_notice_type type, struct lwfp_task *details)
{
	struct lwfp_hold hold = { .notice.type = type, .thread = current };
	struct lwfp_watcher *watcher;

	/* The machine is waiting for its memory. */
	if (tsk_is_oom_victim(current))
		return;

	if (type == LWFP_NOTICE_FORK)
		hold.parent = details->forked_from;
	if (type == LWFP_NOTICE_MAP) {
		hold.notice.addr = details->map_start;
		hold.notice.len = details->map_end - details->map_start;
	}
	for_each_watcher(watcher, current->mm->lwfp) {
		if (wants(watcher, type))
			hold_current(watcher, &hold);
	}
}

void lwfp_watch_notify_site(u64 set_id, const struct lwfp_context *context)
{
	struct lwfp_hold hold = {
		.notice.type = LWFP_NOTICE_SITE,
		.notice.addr = instruction_pointer(context->regs),
		.notice.len = context->hit_size,
		.thread = current,
	};
	struct lwfp_watcher *watcher;

	for_each_watcher(watcher, current->mm->lwfp) {
		if (watcher->set_id != set_id || !wants(watcher, LWFP_NOTICE_SITE))
			continue;
		hold.hit = kmemdup(context->hit, context->hit_size, GFP_KERNEL);
		if (hold.hit)
			hold_current(watcher, &hold);
		else
			lose(watcher);
		kfree(hold.hit);
	}
}

static bool readable(struct lwfp_watcher *watcher)
{
	guard(spinlock)(&watcher->lock);
	return watcher->lost || !list_empty(&watcher->unread);
}

static bool take_notice(struct lwfp_watcher *watcher, struct lwfp_notice *notice, void **hit)
{
	struct lwfp_hold *hold;

	guard(spinlock)(&watcher->lock);
	if (watcher->lost) {
		watcher->lost = false;
		*notice = (struct lwfp_notice){ .type = LWFP_NOTICE_LOST };
		return true;
	}

	hold = list_first_entry_or_null(&watcher->unread, struct lwfp_hold, in_watcher);
	if (!hold)
		return false;
	list_move_tail(&hold->in_watcher, &watcher->held);
	*notice = hold->notice;
	*hit = no_free_ptr(hold->hit);
	notice->pid = task_tgid_vnr(hold->thread);
	notice->tid = task_pid_vnr(hold->thread);
	notice->parent = pid_vnr(hold->parent);
	return true;
}

static ssize_t watch_read(struct file *file, char __user *buf, size_t count, loff_t *pos)
{
	void *hit __free(kfree) = NULL;
	struct lwfp_watcher *watcher = file->private_data;
	struct lwfp_notice notice;
	size_t extra = 0;

	if (count < sizeof(notice))
		return -EINVAL;
	while (!take_notice(watcher, &notice, &hit)) {
		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(watcher->readers, readable(watcher)))
			return -ERESTARTSYS;
	}
	notice.size = sizeof(notice);
	if (notice.type == LWFP_NOTICE_SITE) {
		extra = min_t(size_t, notice.len, count - sizeof(notice));
		notice.len = extra;
	}
	if (copy_to_user(buf, &notice, sizeof(notice)) ||
	    copy_to_user(buf + sizeof(notice), hit, extra))
		return -EFAULT;
	return sizeof(notice) + extra;
}

static __poll_t watch_poll(struct file *file, poll_table *wait)
{
	struct lwfp_watcher *watcher = file->private_data;

	poll_wait(file, &watcher->readers, wait);
	return readable(watcher) ? EPOLLIN | EPOLLRDNORM : 0;
}

/* The thread takes the lock before it returns, so its stack outlasts this. */
static void release(struct lwfp_hold *hold)
{
	list_del_init(&hold->in_watcher);
	complete(&hold->released);
}

static long watch_ioctl(struct file *file, unsigned int cmd, unsigned long id)
{
	struct lwfp_watcher *watcher = file->private_data;
	struct lwfp_hold *hold;

	if (cmd != LWFP_IOC_RELEASE)
		return -ENOTTY;

	guard(spinlock)(&watcher->lock);
	list_for_each_entry(hold, &watcher->held, in_watcher) {
		if (hold->notice.id == id) {
			release(hold);
			return 0;
		}
	}
	return -ENOENT;
}

static void watcher_close(struct lwfp_watcher *watcher)
{
	struct lwfp_hold *hold, *next;

	scoped_guard(spinlock, &watcher->lock) {
		WRITE_ONCE(watcher->closed, true);
		list_splice_init(&watcher->unread, &watcher->held);
		list_for_each_entry_safe(hold, next, &watcher->held, in_watcher)
			release(hold);
	}
	watcher_put(watcher);
}

static int watch_release(struct inode *inode, struct file *file)
{
	watcher_close(file->private_data);
	return 0;
}

static const struct file_operations watch_fops = {
	.read		= watch_read,
	.poll		= watch_poll,
	.unlocked_ioctl	= watch_ioctl,
	.compat_ioctl	= watch_ioctl,
	.release	= watch_release,
};

/* An exec hands on the watches that it finds, so go on until none has come between. */
static int attach_to_task(struct lwfp_watcher *watcher, struct task_struct *task)
{
	struct lwfp_watcher *other;
	bool settled = false;
	int err = 0;

	while (!settled && !err) {
		struct mm_struct *mm = lwfp_access(task);

		if (IS_ERR(mm))
			return PTR_ERR(mm);
		settled = mm->lwfp && xa_load(&mm->lwfp->watches, watcher->id);
		if (settled) {
			/* Drop the closed ones, which nothing else may get round to. */
			for_each_watcher(other, mm->lwfp)
				;
		} else {
			err = attach(watcher, mm);
		}
		mmput(mm);
	}
	return err;
}

/* Returns a descriptor. */
int lwfp_watch_open(struct lwfp_set *set, struct task_struct *task,
		    const struct lwfp_watch *request)
{
	struct lwfp_watcher *watcher;
	int ret;

	if ((request->flags & ~LWFP_WATCH_INHERIT) || (request->notices & ~ALL_NOTICES) ||
	    !request->timeout_ms || request->timeout_ms > LWFP_MAX_HOLD_MS || request->reserved)
		return -EINVAL;

	watcher = kzalloc(sizeof(*watcher), GFP_KERNEL_ACCOUNT);
	if (!watcher)
		return -ENOMEM;
	watcher->id = ida_alloc(&watcher_ids, GFP_KERNEL);
	if (watcher->id < 0) {
		kfree(watcher);
		return -ENOMEM;
	}
	refcount_set(&watcher->refs, 1);
	watcher->process = get_task_pid(task, PIDTYPE_TGID);
	watcher->cred = get_current_cred();
	watcher->request = *request;
	watcher->set_id = set->id;
	init_waitqueue_head(&watcher->readers);
	spin_lock_init(&watcher->lock);
	INIT_LIST_HEAD(&watcher->unread);
	INIT_LIST_HEAD(&watcher->held);

	ret = attach_to_task(watcher, task) ?:
	      anon_inode_getfd("[lwfp_watch]", &watch_fops, watcher, O_RDONLY | O_CLOEXEC);
	if (ret < 0)
		watcher_close(watcher);
	return ret;
}

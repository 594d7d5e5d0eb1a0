// SPDX-License-Identifier: GPL-2.0
/*
 * Watches: hold a thread that has just got new code until a tool has armed it.
 *
 * The thread posts a hold to every watcher that wants one, and then waits for
 * them all, so their timeouts run side by side. It frees its holds when it goes
 * on. A tool that stops reading therefore costs no memory, and costs the target
 * one timeout.
 */
#include <linux/anon_inodes.h>
#include <linux/cgroup.h>
#include <linux/file.h>
#include <linux/idr.h>
#include <linux/oom.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "access.h"
#include "process.h"
#include "watch.h"

#define ALL_NOTICES	GENMASK(LWFP_NOTICE_SITE, LWFP_NOTICE_LOST)
#define MAX_UNFOLLOWED	32

/* Referenced by its file, by each mm that it watches and by each hold. */
struct lwfp_watcher {
	refcount_t refs;
	int id;			/* its index in lmm->watches */
	struct pid *process;
	struct lwfp_tracer tracer;
	u64 set_id;
	struct lwfp_watch request;

	wait_queue_head_t readers;
	spinlock_t lock;	/* for all below */
	bool closed;
	bool lost;		/* a notice was missed, and the tool is yet to be told */
	u64 last_id;
	struct list_head unread, held;
	/* Processes whose exec it could not follow, of which the tool is yet to be told. */
	unsigned int nr_unfollowed;
	struct pid *unfollowed[MAX_UNFOLLOWED];
};

/* One notice for one watcher. It belongs to the thread that it holds. */
struct lwfp_hold {
	struct list_head in_watcher;
	struct list_head in_thread;
	struct lwfp_watcher *watcher;
	struct task_struct *thread;
	unsigned long deadline;
	bool released;
	struct lwfp_notice notice;
	struct pid *parent;
	void *hit;			/* passes to the reader */
};

static DEFINE_IDA(watcher_ids);

static void watcher_put(struct lwfp_watcher *watcher)
{
	if (!refcount_dec_and_test(&watcher->refs))
		return;
	ida_free(&watcher_ids, watcher->id);
	put_pid(watcher->process);
	while (watcher->nr_unfollowed)
		put_pid(watcher->unfollowed[--watcher->nr_unfollowed]);
	lwfp_tracer_put(&watcher->tracer);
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

static void report_unfollowed(struct lwfp_watcher *watcher)
{
	scoped_guard(spinlock, &watcher->lock) {
		if (watcher->nr_unfollowed < MAX_UNFOLLOWED)
			watcher->unfollowed[watcher->nr_unfollowed++] = get_pid(task_tgid(current));
		else
			watcher->lost = true;
	}
	wake_up_interruptible_poll(&watcher->readers, EPOLLIN);
}

/* After an exec: drop the watchers whose owners may not see the new program. */
void lwfp_watch_check_exec(struct lwfp_mm *lmm, bool secure)
{
	struct lwfp_watcher *watcher;

	for_each_watcher(watcher, lmm) {
		if (lwfp_may_follow_exec(&watcher->tracer, secure))
			continue;
		detach(lmm, watcher->id);
		report_unfollowed(watcher);
	}
}

/*
 * Signals are dropped once a process has begun to exit, so SIGKILL would not end
 * an exit hold. Record it, and wake the threads to look. The caller holds siglock.
 */
void lwfp_watch_kill(struct task_struct *task)
{
	struct task_struct *thread;

	sigaddset(&task->signal->shared_pending.signal, SIGKILL);
	__for_each_thread(task->signal, thread)
		wake_up_state(thread, TASK_WAKEKILL);
}

static bool is_killed(void)
{
	struct signal_struct *signal = current->signal;

	if (fatal_signal_pending(current) || tsk_is_oom_victim(current))
		return true;
	/* Without siglock; a SIGKILL that this misses wakes us to look again. */
	return data_race(signal->group_exit_code == SIGKILL ||
			 sigismember(&signal->shared_pending.signal, SIGKILL));
}

/* Takes @hit. */
static void post(struct lwfp_watcher *watcher, struct list_head *holds, struct lwfp_notice notice,
		 struct pid *parent, void *hit)
{
	struct lwfp_hold *hold = kmalloc_obj(*hold, GFP_KERNEL_ACCOUNT);

	if (!hold) {
		kfree(hit);
		lose(watcher);
		return;
	}
	*hold = (struct lwfp_hold){
		.in_watcher = LIST_HEAD_INIT(hold->in_watcher),
		.watcher = watcher,
		.thread = current,
		.deadline = jiffies + msecs_to_jiffies(watcher->request.timeout_ms),
		.notice = notice,
		.parent = parent,
		.hit = hit,
	};
	refcount_inc(&watcher->refs);
	list_add_tail(&hold->in_thread, holds);

	scoped_guard(spinlock, &watcher->lock) {
		hold->released = watcher->closed || watcher->lost;
		if (hold->released)
			return;
		hold->notice.id = ++watcher->last_id;
		list_add_tail(&hold->in_watcher, &watcher->unread);
	}
	wake_up_interruptible_poll(&watcher->readers, EPOLLIN);
}

static void wait_for_release(struct lwfp_hold *hold)
{
	/* As in the wait for a child of vfork, both kinds of freezer count it as frozen. */
	cgroup_enter_frozen();
	for (;;) {
		long left = hold->deadline - jiffies;

		set_current_state(TASK_KILLABLE | TASK_FREEZABLE);
		if (READ_ONCE(hold->released) || left <= 0 || is_killed())
			break;
		schedule_timeout(left);
	}
	__set_current_state(TASK_RUNNING);
	cgroup_leave_frozen(current->flags & PF_EXITING);
}

/* Wait for each hold that the current thread has posted, and free it. */
void lwfp_watch_wait(struct list_head *holds)
{
	struct lwfp_hold *hold, *next;

	list_for_each_entry_safe(hold, next, holds, in_thread) {
		struct lwfp_watcher *watcher = hold->watcher;
		bool unanswered;

		wait_for_release(hold);
		spin_lock(&watcher->lock);
		unanswered = !hold->released;
		list_del(&hold->in_watcher);
		spin_unlock(&watcher->lock);

		/* A thread that was killed runs no new code, so the tool has missed nothing. */
		if (unanswered && !is_killed())
			lose(watcher);
		watcher_put(watcher);
		kfree(hold->hit);
		kfree(hold);
	}
}

/* Give a notice other than LWFP_NOTICE_SITE, and wait for its answers. */
void lwfp_watch_notify(struct lwfp_mm *lmm, struct lwfp_notice notice, struct pid *parent)
{
	struct lwfp_watcher *watcher;
	LIST_HEAD(holds);

	if (is_killed())
		return;
	for_each_watcher(watcher, lmm) {
		if (wants(watcher, notice.type))
			post(watcher, &holds, notice, parent, NULL);
	}
	lwfp_watch_wait(&holds);
}

/* Add to @holds, for lwfp_watch_wait(), the notices of a hit on one of @set's sites. */
void lwfp_watch_post_site(struct lwfp_mm *lmm, const struct lwfp_set *set,
			  const struct lwfp_context *context, struct list_head *holds)
{
	const struct lwfp_notice notice = {
		.type = LWFP_NOTICE_SITE,
		.addr = instruction_pointer(context->regs),
		.len = context->hit_size,
	};
	struct lwfp_watcher *watcher;

	for_each_watcher(watcher, lmm) {
		void *hit;

		if (watcher->set_id != set->id || !wants(watcher, LWFP_NOTICE_SITE))
			continue;
		hit = kmemdup(context->hit, context->hit_size, GFP_KERNEL_ACCOUNT);
		if (hit)
			post(watcher, holds, notice, NULL, hit);
		else
			lose(watcher);
	}
}

static bool readable(struct lwfp_watcher *watcher)
{
	guard(spinlock)(&watcher->lock);
	return watcher->lost || watcher->nr_unfollowed || !list_empty(&watcher->unread);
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
	if (watcher->nr_unfollowed) {
		struct pid *process = watcher->unfollowed[--watcher->nr_unfollowed];

		*notice = (struct lwfp_notice){ .type = LWFP_NOTICE_LOST, .pid = pid_vnr(process) };
		put_pid(process);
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

/* The thread takes watcher->lock before it frees the hold, so that outlasts this. */
static void release(struct lwfp_hold *hold)
{
	list_del_init(&hold->in_watcher);
	WRITE_ONCE(hold->released, true);
	wake_up_process(hold->thread);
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

/* An exec may replace the mm just as we attach, so repeat until the task's mm has us. */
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
			/* Walking the watchers drops the closed ones, which could pile up. */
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

	watcher = kzalloc_obj(*watcher, GFP_KERNEL_ACCOUNT);
	if (!watcher)
		return -ENOMEM;
	watcher->id = ida_alloc(&watcher_ids, GFP_KERNEL);
	if (watcher->id < 0) {
		kfree(watcher);
		return -ENOMEM;
	}
	refcount_set(&watcher->refs, 1);
	watcher->process = get_task_pid(task, PIDTYPE_TGID);
	watcher->tracer = lwfp_tracer_get();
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

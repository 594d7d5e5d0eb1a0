/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lightweight flexible probes: the data that all layers share.
 *
 *   space	memory that can hold breakpoints: a process's own, or an enclave
 *   probe	one breakpoint in a space
 *   set	what a perf event counts: sites, a filter and programs
 *   claim	a site as the kernel keeps it: one set's use of one probe
 *   slot	where a displaced instruction runs out of line
 *   copy	code that the program itself has copied, with our breakpoint in it
 *
 * Each file of this folder has a header of the same name, and calls only the
 * files before it in this order:
 *
 *   helpers	access task filter program bpf
 *   text	text
 *   probes	table slot history semaphore claim probe space
 *   sets	set dormant heal site
 *   processes	process fork foreign watch enclave enclave_events enclave_opt_in
 *   hits	output count hit enclave_hit
 *   entries	fixed ioctl deferred hooks
 *
 * hooks.c takes the calls of the core kernel, and ../lwfp.c those of perf.
 *
 * Lock order:
 *
 *   mmap_lock		held to reach memory; fork, mremap and munmap hold it
 *			for writing, so no probe changes while they run
 *     space->lock	probes, claims, bindings and slots
 *       set->lock	the set's list of bindings
 *
 * An enclave is a space too, but debug access waits for a reclaimer that takes
 * mmap_lock. So its lock is of another class, and is taken with no other held.
 *
 * The fast path of a hit takes none of them. It runs with interrupts off from
 * the trap onwards, so once every CPU that runs the space has answered an IPI,
 * no hit that began before is still looking at a probe. That IPI is a "sync".
 */
#ifndef _LWFP_TYPES_H
#define _LWFP_TYPES_H

#include <linux/completion.h>
#include <linux/lwfp.h>
#include <linux/perf_event.h>
#include <linux/rbtree.h>
#include <linux/rhashtable-types.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <asm/lwfp.h>

/* Sites handled in one hold of the locks, which the target may be waiting for. */
#define LWFP_CHUNK	256

struct lwfp_history;
struct lwfp_marks;
struct lwfp_program;
struct lwfp_semaphore;

/* What happened to a site. All but the first are counted in struct lwfp_info. */
enum lwfp_fate {
	LWFP_REMOVED,
	LWFP_REDECODED,
	LWFP_OVERWRITTEN,
	LWFP_UNMAPPED,
	LWFP_FAILED,
	LWFP_YIELDED,
	LWFP_COPIED,
	LWFP_REVIVED,
	LWFP_NR_FATES,
};

/* Who opened a set or a watch, with the credentials that they had then. */
struct lwfp_tracer {
	const struct cred *cred;
	struct task_struct *task;
};

/*
 * A probe set. Its sites last while it has users, which are its events. Its memory
 * lasts while it has references: one for all the users, one for the task that
 * waits for the sites to go, and one for each of its dormant sites.
 */
struct lwfp_set {
	struct hlist_head __percpu *events;	/* those scheduled in */
	struct lwfp_program __rcu *filter;
	struct bpf_prog_array __rcu *bpf;
	u64 __percpu *dropped;			/* by BPF; allocated with the first program */
	struct lwfp_marks *marks;		/* allocated with the first program that has any */

	struct lwfp_tracer tracer;
	u64 id;
	struct xarray programs;
	bool follows_fork;
	bool needs_regs;	/* it has had a filter, a program or an event that samples */
	/* The attributes of a one-address set; addr is zero for any other. */
	struct lwfp_fixed {
		u64 config, addr, value, mask;
	} fixed;

	refcount_t users;
	refcount_t refs;
	spinlock_t lock;	/* for bindings, and to replace the filter */
	struct list_head bindings;
	atomic_long_t live;
	atomic_long_t fates[LWFP_NR_FATES];
	atomic_long_t unreadable;

	struct work_struct teardown;
	unsigned long last_progress;	/* of the teardown, in jiffies */
	struct completion torn_down;
	struct callback_head wait;
	struct rcu_head rcu;
};

/* The sites that one set has in one space. It lasts while there are any. */
struct lwfp_binding {
	struct lwfp_set *set;
	struct lwfp_space *space;
	struct list_head claims;
	struct list_head in_set;
	struct rb_node in_space;
};

/* A site. Freed a grace period after it leaves its probe, whose list has the newest first. */
struct lwfp_claim {
	struct hlist_node in_probe;
	struct lwfp_set *set;
	struct lwfp_probe *probe;
	u64 cookie;
	u64 serial : 63;
	u64 extended : 1;
	union {
		struct list_head in_binding;
		struct rcu_head rcu;
	};
	/* One element if extended. Most sites need none of this. */
	struct {
		const struct lwfp_program *program;
		struct lwfp_semaphore *semaphore;
		u32 program_id;
		bool holds;
	} extra[];
};

#define LWFP_ALL_CLAIMS	U64_MAX

static inline bool lwfp_claim_holds(const struct lwfp_claim *claim)
{
	return claim->extended && claim->extra->holds;
}

/**
 * struct lwfp_context - a thread at a site, as programs see it
 * @regs:	its registers
 * @read:	read its memory within one page; zero or an error
 * @special:	the value of LWFP_OP_VECTOR or LWFP_OP_SEGMENT
 * @must_sleep:	set by a @read that might succeed if it could sleep
 * @hit:	room for LWFP_MAX_HIT_SIZE bytes; allocated when needed if NULL
 * @hit_size:	how many the last program wrote
 * @next:	claims with a higher serial number have been dealt with
 * @dry_run:	programs will be run again for this hit, so leave marks as they are
 */
struct lwfp_context {
	struct pt_regs *regs;
	int (*read)(struct lwfp_context *context, unsigned long addr, void *buf, size_t len);
	u64 (*special)(struct lwfp_context *context, enum lwfp_op op, unsigned int nr);
	bool must_sleep;
	struct lwfp_hit *hit;
	u32 hit_size;
	u64 next;
	bool dry_run;
};

#define LWFP_BYTES_BEFORE	8

/* The code around a breakpoint as it would be without it. Unreadable bytes are zero. */
struct lwfp_imprint {
	u8 before[LWFP_BYTES_BEFORE];
	u8 code[LWFP_MAX_INSN];
};

/*
 * A breakpoint. It goes with its last claim, unless it is unsafe or impossible to
 * restore the byte just then. Such an orphan stays until a thread traps on it,
 * which proves that an instruction starts there, or until its memory goes.
 */
struct lwfp_probe {
	struct rhash_head in_table;
	unsigned long addr;
	struct hlist_head claims;
	unsigned long slot;		/* the address of its slot, or zero */
	struct lwfp_insn insn;
	bool ready;			/* a hit may use it without a lock */
	bool marker;
	bool orphan;
	u8 before[LWFP_BYTES_BEFORE];	/* the rest of its imprint is insn.code */
	union {
		struct rb_node in_order;
		struct list_head in_dying;
		struct rcu_head rcu;
	};
};

/* Breakpoints that a new child has in its pages and no set wants there, in address order. */
struct lwfp_leftovers {
	unsigned int nr;
	struct lwfp_leftover {
		unsigned long addr;
		struct lwfp_imprint imprint;
	} at[];
};

struct lwfp_space;

/**
 * struct lwfp_space_ops - how one kind of memory is reached
 * @enter:	pin it and take the locks above space->lock; false if it has gone
 * @leave:	undo a successful @enter
 * @read:	read within one page; zero or an error, -EFAULT if nothing is there
 * @poke:	replace a byte; -ESTALE if it is not @from
 * @sync:	interrupt every CPU that may be running it, and wait
 * @admit:	may a breakpoint go on this instruction? Zero, or the site's error
 * @admit_semaphore: the same for a site's semaphore; -EAGAIN if it must wait
 * @bump:	add to a semaphore, stopping at its limits; -EACCES if read-only
 * @prepare:	give a probe what its hits need; -EAGAIN asks for @grow
 * @grow:	called without the locks, after @prepare has asked
 * @unprepare:	undo @prepare, which may have failed or not have been called
 * @free:	its last reference has gone
 * @may_inspect: optional; may the caller still see its threads' registers?
 * @may_hold_copy: optional; could a breakpoint here be a copy of one of ours?
 * @restore_leftovers: for a space that forks; as lwfp_text_restore_leftovers()
 */
struct lwfp_space_ops {
	bool (*enter)(struct lwfp_space *space);
	void (*leave)(struct lwfp_space *space);
	int (*read)(struct lwfp_space *space, unsigned long addr, void *buf, size_t len);
	int (*poke)(struct lwfp_space *space, unsigned long addr, u8 from, u8 to);
	void (*sync)(struct lwfp_space *space);
	int (*admit)(struct lwfp_space *space, unsigned long addr, size_t len, bool marker);
	int (*admit_semaphore)(struct lwfp_space *space, unsigned long addr, unsigned long site);
	int (*bump)(struct lwfp_space *space, unsigned long addr, int delta);
	int (*prepare)(struct lwfp_space *space, struct lwfp_probe *probe);
	int (*grow)(struct lwfp_space *space, const struct lwfp_insn *insn, unsigned long addr);
	void (*unprepare)(struct lwfp_space *space, struct lwfp_probe *probe);
	void (*free)(struct lwfp_space *space);
	bool (*may_inspect)(struct lwfp_space *space);
	bool (*may_hold_copy)(struct lwfp_space *space, unsigned long addr);
	unsigned int (*restore_leftovers)(struct lwfp_space *space);
};

/* Referenced by its memory while that lasts, and by whoever is about to lock it. */
struct lwfp_space {
	struct rhashtable table;	/* for hits; holds dying probes too */
	const struct lwfp_space_ops *ops;
	refcount_t refs;
	struct work_struct tidy;
	atomic_t nr_tidying;		/* runs of that work that are yet to finish */

	struct mutex lock;		/* for all below, and to change the table */
	bool entered;			/* its memory can be reached */
	bool needs_sync;
	bool needs_tidy;		/* a write has failed since the lock was taken */
	unsigned int nr_probes;		/* in the tree */
	unsigned int nr_orphans;
	u64 last_serial;
	struct rb_root probes;
	struct rb_root bindings;
	struct rb_root semaphores;
	struct rb_root dormant;
	struct list_head dying;
	struct lwfp_history *history;
	struct lwfp_leftovers *leftovers;
	struct lwfp_insn grow_for;	/* for which prepare() last asked to grow */

	/* These are also read without the lock. */
	bool was_patched;		/* it has had a breakpoint, or its parent had */
	unsigned int nr_holds;		/* claims that hold their thread */
	unsigned int nr_waiting;	/* semaphores that wait for writable memory */
	unsigned int nr_dormant;	/* dormant probes and their sites */
};

/* A process's own memory. Made on first use, and in mm->lwfp until the mm ends. */
struct lwfp_mm {
	struct lwfp_space space;
	struct mm_struct *mm;
	struct task_exec_state *exec_state;	/* of the mm's tasks; set once */
	struct list_head areas;		/* of slots; RCU */
	unsigned int nr_areas;
	struct xarray watches;
	atomic_long_t evictions;
};

static inline struct lwfp_mm *to_lmm(struct lwfp_space *space)
{
	return container_of(space, struct lwfp_mm, space);
}

/* Signal handlers that can nest on interrupted hits before one is counted twice. */
#define LWFP_MAX_INTERRUPTED	8

/* Made on first use, and freed with the task. */
struct lwfp_task {
	/* Hits that were counted, but whose instructions a signal put off. */
	struct lwfp_interrupted {
		unsigned long ip, sp;
	} interrupted[LWFP_MAX_INTERRUPTED];
	unsigned int next_interrupted;

	/* What deferred.c will do before the next return to user mode. */
	struct callback_head deferred_work;
	bool deferred_queued;
	unsigned int deferred;
	unsigned long map_start, map_end;
	struct pid *forked_from;

	struct list_head armed_at_exec;	/* events, under lwfp_exec_lock */

	/* A counted hit in an enclave, whose instruction will be run again. */
	struct lwfp_interrupted enclave_retry;

	/* The enclave thread whose state the last samples lack, or zero, and their ip. */
	unsigned long sampled_tcs, sampled_ip;
	unsigned int state_queued;
	struct callback_head state_work;
};

/* Walk a tree in address order. The body may destroy @item, or others. */
#define lwfp_for_each_from(item, from, space, start, end)			\
	for (unsigned long __next = (start);					\
	     ((item) = from(space, __next)) && (item)->addr < (end) &&		\
	     (__next = (item)->addr + 1);)

#endif /* _LWFP_TYPES_H */

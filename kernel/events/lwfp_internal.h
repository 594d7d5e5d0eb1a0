/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lightweight flexible probes: what the parts share.
 *
 * A space is memory that can hold breakpoints, and a probe is one breakpoint in
 * it. A site is one set's claim on a probe; several sets may claim the same.
 *
 * Lock order:
 *
 *   mmap_lock		memory is reached under it, and holding it for writing
 *			keeps probes still through fork, mremap and munmap
 *     space->lock	probes, sites, bindings and copies
 *       set->lock	the set's list of bindings
 *
 * An enclave is a space too, but debug access waits for a reclaimer that takes
 * mmap_lock. So its lock is of another class, and is taken with no other held.
 *
 * A hit takes none of them. It runs with interrupts off from the trap onwards,
 * so once every CPU that runs the space has answered an IPI, no hit that began
 * before is still looking at a probe.
 */
#ifndef _KERNEL_EVENTS_LWFP_INTERNAL_H
#define _KERNEL_EVENTS_LWFP_INTERNAL_H

#include <linux/hash.h>
#include <linux/lwfp.h>
#include <linux/perf_event.h>
#include <linux/rbtree.h>
#include <linux/rhashtable.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <asm/lwfp.h>

/* Sites handled in one hold of the locks, which the target may be waiting for. */
#define LWFP_CHUNK	256

struct lwfp_program;
struct lwfp_semaphore;

/* Why a site went. All but the first are counted in struct lwfp_info. */
enum lwfp_fate {
	LWFP_REMOVED,
	LWFP_REDECODED,
	LWFP_OVERWRITTEN,
	LWFP_UNMAPPED,
	LWFP_FAILED,
	LWFP_NR_FATES,
};

/*
 * Its sites last while it has users, which are its events. Its memory lasts
 * while it has references: one for all the users, and one for the task that
 * waits for the sites to go.
 */
struct lwfp_set {
	struct hlist_head __percpu *events;	/* those scheduled in */
	struct lwfp_program __rcu *filter;
	struct bpf_prog_array __rcu *bpf;
	u64 __percpu *dropped;			/* by BPF; there before the first program */

	const struct cred *cred;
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
	/* One if extended; most sites are spared the memory. */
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
 */
struct lwfp_context {
	struct pt_regs *regs;
	int (*read)(struct lwfp_context *context, unsigned long addr, void *buf, size_t len);
	u64 (*special)(struct lwfp_context *context, enum lwfp_op op, unsigned int nr);
	bool must_sleep;
	struct lwfp_hit *hit;
	u32 hit_size;
	u64 next;
};

/*
 * A breakpoint. It goes with its last claim, unless it is unsafe to restore the
 * byte just then. Such an orphan stays until a thread traps on it, which proves
 * that an instruction starts there, or until its memory goes.
 */
struct lwfp_probe {
	struct rhash_head in_table;
	unsigned long addr;
	struct hlist_head claims;
	unsigned long slot;		/* the address of its copy, or zero */
	struct lwfp_insn insn;
	bool ready;			/* a hit may use it without a lock */
	bool marker;
	bool orphan;
	union {
		struct rb_node in_order;
		struct list_head in_dying;
		struct rcu_head rcu;
	};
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
 * @bump:	add to a semaphore, stopping at its limits
 * @equip:	give a probe what its hits need; -EAGAIN asks for @grow
 * @grow:	called without the locks, after @equip has asked
 * @strip:	undo @equip, which may have failed or not have been called
 * @free:	its last reference has gone
 * @can_hold:	its hits call lwfp_hold_at_site()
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
	int (*equip)(struct lwfp_space *space, struct lwfp_probe *probe);
	int (*grow)(struct lwfp_space *space, const struct lwfp_insn *insn, unsigned long addr);
	void (*strip)(struct lwfp_space *space, struct lwfp_probe *probe);
	void (*free)(struct lwfp_space *space);
	bool can_hold;
};

/* Referenced by its memory while that lasts, and by whoever is about to lock it. */
struct lwfp_space {
	struct rhashtable table;	/* for hits; holds dying probes too */
	const struct lwfp_space_ops *ops;
	refcount_t refs;
	struct work_struct tidy;

	struct mutex lock;		/* for all below, and to change the table */
	bool entered;			/* its memory can be reached */
	bool needs_sync;
	bool untidy;			/* this hold has left something for lwfp_space_tidy() */
	unsigned int nr_probes;		/* dying ones too; read without the lock too */
	unsigned int nr_orphans;
	unsigned int nr_holds;		/* claims; the same */
	unsigned int nr_waiting;	/* semaphores; the same */
	u64 last_serial;
	struct rb_root semaphores;
	struct rb_root probes;
	struct rb_root bindings;
	struct list_head dying;
	/* The instruction for which equip() last asked to grow. */
	struct lwfp_insn wanting;
};

/* A byte that has been written, in a page that stays pinned until the next sync. */
struct lwfp_poke {
	struct page *page;
	u16 offset;
	u8 byte;
};

/* A process's own memory. Made on first use, and in mm->lwfp until the mm ends. */
struct lwfp_mm {
	struct lwfp_space space;
	struct mm_struct *mm;
	struct list_head areas;		/* of copies; RCU */
	unsigned int nr_areas;
	struct xarray watches;
	atomic_long_t evictions;
	unsigned int nr_pokes;
	struct lwfp_poke pokes[64];
};

/* Signal handlers that can nest on interrupted hits before one is counted twice. */
#define LWFP_MAX_INTERRUPTED	8

/* Made on first use, and freed with the task. */
struct lwfp_task {
	/* Hits that were counted, but whose instructions a signal put off. */
	struct lwfp_interrupted {
		unsigned long ip, sp;
	} interrupted[LWFP_MAX_INTERRUPTED];
	unsigned int next_interrupted;

	/* What to do before the next return to user mode: a bit for each notice, and more. */
	struct callback_head notify;
	unsigned int notices;
	unsigned long map_start, map_end;
	struct pid *forked_from;

	struct list_head armed_at_exec;	/* events, under lwfp_exec_lock */

	/* The enclave thread whose state the last samples lack, or zero, and their ip. */
	unsigned long sampled_tcs, sampled_ip;
	unsigned int state_queued;
	struct callback_head state_work;
};

static __always_inline u32 lwfp_hash(const void *key, u32 len, u32 seed)
{
	/* The table uses the low bits, and the best of a product are its highest. */
	return swab32(hash_64(*(const unsigned long *)key ^ seed, 32));
}

static const struct rhashtable_params lwfp_table_params = {
	.head_offset		= offsetof(struct lwfp_probe, in_table),
	.key_offset		= offsetof(struct lwfp_probe, addr),
	.key_len		= sizeof(unsigned long),
	.hashfn			= lwfp_hash,
	.automatic_shrinking	= true,
};

/* lwfp.c */
struct lwfp_set *lwfp_event_set(const struct perf_event *event);
enum lwfp_source lwfp_event_source(const struct perf_event *event);
void lwfp_sample(struct perf_event *event, struct pt_regs *regs, struct perf_raw_record *raw);
void lwfp_arm_at_exec(bool secure);

/* lwfp_output.c */
void lwfp_choose_output(struct perf_event *event);

/* lwfp_program.c */
struct lwfp_program *lwfp_program_load(const struct lwfp_filter *request, bool for_site);
struct lwfp_program *lwfp_program_compare(u32 reg, u64 mask, enum lwfp_cmp cmp, u64 value);
long lwfp_program_weight(const struct lwfp_program *program);
void lwfp_program_free(struct lwfp_program *program);
bool lwfp_filter_run(const struct lwfp_program *filter, struct pt_regs *regs);
int lwfp_program_run(const struct lwfp_program *program, u64 cookie, struct lwfp_context *context);

/* lwfp_count.c */
u64 lwfp_count_quickly(struct lwfp_probe *probe, struct pt_regs *regs);
void lwfp_count_slowly(struct lwfp_probe *probe, struct lwfp_context *context);
struct lwfp_context lwfp_paged_context(struct pt_regs *regs, u64 next);
void lwfp_hold_at_site(struct lwfp_space *space, struct pt_regs *regs);

/* lwfp_semaphore.c */
struct lwfp_semaphore *lwfp_semaphore_get(struct lwfp_space *space, const struct lwfp_site *site);
void lwfp_semaphore_put(struct lwfp_space *space, struct lwfp_semaphore *semaphore);
int lwfp_semaphore_settle(struct lwfp_space *space, struct lwfp_semaphore *semaphore);
unsigned long lwfp_semaphore_addr(const struct lwfp_semaphore *semaphore);
void lwfp_semaphores_settle(struct lwfp_space *space);
void lwfp_semaphores_unmapped(struct lwfp_space *space, unsigned long start, unsigned long end);
void lwfp_semaphores_moved(struct lwfp_space *space, unsigned long from, unsigned long to,
			   unsigned long len);
int lwfp_semaphores_dup(struct lwfp_space *parent, struct lwfp_mm *child);

/* lwfp_set.c */
struct lwfp_set *lwfp_set_create(bool follows_fork);
void lwfp_set_put(struct lwfp_set *set);
bool lwfp_set_permitted(const struct lwfp_set *set);
void lwfp_set_filter(struct lwfp_set *set, struct lwfp_program *program);
int lwfp_set_add_program(struct lwfp_set *set, struct lwfp_program *program);
struct lwfp_claim *lwfp_claim_find(struct lwfp_probe *probe, const struct lwfp_set *set);
struct lwfp_claim *lwfp_claim_add(struct lwfp_space *space, struct lwfp_probe *probe,
				  struct lwfp_set *set, const struct lwfp_site *site);
void lwfp_claim_drop(struct lwfp_space *space, struct lwfp_claim *claim, enum lwfp_fate fate);
struct lwfp_site lwfp_claim_site(const struct lwfp_claim *claim);

/* lwfp_space.c */
int lwfp_space_init(struct lwfp_space *space, const struct lwfp_space_ops *ops);
void lwfp_space_put(struct lwfp_space *space);
bool lwfp_space_enter(struct lwfp_space *space);
void lwfp_space_leave(struct lwfp_space *space);
void lwfp_space_lock(struct lwfp_space *space, bool entered);
void lwfp_space_unlock(struct lwfp_space *space);
void lwfp_space_clear(struct lwfp_space *space, unsigned long start, unsigned long end,
		      enum lwfp_fate fate);
struct lwfp_probe *lwfp_probe_from(struct lwfp_space *space, unsigned long addr);
struct lwfp_probe *lwfp_probe_at(struct lwfp_space *space, unsigned long addr);
struct lwfp_probe *lwfp_probe_create(struct lwfp_space *space, unsigned long addr,
				     const struct lwfp_insn *insn, bool marker);
int lwfp_probe_move(struct lwfp_space *space, struct lwfp_probe *probe, unsigned long addr);
void lwfp_probe_publish(struct lwfp_probe *probe);
void lwfp_probe_disown(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate);
void lwfp_probe_destroy(struct lwfp_space *space, struct lwfp_probe *probe,
			enum lwfp_fate fate);

/* In address order. The body may destroy @item, or others. */
#define lwfp_for_each_from(item, from, space, start, end)			\
	for (unsigned long __next = (start);					\
	     ((item) = from(space, __next)) && (item)->addr < (end) &&		\
	     (__next = (item)->addr + 1);)
#define lwfp_for_each_probe(probe, space, start, end)				\
	lwfp_for_each_from(probe, lwfp_probe_from, space, start, end)

/* lwfp_code.c */
int lwfp_read_raw(struct lwfp_space *space, unsigned long addr, u8 *buf, int len);
int lwfp_read_code(struct lwfp_space *space, unsigned long addr, u8 *buf, int len);
int lwfp_probe_check(struct lwfp_space *space, struct lwfp_probe *probe, bool insn_starts);
void lwfp_probe_lift(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate);
void lwfp_probe_release(struct lwfp_space *space, struct lwfp_probe *probe);
void lwfp_space_tidy(struct lwfp_space *space);
int lwfp_space_grow(struct lwfp_space *space, unsigned long addr);
int lwfp_site_add(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site);
int lwfp_site_remove(struct lwfp_space *space, struct lwfp_set *set,
		     const struct lwfp_site *site);

/* lwfp_mm.c */
struct mm_struct *lwfp_access(struct task_struct *task);
bool lwfp_may_follow_exec(const struct cred *tracer, bool secure);
struct lwfp_mm *lwfp_mm_get(struct mm_struct *mm);
int lwfp_peek(struct mm_struct *mm, unsigned long addr, void *buf, size_t len);
bool lwfp_was_copied(struct mm_struct *child, unsigned long addr);

/* lwfp_copy.c */
int lwfp_copy_make(struct lwfp_mm *lmm, struct lwfp_probe *probe);
void lwfp_copy_retire(struct lwfp_mm *lmm, struct lwfp_probe *probe);
int lwfp_copy_map_area(struct lwfp_mm *lmm, const struct lwfp_insn *insn, unsigned long addr);
void lwfp_copy_unmapped(struct lwfp_mm *lmm, unsigned long start, unsigned long end);
bool lwfp_copy_is_area(const struct vm_area_struct *vma);
const struct lwfp_slot *lwfp_copy_at(struct lwfp_mm *lmm, unsigned long ip);

/* lwfp_task.c */
struct lwfp_task *lwfp_task_get(struct task_struct *task);
void lwfp_note_code(unsigned long start, unsigned long end);
void lwfp_note_data(void);

/* lwfp_watch.c */
int lwfp_watch_open(struct lwfp_set *set, struct task_struct *task,
		    const struct lwfp_watch *request);
void lwfp_watch_inherit(struct lwfp_mm *from, struct mm_struct *to, bool exec);
void lwfp_watch_drop_all(struct lwfp_mm *lmm);
void lwfp_watch_drop_unfit(struct lwfp_mm *lmm, bool secure);
void lwfp_watch_notify(enum lwfp_notice_type type, struct lwfp_task *details);
void lwfp_watch_notify_site(u64 set_id, const struct lwfp_context *context);

#ifdef CONFIG_LWFP_ENCLAVE
/* lwfp_enclave.c */
struct lwfp_space *lwfp_space_of(struct lwfp_mm *lmm, unsigned long addr);
struct lwfp_space *lwfp_next_enclave_space(struct mm_struct *mm, unsigned long *addr);
int lwfp_next_enclave_info(struct mm_struct *mm, unsigned long *addr,
			   struct lwfp_enclave_info *info);
bool lwfp_enclave_has_site(struct mm_struct *mm, unsigned long addr, const u8 *buf, int len);
struct sgx_encl *lwfp_enclave_get(struct mm_struct *mm, unsigned long addr);

/* lwfp_enclave_event.c */
int lwfp_source_event_init(struct perf_event *event);
struct hlist_head *lwfp_source_events(enum lwfp_source source);
void lwfp_give_enclave_state(void);
#else
static inline struct lwfp_space *lwfp_space_of(struct lwfp_mm *lmm, unsigned long addr)
{
	refcount_inc(&lmm->space.refs);
	return &lmm->space;
}

static inline struct lwfp_space *lwfp_next_enclave_space(struct mm_struct *mm, unsigned long *addr)
{
	return NULL;
}

static inline int lwfp_next_enclave_info(struct mm_struct *mm, unsigned long *addr,
					 struct lwfp_enclave_info *info)
{
	return -ENOENT;
}

static inline bool lwfp_enclave_has_site(struct mm_struct *mm, unsigned long addr, const u8 *buf,
					 int len)
{
	return false;
}

static inline int lwfp_source_event_init(struct perf_event *event)
{
	return -EOPNOTSUPP;
}

static inline struct hlist_head *lwfp_source_events(enum lwfp_source source)
{
	return NULL;
}
#endif

#ifdef CONFIG_BPF_EVENTS
/* lwfp_bpf.c */
int lwfp_bpf_attach(struct lwfp_set *set, const struct lwfp_bpf *request);
u64 lwfp_bpf_dropped(struct lwfp_set *set);
void lwfp_bpf_release(struct lwfp_set *set);
#else
static inline int lwfp_bpf_attach(struct lwfp_set *set, const struct lwfp_bpf *request)
{
	return -EOPNOTSUPP;
}

static inline u64 lwfp_bpf_dropped(struct lwfp_set *set)
{
	return 0;
}

static inline void lwfp_bpf_release(struct lwfp_set *set)
{
}
#endif

bool __lwfp_bpf_admits(struct lwfp_claim *claim, struct pt_regs *regs, struct perf_raw_record *raw);

static __always_inline bool lwfp_has_bpf(const struct lwfp_set *set)
{
	return IS_ENABLED(CONFIG_BPF_EVENTS) && rcu_access_pointer(set->bpf);
}

/* Run the set's BPF programs, and say if the hit still counts. Interrupts are off. */
static __always_inline bool lwfp_bpf_admits(struct lwfp_claim *claim, struct pt_regs *regs,
					    struct perf_raw_record *raw)
{
	return likely(!lwfp_has_bpf(claim->set)) || __lwfp_bpf_admits(claim, regs, raw);
}

/* Would anything come of a hit on this CPU? */
static __always_inline bool lwfp_set_listens(struct lwfp_set *set)
{
	return !hlist_empty(this_cpu_ptr(set->events)) || lwfp_has_bpf(set);
}

/* Count one occurrence in the events of a CPU's list. Interrupts are off. */
static __always_inline void lwfp_count_events(struct hlist_head *events, struct pt_regs *regs,
					      struct perf_raw_record *raw)
{
	struct perf_event *event;

	hlist_for_each_entry(event, events, hlist_entry) {
		if (unlikely(event->hw.state))
			continue;
		local64_inc(&event->count);
		if (is_sampling_event(event))
			lwfp_sample(event, regs, raw);
	}
}

#endif /* _KERNEL_EVENTS_LWFP_INTERNAL_H */

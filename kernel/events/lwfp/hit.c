// SPDX-License-Identifier: GPL-2.0
/*
 * A hit in a process's own memory: count it, then emulate the displaced instruction
 * or send the thread to its slot. The breakpoint stays where it is, so that no
 * other thread can slip past.
 *
 * The fast path takes no lock, and keeps interrupts off. Anything that it cannot do
 * goes to the slow path, which enters the space and checks the probe again.
 * __lwfp_trap() is the one hook that does not pass through hooks.c, to save a call.
 */
#include <linux/sched/signal.h>

#include "count.h"
#include "dormant.h"
#include "filter.h"
#include "heal.h"
#include "hit.h"
#include "output.h"
#include "probe.h"
#include "slot.h"
#include "space.h"
#include "table.h"
#include "task.h"

/* The probe at @regs' ip, checked and with a slot if it needs one, or NULL. */
static struct lwfp_probe *prepare_probe(struct lwfp_mm *lmm, struct pt_regs *regs, bool force_slot)
{
	unsigned long addr = instruction_pointer(regs);
	struct lwfp_space *space = &lmm->space;
	struct lwfp_probe *probe;
	int err = 0;

	while ((probe = lwfp_probe_at(space, addr))) {
		if (lwfp_probe_check(space, probe, true))
			return NULL;
		if (err || !arch_lwfp_native_mode(regs)) {
			lwfp_probe_restore(space, probe, LWFP_FAILED);
			return NULL;
		}
		/* An orphan that cannot be restored is stepped over like any probe. */
		if (hlist_empty(&probe->claims) && lwfp_probe_restore(space, probe, LWFP_FAILED))
			return NULL;
		if (arch_lwfp_is_emulated(&probe->insn) && !force_slot)
			return probe;

		err = lwfp_slot_assign(lmm, probe);
		if (!err)
			return probe;
		if (err == -EAGAIN)
			err = lwfp_space_grow(space, addr);
		if (err == -EINTR)
			return NULL;
	}
	return NULL;
}

/*
 * The slow path. Claims up to the serial number @uncounted are yet to be
 * counted. If the site has gone, the thread is left to run whatever is there now.
 */
static void step_slowly(struct lwfp_mm *lmm, struct pt_regs *regs, u64 uncounted)
{
	struct lwfp_context context = lwfp_paged_context(regs, uncounted);
	bool emulate, force_slot = false;
	struct lwfp_insn insn;

	if (uncounted == LWFP_ALL_CLAIMS && READ_ONCE(lmm->space.nr_holds))
		lwfp_hold_at_site(lmm, &lmm->space, context);

	do {
		struct lwfp_probe *probe;

		lwfp_space_enter(&lmm->space);
		probe = prepare_probe(lmm, regs, force_slot);
		if (probe && !force_slot)
			lwfp_count_slowly(probe, &context);
		emulate = probe && arch_lwfp_is_emulated(&probe->insn) && !force_slot;
		if (emulate)
			insn = probe->insn;
		else if (probe)
			instruction_pointer_set(regs, probe->slot);
		lwfp_space_leave(&lmm->space);

		/* If emulation fails, let the CPU come to the same fault. */
		force_slot = true;
	} while (emulate && !arch_lwfp_emulate(&insn, regs, true));

	if (emulate && arch_lwfp_stepping(regs))
		arch_lwfp_report_step(regs);
}

static noinline bool trap_slowly(struct pt_regs *regs, u64 uncounted)
{
	local_irq_enable();
	step_slowly(current->mm->lwfp, regs, uncounted);
	local_irq_disable();
	return true;
}

/* Can this hit be done without a lock? Page faults are off. */
static __always_inline bool is_runnable(struct lwfp_probe *probe, struct pt_regs *regs,
					unsigned long addr)
{
	/* Pairs with the release in lwfp_probe_publish(). */
	return smp_load_acquire(&probe->ready) && arch_lwfp_native_mode(regs) &&
	       !arch_lwfp_stepping(regs) && arch_lwfp_unchanged(&probe->insn, addr);
}

/* The common case: one site, whose events only count. Returns false for any other. */
static __always_inline bool count_only(struct lwfp_probe *probe)
{
	struct hlist_node *node = rcu_dereference_sched(hlist_first_rcu(&probe->claims));
	struct perf_event *event;
	struct lwfp_set *set;

	if (unlikely(!node || READ_ONCE(node->next)))
		return false;
	set = hlist_entry(node, struct lwfp_claim, in_probe)->set;
	if (unlikely(READ_ONCE(set->needs_regs)))
		return false;

	for (node = this_cpu_read(set->events->first); node; node = node->next) {
		event = hlist_entry(node, struct perf_event, hlist_entry);
		if (likely(!event->hw.state))
			local64_inc(&event->count);
	}
	return true;
}

/* Carry out the instruction, and turn page faults on again. */
static __always_inline bool step_quickly(struct lwfp_probe *probe, struct pt_regs *regs)
{
	unsigned long slot;
	bool done;

	if (arch_lwfp_is_emulated(&probe->insn)) {
		done = arch_lwfp_emulate(&probe->insn, regs, false);
	} else {
		/* Pairs with the release in lwfp_slot_assign(). */
		slot = smp_load_acquire(&probe->slot);
		done = slot;
		if (likely(done))
			instruction_pointer_set(regs, slot);
	}
	pagefault_enable();
	return likely(done) || trap_slowly(regs, 0);
}

/* Out of line, so that the common case makes no call and saves no registers. */
static noinline bool step_branch(struct pt_regs *regs, struct lwfp_probe *probe)
{
	return step_quickly(probe, regs);
}

/* The next most common: one site, which has no program and so needs no context. */
static __always_inline bool count_single(struct lwfp_probe *probe, struct pt_regs *regs)
{
	struct hlist_node *node = rcu_dereference_sched(hlist_first_rcu(&probe->claims));
	struct lwfp_program *filter;
	struct lwfp_claim *claim;

	if (!node || READ_ONCE(node->next))
		return false;
	claim = hlist_entry(node, struct lwfp_claim, in_probe);
	if (claim->extended)
		return false;

	filter = rcu_dereference_sched(claim->set->filter);
	if (filter && !(lwfp_set_listens(claim->set) && lwfp_filter_run(filter, regs)))
		return true;
	if (lwfp_bpf_admits(claim, regs, NULL))
		lwfp_count_events(this_cpu_ptr(claim->set->events), regs, NULL);
	return true;
}

static noinline bool count_and_step(struct pt_regs *regs, struct lwfp_probe *probe)
{
	u64 uncounted = count_single(probe, regs) ? 0 : lwfp_count_quickly(probe, regs);

	if (likely(!uncounted))
		return step_quickly(probe, regs);
	pagefault_enable();
	return trap_slowly(regs, uncounted);
}

static __always_inline bool hit(struct lwfp_probe *probe, struct pt_regs *regs, unsigned long addr)
{
	instruction_pointer_set(regs, addr);
	pagefault_disable();
	if (unlikely(!is_runnable(probe, regs, addr))) {
		pagefault_enable();
		return trap_slowly(regs, LWFP_ALL_CLAIMS);
	}
	if (!count_only(probe))
		return count_and_step(regs, probe);
	if (arch_lwfp_is_branch(&probe->insn))
		return step_branch(regs, probe);
	return step_quickly(probe, regs);
}

/*
 * A trap at @addr has found no probe. Should the thread try that address again? The
 * space is entered, so an mremap that had moved the pages has now moved their probes.
 */
static bool should_retry(struct lwfp_space *space, unsigned long addr)
{
	u8 byte;

	if (lwfp_probe_at(space, addr))
		return true;
	if (space->ops->read(space, addr, &byte, 1))
		return false;
	if (byte != LWFP_BREAKPOINT)
		return !arch_lwfp_ends_trap(byte);
	/* Leftovers remain only while memory is short. */
	return space->leftovers || lwfp_dormant_revive(space, addr, addr + 1) ||
	       lwfp_heal_copy(space, addr);
}

static noinline bool trap_unknown(struct pt_regs *regs, struct lwfp_space *space)
{
	unsigned long addr = arch_lwfp_trap_addr(regs);
	struct lwfp_probe *probe = rhashtable_lookup_fast(&space->table, &addr, lwfp_table_params);
	bool has_uprobes, retry;

	if (probe)
		return hit(probe, regs, addr);
	if (!READ_ONCE(space->was_patched) || lwfp_at_enclave_exit(regs))
		return false;

	has_uprobes = IS_ENABLED(CONFIG_UPROBES) && mm_flags_test(MMF_HAS_UPROBES, current->mm);
	local_irq_enable();
	lwfp_space_enter(space);
	retry = should_retry(space, addr);
	lwfp_space_leave(space);
	local_irq_disable();

	if (retry) {
		instruction_pointer_set(regs, addr);
		return trap_slowly(regs, LWFP_ALL_CLAIMS);
	}
	/* The last uprobe may have gone while we slept. Uprobes must still handle its trap. */
	if (has_uprobes)
		set_thread_flag(TIF_UPROBE);
	return has_uprobes;
}

/* Half the cost of rhashtable_lookup(), but it can miss while the table changes. */
static __always_inline struct lwfp_probe *find_fast(struct rhashtable *table, unsigned long addr)
{
	struct bucket_table *buckets;
	struct lwfp_probe *probe;
	struct rhash_head *pos;
	unsigned int hash;

	guard(rcu)();
	buckets = rht_dereference_rcu(table->tbl, table);
	hash = rht_bucket_index(buckets, lwfp_hash(&addr, sizeof(addr), buckets->hash_rnd));
	if (unlikely(buckets->nest))
		return NULL;
	rht_for_each_entry_rcu_from(probe, pos, rht_ptr_rcu(&buckets->buckets[hash]), buckets, hash,
				    in_table) {
		if (likely(probe->addr == addr))
			return probe;
	}
	return NULL;
}

bool __lwfp_trap(struct pt_regs *regs, struct lwfp_mm *lmm)
{
	unsigned long addr = arch_lwfp_trap_addr(regs);
	struct lwfp_probe *probe;

	/* That keeps the probe, its claims and their sets from being freed. */
	lockdep_assert_irqs_disabled();

	probe = find_fast(&lmm->space.table, addr);
	return likely(probe) ? hit(probe, regs, addr) : trap_unknown(regs, &lmm->space);
}

/* Forget an interrupted hit at exactly this point, and say if there was one. */
static bool take_interrupted(struct lwfp_task *task, struct pt_regs *regs)
{
	for (int i = 0; task && i < LWFP_MAX_INTERRUPTED; i++) {
		struct lwfp_interrupted *hit = &task->interrupted[i];

		if (hit->ip && hit->ip == instruction_pointer(regs) &&
		    hit->sp == user_stack_pointer(regs)) {
			hit->ip = 0;
			return true;
		}
	}
	return false;
}

static void note_interrupted(unsigned long ip, unsigned long sp)
{
	struct lwfp_task *task = lwfp_task_get(current);
	struct lwfp_interrupted *hit;

	/* Handlers that never return leave their entries, so the oldest make way. */
	for (hit = task->interrupted; hit < task->interrupted + LWFP_MAX_INTERRUPTED; hit++) {
		if (!hit->ip || (hit->ip == ip && hit->sp == sp))
			break;
	}
	if (hit == task->interrupted + LWFP_MAX_INTERRUPTED)
		hit = &task->interrupted[task->next_interrupted++ % LWFP_MAX_INTERRUPTED];
	*hit = (struct lwfp_interrupted){ .ip = ip, .sp = sp };
}

/*
 * Handlers and debuggers see the program's own address. If that puts the thread
 * back on the breakpoint, remember that this hit has been counted, as the CPU's
 * resume flag does for a hardware breakpoint.
 */
void lwfp_hit_interrupted(struct lwfp_mm *lmm, struct pt_regs *regs)
{
	const struct lwfp_slot *slot;
	unsigned long site = 0;

	rcu_read_lock();
	slot = lwfp_slot_at(lmm, instruction_pointer(regs));
	if (slot) {
		/* The slot may be reused as soon as the thread has left it. */
		struct lwfp_slot saved = *slot;

		barrier();
		if (arch_lwfp_leave_slot(&saved, regs))
			site = saved.next - saved.len;
	}
	rcu_read_unlock();

	if (site)
		note_interrupted(site, user_stack_pointer(regs));
	/* This hit is yet to be counted, so any record of one at this point is stale. */
	if (!site || site != instruction_pointer(regs))
		take_interrupted(current->lwfp, regs);
}

/* Signal handling is over. If the thread is back at a hit that was counted, finish it. */
void lwfp_hit_resume(struct lwfp_mm *lmm, struct pt_regs *regs)
{
	if (take_interrupted(current->lwfp, regs))
		step_slowly(lmm, regs, 0);
}

/* The program's own address for @ip, which may be in a slot. Safe in an NMI. */
unsigned long lwfp_original_ip(struct lwfp_mm *lmm, unsigned long ip)
{
	const struct lwfp_slot *slot;

	guard(rcu)();
	slot = lwfp_slot_at(lmm, ip);
	if (!slot)
		return ip;
	return IS_ALIGNED(ip, sizeof(*slot)) ? slot->next - slot->len : slot->next;
}

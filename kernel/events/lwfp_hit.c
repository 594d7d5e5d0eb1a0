// SPDX-License-Identifier: GPL-2.0
/*
 * A hit: count it, then carry out the displaced instruction. The breakpoint
 * stays where it is, so that no other thread can slip past.
 */
#include <linux/sched/signal.h>

#include "lwfp_internal.h"

/* The probe at @regs' ip, checked and with any copy that it needs, or NULL. */
static struct lwfp_probe *prepare_probe(struct lwfp_mm *lmm, struct pt_regs *regs,
					bool force_copy)
{
	unsigned long addr = instruction_pointer(regs);
	struct lwfp_space *space = &lmm->space;
	struct lwfp_probe *probe;
	int err = 0;

	while ((probe = lwfp_probe_at(space, addr))) {
		if (lwfp_probe_check(space, probe, true))
			return NULL;
		if (err || hlist_empty(&probe->claims) || !arch_lwfp_native_mode(regs)) {
			lwfp_probe_lift(space, probe, LWFP_FAILED);
			return NULL;
		}
		if (arch_lwfp_is_emulated(&probe->insn) && !force_copy)
			return probe;

		err = lwfp_copy_make(lmm, probe);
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
 * The way that may sleep. Claims up to the serial number @uncounted are yet to be
 * counted. If the site has gone, the thread is left to run whatever is there now.
 */
static void step_slowly(struct lwfp_mm *lmm, struct pt_regs *regs, u64 uncounted)
{
	struct lwfp_context context = lwfp_paged_context(regs, uncounted);
	bool emulate, force_copy = false;
	struct lwfp_insn insn;

	if (uncounted == LWFP_ALL_CLAIMS && READ_ONCE(lmm->space.nr_holds))
		lwfp_hold_at_site(&lmm->space, regs);

	do {
		struct lwfp_probe *probe;

		lwfp_space_enter(&lmm->space);
		probe = prepare_probe(lmm, regs, force_copy);
		if (probe && !force_copy)
			lwfp_count_slowly(probe, &context);
		emulate = probe && arch_lwfp_is_emulated(&probe->insn) && !force_copy;
		if (emulate)
			insn = probe->insn;
		else if (probe)
			instruction_pointer_set(regs, probe->slot);
		lwfp_space_leave(&lmm->space);

		/* If emulation fails, let the CPU come to the same fault. */
		force_copy = true;
	} while (emulate && !arch_lwfp_emulate(&insn, regs, true));

	if (emulate && arch_lwfp_stepping(regs))
		arch_lwfp_report_step(regs);
}

static noinline bool trap_slowly(struct lwfp_mm *lmm, struct pt_regs *regs, u64 uncounted)
{
	local_irq_enable();
	step_slowly(lmm, regs, uncounted);
	local_irq_disable();
	return true;
}

/* mremap moves the pages before their probes, so wait for it and look again. */
static noinline bool trap_unknown(struct lwfp_mm *lmm, struct pt_regs *regs)
{
	unsigned long addr = arch_lwfp_trap_addr(regs);
	bool ours;

	if (!atomic_read(&lmm->space.table.nelems))
		return false;

	local_irq_enable();
	lwfp_space_enter(&lmm->space);
	ours = lwfp_probe_at(&lmm->space, addr);
	lwfp_space_leave(&lmm->space);
	local_irq_disable();

	if (!ours)
		return false;
	instruction_pointer_set(regs, addr);
	return trap_slowly(lmm, regs, LWFP_ALL_CLAIMS);
}

/* The common case, in which no site has a program. */
static __always_inline void count_plain(struct lwfp_probe *probe, struct pt_regs *regs)
{
	struct lwfp_claim *claim;

	hlist_for_each_entry_rcu(claim, &probe->claims, in_probe) {
		struct lwfp_program *filter = rcu_dereference(claim->set->filter);
		struct hlist_head *events = this_cpu_ptr(claim->set->events);

		if (filter && !(lwfp_set_listens(claim->set) && lwfp_filter_run(filter, regs)))
			continue;
		if (lwfp_bpf_admits(claim, regs, NULL))
			lwfp_count_events(events, regs, NULL);
	}
}

static __always_inline bool step_quickly(struct lwfp_probe *probe, struct pt_regs *regs)
{
	unsigned long slot;

	if (arch_lwfp_is_emulated(&probe->insn))
		return arch_lwfp_emulate(&probe->insn, regs, false);

	/* Pairs with the release in lwfp_copy_make(). */
	slot = smp_load_acquire(&probe->slot);
	if (unlikely(!slot))
		return false;
	instruction_pointer_set(regs, slot);
	return true;
}

bool __lwfp_trap(struct pt_regs *regs)
{
	unsigned long addr = arch_lwfp_trap_addr(regs);
	struct lwfp_mm *lmm = current->mm->lwfp;
	u64 uncounted = LWFP_ALL_CLAIMS;
	enum lwfp_readiness ready;
	struct lwfp_probe *probe;
	bool done = false;

	lockdep_assert_irqs_disabled();

	rcu_read_lock();
	probe = rhashtable_lookup(&lmm->space.table, &addr, lwfp_table_params);
	if (unlikely(!probe)) {
		rcu_read_unlock();
		return trap_unknown(lmm, regs);
	}

	instruction_pointer_set(regs, addr);
	pagefault_disable();
	/* Pairs with the release in lwfp_probe_publish(). */
	ready = smp_load_acquire(&probe->ready);
	if (likely(ready && arch_lwfp_native_mode(regs) && !arch_lwfp_stepping(regs) &&
		   arch_lwfp_unchanged(&probe->insn, addr))) {
		uncounted = 0;
		if (likely(ready == LWFP_READY))
			count_plain(probe, regs);
		else
			uncounted = lwfp_count_quickly(probe, regs);
		done = !uncounted && step_quickly(probe, regs);
	}
	pagefault_enable();
	rcu_read_unlock();

	return done || trap_slowly(lmm, regs, uncounted);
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

	if (!task)
		return;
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
void __lwfp_interrupt(struct pt_regs *regs)
{
	const struct lwfp_slot *slot;
	unsigned long site = 0;

	rcu_read_lock();
	slot = lwfp_copy_at(current->mm->lwfp, instruction_pointer(regs));
	if (slot) {
		/* The slot may be reused as soon as the thread has left it. */
		struct lwfp_slot copy = *slot;

		barrier();
		if (arch_lwfp_leave_slot(&copy, regs))
			site = copy.next - copy.len;
	}
	rcu_read_unlock();

	if (site)
		note_interrupted(site, user_stack_pointer(regs));
	/* Any earlier hit at this point was abandoned, and this one is still to come. */
	if (!site || site != instruction_pointer(regs))
		take_interrupted(current->lwfp, regs);
}

void __lwfp_resume(struct pt_regs *regs)
{
	if (take_interrupted(current->lwfp, regs) && current->mm->lwfp)
		step_slowly(current->mm->lwfp, regs, 0);
}

unsigned long __lwfp_user_ip(unsigned long ip)
{
	const struct lwfp_slot *slot;

	guard(rcu)();
	slot = lwfp_copy_at(current->mm->lwfp, ip);
	if (!slot)
		return ip;
	return IS_ALIGNED(ip, sizeof(*slot)) ? slot->next - slot->len : slot->next;
}

void __lwfp_prepare_sample(struct perf_sample_data *data)
{
	if (data->sample_flags & PERF_SAMPLE_IP)
		data->ip = __lwfp_user_ip(data->ip);

	if (!(data->sample_flags & PERF_SAMPLE_CALLCHAIN))
		return;
	for (u64 i = 1; i < data->callchain->nr; i++) {
		if (data->callchain->ip[i - 1] == PERF_CONTEXT_USER) {
			data->callchain->ip[i] = __lwfp_user_ip(data->callchain->ip[i]);
			break;
		}
	}
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Events that have no set: an enclave's exits and paging, and the state that a
 * sample could not see. Debug access sleeps, so a sample only leaves a request.
 * The state is read on the way back to user mode, while the SSA frame still has it.
 */
#include <linux/perf_event.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/task_work.h>
#include <asm/lwfp_sgx.h>

#include "../internal.h"
#include "access.h"
#include "enclave.h"
#include "enclave_events.h"
#include "task.h"

/* These would not leave room for the enclave's stack in a record of 64 KiB. */
#define LARGE_SAMPLE_TYPES	(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER | \
				 PERF_SAMPLE_AUX | PERF_SAMPLE_READ)

DEFINE_STATIC_KEY_FALSE(lwfp_counts_aex);

static DEFINE_PER_CPU(struct hlist_head, source_events[LWFP_SOURCE_OPT_IN + 1]);

/* The events that are scheduled in on this CPU. Interrupts are off. */
struct hlist_head *lwfp_source_events(enum lwfp_source source)
{
	return this_cpu_ptr(&source_events[source]);
}

/* The stacks of one frame: its own, and then the others that it leads to. */
struct stacks {
	size_t most_bytes;
	unsigned int most, nr;
	struct stack {
		unsigned long sp;
		size_t len;
		u64 *words;
	} at[1 + LWFP_MAX_OTHER_STACKS];
};

static void find_wants(struct stacks *stacks)
{
	struct perf_event *event;

	guard(irq)();
	hlist_for_each_entry(event, lwfp_source_events(LWFP_SOURCE_ENCLAVE_STATE), hlist_entry) {
		stacks->most_bytes = max_t(size_t, stacks->most_bytes, event->attr.config2);
		stacks->most = max_t(unsigned int, stacks->most, 1 + event->attr.config3);
	}
}

/* @other is zero for a frame's own stack, and counts the others from one. */
static void output_state(struct lwfp_enclave_state *state, void *stack, size_t stack_len,
			 unsigned int other)
{
	struct perf_event *event;

	guard(irq)();
	/* This state also answers the samples that were taken while it was read. */
	if (!state->frame)
		current->lwfp->sampled_tcs = 0;

	hlist_for_each_entry(event, lwfp_source_events(LWFP_SOURCE_ENCLAVE_STATE), hlist_entry) {
		struct perf_raw_frag tail = { .data = stack };
		struct perf_raw_record raw = {
			.frag = { .next = &tail, .data = state, .size = sizeof(*state) },
		};
		struct perf_sample_data data;

		if (event->hw.state || other > event->attr.config3)
			continue;
		state->stack_len = min_t(size_t, stack_len, event->attr.config2);
		tail.size = state->stack_len;

		local64_inc(&event->count);
		perf_sample_data_init(&data, 0, 1);
		/* A signal or the vDSO's fixup may have moved the thread since. */
		data.ip = READ_ONCE(current->lwfp->sampled_ip);
		data.sample_flags |= PERF_SAMPLE_IP;
		perf_sample_save_raw_data(&data, event, &raw);
		perf_event_overflow_unthrottled(event, &data, task_pt_regs(current));
	}
}

static int add_stack(struct stacks *stacks, struct lwfp_sgx_cpu *cpu, unsigned long sp)
{
	struct stack *stack = &stacks->at[stacks->nr];

	if (!stack->words)
		stack->words = kvmalloc(stacks->most_bytes, GFP_KERNEL | __GFP_NOWARN);
	if (!stack->words)
		return -ENOMEM;
	stack->sp = sp;
	stack->len = sgx_debug_read_stack(cpu->encl, &cpu->frames, sp, stack->words,
					  stacks->most_bytes);
	stacks->nr++;
	return 0;
}

static bool is_other_stack(const struct stacks *stacks, struct sgx_encl *encl, u64 sp, u64 ip)
{
	for (unsigned int i = 0; i < stacks->nr; i++) {
		if (sp - stacks->at[i].sp < stacks->at[i].len)
			return false;
	}
	return IS_ALIGNED(sp, sizeof(long)) && (sgx_debug_page_access(encl, sp) & VM_WRITE) &&
	       (sgx_debug_page_access(encl, ip) & VM_EXEC);
}

static int read_stacks(struct stacks *stacks, struct lwfp_sgx_cpu *cpu)
{
	int err;

	stacks->nr = 0;
	err = add_stack(stacks, cpu, cpu->regs.sp);

	for (struct stack *stack = stacks->at; stack < stacks->at + stacks->nr; stack++) {
		size_t at = 0, nr = stack->len / sizeof(u64);
		u64 sp, ip;

		while (!err && stacks->nr < stacks->most &&
		       (at = lwfp_sgx_find_saved_sp(stack->words, at, nr, &sp, &ip))) {
			if (is_other_stack(stacks, cpu->encl, sp, ip))
				err = add_stack(stacks, cpu, sp);
		}
	}
	return err;
}

static void output_frame(struct lwfp_sgx_cpu *cpu, struct lwfp_enclave_state *state,
			 const struct stacks *stacks)
{
	memset(state->regs, 0, sizeof(state->regs));
	state->frame = LWFP_OTHER_STACK;
	for (unsigned int i = 1; i < stacks->nr; i++) {
		state->regs[PERF_REG_X86_SP] = stacks->at[i].sp;
		output_state(state, stacks->at[i].words, stacks->at[i].len, i);
	}

	state->frame = cpu->frame;
	for (int nr = 0; nr < ARRAY_SIZE(state->regs); nr++) {
		if (LWFP_FILTER_REGS & BIT_ULL(nr))
			state->regs[nr] = arch_lwfp_reg(&cpu->regs, nr);
	}
	output_state(state, stacks->at->words, stacks->at->len, 0);
}

/* Returns zero once frame zero has gone out. */
static int output_frames(struct lwfp_sgx_cpu *cpu, struct lwfp_enclave_state *state)
{
	struct stacks stacks = {};
	int err;

	find_wants(&stacks);
	for (int left = LWFP_MAX_ENCLAVE_FRAMES - 1;; left--) {
		err = lwfp_sgx_load_all(cpu) ?: read_stacks(&stacks, cpu);
		if (!err)
			output_frame(cpu, state, &stacks);
		if (err || !cpu->frame)
			break;
		lwfp_sgx_load_frame(cpu, left > 1 ? cpu->frame - 1 : 0);
	}

	for (unsigned int i = 0; i < ARRAY_SIZE(stacks.at); i++)
		kvfree(stacks.at[i].words);
	return err;
}

/* Output the state that this thread's samples are waiting for, if any. */
void lwfp_enclave_output_state(void)
{
	struct lwfp_enclave_state state = { .size = sizeof(state) };
	unsigned long tcs = current->lwfp ? READ_ONCE(current->lwfp->sampled_tcs) : 0;
	struct sgx_debug_info info = {};
	struct lwfp_sgx_cpu cpu;
	struct sgx_encl *encl;
	int err = -ENOENT;

	if (!tcs)
		return;

	encl = lwfp_enclave_get(current->mm, tcs);
	if (encl) {
		sgx_debug_describe(encl, &info);
		state.base = info.base;
		err = lwfp_sgx_open(&cpu, encl, tcs) ?: output_frames(&cpu, &state);
		sgx_debug_put(encl);
	}
	if (err) {
		state = (struct lwfp_enclave_state){ sizeof(state), err, info.base };
		output_state(&state, NULL, 0, 0);
	}
}

static void state_work(struct callback_head *work)
{
	WRITE_ONCE(current->lwfp->state_queued, 0);
	if (!(current->flags & PF_EXITING))
		lwfp_enclave_output_state();
}

/* Is there a state event on this CPU, and is @sampled not one itself? */
static bool state_is_wanted(struct perf_event *sampled)
{
	struct hlist_head *events = lwfp_source_events(LWFP_SOURCE_ENCLAVE_STATE);
	struct perf_event *event;

	/* An NMI may interrupt a change to the list, so only its head is read there. */
	if (!in_nmi()) {
		hlist_for_each_entry(event, events, hlist_entry) {
			if (event == sampled)
				return false;
		}
	}
	return !hlist_empty(events);
}

void lwfp_enclave_request_state(struct perf_event *event)
{
	struct lwfp_task *task = current->lwfp;

	if (!state_is_wanted(event))
		return;

	WRITE_ONCE(task->sampled_ip, instruction_pointer(task_pt_regs(current)));
	WRITE_ONCE(task->sampled_tcs, task_pt_regs(current)->bx);
	if (xchg(&task->state_queued, 1))
		return;
	init_task_work(&task->state_work, state_work);
	task_work_add(current, &task->state_work, in_nmi() ? TWA_NMI_CURRENT : TWA_RESUME);
}

static void stop_counting_aex(struct perf_event *event)
{
	static_branch_dec(&lwfp_counts_aex);
}

int lwfp_source_event_init(struct perf_event *event, enum lwfp_source source)
{
	const struct perf_event_attr *attr = &event->attr;
	bool state = source == LWFP_SOURCE_ENCLAVE_STATE;
	struct mm_struct *mm;

	if (source > LWFP_SOURCE_OPT_IN || (attr->config & ~LWFP_CONFIG_SOURCE_MASK) ||
	    attr->config1 || attr->config2 > (state ? LWFP_MAX_ENCLAVE_STACK : 0) ||
	    attr->config3 > (state ? LWFP_MAX_OTHER_STACKS : 0) ||
	    (state && (attr->sample_type & LARGE_SAMPLE_TYPES)))
		return -EINVAL;

	if (!event->parent) {
		mm = lwfp_access(event->hw.target);
		if (IS_ERR(mm))
			return PTR_ERR(mm);
		mmput(mm);
	}
	/* An inherited event never outlives its parent. */
	if (source == LWFP_SOURCE_AEX && !event->parent) {
		static_branch_inc(&lwfp_counts_aex);
		event->destroy = stop_counting_aex;
	}
	/* A sample in an NMI could not allocate the task's state. */
	if (state)
		lwfp_task_get(event->hw.target);
	return 0;
}

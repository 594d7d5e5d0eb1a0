// SPDX-License-Identifier: GPL-2.0
/*
 * Samples. The plainest are written directly: a tracer samples every hit, and the
 * core's two passes over all that a sample could hold cost more than the hit does.
 * The records are the same as perf_output_sample() would write.
 */
#include <linux/perf_event.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>

#include "../internal.h"
#include "enclave_events.h"
#include "output.h"

/* Each is one word, apart from the raw data, which come last. */
#define PLAIN_FIELDS	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |	\
			 PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU |		\
			 PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW)
#define NR_PLAIN_FIELDS	8

union word {
	struct perf_event_header header;
	u64 whole;
	u32 halves[2];
};

/* Returns the end of the fields that come before the raw data. */
static union word *put_fields(union word *word, struct perf_event *event,
			      struct perf_sample_data *data, struct pt_regs *regs)
{
	const struct perf_event *primary = event->parent ?: event;
	u64 type = event->attr.sample_type;

	if (type & PERF_SAMPLE_IDENTIFIER)
		(word++)->whole = primary->id;
	if (type & PERF_SAMPLE_IP)
		(word++)->whole = instruction_pointer(regs);
	if (type & PERF_SAMPLE_TID)
		*word++ = (union word){ .halves = { pid_nr_ns(task_tgid(current), primary->ns),
						    pid_nr_ns(task_pid(current), primary->ns) } };
	if (type & PERF_SAMPLE_TIME)
		(word++)->whole = event->clock();
	if (type & PERF_SAMPLE_ID)
		(word++)->whole = primary->id;
	if (type & PERF_SAMPLE_CPU)
		*word++ = (union word){ .halves = { smp_processor_id() } };
	if (type & PERF_SAMPLE_PERIOD)
		(word++)->whole = data->period;
	return word;
}

static void output_plain(struct perf_event *event, struct perf_sample_data *data,
			 struct pt_regs *regs)
{
	struct perf_raw_record *raw = data->sample_flags & PERF_SAMPLE_RAW ? data->raw : NULL;
	union word words[1 + NR_PLAIN_FIELDS] __uninitialized, *end;
	struct perf_output_handle handle __uninitialized;
	size_t size;

	lwfp_enclave_sampled(event);
	end = put_fields(words + 1, event, data, regs);
	size = (end - words) * sizeof(*words);
	if (event->attr.sample_type & PERF_SAMPLE_RAW) {
		/* A site without a program has four bytes of zero. */
		*end = (union word){ .halves = { raw ? raw->size : sizeof(u32) } };
		size += raw ? sizeof(u32) : sizeof(*end);
	}
	words[0].header = (struct perf_event_header){
		.type = PERF_RECORD_SAMPLE,
		.misc = PERF_RECORD_MISC_USER,
		.size = size + (raw ? raw->size : 0),
	};

	if (perf_output_begin_forward(&handle, data, event, words[0].header.size))
		return;
	__output_copy(&handle, words, size);
	/* The raw data's padding is reserved too, and can be left unwritten. */
	if (raw)
		__output_copy(&handle, raw->frag.data, raw->frag.size);
	perf_output_end(&handle);
}

/* For an event that counts sites. Its children inherit the choice. */
void lwfp_choose_output(struct perf_event *event)
{
	if (event->overflow_handler == perf_event_output_forward &&
	    !(event->attr.sample_type & ~PLAIN_FIELDS))
		event->overflow_handler = output_plain;
}

/* An enclave's stack cannot be read from here, so this sample gets the host's. */
static noinline void sample_host_side(struct perf_event *event, struct perf_sample_data *data)
{
	struct pt_regs *host = task_pt_regs(current);

	/* The event keeps the callchain's buffers alive from here on. */
	scoped_guard(rcu)
		perf_sample_save_callchain(data, event, host);
	data->regs_user = (struct perf_regs){ .abi = perf_reg_abi(current), .regs = host };
	data->sample_flags |= PERF_SAMPLE_REGS_USER;
	if (event->attr.sample_type & PERF_SAMPLE_REGS_USER)
		data->dyn_size += (1 + hweight64(event->attr.sample_regs_user)) * sizeof(u64);
}

/* The program's own calls cause these overflows, so they are never throttled. */
void lwfp_sample(struct perf_event *event, struct pt_regs *regs, struct perf_raw_record *raw)
{
	struct perf_sample_data data __uninitialized;
	struct hw_perf_event *hwc = &event->hw;
	u64 period = hwc->last_period;

	if (local64_sub_return(1, &hwc->period_left) > 0)
		return;
	hwc->last_period = hwc->sample_period;
	local64_set(&hwc->period_left, hwc->sample_period);

	perf_sample_data_init(&data, instruction_pointer(regs), period);
	if (raw && raw->frag.size)
		perf_sample_save_raw_data(&data, event, raw);
	if (IS_ENABLED(CONFIG_LWFP_ENCLAVE) && regs != task_pt_regs(current))
		sample_host_side(event, &data);
	if (perf_event_overflow_unthrottled(event, &data, regs))
		hwc->state = PERF_HES_STOPPED;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Write the plainest samples directly. A tracer samples every hit, and the core's
 * two passes over all that a sample could hold cost more than the hit does.
 * The records are the same as perf_output_sample() would write.
 */
#include <linux/perf_event.h>
#include <linux/sched/signal.h>

#include "internal.h"
#include "lwfp_internal.h"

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
	/* Their padding has been reserved, and nothing follows it. */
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

// SPDX-License-Identifier: GPL-2.0
#include "helpers.h"

struct perf_event_attr sampling_attr(__u64 period)
{
	return (struct perf_event_attr){
		.sample_period = period,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR |
			       PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER | PERF_SAMPLE_REGS_INTR,
		.sample_regs_user = SAMPLED_REGS,
		.sample_regs_intr = SAMPLED_REGS,
		.sample_stack_user = SAMPLED_STACK,
		.sample_max_stack = 8,
	};
}

struct ring map_ring(int event, long pages)
{
	struct ring ring = {
		.page = mmap(NULL, (pages + 1) * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
			     event, 0),
	};

	must(ring.page != MAP_FAILED);
	return ring;
}

const struct perf_event_header *next_record(struct ring *ring)
{
	const struct perf_event_header *record;

	if (ring->position >= __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE))
		return NULL;
	record = (void *)ring->page + ring->page->data_offset + ring->position;
	ring->position += record->size;
	return record;
}

const struct perf_event_header *next_sample_record(struct ring *ring)
{
	const struct perf_event_header *record;

	while ((record = next_record(ring))) {
		if (record->type == PERF_RECORD_SAMPLE)
			return record;
		must(record->type < PERF_RECORD_MAX);
		ring->others[record->type]++;
	}
	return NULL;
}

static const __u64 *parse_regs(const __u64 *word, __u64 *regs)
{
	must(*word++ == PERF_SAMPLE_REGS_ABI_64);
	for (int reg = 0; reg < PERF_REG_X86_64_MAX; reg++)
		regs[reg] = SAMPLED_REGS >> reg & 1 ? *word++ : 0;
	return word;
}

bool next_sample(struct ring *ring, struct sample *sample)
{
	const struct perf_event_header *record = next_sample_record(ring);
	const __u64 *word;

	if (!record)
		return false;
	word = (const __u64 *)(record + 1);
	sample->misc = record->misc;
	sample->ip = *word++;
	sample->pid = *word;
	sample->tid = *word++ >> 32;
	sample->addr = *word++;
	sample->period = *word++;
	sample->chain_length = *word++;
	sample->chain = word;
	word = parse_regs(word + sample->chain_length, sample->user_regs);
	must(*word++ == SAMPLED_STACK);
	sample->stack = word;
	/* The dump is followed by the number of its bytes that are valid. */
	parse_regs(word + SAMPLED_STACK / sizeof(*word) + 1, sample->intr_regs);
	return true;
}

long count_samples(struct ring *ring)
{
	long samples = 0;

	while (next_sample_record(ring))
		samples++;
	return samples;
}

// SPDX-License-Identifier: GPL-2.0
#include "enclave_states.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/sample.h"
#include "util/session.h"
#include "util/synthetic-events.h"

static bool is_state(const struct nee_states *states, u64 id)
{
	return evlist__id2evsel_strict(states->session->evlist, id) == states->evsel;
}

static void describe(struct nee_states *states, union perf_event *event,
		     const struct perf_sample *sample, struct nee_ring_record *record)
{
	record->tid = sample->tid;
	record->time = sample->time;
	record->ip = sample->ip;

	if (event->header.type == PERF_RECORD_LOST) {
		record->kind = NEE_RING_LOSS;
		record->lost = event->lost.lost;
	} else if (event->header.type == PERF_RECORD_LOST_SAMPLES) {
		record->kind = NEE_RING_TOTAL_LOSS;
		record->lost = event->lost_samples.lost;
		states->lost += is_state(states, sample->id) ? record->lost : 0;
	} else if (event->header.type == PERF_RECORD_SAMPLE && is_state(states, sample->id)) {
		record->kind = NEE_RING_STATE;
		record->bytes = sample->raw_data;
		record->size = sample->raw_size;
	}
}

static int visit_record(struct nee_states *states, union perf_event *event,
			nee_ring_visitor visit, void *context)
{
	struct evlist *evlist = states->session->evlist;
	struct nee_ring_record record = {};
	struct perf_sample_id *source;
	struct perf_sample sample;
	int err;

	/* It says which ring each id writes to. */
	if (event->header.type == PERF_RECORD_ID_INDEX)
		return perf_event__process_id_index(states->session->tool, states->session, event);
	if (event->header.type >= PERF_RECORD_USER_TYPE_START)
		return 0;

	perf_sample__init(&sample, /*all=*/true);
	err = evlist__parse_sample(evlist, event, &sample) ? -EIO : 0;
	source = err ? NULL : evlist__id2sid(evlist, sample.id);
	if (source) {
		record.ring = source->idx;
		describe(states, event, &sample, &record);
		visit(context, &record);
	}
	perf_sample__exit(&sample);
	return err;
}

int nee_states_scan(struct nee_states *states, struct perf_session *session,
		    nee_ring_visitor visit, void *context)
{
	size_t at = session->header.data_offset, end = at + session->header.data_size;
	char *file;
	int err = 0;

	states->session = session;
	states->evsel = evlist__find_evsel_by_str(session->evlist, NEE_STATE_EVENT);
	if (!states->evsel)
		return -ENOENT;
	if (end > perf_data__size(session->data))
		return -EIO;

	file = mmap(NULL, end, PROT_READ, MAP_PRIVATE, perf_data__fd(session->data), 0);
	if (file == MAP_FAILED)
		return -errno;
	states->file = file;
	states->file_size = end;

	while (!err && at + sizeof(struct perf_event_header) <= end) {
		union perf_event *event = (void *)(file + at);

		at += event->header.size;
		err = event->header.size && at <= end ?
		      visit_record(states, event, visit, context) : -EIO;
	}
	return err;
}

static const union perf_event *filter_ids(struct nee_states *states,
					  const struct perf_record_id_index *index, void *buffer)
{
	struct perf_record_id_index *copy = buffer;

	copy->header = index->header;
	copy->nr = 0;
	for (u64 i = 0; i < index->nr; i++) {
		if (!is_state(states, index->entries[i].id))
			copy->entries[copy->nr++] = index->entries[i];
	}
	copy->header.size = sizeof(*copy) + copy->nr * sizeof(*copy->entries);
	return buffer;
}

/* A ring's loss comes in the name of whichever event next has a record for it. */
static const union perf_event *reassign_loss(struct nee_states *states,
					     const union perf_event *event,
					     struct perf_sample *sample, void *buffer)
{
	struct evsel *first = evlist__first(states->session->evlist);
	struct perf_record_lost *copy = buffer;

	*copy = event->lost;
	copy->id = first->core.id[0];
	sample->id = copy->id;
	copy->header.size = sizeof(*copy) +
		perf_event__synthesize_id_sample((__u64 *)(copy + 1),
						 first->core.attr.sample_type, sample);
	return buffer;
}

static const union perf_event *filter_loss(struct nee_states *states,
					   const union perf_event *event, void *buffer)
{
	struct perf_sample sample;

	perf_sample__init(&sample, /*all=*/true);
	if (!evlist__parse_sample(states->session->evlist, (void *)event, &sample) &&
	    is_state(states, sample.id))
		event = event->header.type == PERF_RECORD_LOST ?
			reassign_loss(states, event, &sample, buffer) : NULL;
	perf_sample__exit(&sample);
	return event;
}

const union perf_event *nee_states_filter(struct nee_states *states,
					  const union perf_event *event, void *buffer)
{
	if (!states->evsel)
		return event;

	switch (event->header.type) {
	case PERF_RECORD_ID_INDEX:
		return filter_ids(states, &event->id_index, buffer);
	case PERF_RECORD_EVENT_UPDATE:
		return is_state(states, event->event_update.id) ? NULL : event;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		return filter_loss(states, event, buffer);
	default:
		return event;
	}
}

void nee_states_hide(struct nee_states *states)
{
	if (states->evsel)
		evlist__remove(states->session->evlist, states->evsel);
}

void nee_states_close(struct nee_states *states)
{
	if (states->file)
		munmap(states->file, states->file_size);
	if (states->evsel && !states->evsel->evlist)
		evsel__put(states->evsel);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * perf record writes its events' attributes at the start, but the size of the data only at the
 * end, and a perf_session needs that. So the records are read here, and perf parses each.
 */
#include "growing_file.h"

#include <stdlib.h>
#include <unistd.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/sample.h"
#include "util/synthetic-events.h"

#define BUFFER_BYTES	(256 << 10)
#define BUFFERS_AT_ONCE	32

struct nee_growing_file {
	int fd;
	off_t next;
	struct evlist *evlist;
	u64 buffer[BUFFER_BYTES / sizeof(u64)];
};

struct nee_growing_file *nee_growing_file_open(int start, int fd)
{
	struct nee_growing_file *file;
	struct perf_file_header header;

	if (pread(start, &header, sizeof(header), 0) != sizeof(header) ||
	    !is_perf_magic(header.magic) || !header.attr_size)
		return NULL;
	file = zalloc(sizeof(*file));
	if (!file)
		return NULL;
	file->fd = fd;
	file->next = header.data.offset;
	file->evlist = evlist__new();
	for (u64 at = 0; at < header.attrs.size; at += header.attr_size) {
		struct perf_event_attr attr;
		struct evsel *evsel = NULL;

		if (file->evlist &&
		    pread(start, &attr, sizeof(attr), header.attrs.offset + at) == sizeof(attr))
			evsel = evsel__new(&attr);
		if (!evsel) {
			nee_growing_file_close(file);
			return NULL;
		}
		evlist__add(file->evlist, evsel);
	}
	return file;
}

void nee_growing_file_close(struct nee_growing_file *file)
{
	evlist__put(file->evlist);
	free(file);
}

/* A dump is last in its record, between the room that it has and the size that it uses. */
static bool fills_record(const struct perf_sample *sample, const struct evsel *evsel,
			 const union perf_event *event)
{
	const struct perf_event_attr *attr = &evsel->core.attr;
	const u64 *dump = (const u64 *)sample->user_stack.data;

	if (!dump)
		return perf_event__sample_event_size(sample, attr->sample_type, attr->read_format,
						     attr->branch_sample_type) ==
		       event->header.size;
	return (const char *)dump + dump[-1] + sizeof(u64) ==
	       (const char *)event + event->header.size;
}

/* Probes open events whose ids the header lacks, so a sample is known by the layout that fits. */
static bool visit_as(struct evsel *evsel, union perf_event *event, nee_sample_visitor visit,
		     void *context)
{
	uint64_t regs[NEE_MAX_REGISTERS];
	struct perf_sample sample;
	bool fits;

	perf_sample__init(&sample, /*all=*/true);
	fits = !evsel__parse_sample(evsel, event, &sample) && fills_record(&sample, evsel, event);
	if (fits) {
		struct nee_sample described = nee_describe_sample(&sample, evsel, regs);

		visit(context, &described);
	}
	perf_sample__exit(&sample);
	return fits;
}

/* Returns the bytes that were whole records. */
static size_t visit_buffer(struct nee_growing_file *file, size_t size, nee_sample_visitor visit,
			   void *context)
{
	size_t at = 0;

	while (size - at >= sizeof(struct perf_event_header)) {
		union perf_event *event = (void *)file->buffer + at;
		struct evsel *evsel;

		if (!event->header.size || event->header.size > size - at)
			break;
		at += event->header.size;
		if (event->header.type != PERF_RECORD_SAMPLE)
			continue;
		evlist__for_each_entry(file->evlist, evsel) {
			if (visit_as(evsel, event, visit, context))
				break;
		}
	}
	return at;
}

bool nee_growing_file_read(struct nee_growing_file *file, nee_sample_visitor visit, void *context)
{
	for (int i = 0; i < BUFFERS_AT_ONCE; i++) {
		ssize_t size = pread(file->fd, file->buffer, sizeof(file->buffer), file->next);
		size_t used = size > 0 ? visit_buffer(file, size, visit, context) : 0;

		file->next += used;
		if (!used || size < BUFFER_BYTES)
			return false;
	}
	return true;
}

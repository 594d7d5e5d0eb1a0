// SPDX-License-Identifier: GPL-2.0
#include "stacks.h"

#include <errno.h>
#include <stdlib.h>
#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/addr_location.h"
#include "util/callchain.h"
#include "util/debug.h"
#include "util/dso.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/session.h"
#include "util/symbol.h"
#include "util/thread.h"
#include "util/tool.h"

/* All that a record has room for. */
#define MAX_DEPTH (UINT16_MAX / sizeof(u64))

struct reader {
	struct perf_tool tool;
	nee_stack_visitor visit;
	void *context;
	u64 bytes_read;
	u64 bytes_in_all;
	struct nee_stack_frame frames[MAX_DEPTH];
};

static struct nee_stack_frame describe(struct machine *machine, struct map *map,
				       const struct symbol *symbol, u64 address)
{
	struct nee_stack_frame frame = {
		.function = symbol ? symbol->name : NULL,
		.address = address,
	};
	struct dso *dso = map ? map__dso(map) : NULL;

	if (!dso) {
		frame.in_kernel = machine__kernel_ip(machine, address);
		return frame;
	}
	frame.file = dso__long_name(dso);
	frame.debug_file = dso__symsrc_filename(dso) ?: frame.file;
	frame.address = map__rip_2objdump(map, map__dso_map_ip(map, address));
	frame.in_kernel = dso__kernel(dso) != DSO_SPACE__USER;
	return frame;
}

static size_t describe_callchain(struct reader *reader, struct thread *thread, struct evsel *evsel,
				 struct perf_sample *sample, struct machine *machine)
{
	struct callchain_cursor *cursor = get_tls_callchain_cursor();
	struct callchain_cursor_node *node;
	size_t depth = 0;

	if (!sample->callchain ||
	    thread__resolve_callchain(thread, cursor, evsel, sample, NULL, NULL, MAX_DEPTH))
		return 0;
	callchain_cursor_commit(cursor);
	for (; depth < MAX_DEPTH && (node = callchain_cursor_current(cursor));
	     callchain_cursor_advance(cursor))
		reader->frames[depth++] = describe(machine, node->ms.map, node->ms.sym, node->ip);
	return depth;
}

static int read_sample(const struct perf_tool *tool, union perf_event *event,
		       struct perf_sample *sample, struct evsel *evsel, struct machine *machine)
{
	struct reader *reader = container_of(tool, struct reader, tool);
	struct nee_stack_sample described = {
		.event = evsel__name(evsel),
		.pid = sample->pid,
		.tid = sample->tid,
		.time = sample->time,
		.period = sample->period,
		.frames = reader->frames,
	};
	struct addr_location at;

	addr_location__init(&at);
	if (machine__resolve(machine, &at, sample) < 0) {
		addr_location__exit(&at);
		return -ENOMEM;
	}
	described.command = thread__comm_str(at.thread);
	described.depth = describe_callchain(reader, at.thread, evsel, sample, machine);
	if (!described.depth)
		reader->frames[described.depth++] = describe(machine, at.map, at.sym, sample->ip);
	reader->bytes_read += event->header.size;
	described.progress = (double)reader->bytes_read / reader->bytes_in_all;
	reader->visit(reader->context, &described);
	addr_location__exit(&at);
	return 0;
}

static int read_file(struct reader *reader, const char *path)
{
	struct perf_data data = { .path = path, .mode = PERF_DATA_MODE_READ, .force = true };
	struct perf_session *session = perf_session__new(&data, &reader->tool);
	int err = -EIO;

	if (IS_ERR(session))
		return PTR_ERR(session);
	reader->bytes_in_all = session->header.data_size ?: 1;
	if (!symbol__init(&session->header.env))
		err = perf_session__process_events(session);
	perf_session__delete(session);
	return err;
}

int nee_read_stacks(const char *path, nee_stack_visitor visit, void *context)
{
	struct reader *reader = zalloc(sizeof(*reader));
	int callers_verbose = verbose;
	int err;

	if (!reader)
		return -ENOMEM;
	perf_tool__init(&reader->tool, /*ordered_events=*/true);
	reader->tool.no_warn = true;
	reader->tool.sample = read_sample;
	reader->tool.mmap = perf_event__process_mmap;
	reader->tool.mmap2 = perf_event__process_mmap2;
	reader->tool.comm = perf_event__process_comm;
	reader->tool.fork = perf_event__process_fork;
	reader->tool.exit = perf_event__process_exit;
	reader->tool.namespaces = perf_event__process_namespaces;
	reader->visit = visit;
	reader->context = context;
	symbol_conf.inline_name = false;
	symbol_conf.lazy_load_kernel_maps = false;

	/* Or else perf warns of each file that has no symbols. */
	verbose = -1;
	err = read_file(reader, path);
	verbose = callers_verbose;
	free(reader);
	return err;
}

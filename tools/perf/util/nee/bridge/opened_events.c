// SPDX-License-Identifier: GPL-2.0
#include "opened_events.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <internal/lib.h>
#include <internal/xyarray.h>

#include "util/evlist.h"
#include "util/evsel.h"
#include "util/perf-hooks.h"

static int list_fd = -1;
static struct evsel *first_evsel;
static void (*after_listing)(void);

static void write_event(struct evsel *evsel)
{
	struct nee_opened_event event = { .index = evsel->core.idx, .attr = evsel->core.attr };
	struct perf_cpu cpu;
	unsigned int index;

	snprintf(event.name, sizeof(event.name), "%s", evsel__name(evsel));
	perf_cpu_map__for_each_cpu(cpu, index, evsel->core.cpus) {
		event.cpu = cpu.cpu;
		event.fd = *(int *)xyarray__entry(evsel->core.fd, index, 0);
		if (!ioctl(event.fd, PERF_EVENT_IOC_ID, &event.id))
			writen(list_fd, &event, sizeof(event));
	}
}

static void write_events(void *context __maybe_unused)
{
	struct evsel *evsel;

	evlist__for_each_entry(first_evsel->evlist, evsel)
		write_event(evsel);
	if (after_listing)
		after_listing();
}

void nee_list_opened_events(int fd)
{
	list_fd = fd;
	perf_hooks__set_hook("record_start", write_events, NULL);
}

void nee_after_listing_events(void (*function)(void))
{
	after_listing = function;
}

/* perf record keeps its list to itself, but the first event that it parses is on it. */
void nee_note_event(struct evsel *evsel)
{
	if (!first_evsel)
		first_evsel = evsel;
}

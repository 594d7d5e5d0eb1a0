// SPDX-License-Identifier: GPL-2.0
#include "nee/bridge/events.h"

#include <errno.h>
#include <stdlib.h>
#include <perf/cpumap.h>

#include "util/cpumap.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/parse-events.h"
#include "util/tool_pmu.h"

static int visit_evsel(struct evsel *evsel, void (*visit)(void *, const struct nee_event *),
		       void *context)
{
	const struct perf_cpu_map *own = evsel->core.pmu_cpus;
	const struct perf_cpu_map *map = perf_cpu_map__has_any_cpu_or_is_empty(own) ?
					 cpu_map__online() : own;
	struct nee_event event = {
		.attr = &evsel->core.attr,
		.name = evsel__name(evsel),
		.unit = evsel->unit ?: "",
		.scale = evsel->scale,
		.leader = evsel->core.idx - evsel__leader(evsel)->core.idx,
		.is_tool = evsel__is_tool(evsel),
		.nr_cpus = perf_cpu_map__nr(map),
		.format = evsel__tp_format(evsel),
	};
	int *cpus = calloc(event.nr_cpus, sizeof(*cpus));

	if (!cpus)
		return -ENOMEM;
	for (int i = 0; i < event.nr_cpus; i++)
		cpus[i] = perf_cpu_map__cpu(map, i).cpu;
	event.cpus = cpus;
	visit(context, &event);
	free(cpus);
	return 0;
}

int nee_parse_events(const char *text, void (*visit)(void *context, const struct nee_event *event),
		     void *context)
{
	struct evlist *evlist = evlist__new();
	struct parse_events_error error;
	struct evsel *evsel;
	int err = 0;

	if (!evlist)
		return -ENOMEM;
	parse_events_error__init(&error);
	if (parse_events(evlist, text, &error))
		err = parse_events_error__contains(&error, "can't access") ? -EACCES : -EINVAL;
	parse_events_error__exit(&error);

	evlist__for_each_entry(evlist, evsel)
		err = err ?: visit_evsel(evsel, visit, context);
	evlist__put(evlist);
	return err;
}

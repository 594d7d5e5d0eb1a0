// SPDX-License-Identifier: GPL-2.0
#include "event_aliases.h"

#include <errno.h>
#include <stdlib.h>
#include <linux/err.h>
#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/session.h"
#include "util/tool.h"

int nee_aliases_init(struct nee_aliases *aliases, struct evlist *evlist,
		     const struct nee_alias *list, size_t count)
{
	struct hlist_head *heads = evlist__core(evlist)->heads;

	aliases->evlist = evlist;
	aliases->count = count;
	aliases->ids = calloc(count + 1, sizeof(*aliases->ids));
	if (!aliases->ids)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		struct evsel *evsel = evlist__find_evsel_by_str(evlist, list[i].event);
		struct perf_sample_id *alias = &aliases->ids[i];

		if (!evsel || !evsel->core.ids)
			return -ENOENT;
		alias->id = list[i].id;
		alias->evsel = &evsel->core;
		hlist_add_head(&alias->node,
			       &heads[hash_64(alias->id, PERF_EVLIST__HLIST_BITS)]);
	}
	return 0;
}

void nee_aliases_exit(struct nee_aliases *aliases)
{
	zfree(&aliases->ids);
}

uint64_t nee_aliases_resolve(const struct nee_aliases *aliases, uint64_t id)
{
	struct perf_sample_id *found = aliases->count ? evlist__id2sid(aliases->evlist, id) : NULL;

	if (found && found >= aliases->ids && found < aliases->ids + aliases->count)
		return found->evsel->id[0];
	return id;
}

static void relabel(const struct nee_aliases *aliases, __u64 *id)
{
	u64 own = nee_aliases_resolve(aliases, *id);

	if (own != *id)
		*id = own;
}

/* With --sample-identifier, the id is first in a sample and last in any other record. */
void nee_aliases_relabel(const struct nee_aliases *aliases, union perf_event *event)
{
	__u64 *words = event->sample.array;
	size_t count = (event->header.size - sizeof(event->header)) / sizeof(*words);
	u32 type = event->header.type;

	if (!count || type >= PERF_RECORD_USER_TYPE_START)
		return;
	relabel(aliases, &words[type == PERF_RECORD_SAMPLE ? 0 : count - 1]);
	if (type == PERF_RECORD_LOST)
		relabel(aliases, &event->lost.id);
	if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE)
		relabel(aliases, &event->throttle.id);
}

struct relabeller {
	struct perf_tool tool;
	struct nee_aliases aliases;
};

static int relabel_record(const struct perf_tool *tool, union perf_event *event,
			  struct perf_sample *sample __maybe_unused,
			  struct machine *machine __maybe_unused)
{
	nee_aliases_relabel(&container_of(tool, struct relabeller, tool)->aliases, event);
	return 0;
}

int nee_relabel_file(const char *path, const struct nee_alias *list, size_t count)
{
	struct perf_data data = {
		.path = path,
		.mode = PERF_DATA_MODE_READ,
		.force = true,
		.in_place_update = true,
	};
	struct relabeller relabeller = {};
	struct perf_tool *tool = &relabeller.tool;
	struct perf_session *session;
	int err;

	if (!count)
		return 0;
	perf_tool__init(tool, /*ordered_events=*/false);
	tool->no_warn = true;
	tool->sample = relabel_record;
	tool->lost = relabel_record;
	tool->throttle = relabel_record;
	tool->unthrottle = relabel_record;
	session = perf_session__new(&data, tool);
	if (IS_ERR(session))
		return PTR_ERR(session);
	err = nee_aliases_init(&relabeller.aliases, session->evlist, list, count) ?:
		perf_session__process_events(session);
	perf_session__delete(session);
	nee_aliases_exit(&relabeller.aliases);
	return err;
}

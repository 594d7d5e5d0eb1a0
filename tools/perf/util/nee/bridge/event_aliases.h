/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A probe's late events write to perf record's rings, under ids that its file does not
 * list. Each such id is made an alias of the probe's own event, so that perf can parse the
 * records, which are then given the id of that event.
 */
#ifndef PERF_NEE_BRIDGE_EVENT_ALIASES_H
#define PERF_NEE_BRIDGE_EVENT_ALIASES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct evlist;
struct perf_sample_id;
union perf_event;

struct nee_alias {
	uint64_t id;
	const char *event;	/* its name in the file */
};

struct nee_aliases {
	struct evlist *evlist;
	struct perf_sample_id *ids;
	size_t count;
};

/* The ints below are zero or a negative errno. */
int nee_aliases_init(struct nee_aliases *aliases, struct evlist *evlist,
		     const struct nee_alias *list, size_t count);
/* Call it once the evlist has been deleted. */
void nee_aliases_exit(struct nee_aliases *aliases);

/* Returns the id of the event that @id stands for, or else @id. */
uint64_t nee_aliases_resolve(const struct nee_aliases *aliases, uint64_t id);
void nee_aliases_relabel(const struct nee_aliases *aliases, union perf_event *event);

/* Relabels every record of a file in place, so that perf can read it as it is. */
int nee_relabel_file(const char *path, const struct nee_alias *list, size_t count);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BRIDGE_EVENTS_H
#define PERF_NEE_BRIDGE_EVENTS_H

#include <linux/perf_event.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tep_event;

/* One of perf's own events. It lasts only as long as the visit. */
struct nee_event {
	const struct perf_event_attr *attr;
	const char *name;
	const char *unit;
	double scale;
	int leader;	  /* how many events back its group starts */
	bool is_tool;	  /* perf works it out, and the kernel knows nothing of it */
	const int *cpus; /* where to count it for the whole system */
	int nr_cpus;
	struct tep_event *format; /* a tracepoint's, which lasts; or NULL */
};

/* Visits each event in @text, which is in perf's syntax. Returns zero or a negative errno. */
int nee_parse_events(const char *text, void (*visit)(void *context, const struct nee_event *event),
		     void *context);

#ifdef __cplusplus
}
#endif

#endif

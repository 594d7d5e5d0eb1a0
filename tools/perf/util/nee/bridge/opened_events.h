/* SPDX-License-Identifier: GPL-2.0 */
/* Tells another process which events perf record has opened, so that it can share their rings. */
#ifndef PERF_NEE_BRIDGE_OPENED_EVENTS_H
#define PERF_NEE_BRIDGE_OPENED_EVENTS_H

#include <linux/perf_event.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct evsel;

/* One event on one CPU. */
struct nee_opened_event {
	char name[256];
	int index; /* among perf record's events */
	struct perf_event_attr attr;
	uint64_t id;
	int cpu;
	int fd; /* perf record's */
};

/* Has perf record write those to @fd once its events are enabled. */
void nee_list_opened_events(int fd);

/* @function then runs too, by when perf record has set its signal handlers. */
void nee_after_listing_events(void (*function)(void));
/* Call it for each new event. */
void nee_note_event(struct evsel *evsel);

#ifdef __cplusplus
}
#endif

#endif

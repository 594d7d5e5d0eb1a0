/* SPDX-License-Identifier: GPL-2.0 */
/* The enclave-state event of a perf.data: its samples are read, and all trace of it left out. */
#ifndef PERF_NEE_BRIDGE_ENCLAVE_STATES_H
#define PERF_NEE_BRIDGE_ENCLAVE_STATES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NEE_STATE_EVENT "enclave_state"

enum nee_ring_kind {
	NEE_RING_OTHER,
	NEE_RING_STATE,
	NEE_RING_LOSS,		/* since the ring's last record */
	NEE_RING_TOTAL_LOSS,	/* of one event, over the whole run */
};

struct nee_ring_record {
	enum nee_ring_kind kind;
	uint32_t ring;
	uint32_t tid;
	uint64_t time;
	uint64_t ip;
	uint64_t lost;
	/* A state; it lasts until nee_states_close(). */
	const char *bytes;
	size_t size;
};

typedef void (*nee_ring_visitor)(void *context, const struct nee_ring_record *record);

#ifndef __cplusplus
struct evsel;
struct perf_session;
union perf_event;

struct nee_states {
	struct perf_session *session;
	struct evsel *evsel;	/* NULL if the file has no such event */
	char *file;
	size_t file_size;
	uint64_t lost;
};

/* Visits what the rings held, in the order of the file. Returns zero or a negative errno. */
int nee_states_scan(struct nee_states *states, struct perf_session *session,
		    nee_ring_visitor visit, void *context);
/* Returns @event, NULL if it is to be left out, or a changed copy of it in @buffer. */
const union perf_event *nee_states_filter(struct nee_states *states,
					  const union perf_event *event, void *buffer);
/* Takes the event out of the session, for the header to be written without it. */
void nee_states_hide(struct nee_states *states);
void nee_states_close(struct nee_states *states);
#endif

#ifdef __cplusplus
}
#endif

#endif

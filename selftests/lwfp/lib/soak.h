/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A soak: a target runs probed code while tracers come, go and are killed, and
 * other roles disturb it. Each role checks its own results, and aborts on a wrong one.
 *
 * A tracer's cycle is exact although the target never stops. Its event is on a
 * witness, a thread of the target that runs each witnessed site once when asked.
 */
#ifndef LWFP_SOAK_H
#define LWFP_SOAK_H

#include "helpers.h"

#define SOAK_LANES	2
#define SOAK_MAX_SITES	48
#define SOAK_MAX_TALLIES 12

/* A test's own tallies follow these. */
enum { SOAK_HITS, SOAK_CYCLES, SOAK_KILLS, SOAK_UNPLUGS, SOAK_FIRST_TALLY };

enum soak_site_kind {
	WITNESSED,
	UNWITNESSED,
	CONTESTED,	/* another kind of breakpoint may be there first */
	FLEETING,	/* its memory comes and goes */
};

/* In memory that all roles share. */
struct soak {
	pid_t target;
	bool short_of_memory;
	bool in_enclave;
	__u16 *semaphore;
	int nr_sites;
	struct soak_site {
		_Atomic(const __u8 *) addr;
		enum soak_site_kind kind;
	} sites[SOAK_MAX_SITES];

	struct soak_tally {
		_Atomic long done;
		long goal;
		const char *name;
	} tallies[SOAK_MAX_TALLIES];

	struct soak_witness {
		_Atomic pid_t tid;
		_Atomic int asked, answered;
	} witnesses[SOAK_LANES];
	_Atomic int pulse;
	_Atomic bool goals_met, roles_ended;
};

extern struct soak *soak;

void soak_create(long hits, long cycles, long unplugs);
void soak_goal(int tally, const char *name, long goal);
struct soak_site *soak_add_site(const __u8 *addr, enum soak_site_kind kind);
void soak_count(int tally, long more);
/* Waits while @tally is well ahead of the others. Returns false once all goals are met. */
bool soak_another(int tally);

/* A worker rests until a tracer is about to act. Returns false once the roles have ended. */
bool soak_rest(void);
/* In the target: starts the witnesses, which call @lap with their lane. */
void soak_start_witnesses(void (*lap)(int lane));
void soak_join_witnesses(void);

/* Starts one tracer after another, until all goals are met. */
void soak_keep_tracing(int lane);

/* Runs the tracers, a role that takes a CPU offline and @role, until all goals are met. */
void soak_run(void (*role)(void));
/* After a soak that was cut short. */
void soak_restore_cpu(void);

#endif /* LWFP_SOAK_H */

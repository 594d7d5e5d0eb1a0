/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The memory that the stubs of jump probes work on, as offsets in bytes. The routines in
 * stub_routines.S write it, and the tool reads it.
 *
 * Whatever threads update at the same time has a copy for each CPU, called a shard. Threads can
 * still meet in one, so every update is atomic.
 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_STUB_LAYOUT_H
#define PERF_NEE_ARCH_X86_64_STUBS_STUB_LAYOUT_H

/* The constants that start the routines. The target cannot write them. */
#define STUB_SHARD_MASK		0
#define STUB_TID_OFFSET		4	/* of the id in a thread's control block, or zero */
#define STUB_LZCNT_TO_BSR	8	/* 63, or zero if the CPU has no lzcnt */

/* Shared bytes, which are set once the process has given something up. */
#define STUB_NO_SYSTEM_CALLS	64
#define STUB_NO_CLOCK		65

/* Private memory, which a forked child finds zeroed. */
#define SCRATCH_PID		0
#define SCRATCH_PAGES		64	/* a byte for each page of slots */
#define SCRATCH_TOLLS		12288
#define SCRATCH_SLOTS		(SCRATCH_TOLLS + (1 << (TOLL_INDEX_BITS + TOLL_SHIFT)))

#define PAGE_TOUCHED		1
#define PAGE_SPILLED		2	/* a call whose first place is in it has taken another */

/*
 * The toll of a strand, which is a thread or a goroutine: what timing has cost it so far. It is
 * in ticks, above a low byte of zero. The top bits count hits whose cost is not known. Only
 * differences mean anything.
 */
#define TOLL_UNKNOWN_SHIFT	48
#define TOLL_TICKS		0
#define TOLL_OWNER		8
#define TOLL_SHIFT		6
#define TOLL_INDEX_BITS		16

/* A slot holds a call in progress or a mark. Its key is zero while it is free. */
#define SLOT_KEY		0
#define SLOT_TIME		8
#define SLOT_LAST_SHARD		SLOT_TIME	/* while it is free: where its last call ended */
#define SLOT_TIMER		16
#define SLOT_FLAGS		24	/* in the low byte of the toll at its entry */
#define SLOT_SHIFT		5
#define SLOT_INDEX_BITS		20
#define SCRATCH_BYTES		(SCRATCH_SLOTS + (1 << (SLOT_INDEX_BITS + SLOT_SHIFT)))

#define CALL_CHOSEN		1	/* it passed the filter */
#define CALL_LOOPING		2	/* it has jumped to an entry, so that hit is no new call */
#define CALL_TAIL		4
#define CALL_BELOW		8	/* the entry's key may be less than the exit's */
#define CALL_ABOVE		16
#define CALL_SEARCH_WORDS	512	/* by so many stack words at most */
#define CALL_FLAG_BITS		8

/* One shard of a function's timer. Times are in ticks of the time-stamp counter. */
#define TIMER_ENTERED		0
#define TIMER_SUM		8
#define TIMER_MOST		16	/* the longest call, plus one */
#define TIMER_LEAST		24	/* the complement of the shortest */
#define TIMER_NESTED		32	/* the tolls that were taken off its calls */
#define TIMER_TAIL_CALLS	40
#define TIMER_UNSURE		48	/* the time in calls whose tolls are not all known */
#define TIMER_ABANDONED		56
#define TIMER_UNMATCHED		64
#define TIMER_NO_SLOT		72
#define TIMER_SHIFT		7	/* neighbouring cache lines are fetched in pairs */

/*
 * Its histogram, as in base/histogram.hpp. It is in nanoseconds, so that its buckets are the
 * tool's own. Calls of over 19 hours go in the last one.
 */
#define BUCKET_BITS		7
#define BUCKET_COUNT		5120
#define SCALE_BITS		16	/* of fraction, in the nanoseconds of a tick */
#define BUCKET_BYTES		(BUCKET_COUNT * 8)

/* One shard of a ring of hits. Positions count cells, and never wrap. */
#define RING_HEAD		0
#define RING_LOST		8
#define RING_SEEN		16	/* hits, where only some are taken */
#define RING_TAIL		128
#define RING_CELLS		256
#define CELL_SHIFT		6

/* A hit takes whole cells. One that starts near the end of the ring runs on past it. */
#define HIT_TAG			0	/* its position plus one; inverted until it is whole */
#define HIT_TIME		8
#define HIT_PID			16
#define HIT_TID			20
#define HIT_CPU			24
#define HIT_SITE		28
#define HIT_FAULTS		32
#define HIT_VALUES		40

/* What follows the values and their bytes in a sample with a stack. The dump comes last. */
#define SAMPLE_REGISTERS	0
#define SAMPLE_DUMP_SIZE	192
#define SAMPLE_FRAME_COUNT	200
#define SAMPLE_FRAMES		208
#define WALK_BYTES		4096	/* of stack are read at a time, to follow frame pointers */

#endif

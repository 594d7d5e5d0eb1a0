/* SPDX-License-Identifier: GPL-2.0 */
/* Documentation/tools/perf-nee/benchmarks.rst gives the method. */
#ifndef BENCH_H
#define BENCH_H

#include "helpers.h"

/* Instructions for one of @times operations, which @batch performs. */
double measure(void (*batch)(const void *, long), const void *argument, long times);
/* Notes a target for the summary; the text says what was measured. */
__printf(2, 3) void report_target(bool met, const char *format, ...);

/* The kernel's memory, in bytes. */
struct memory {
	long slab, vmalloc, total;
};

struct memory memory_in_use(void);

void bench_counting(void);
void bench_sampling(void);
void bench_many_sites(void);
void bench_memory(void);
void bench_bystander(void);
void bench_arming(void);
void bench_threads(void);
void bench_fork(void);

#endif /* BENCH_H */

/* SPDX-License-Identifier: GPL-2.0 */
/* Documentation/tools/perf-nee/benchmarks.rst gives the method. */
#ifndef BENCH_H
#define BENCH_H

#include "helpers.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))

/* Instructions for one of @times operations, which @batch performs. */
double measure(void (*batch)(const void *, long), const void *argument, long times);
/* Notes a target for the summary; the text says what was measured. */
void report_target(bool met, const char *format, ...) __attribute__((format(printf, 2, 3)));

void bench_counting(void);
void bench_sampling(void);
void bench_many_sites(void);
void bench_memory(void);
void bench_bystander(void);

#endif /* BENCH_H */

/* SPDX-License-Identifier: GPL-2.0 */
/* Completes the file of a perf record that has died, or could write no more. */
#ifndef PERF_NEE_BRIDGE_MEND_H
#define PERF_NEE_BRIDGE_MEND_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Returns a new descriptor with the header of a run's first file, or -1. The files that follow a
 * switch have the same events, but get a header only when they are complete.
 */
int nee_copy_header(int fd);

/*
 * Keeps the whole records that end by @size, and writes what perf record would have written last.
 * @header is from nee_copy_header(), and @names are those of its events. Returns zero or a
 * negative errno.
 */
int nee_mend_file(int fd, uint64_t size, int header, const char *const *names, size_t count);

#ifdef __cplusplus
}
#endif

#endif

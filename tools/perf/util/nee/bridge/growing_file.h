/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the samples of a perf.data while perf record is still writing it. */
#ifndef PERF_NEE_BRIDGE_GROWING_FILE_H
#define PERF_NEE_BRIDGE_GROWING_FILE_H

#include "rewrite.h"

#ifdef __cplusplus
extern "C" {
#endif

struct nee_growing_file;

typedef void (*nee_sample_visitor)(void *context, const struct nee_sample *sample);

/* @start is from nee_copy_header(). Returns NULL on failure. The descriptors stay the caller's. */
struct nee_growing_file *nee_growing_file_open(int start, int fd);
void nee_growing_file_close(struct nee_growing_file *file);

/*
 * Visits the next few megabytes of samples, in the file's order. Each has its task, time,
 * addresses, registers and stack. Returns whether there may be more.
 */
bool nee_growing_file_read(struct nee_growing_file *file, nee_sample_visitor visit, void *context);

#ifdef __cplusplus
}
#endif

#endif

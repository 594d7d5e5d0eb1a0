/* SPDX-License-Identifier: GPL-2.0 */
/* Lets perf's srcline.c read DWARF in process, in place of running addr2line. */
#ifndef PERF_NEE_BRIDGE_SOURCE_FRAMES_H
#define PERF_NEE_BRIDGE_SOURCE_FRAMES_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * @inlined names an inlined function, and is NULL for the function that holds the
 * code. @file is NULL if the position is unknown.
 */
typedef void (*nee_source_visitor)(void *context, const char *inlined, const char *file,
				   unsigned int line);

/*
 * Visits the frames at a linked address, innermost first; none if no DWARF covers it.
 * Returns false if the file is not an x86-64 executable or shared object.
 */
bool nee_source_frames(const char *path, uint64_t address, nee_source_visitor visit,
		       void *context);

#ifdef __cplusplus
}
#endif

#endif

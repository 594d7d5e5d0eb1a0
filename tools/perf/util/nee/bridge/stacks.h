/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the samples of a perf.data, with each frame named as perf script would name it. */
#ifndef PERF_NEE_BRIDGE_STACKS_H
#define PERF_NEE_BRIDGE_STACKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct nee_stack_frame {
	const char *function;	/* NULL if unknown */
	const char *file;	/* NULL if nothing is mapped there */
	const char *debug_file;	/* where perf would look for its DWARF */
	uint64_t address;	/* as that file was linked */
	bool in_kernel;
};

/* All of it lasts only until the visitor returns. */
struct nee_stack_sample {
	const char *event;
	const char *command;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	uint64_t period;
	/* Innermost first, without inlined functions. There is always one. */
	const struct nee_stack_frame *frames;
	size_t depth;
	double progress;	/* the share of the file that has been read */
};

typedef void (*nee_stack_visitor)(void *context, const struct nee_stack_sample *sample);

/* Visits the samples in order of time. Returns zero or a negative errno. */
int nee_read_stacks(const char *path, nee_stack_visitor visit, void *context);

#ifdef __cplusplus
}
#endif

#endif

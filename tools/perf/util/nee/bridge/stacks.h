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
	const char *event;	/* the same pointer for all of its samples */
	bool is_clock;		/* the period is in nanoseconds */
	const char *command;	/* of the process */
	const char *thread;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	uint64_t period;
	/* Innermost first, without inlined functions. There is always one. */
	const struct nee_stack_frame *frames;
	size_t depth;
	double progress;	/* the share of the file that has been read */
};

struct nee_recording {
	const char *host;	/* NULL if unknown */
	const char *const *arguments;
	size_t argument_count;
	uint64_t date_offset;	/* from a sample's time to that since 1970; zero if unknown */
	uint64_t lost;
};

struct nee_stack_ops {
	void (*sample)(void *context, const struct nee_stack_sample *sample);
	/* After the last sample. */
	void (*finish)(void *context, const struct nee_recording *recording);
};

bool nee_has_perf_magic(int fd);
/* Why the file cannot be read whole, as a clause such as "is truncated"; or NULL. */
const char *nee_fault_of_recording(int fd);

/* Visits the samples in order of time. Returns zero or a negative errno. */
int nee_read_stacks(const char *path, const struct nee_stack_ops *ops, void *context);

#ifdef __cplusplus
}
#endif

#endif

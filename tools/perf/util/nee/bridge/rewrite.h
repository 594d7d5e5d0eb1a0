/* SPDX-License-Identifier: GPL-2.0 */
/* Copies a perf.data in time order, and lets the caller edit it on the way. */
#ifndef PERF_NEE_BRIDGE_REWRITE_H
#define PERF_NEE_BRIDGE_REWRITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "enclave_states.h"
#include "event_aliases.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NEE_BUILD_ID_BYTES 20
/* The dump for -g. It reaches the return address from a prologue or a frameless leaf. */
#define NEE_STACK_TOP_BYTES 128
#define NEE_MAX_REGISTERS 64

struct evsel;
struct nee_rewrite;
struct perf_sample;

struct nee_mapping {
	uint32_t pid;
	uint64_t time;
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	uint64_t inode;
	bool executable;
	const char *path;
	const void *record;	/* the input's MMAP2 */
};

enum nee_task_change {
	NEE_TASK_FOUND,	/* a new thread, or a process that was there before the recording */
	NEE_TASK_FORK,
	NEE_TASK_EXEC,
	NEE_TASK_EXIT,
};

struct nee_task {
	enum nee_task_change change;
	uint32_t pid;
	uint32_t tid;
	uint32_t parent;
	uint32_t parent_tid;
	const void *comm_record;	/* NULL unless the task has been given a name */
};

struct nee_sample {
	int event;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	bool in_user_mode;
	bool measures_time;	/* it is of cycles or of a clock */
	/* Indexed by perf's numbers; NULL without a 64-bit task's registers. */
	const uint64_t *user_regs;
	const char *stack;
	size_t stack_size;
	/* An exact stack was asked for, as with --call-graph dwarf, and not frame pointers. */
	bool needs_unwinding;
	/* The callchain has as many frames as the kernel would give. */
	bool chain_is_full;
	/* The share of the input that has been read. */
	double progress;

	/* The callback may replace these. A pointer is NULL if the event has none. */
	uint64_t ip;
	const uint64_t *chain;
	size_t chain_size;
	const char *raw;
	size_t raw_size;
};

/* All but its progress. `regs` is room for NEE_MAX_REGISTERS. */
struct nee_sample nee_describe_sample(const struct perf_sample *sample, const struct evsel *evsel,
				      uint64_t *regs);

/* A BPF function, trampoline or dispatcher. */
struct nee_bpf_symbol {
	uint64_t start;
	uint32_t size;
	const char *name;
	uint32_t tid;
	bool gone;
	bool size_is_a_guess;
};

struct nee_rewrite_ops {
	void (*mapping)(void *context, const struct nee_mapping *mapping);
	void (*task)(void *context, const struct nee_task *task);
	void (*sample)(void *context, struct nee_sample *sample);
	/* Its record is not copied: the callback adds those that it wants. */
	void (*bpf_symbol)(void *context, const struct nee_bpf_symbol *symbol);
	void (*bpf_load)(void *context, uint32_t tid, uint32_t program);
	/* The input has no more records before @time. Returns a negative errno to stop. */
	int (*reached)(void *context, uint64_t time);
};

struct nee_rewrite_totals {
	uint64_t samples;
	uint64_t lost;
};

/* Returns NULL with errno set on failure. The ints below are zero or a negative errno. */
struct nee_rewrite *nee_rewrite_open(const char *input, const char *output);
void nee_rewrite_close(struct nee_rewrite *rewrite);

/* Call it once, before any event is renamed. */
int nee_rewrite_add_aliases(struct nee_rewrite *rewrite, const struct nee_alias *list,
			    size_t count);

/* Returns the number that the event has in its samples. */
int nee_rewrite_rename_event(struct nee_rewrite *rewrite, const char *from, const char *to);

/* A first pass, to index the enclave-state event. The copy then leaves that event out. */
int nee_rewrite_scan_states(struct nee_rewrite *rewrite, nee_ring_visitor visit, void *context);

/*
 * For the next file of a series: COMM and MMAP2 records from the earlier ones, which are taken
 * as if they followed what perf record wrote first. They must last until the copy is made.
 */
void nee_rewrite_continue(struct nee_rewrite *rewrite, const void *records, size_t size);

/* Stack dumps and user registers are left out of the copy. */
int nee_rewrite_records(struct nee_rewrite *rewrite, const struct nee_rewrite_ops *ops,
			void *context, struct nee_rewrite_totals *totals);

/* From the reached callback: takes a sample of a probe as if the input had held it. */
int nee_rewrite_add_sample(struct nee_rewrite *rewrite, const struct nee_sample *sample, int cpu);

/* From the sample callback: puts an MMAP2 record just before that sample. */
void nee_rewrite_add_mapping(struct nee_rewrite *rewrite, const struct nee_mapping *mapping,
			     const void *build_id, size_t build_id_size);

/* From the bpf_symbol callback: puts a KSYMBOL record at that time. */
void nee_rewrite_add_bpf_symbol(struct nee_rewrite *rewrite, const struct nee_bpf_symbol *symbol);

/* Completes the copy. Every file that a sample touches must exist by now. */
int nee_rewrite_header(struct nee_rewrite *rewrite, bool fill_build_id_cache);

#ifdef __cplusplus
}
#endif

#endif

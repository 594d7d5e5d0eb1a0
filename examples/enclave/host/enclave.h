/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Builds an SGX enclave from a static PIE that was linked with ../runtime/, and
 * calls it through the vDSO. A function that fails returns -1 with errno set;
 * those that build have then said why on standard error.
 */
#ifndef ENCLAVE_H
#define ENCLAVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <asm/sgx.h>

#include "../runtime/protocol.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ENCLAVE_SIGSTRUCT_SIZE	1808

/* A zero takes the default. */
struct enclave_options {
	unsigned int threads;		/* 1 */
	unsigned int stack_pages;	/* 16 */
	unsigned int ssa_frames;	/* 2, for each thread */
	unsigned int ssa_frame_pages;	/* 1 */
	unsigned int heap_pages;	/* read-write, zeroed and not measured */
	unsigned int image_page;	/* where the ELF's address 0 lies in the enclave */
	uint32_t miscselect;
	uint64_t xfrm;			/* x87 and SSE */
	bool production;		/* no debug access */
	bool aex_notify;		/* allow it, in the attributes and in each TCS */
	bool skip_header;		/* leave out the segment with the ELF header */
};

/* Pages of one kind. The gaps between regions stay out of the enclave. */
struct enclave_region {
	size_t offset;
	size_t size;
	uint64_t secinfo_flags;
	bool measured;
};

struct enclave {
	struct enclave_options options;
	int fd;
	char *base;
	size_t size;
	/* Add a symbol's value to get its address. */
	char *image;
	char *heap;

	/* Between the steps of enclave_load(), a caller may change these. */
	char *contents;
	struct enclave_region *regions;
	size_t nr_regions;
	uint8_t sigstruct[ENCLAVE_SIGSTRUCT_SIZE];

	size_t first_tcs;
	size_t thread_size;
};

/* One host thread's use of one TCS. */
struct enclave_thread {
	/* This describes the last exception. */
	struct sgx_enclave_run run;
	long (*ocall)(struct enclave_thread *thread, long number, void *argument);
	/*
	 * If set, runs after an exception and returns whether to resume. It may make
	 * an ecall to deal with the cause. Only here can the thread be resumed:
	 * the enclave will leave onto the host stack that it was entered from.
	 */
	bool (*exception)(struct enclave_thread *thread);
	void *data;
	unsigned long ecalls;
	unsigned long ocalls;

	long exit_number;
	long exit_value;
};

/* Lays out, signs and launches. */
int enclave_load(struct enclave *enclave, const char *elf, const struct enclave_options *options);
int enclave_lay_out(struct enclave *enclave, const char *elf,
		    const struct enclave_options *options);
int enclave_sign(struct enclave *enclave);
int enclave_launch(struct enclave *enclave);
/* Also after any of the above has failed. */
void enclave_unload(struct enclave *enclave);

char *enclave_tcs(const struct enclave *enclave, unsigned int index);

/* Clears @thread; set its handlers afterwards. */
int enclave_thread_init(struct enclave_thread *thread, const struct enclave *enclave,
			unsigned int index);

/* Runs an ecall, serving its ocalls. EFAULT means an exception that was not resumed. */
int enclave_call(struct enclave_thread *thread, long number, void *argument, long *result);

#ifdef __cplusplus
}
#endif

#endif

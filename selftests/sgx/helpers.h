/* SPDX-License-Identifier: GPL-2.0 */
/* A helper that cannot do its job ends the test, as a failure. */
#ifndef SGX_HELPERS_H
#define SGX_HELPERS_H

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "host/enclave.h"
#include "cpuid_shim.h"
#include "sdm.h"
#include "subject.h"

#define OPTIONS(...)	(&(struct enclave_options){ __VA_ARGS__ })
#define NO_EXCEPTION	(-1)

/* Each test is a process, with one enclave; @thread uses its first TCS. */
extern struct enclave enclave;
extern struct enclave_thread thread;
extern char *tcs;

const char *subject_path(void);
void lay_out(const struct enclave_options *options);
void launch(void);
void load(const struct enclave_options *options);
/* A field of the first TCS, between lay_out() and launch(). */
void *planned_tcs(size_t offset);

long ecall(long number, long argument);
/* Goes on with the innermost ecall that an exception stopped. */
long resume_ecall(void);
/* These return the vector of the exception, or NO_EXCEPTION. */
int try_call(long number, long argument);
int try_resume(void);
/* What a snippet returns if its registers were kept. */
long marks_sum(void);

/* Debug access, through /proc/self/mem. */
bool debug_read(const void *address, void *data, size_t size);
bool debug_write(const void *address, const void *data, size_t size);
uint64_t peek(const void *address);
void poke(const void *address, uint64_t value);

uint32_t cssa(void);
char *ssa_frame(unsigned int index);
char *gprsgx(unsigned int index);
void handle_signal(int signal, void (*handler)(int, siginfo_t *, void *));

#define MAX_EPC_TO_FILL	(256UL << 20)

size_t epc_size(void);
/* Pushes other enclaves' idle pages out of the EPC. */
void fill_epc(void);

/* A host thread that sits in ECALL_SPIN. */
struct spinner {
	pthread_t id;
	struct enclave_thread thread;
	struct spin spin;
	int status;
	long intact;
};

/* Returns once it is inside. */
void start_spinner(struct spinner *spinner, unsigned int tcs_index);
void await_lap(const struct spin *spin);
/* Returns whether its ecall ended normally, with its state whole. */
bool stop_spinner(struct spinner *spinner);

#endif

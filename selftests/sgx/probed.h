/* SPDX-License-Identifier: GPL-2.0 */
/* An enclave that runs the tests' own machine code, for LWFP to probe. */
#ifndef SGX_PROBED_H
#define SGX_PROBED_H

#include "../lwfp/lib/helpers.h"
#include "helpers.h"

#define MAX_WORKERS	4
#define DATA_PAGES	4
#define SOURCE(name)	((__u64)LWFP_SOURCE_##name << LWFP_CONFIG_SOURCE_SHIFT)

/* DATA_PAGES of the enclave, and any that the options ask for. They can be executed. */
extern __u8 *data;

/* As lay_out() and load(), with room for code and data. */
void lay_out_probed(const struct enclave_options *options);
void load_probed(const struct enclave_options *options);

/* Returns the site, by which the functions below know the snippet. */
__u8 *install(struct snippet snippet);
#define INSTALL(before, insn, after) install(SNIPPET(before, insn, after))
long entry_of(const __u8 *site);
long run(const __u8 *site, long argument);
__u8 byte_at(const void *address);
bool opted_in(unsigned int tcs_index);

/* ENCLU inside the enclave. Returns its vector; the other returns RAX, and expects none. */
int try_leaf(long leaf, const void *rbx, const void *rcx, const void *rdx);
long run_leaf(long leaf, const void *rbx, const void *rcx, const void *rdx);

/* SGX2. The first of SPARE_PAGES that are mapped with every right, and not yet added. */
#define SPARE_PAGES	4
__u8 *map_spare_pages(void);
/* A SECINFO with these flags, in the last page of @data. */
__u8 *secinfo(__u64 flags);
long accept_page(const void *page, __u64 flags);
/* These return zero, the leaf's error code, or a negated errno. */
long restrict_page(const void *page, __u64 permissions);
long retype_page(const void *page, __u64 type);
/* Adds a copy of the first TCS, which the caller is to accept. */
void make_tcs(__u8 *page);

/*
 * A loop runs @insn with its job's operand in rdx and the laps done in rax, and
 * returns the laps: the enclave's own count of its site.
 */
#define LOOP_AROUND(before, insn, after)					\
	INSTALL("mov rdx, [rdi + 8]; xor eax, eax; 2:" before, insn,		\
		after "; inc rax; mov [rdi + 16], rax; cmp rax, [rdi]; jb 2b; ret")
#define LOOP(insn)	LOOP_AROUND("", insn, "")
#define ENDLESS		(~0UL)

struct job {
	_Atomic unsigned long wanted;
	void *operand;
	_Atomic unsigned long laps;
};

long run_loop(const __u8 *site, unsigned long laps, void *operand);

/* A host thread in a loop. */
struct worker {
	struct job job;
	struct enclave_thread thread;
	pthread_t id;
	long entry;
};

/* Returns once it has done a lap. */
void start_worker(struct worker *worker, unsigned int tcs_index, const __u8 *site,
		  unsigned long laps, void *operand);
/* Returns once a whole lap has been done since the call. */
void await_worker(const struct worker *worker);
/* These return the laps, or -1 if an exception ended the loop. */
long join_worker(struct worker *worker);
long stop_worker(struct worker *worker);

/* Returns how many there are, or an error. */
int list_enclaves(int set, pid_t pid, struct lwfp_enclave_info *infos, int nr, __u64 *evictions);

/* A ring of enclave states, with up to @stack bytes each, for the calling thread. */
struct ring open_states(long stack, long pages);
/* Returns its stack, or NULL if there is no other. */
const __u8 *next_state(struct ring *ring, struct lwfp_enclave_state *state);

#endif

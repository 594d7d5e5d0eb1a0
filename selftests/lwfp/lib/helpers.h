/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the LWFP tests and the benchmark share. A helper whose failure is worth
 * testing returns a negated errno; the others abort. A pid of 0 is the caller.
 */
#ifndef LWFP_HELPERS_H
#define LWFP_HELPERS_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <linux/lwfp.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <kselftest.h>

#include "asm/perf_regs.h"

#define PAGE	4096L
/* The kernel's own errno, which uprobes gives for an instruction that it cannot run. */
#define UPROBE_REFUSED 524
#define INT3	0xcc
#define HLT	0xf4
#define RWX	(PROT_READ | PROT_WRITE | PROT_EXEC)

/* system.c */

/* For helpers, threads and children, which the harness's assertions cannot serve. */
#define must(condition) check_or_abort(condition, #condition, __FILE__, __LINE__)
void check_or_abort(bool holds, const char *text, const char *file, int line);

long or_errno(long result);
/* The text of a file, which the caller frees. */
char *read_text(const char *format, ...);
/* The sum of the numbers that follow @key. */
long sum_of(const char *text, const char *key);
long read_number(const char *path);
void write_number(const char *path, long value);
int open_memory(pid_t pid);
long now_ns(void);
void on_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags);
greg_t *context_regs(void *context);
/* SIGALRM at this interval, or never again if it is zero. */
void set_ticker(long microseconds);
pthread_t start_thread(void *(*run)(void *), void *argument);
void *join_thread(pthread_t thread);
void stay_on_this_cpu(void);
/* The bytes in the caller's mappings named [lwfp]. */
long copy_area_size(void);

/* chance.c */

/* @count times LWFP_SCALE, and at least one. */
long scaled(long count);
/* A small scale means a slow kernel, which needs longer between signals to get anywhere. */
long scaled_interval(long interval);
/* Each thread has a stream of LWFP_SEED, which is number zero unless it says otherwise. */
void seed_random(long stream);
long below(long limit);
bool one_in(long chances);
/* Partial to the values at which flags change. */
__u64 random_operand(void);

/* failslab.c */

#define FAILSLAB_KNOBS	5

struct failslab {
	char values[FAILSLAB_KNOBS][24];
};

/* Lets threads ask for failures. Returns false if the kernel cannot inject them. */
bool start_failslab(struct failslab *saved);
void stop_failslab(const struct failslab *saved);
/* A few in a hundred, in this thread and those that it starts. */
void fail_my_allocations(bool failing);

/* leaks.c */

/* The objects that LWFP holds, or -1 if the kernel does not say. */
long lwfp_objects(void);
/* The same once the last has been freed, or should have been; those left are logged. */
long leaked_objects(void);
long pinned_pages(void);

/* child.c */

/* A process that runs only when told to, and dies with its parent. */
struct child {
	pid_t pid;
	int socket;
};

/* Returns true in the child, once it is first resumed. */
bool start_child(struct child *child);
void pause_child(void);
void resume(struct child *child);
void await_pause(struct child *child);
void run_to_pause(struct child *child);
/* These two return the wait status. */
int finish(struct child *child);
int await_status(pid_t pid);
void await_sleep(pid_t tid);

/* again.c */

/*
 * Executes @program, which is this one or a copy of it, as a program that calls
 * fixed_triple() AGAIN_CALLS times and exits. The tests are not position
 * independent, so that function is at the same address there.
 */
#define AGAIN_CALLS	25
#define THIS_PROGRAM	"/proc/self/exe"
_Noreturn void run_again(const char *program);
extern const __u8 fixed_triple[];

/* races.c */

/* Each returns the wait status of a child that does it. The caller has never been probed. */
int attach_to_new_children(long forks);
int exec_with_work_pending(void);

/* code.c */

/* Position-independent machine code; @site is the offset of the instruction to probe. */
struct snippet {
	const __u8 *bytes;
	long size;
	long site;
	const char *text;
};

/* The three parts are in Intel syntax, and can name the address of @insn as SITE. */
#define SITE ".Lsite%="
#define SNIPPET(before, insn, after) ({						\
	const __u8 *start_, *site_, *end_;					\
										\
	asm volatile(".pushsection .rodata; .intel_syntax noprefix;"		\
		     ".Lstart%=:" before ";" SITE ":" insn ";" after ";.Lend%=:;"	\
		     ".att_syntax; .popsection;"				\
		     "lea .Lstart%=(%%rip), %0; lea " SITE "(%%rip), %1;"	\
		     "lea .Lend%=(%%rip), %2"					\
		     : "=r" (start_), "=r" (site_), "=r" (end_));		\
	(struct snippet){ start_, end_ - start_, site_ - start_, insn };	\
})
#define ASM(text) SNIPPET("", text, "")
#define CODE(text) map_code(ASM(text))

void *map_pages(long pages, int protection);
void *map_shared(long size);
/* These return the address of the snippet's site. map_code() takes a new RWX page. */
__u8 *put_code(__u8 *at, struct snippet snippet);
__u8 *map_code(struct snippet snippet);
/* A file of at least a page that starts with the snippet. */
int code_file(struct snippet snippet);
long call(const void *code, long argument);

/* Two functions that triple their argument: the kernel emulates one entry and copies the other. */
struct snippet emulated_triple(void);
struct snippet copied_triple(void);
__u8 *map_triple(void);
/* Calls one with 0, 1, 2... and checks each result. */
void call_triple(const void *code, long times);

/* event.c */

int pmu_type(const char *name);
int open_event(struct perf_event_attr attr, pid_t pid, int cpu);
int open_lwfp(struct perf_event_attr attr, pid_t pid, int cpu);
/* The arguments after the pid initialise the perf_event_attr. */
#define open_set(pid, ...) open_lwfp((struct perf_event_attr){ __VA_ARGS__ }, pid, -1)
#define open_at(code, pid, ...) open_set(pid, .config1 = (long)(code), __VA_ARGS__)
#define SHARING(fd) (LWFP_CONFIG_SHARE | (__u64)(fd) << LWFP_CONFIG_FD_SHIFT)
#define probe_in(code, pid, ...) with_site(open_set(pid, __VA_ARGS__), pid, code)
#define probe(code, ...) probe_in(code, 0, __VA_ARGS__)
int with_site(int set, pid_t pid, const void *code);

/* Peers, for the calling thread. @attr gives whatever else is wanted. */
int open_breakpoint(struct perf_event_attr attr, const void *code);
int open_uprobe(struct perf_event_attr attr, int file, long offset);
int open_tracepoint(const char *name);
long hits(int event);

int request(int fd, unsigned long command, const void *argument);
struct lwfp_sites sites_request(pid_t pid, struct lwfp_site *sites, int nr);
int on_sites(int set, unsigned long command, pid_t pid, struct lwfp_site *sites, int nr);
/* These return the request's error or else the site's status. */
int add_site(int set, pid_t pid, const void *code);
int add_marker(int set, pid_t pid, const void *code);
int remove_site(int set, pid_t pid, const void *code);
int add_described(int set, pid_t pid, struct lwfp_site site);
int count_sites(int set, pid_t pid);
/* Sites at @first and every @stride bytes after it, which the caller frees. */
struct lwfp_site *site_array(const __u8 *first, long stride, int nr);
struct lwfp_info set_info(int set);
#define OP(name, ...)	{ LWFP_OP_##name, 0, __VA_ARGS__ }
#define CONST(value)	OP(CONST, value)
#define REG(name)	OP(REG, PERF_REG_X86_##name)
int set_filter(int set, const struct lwfp_filter_insn *insns, int nr);
int add_program(int set, const struct lwfp_filter_insn *insns, int nr);
int read_original(int set, pid_t pid, const void *code, void *buffer, int len);
int open_watch(int set, pid_t pid, __u32 notices, __u32 flags, __u32 timeout_ms);

/* traps.c */

/* Exceptions and system calls in batch(@argument, @times), after one batch to warm up. */
long count_traps(void (*batch)(const void *, long), const void *argument, long times);

/* ring.c */

#define SAMPLED_STACK	64
/* ax to flags, and r8 to r15 */
#define SAMPLED_REGS	0xff03ffULL

struct sample {
	__u64 ip, addr, period;
	__u32 pid, tid;
	__u16 misc;
	__u64 chain_length;
	const __u64 *chain;
	__u64 user_regs[PERF_REG_X86_64_MAX], intr_regs[PERF_REG_X86_64_MAX];
	const __u64 *stack;
};

/* A buffer that is never drained, so that no record wraps. */
struct ring {
	struct perf_event_mmap_page *page;
	__u64 position;
	/* Records passed over so far that are not samples, by type. */
	long others[PERF_RECORD_MAX];
};

/* Asks for all that struct sample holds. */
struct perf_event_attr sampling_attr(__u64 period);
struct ring map_ring(int event, long pages);
const struct perf_event_header *next_record(struct ring *ring);
const struct perf_event_header *next_sample_record(struct ring *ring);
bool next_sample(struct ring *ring, struct sample *sample);
long count_samples(struct ring *ring);

#endif /* LWFP_HELPERS_H */

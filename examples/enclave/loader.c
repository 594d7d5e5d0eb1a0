// SPDX-License-Identifier: GPL-2.0
/*
 * loader [-m MODE] [-t THREADS] [-n ECALLS] [-w] [-p] [-s PAGES] [-H] [ENCLAVE.elf]
 *
 * Runs enclave.elf, from beside this program, on SGX or on the SGX model.
 *
 *   -m audit  an ecall makes one ocall and 100 calls of check_account() (default)
 *   -m split  an ecall calls derive_key() once, which spends 70%, 20% and 10% of
 *             its time in stretch_70(), expand_20() and finish_10()
 *   -m screen an ecall makes 100 calls of each of rule_10() to rule_29()
 *   -t        threads, of which the first is main()'s (1)
 *   -n        ecalls a thread (100); 0 runs until SIGINT or SIGTERM
 *   -w        once loaded, print "READY PID BASE" and wait for a line or the end of input
 *   -p        launch a production enclave, which allows no debug access
 *   -s        pages an SSA frame (1)
 *   -H        leave the ELF header out of the enclave
 *
 * At the end it prints "calls=N ecalls=N ocalls=N result=N", over all threads.
 */

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "host/enclave.h"
#include "calls.h"

#define USAGE "usage: loader [-m MODE] [-t THREADS] [-n ECALLS] [-w] [-p] [-s PAGES] [-H] [ELF]"

#define MAX_THREADS		1024
#define MAX_SSA_FRAME_PAGES	64

struct worker {
	pthread_t id;
	struct enclave_thread thread;
	struct job job;
	unsigned long result;
};

static enum ecall ecall = ECALL_AUDIT;
static unsigned long ecalls_a_thread = 100;
static bool wait_for_input;
static pthread_barrier_t start;
static atomic_bool stopped;

static long serve_ocall(struct enclave_thread *thread, long number, void *argument)
{
	struct job *job = argument;

	(void)thread;
	if (number != OCALL_FETCH_BATCH)
		errx(1, "the enclave made an unknown ocall, %ld", number);

	for (unsigned int i = 0; i < BATCH_SIZE; i++)
		job->batch[i] = 4000000000000000 + (job->seed * BATCH_SIZE + i) * 7919;
	return 0;
}

[[gnu::noinline]]
static void *run_jobs(void *argument)
{
	struct worker *worker = argument;
	const struct sgx_enclave_run *run = &worker->thread.run;
	long result;

	pthread_barrier_wait(&start);
	while (!stopped && (!ecalls_a_thread || worker->thread.ecalls < ecalls_a_thread)) {
		if (enclave_call(&worker->thread, ecall, &worker->job, &result))
			errx(1, "exception %u in the enclave, error code %#x, address %#llx",
			     run->exception_vector, run->exception_error_code, run->exception_addr);
		worker->result += result;
	}
	return NULL;
}

static void stop(int signal)
{
	(void)signal;
	stopped = true;
}

static unsigned long parse_number(int option, unsigned long least, unsigned long most)
{
	char *end;
	unsigned long value = strtoul(optarg, &end, 10);

	if (end == optarg || *end || value < least || value > most)
		errx(2, "-%c takes a number from %lu to %lu, not '%s'",
		     option, least, most, optarg);
	return value;
}

static enum ecall parse_mode(void)
{
	if (!strcasecmp(optarg, "audit"))
		return ECALL_AUDIT;
	if (!strcasecmp(optarg, "split"))
		return ECALL_SPLIT;
	if (!strcasecmp(optarg, "screen"))
		return ECALL_SCREEN;
	errx(2, "-m takes audit, split or screen, not '%s'", optarg);
}

static void parse_options(int argc, char **argv, struct enclave_options *options)
{
	int option;

	while ((option = getopt(argc, argv, "m:t:n:wps:H")) != -1) {
		switch (option) {
		case 'm':
			ecall = parse_mode();
			break;
		case 't':
			options->threads = parse_number(option, 1, MAX_THREADS);
			break;
		case 'n':
			ecalls_a_thread = parse_number(option, 0, LONG_MAX);
			break;
		case 'w':
			wait_for_input = true;
			break;
		case 'p':
			options->production = true;
			break;
		case 's':
			options->ssa_frame_pages = parse_number(option, 1, MAX_SSA_FRAME_PAGES);
			break;
		case 'H':
			options->skip_header = true;
			break;
		default:
			errx(2, USAGE);
		}
	}
	if (argc - optind > 1)
		errx(2, USAGE);
}

static const char *default_elf(void)
{
	char self[PATH_MAX], *path;

	if (!realpath("/proc/self/exe", self) ||
	    asprintf(&path, "%s/enclave.elf", dirname(self)) < 0)
		err(1, "cannot find enclave.elf");
	return path;
}

static void start_workers(struct worker *workers, const struct enclave *enclave)
{
	pthread_barrier_init(&start, NULL, enclave->options.threads);

	for (unsigned int i = 0; i < enclave->options.threads; i++) {
		int error;

		if (enclave_thread_init(&workers[i].thread, enclave, i))
			exit(1);
		workers[i].thread.ocall = serve_ocall;
		workers[i].job.seed = (uint64_t)i << 20;

		error = i ? pthread_create(&workers[i].id, NULL, run_jobs, &workers[i]) : 0;
		if (error)
			errx(1, "cannot start a thread: %s", strerror(error));
	}
}

static void report(struct worker *workers, unsigned int count)
{
	unsigned long calls = 0, ecalls = 0, ocalls = 0, result = 0;

	for (unsigned int i = 0; i < count; i++) {
		if (i)
			pthread_join(workers[i].id, NULL);
		calls += workers[i].job.calls;
		ecalls += workers[i].thread.ecalls;
		ocalls += workers[i].thread.ocalls;
		result += workers[i].result;
	}
	printf("calls=%lu ecalls=%lu ocalls=%lu result=%lu\n", calls, ecalls, ocalls, result);
}

int main(int argc, char **argv)
{
	static struct worker workers[MAX_THREADS];
	struct enclave_options options = {};
	struct enclave enclave;

	parse_options(argc, argv, &options);
	if (enclave_load(&enclave, argv[optind] ?: default_elf(), &options))
		return 1;

	start_workers(workers, &enclave);
	if (!ecalls_a_thread) {
		signal(SIGINT, stop);
		signal(SIGTERM, stop);
	}
	if (wait_for_input) {
		printf("READY %d %p\n", getpid(), enclave.base);
		fflush(stdout);
		for (int c = 0; c != '\n' && c != EOF;)
			c = getchar();
	}

	run_jobs(&workers[0]);
	report(workers, enclave.options.threads);
	enclave_unload(&enclave);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "helpers.h"

struct enclave enclave;
struct enclave_thread thread;
char *tcs;

/* It has a stack of its own, so that a test can go on from an exception and come back. */
struct ecall {
	struct ecall *outer;
	long number;
	long argument;
	bool finished;
	int status;
	ucontext_t context;
	char stack[16 * PAGE];
};

static struct ecall *suspended;
static ucontext_t test_context;
static long last_result;
static int memory;

const char *subject_path(void)
{
	static char path[PATH_MAX + sizeof("/subject.elf")];

	if (!realpath("/proc/self/exe", path))
		err(1, "/proc/self/exe");
	return strcat(dirname(path), "/subject.elf");
}

void lay_out(const struct enclave_options *options)
{
	if (enclave_lay_out(&enclave, subject_path(), options))
		exit(1);
	tcs = enclave_tcs(&enclave, 0);
}

void launch(void)
{
	if (enclave_sign(&enclave) || enclave_launch(&enclave) ||
	    enclave_thread_init(&thread, &enclave, 0))
		exit(1);

	memory = open("/proc/self/mem", O_RDWR);
	if (memory < 0)
		err(1, "/proc/self/mem");
}

void load(const struct enclave_options *options)
{
	lay_out(options);
	launch();
}

void *planned_tcs(size_t offset)
{
	return enclave.contents + (tcs - enclave.base) + offset;
}

static bool suspend(struct enclave_thread *caller)
{
	if (caller->run.function == LEAF_EENTER)
		return false;

	swapcontext(&suspended->context, &test_context);
	return true;
}

static void run_ecall(void)
{
	struct ecall *ecall = suspended;

	ecall->status = enclave_call(&thread, ecall->number, (void *)ecall->argument, &last_result);
	ecall->finished = true;
}

int try_resume(void)
{
	struct ecall *ecall = suspended;
	int status;

	thread.exception = suspend;
	swapcontext(&test_context, &ecall->context);
	if (!ecall->finished)
		return thread.run.exception_vector;

	status = ecall->status;
	suspended = ecall->outer;
	free(ecall);
	return status ? thread.run.exception_vector : NO_EXCEPTION;
}

int try_call(long number, long argument)
{
	struct ecall *ecall = calloc(1, sizeof(*ecall));

	if (!ecall || getcontext(&ecall->context))
		err(1, "cannot make a context");

	ecall->outer = suspended;
	ecall->number = number;
	ecall->argument = argument;
	ecall->context.uc_link = &test_context;
	ecall->context.uc_stack = (stack_t){ .ss_sp = ecall->stack,
					     .ss_size = sizeof(ecall->stack) };
	makecontext(&ecall->context, run_ecall, 0);
	suspended = ecall;
	return try_resume();
}

static long expect_result(int vector)
{
	if (vector != NO_EXCEPTION)
		errx(1, "unexpected exception %d, error code %#x, address %#llx", vector,
		     thread.run.exception_error_code, thread.run.exception_addr);
	return last_result;
}

long ecall(long number, long argument)
{
	return expect_result(try_call(number, argument));
}

long resume_ecall(void)
{
	return expect_result(try_resume());
}

long marks_sum(void)
{
	unsigned long sum = RFLAGS_CF + MARK(XMM_MARK);

	for (unsigned long n = 0; n < GPR_COUNT; n++)
		if (n != GPR_RSP / 8)
			sum += MARK(n);
	return sum;
}

bool debug_read(const void *address, void *data, size_t size)
{
	return pread(memory, data, size, (off_t)address) == size;
}

bool debug_write(const void *address, const void *data, size_t size)
{
	return pwrite(memory, data, size, (off_t)address) == size;
}

uint64_t peek(const void *address)
{
	uint64_t value;

	if (!debug_read(address, &value, sizeof(value)))
		err(1, "cannot read %p", address);
	return value;
}

void poke(const void *address, uint64_t value)
{
	if (!debug_write(address, &value, sizeof(value)))
		err(1, "cannot write %p", address);
}

uint32_t cssa(void)
{
	return peek(tcs + TCS_CSSA);
}

char *ssa_frame(unsigned int index)
{
	return enclave.base + peek(tcs + TCS_OSSA) + index * enclave.options.ssa_frame_pages * PAGE;
}

char *gprsgx(unsigned int index)
{
	return ssa_frame(index + 1) - GPRSGX_SIZE;
}

void handle_signal(int signal, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };

	if (sigaction(signal, &action, NULL))
		err(1, "sigaction");
}

static void *run_spinner(void *argument)
{
	struct spinner *spinner = argument;

	spinner->status = enclave_call(&spinner->thread, ECALL_SPIN, &spinner->spin,
				       &spinner->intact);
	return NULL;
}

void await_lap(const struct spin *spin)
{
	for (unsigned long laps = spin->laps; spin->laps == laps;)
		sched_yield();
}

void start_spinner(struct spinner *spinner, unsigned int tcs_index)
{
	*spinner = (struct spinner){};
	if (enclave_thread_init(&spinner->thread, &enclave, tcs_index) ||
	    pthread_create(&spinner->id, NULL, run_spinner, spinner))
		errx(1, "cannot start a thread");
	await_lap(&spinner->spin);
}

bool stop_spinner(struct spinner *spinner)
{
	spinner->spin.stop = true;
	pthread_join(spinner->id, NULL);
	return !spinner->status && spinner->intact;
}

size_t epc_size(void)
{
	unsigned int eax, ebx, ecx, edx;
	size_t size = 0;

	for (unsigned int subleaf = SGX_FIRST_EPC_SUBLEAF;; subleaf++) {
		__cpuid_count(SGX_LEAF, subleaf, eax, ebx, ecx, edx);
		if (!(eax & 1))
			return size;
		size += ((size_t)edx << 32 | ecx) & -PAGE;
	}
}

void fill_epc(void)
{
	struct enclave_options options = { .heap_pages = epc_size() * 5 / 4 / PAGE };
	struct enclave filler;

	if (enclave_load(&filler, subject_path(), &options))
		exit(1);
	enclave_unload(&filler);
}

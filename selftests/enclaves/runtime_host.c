// SPDX-License-Identifier: GPL-2.0
/*
 * A host for subject.elf that keeps a debugger list as one of the runtimes does.
 * Its words come as arguments, and its paths in the environment, where a tool
 * does not look: ENCLAVE is the file to load, and LISTED the one to list.
 *
 *   oe, oe-module, sdk, gramine  which list; the offsets are the runtime's own
 *   simulate    run the image in ordinary memory
 *   own-stack   and on a stack of its own, with its file kept open, as the SDK does
 *   loop, wild  the list's node points to itself, or to nowhere
 *   endless     the SDK's list goes on with images that are not there
 *   offset      put the image further into the enclave, and leave its header out
 *   own-enclu   enter without the vDSO
 *   fault       each ecall takes an exception, which a second one deals with
 *   null        the same, with a page fault
 *   spin        each ecall takes a while
 *   heap=PAGES  each ecall touches so many pages
 *
 * It prints "READY PID BASE", and for each number N on its input makes N ecalls.
 */

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/enclave.h"
#include "subject.h"

#define THREADS		3
#define ENDLESS_NODES	100000
#define SPIN_ROUNDS	1000003

/* Only frame pointers lead from a simulation's stack to its host's. */
#define LINKED		__attribute__((noipa, optimize("no-omit-frame-pointer")))

void *oe_debug_enclaves_list, *g_debug_enclave_info_list, *g_debug_map;

static char **words;
static struct enclave enclave;

static const char *word(const char *name)
{
	size_t length = strlen(name);

	for (char **at = words; *at; at++) {
		if (!strncmp(*at, name, length) && (!(*at)[length] || name[length - 1] == '='))
			return *at + length;
	}
	return NULL;
}

static char *new_node(void)
{
	return calloc(1, 128);
}

static void put(char *node, size_t offset, uint64_t value)
{
	memcpy(node + offset, &value, sizeof(value));
}

static void end_list(char *node, size_t next)
{
	put(node, next, word("loop") ? (uintptr_t)node : word("wild") ? 0xdead0000beef : 0);
}

static char *oe_node(uint64_t magic, const char *path, char *base)
{
	char *node = new_node();

	put(node, 0, magic);
	put(node, 8, 1);
	end_list(node, 16);
	put(node, 24, (uintptr_t)path);
	put(node, 32, strlen(path));
	put(node, 40, (uintptr_t)base);
	put(node, 48, enclave.size);
	return node;
}

static void list_as_open_enclave(const char *path, bool as_module)
{
	char *node = oe_node(0xabc540ee14fa48ce, as_module ? "/no/such/file" : path, enclave.base);

	put(node, 64, THREADS);
	put(node, 72, word("simulate") ? 3 : 1);
	if (as_module)
		put(node, 80, (uintptr_t)oe_node(0xf67ae6230a18a2ce, path, enclave.image));
	oe_debug_enclaves_list = node;
}

static void list_as_sdk(const char *path)
{
	char *node = new_node(), *threads = NULL;

	for (int i = 0; i < THREADS; i++) {
		char *thread = new_node();

		put(thread, 0, (uintptr_t)threads);
		put(thread, 8, (uintptr_t)enclave_tcs(&enclave, i));
		threads = thread;
	}
	end_list(node, 0);
	put(node, 8, (uintptr_t)enclave.image);
	put(node, 16, (uintptr_t)threads);
	put(node, 24, (word("simulate") ? 3 : 2) | strlen(path) << 32);
	put(node, 32, (uintptr_t)path);
	g_debug_enclave_info_list = node;
	for (long i = 1; word("endless") && i < ENDLESS_NODES; i++) {
		char *next = memcpy(new_node(), node, 40);

		put(next, 8, i * ENCLAVE_PAGE);
		put(node, 0, (uintptr_t)next);
		node = next;
	}
}

/* Gramine lists the host's own files too, and a vDSO that it has made. */
static void list_as_gramine(const char *path)
{
	char *host = new_node(), *vdso = new_node(), *node = new_node();

	put(host, 0, (uintptr_t)"/proc/self/exe");
	put(host, 8, getauxval(AT_PHDR) & -ENCLAVE_PAGE);
	put(host, 16, (uintptr_t)vdso);
	put(vdso, 0, (uintptr_t)"[vdso_libos]");
	put(vdso, 8, (uintptr_t)enclave.heap);
	put(vdso, 16, (uintptr_t)node);
	put(node, 0, (uintptr_t)path);
	put(node, 8, (uintptr_t)enclave.image);
	end_list(node, 16);
	g_debug_map = host;
}

/* Open Enclave's simulation is in shared memory. */
static int simulate(void)
{
	int kind = word("oe") ? MAP_SHARED : MAP_PRIVATE;

	if (mmap(enclave.base, enclave.size, PROT_READ | PROT_WRITE,
		 kind | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		err(1, "mmap");
	memcpy(enclave.base, enclave.contents, enclave.size);
	return mprotect(enclave.base, enclave.size, PROT_READ | PROT_EXEC);
}

static bool handle_exception(struct enclave_thread *thread)
{
	struct enclave_thread nested;

	(void)thread;
	return !enclave_thread_init(&nested, &enclave, 0) && !enclave_call(&nested, 0, NULL, NULL);
}

static enum subject_ecall choose_ecall(const struct subject_job *job)
{
	if (word("fault"))
		return SUBJECT_FAULT;
	if (word("null"))
		return SUBJECT_READ_NULL;
	return job->heap_pages ? SUBJECT_TOUCH : SUBJECT_WORK;
}

static LINKED long make_ecall(struct enclave_thread *thread, struct subject_job *job)
{
	static _Alignas(16) char stack[1 << 16];
	void *entry = enclave.image + (word("own-stack") ? SUBJECT_ENTRY : SUBJECT_MAIN);
	long (*simulated)(long ecall, void *job, void *frame, void *stack) = entry;
	long ecall = choose_ecall(job);
	long result;

	if (word("simulate"))
		result = simulated(ecall, job, NULL, stack + sizeof(stack) / 2);
	else if (word("own-enclu"))
		result = own_enter(ecall, job, enclave_tcs(&enclave, 0));
	else if (enclave_call(thread, ecall, job, &result))
		err(1, "ecall");
	return result == 1;
}

static void load(struct enclave_thread *thread, struct subject_job *job)
{
	const char *path = getenv("ENCLAVE"), *listed = getenv("LISTED") ?: path;
	struct enclave_options options = {
		.threads = THREADS,
		.heap_pages = job->heap_pages,
		.image_page = word("offset") ? 37 : 0,
		.skip_header = word("offset"),
	};

	if (!path)
		errx(2, "ENCLAVE is not set");
	if (word("own-stack") && open(path, O_RDONLY) < 0)
		err(1, "%s", path);
	if (enclave_lay_out(&enclave, path, &options))
		exit(1);
	if (word("simulate") ? simulate() : enclave_sign(&enclave) || enclave_launch(&enclave) ||
					    enclave_thread_init(thread, &enclave, 0))
		errx(1, "cannot start the enclave");
	thread->exception = handle_exception;
	job->heap = enclave.heap;

	if (word("oe") || word("oe-module"))
		list_as_open_enclave(listed, word("oe-module"));
	else if (word("sdk"))
		list_as_sdk(listed);
	else if (word("gramine"))
		list_as_gramine(listed);
}

LINKED int main(int argc, char **argv)
{
	struct enclave_thread thread = {};
	struct subject_job job = {};
	char line[32];

	(void)argc;
	words = argv + 1;
	job.rounds = word("spin") ? SPIN_ROUNDS : 1;
	job.heap_pages = atol(word("heap=") ?: "0");
	load(&thread, &job);

	setlinebuf(stdout);
	printf("READY %d %p\n", getpid(), enclave.base);
	while (fgets(line, sizeof(line), stdin)) {
		long done = 0;

		for (long left = atol(line); left > 0; left--)
			done += make_ecall(&thread, &job);
		printf("subject: %ld calls\n", done);
	}
	return 0;
}

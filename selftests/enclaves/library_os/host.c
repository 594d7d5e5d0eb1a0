// SPDX-License-Identifier: GPL-2.0
/*
 * usage: host PAL [huge] [spin] [copy]
 *
 *   copy  a child gets the code from its parent's memory, as it does if that was ever writable
 *   huge  the enclave is 1 TiB, all mapped, and has heap pages only at its top
 *   spin  each call takes a while
 *
 * It prints "READY PID". Each line of input is a number of calls for the program to make, or
 * "fork", "execve" or "signal". A child is a new process and a new enclave. After either of the
 * last two, it prints "WAITING".
 */

#include <asm/prctl.h>
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/arch.h"
#include "library_os.h"

#define LOWEST_ADDRESS	0x10000
#define ROOM_FOR_PAL	(1UL << 20)
#define SPIN_ROUNDS	1000003

void enter_enclave(long ecall, struct start *start);

char *tcs;
long entries, exits, async_exits;

static char **words;
static char paths[2][PATH_MAX];
static struct start start;

static bool has_word(const char *name)
{
	for (char **at = words + 2; *at; at++) {
		if (!strcmp(*at, name))
			return true;
	}
	return false;
}

static long sgx_ocall_exit(long unused)
{
	printf("entries=%ld exits=%ld\n", entries, exits);
	exit(unused);
}

static long sgx_ocall_read_file(long file)
{
	static char bytes[1 << 20];
	int fd = open(paths[file], O_RDONLY);

	if (read(fd, bytes, sizeof(bytes)) <= 0)
		err(1, "%s", paths[file]);
	close(fd);
	return (long)bytes;
}

static long sgx_ocall_next_job(long unused)
{
	static bool ready, waiting;
	char line[32];

	if (!ready)
		printf("READY %d\n", getpid());
	ready = true;
	if (waiting)
		puts("WAITING");
	if (!fgets(line, sizeof(line), stdin))
		return JOB_END;
	waiting = !strcmp(line, "execve\n") || !strcmp(line, "signal\n");
	if (waiting)
		return *line == 'e' ? JOB_EXECVE : JOB_SIGNAL;
	return unused + (strcmp(line, "fork\n") ? atol(line) : JOB_FORK);
}

static long sgx_ocall_report(long calls)
{
	return printf("program: %ld calls\n", calls);
}

static long sgx_ocall_fork(long unused)
{
	int fd = memfd_create("checkpoint", 0), status;
	char variable[32];
	pid_t child;

	sprintf(variable, "CHECKPOINT=%d", fd);
	if (write(fd, start.checkpoint, IMAGE_BYTES) != IMAGE_BYTES ||
	    posix_spawn(&child, words[0], NULL, NULL, words, (char *[]){ variable, NULL }) ||
	    waitpid(child, &status, 0) < 0 || status)
		errx(1, "the child has failed");
	return unused + close(fd);
}

long (*ocall_table[])(long argument) = {
	[OCALL_EXIT] = sgx_ocall_exit,
	[OCALL_READ_FILE] = sgx_ocall_read_file,
	[OCALL_NEXT_JOB] = sgx_ocall_next_job,
	[OCALL_REPORT] = sgx_ocall_report,
	[OCALL_FORK] = sgx_ocall_fork,
};

static void add_region(struct enclave *enclave, struct enclave_region region)
{
	enclave->regions = reallocarray(enclave->regions, enclave->nr_regions + 1, sizeof(region));
	enclave->regions[enclave->nr_regions++] = region;
}

static void load(struct enclave *enclave, size_t size)
{
	size_t pal = size - ROOM_FOR_PAL, heap = pal - HEAP_PAGES * ENCLAVE_PAGE;
	size_t manifest = size - ENCLAVE_PAGE, thread_page;
	struct enclave_options options = { .image_page = pal / ENCLAVE_PAGE };

	if (enclave_lay_out(enclave, words[1], &options))
		exit(1);
	munmap(enclave->base, size);
	enclave->base = NULL;
	start.heap = (char *)heap;
	thread_page = enclave->first_tcs - ENCLAVE_PAGE;
	*(size_t *)(enclave->contents + thread_page) = thread_page;

	snprintf(enclave->contents + manifest, ENCLAVE_PAGE,
		 "# As Gramine has it.\nsgx.trusted_files = [\"file:%.2000s\", \"file:%.2000s\"]\n",
		 paths[FILE_OS], paths[FILE_PROGRAM]);
	add_region(enclave, (struct enclave_region){ manifest, ENCLAVE_PAGE,
						     SECINFO_REG | SECINFO_R, true });
	if (!start.adds_pages)
		add_region(enclave, (struct enclave_region){
			heap, pal - heap, SECINFO_REG | SECINFO_R | SECINFO_W | SECINFO_X, false });
	if (enclave_sign(enclave) || enclave_launch(enclave))
		exit(1);
	if (start.adds_pages &&
	    mmap((void *)LOWEST_ADDRESS, pal - LOWEST_ADDRESS, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_SHARED | MAP_FIXED, enclave->fd, 0) == MAP_FAILED)
		err(1, "cannot map the heap");
}

int main(int argc, char **argv)
{
	const char *checkpoint = getenv("CHECKPOINT"), *folder;
	struct enclave enclave;
	void *control_block[2];

	if (argc < 2)
		errx(2, "usage: host PAL [huge] [spin] [copy]");
	words = argv;
	folder = dirname(strdup(argv[1]));
	snprintf(paths[FILE_OS], PATH_MAX, "%s/os.so", folder);
	snprintf(paths[FILE_PROGRAM], PATH_MAX, "%s/program.elf", folder);
	start.adds_pages = has_word("huge");
	start.copies_code = has_word("copy");
	start.rounds = has_word("spin") ? SPIN_ROUNDS : 1;
	start.is_child = checkpoint && pread(atoi(checkpoint), start.checkpoint, IMAGE_BYTES, 0) > 0;

	load(&enclave, start.adds_pages ? 1UL << 40 : 4 * ROOM_FOR_PAL);
	tcs = enclave_tcs(&enclave, 0);
	/* On both sides, GS leads to a block that starts with its own address. */
	control_block[0] = control_block;
	control_block[1] = tcs;
	if (syscall(SYS_arch_prctl, ARCH_SET_GS, control_block))
		err(1, "cannot set GS");
	setlinebuf(stdout);
	enter_enclave(0, &start);
	return 1;
}

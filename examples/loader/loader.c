// SPDX-License-Identifier: GPL-2.0
/* Copies ELF images into memory behind the kernel's back, and calls them. */
#define _GNU_SOURCE
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "image.h"

#define PAGE		4096UL
#define ARENA_SIZE	(1UL << 20)
#define MAX_THREADS	256

static const char usage[] =
	"usage: loader [OPTION]... IMAGE...\n"
	"Runs each image in turn at one address, and prints how often checksum() was called.\n"
	"  --map wx      copy into anonymous memory, then make it executable (the default)\n"
	"  --map rwx     copy into anonymous memory that is executable already\n"
	"  --map shared  as wx, in shared memory\n"
	"  --map memfd   map a memfd privately\n"
	"  --calls N     requests for each thread (1000)\n"
	"  --work N      scale the time that a request takes (10)\n"
	"  --threads N   run on N threads, the main one included (1)\n"
	"  --fork        run in a child that is forked once the image is loaded\n"
	"  --signal      run in a signal handler\n"
	"  --wait        once loaded, print READY PID BASE and wait for a line or the end of input\n";

enum mapping { MAP_WAY_WX, MAP_WAY_RWX, MAP_WAY_SHARED, MAP_WAY_MEMFD };

static const char *const mapping_names[] = { "wx", "rwx", "shared", "memfd" };

static enum mapping mapping;
static unsigned long calls = 1000, work = 10, threads = 1;
static int in_child, in_handler, wait_for_input;

static __typeof__(image_main) *entry;
static unsigned long checksums;

static char *map_arena(char *arena, int prot, int flags, int fd)
{
	arena = mmap(arena, ARENA_SIZE, prot, flags | (arena ? MAP_FIXED : 0), fd, 0);
	if (arena == MAP_FAILED)
		err(1, "mmap");
	return arena;
}

static const Elf64_Ehdr *read_image(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY);
	Elf64_Ehdr *elf;
	struct stat st;

	if (fd < 0 || fstat(fd, &st))
		err(1, "%s", path);
	*size = st.st_size;
	elf = malloc(*size);
	if (!elf || read(fd, elf, *size) != st.st_size)
		err(1, "%s", path);
	close(fd);
	if (*size < sizeof(*elf) || memcmp(elf->e_ident, ELFMAG, SELFMAG) ||
	    elf->e_phoff > *size || elf->e_phnum > (*size - elf->e_phoff) / sizeof(Elf64_Phdr))
		errx(1, "%s is not an ELF file", path);
	return elf;
}

static void protect(char *start, size_t size, Elf64_Word flags)
{
	size_t slack = (unsigned long)start % PAGE;
	int prot = PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);

	if (mprotect(start - slack, size + slack, prot))
		err(1, "mprotect");
}

/* Lays the segments out from the arena's start, whatever address they were linked for. */
static void load(const char *path, char *arena)
{
	int prot = PROT_READ | PROT_WRITE, fd = -1;
	size_t size;
	const Elf64_Ehdr *elf = read_image(path, &size);
	const Elf64_Phdr *first = (const void *)elf + elf->e_phoff, *end = first + elf->e_phnum;
	Elf64_Addr lowest = -1;

	if (mapping == MAP_WAY_MEMFD) {
		fd = memfd_create("image", MFD_CLOEXEC);
		if (fd < 0 || ftruncate(fd, ARENA_SIZE))
			err(1, "memfd");
		map_arena(arena, prot, MAP_SHARED, fd);
	} else {
		map_arena(arena, prot | (mapping == MAP_WAY_RWX ? PROT_EXEC : 0),
			  MAP_ANONYMOUS | (mapping == MAP_WAY_SHARED ? MAP_SHARED : MAP_PRIVATE), -1);
	}

	for (const Elf64_Phdr *p = first; p < end; p++) {
		if (p->p_type != PT_LOAD)
			continue;
		if (p->p_vaddr < lowest)
			lowest = p->p_vaddr & -PAGE;
		if (p->p_offset > size || p->p_filesz > size - p->p_offset ||
		    p->p_filesz > p->p_memsz || p->p_memsz > ARENA_SIZE ||
		    p->p_vaddr - lowest > ARENA_SIZE - p->p_memsz)
			errx(1, "%s is truncated, or larger than %lu bytes", path, ARENA_SIZE);
		memcpy(arena + p->p_vaddr - lowest, (const void *)elf + p->p_offset, p->p_filesz);
	}

	if (fd >= 0) {
		map_arena(arena, PROT_READ, MAP_PRIVATE, fd);
		close(fd);
	}
	for (const Elf64_Phdr *p = first; p < end; p++) {
		if (p->p_type == PT_LOAD && mapping != MAP_WAY_RWX)
			protect(arena + p->p_vaddr - lowest, p->p_memsz, p->p_flags);
	}
	entry = (void *)(arena + elf->e_entry - lowest);
	free((void *)elf);
}

static unsigned long host_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000UL + now.tv_nsec;
}

static __attribute__((noipa)) void *call_image(void *unused)
{
	struct image_call call = { .now = host_clock, .work = work };

	entry(&call, calls);
	__atomic_add_fetch(&checksums, call.checksums, __ATOMIC_RELAXED);
	return unused;
}

static void on_signal(int signal)
{
	call_image(NULL);
}

static __attribute__((noipa)) void run(void)
{
	pthread_t others[MAX_THREADS];

	checksums = 0;
	for (unsigned long i = 1; i < threads; i++) {
		if (pthread_create(&others[i], NULL, call_image, NULL))
			errx(1, "cannot start a thread");
	}
	if (in_handler) {
		signal(SIGUSR1, on_signal);
		raise(SIGUSR1);
	} else {
		call_image(NULL);
	}
	for (unsigned long i = 1; i < threads; i++)
		pthread_join(others[i], NULL);
	printf("checksum: %lu calls\n", checksums);
}

static void run_in_child(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		run();
		exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		errx(1, "the child failed");
}

static void announce_and_wait(const char *arena)
{
	int c;

	printf("READY %d %p\n", getpid(), arena);
	do {
		c = getchar();
	} while (c != '\n' && c != EOF);
}

static unsigned long parse_number(const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (end == text || *end || *text == '-')
		errx(2, "'%s' is not a count", text);
	return value;
}

static enum mapping parse_mapping(const char *text)
{
	for (enum mapping way = MAP_WAY_WX; way <= MAP_WAY_MEMFD; way++) {
		if (!strcmp(text, mapping_names[way]))
			return way;
	}
	errx(2, "--map takes wx, rwx, shared or memfd");
}

static bool parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "map", required_argument, NULL, 'm' },
		{ "calls", required_argument, NULL, 'c' },
		{ "work", required_argument, NULL, 'w' },
		{ "threads", required_argument, NULL, 't' },
		{ "fork", no_argument, &in_child, 1 },
		{ "signal", no_argument, &in_handler, 1 },
		{ "wait", no_argument, &wait_for_input, 1 },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'm')
			mapping = parse_mapping(optarg);
		else if (option == 'c')
			calls = parse_number(optarg);
		else if (option == 'w')
			work = parse_number(optarg);
		else if (option == 't')
			threads = parse_number(optarg);
		else if (option)
			return false;
	}
	if (!threads || threads > MAX_THREADS)
		errx(2, "--threads takes 1 to %d", MAX_THREADS);
	return optind < argc;
}

int main(int argc, char **argv)
{
	char *arena;

	if (!parse_options(argc, argv)) {
		fputs(usage, stderr);
		return 2;
	}
	setlinebuf(stdout);
	arena = map_arena(NULL, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	for (int i = optind; i < argc; i++) {
		load(argv[i], arena);
		if (wait_for_input)
			announce_and_wait(arena);
		if (in_child)
			run_in_child();
		else
			run();
	}
	return 0;
}

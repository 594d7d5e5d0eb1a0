/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A library OS that behaves as a packaged Gramine does. Its enclave, at address 0, starts with
 * only pal.elf, a manifest and a writable and executable heap. The PAL copies os.so there, and
 * that the program. Nothing lists them, and no mapping changes. None of the three is relocated,
 * but for the one function that os.so imports.
 */
#ifndef LIBRARY_OS_H
#define LIBRARY_OS_H

#include <elf.h>
#include <sys/mman.h>

#include "runtime/protocol.h"
#include "../foreign.h"

#define HEAP_PAGES	32
#define IMAGE_BYTES	(HEAP_PAGES / 2 * ENCLAVE_PAGE)
#define CHILD_CALLS	7

enum ocall { OCALL_EXIT, OCALL_READ_FILE, OCALL_NEXT_JOB, OCALL_REPORT, OCALL_FORK };
enum file { FILE_OS, FILE_PROGRAM };
/* Those that Linux has too have its numbers. */
enum system_call { SYS_SPIN, SYS_NEXT_JOB, SYS_REPORT, SYS_FORK = 57, SYS_EXECVE = 59 };

/* A job is a number of calls, or one of these. */
#define JOB_END		0
#define JOB_FORK	(-1)
#define JOB_EXECVE	(-2)	/* it waits for the next job in that system call */
#define JOB_SIGNAL	(-3)	/* and here in the handler of a signal that has interrupted work() */

/* In the host's memory. */
struct start {
	char *heap;
	long adds_pages;	/* the heap has none until the enclave accepts them */
	long is_child;
	long copies_code;	/* or else a child reads the file again */
	long rounds;
	char checkpoint[IMAGE_BYTES];
};

struct pal {
	struct start *(*public_state)(void);
	long (*protect)(char *address, unsigned long size, int protection);
	long (*ocall)(long code, void *argument);
};

/* A loader's record of an image. */
struct loaded {
	char *bias;
	char *start;
};

/* It may take fewer bytes than *size, and then says how many. */
__attribute__((visibility("default")))
int PalStreamWrite(char *stream, unsigned long offset, unsigned long *size, const char *bytes);

void *memcpy(void *to, const void *from, unsigned long size);

/*
 * A checkpoint has the image as it is in memory. The header comes last, as it does in a child of
 * Gramine's. Returns the entry point.
 */
static inline void *load_image(const struct pal *pal, char *to, const char *from, int is_checkpoint)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)from;
	const Elf64_Phdr *segment = (const Elf64_Phdr *)(from + header->e_phoff) + header->e_phnum;

	for (int left = header->e_phnum; left; left--) {
		segment--;
		if (segment->p_type != PT_LOAD)
			continue;
		memcpy(to + segment->p_vaddr,
		       from + (is_checkpoint ? segment->p_vaddr : segment->p_offset),
		       segment->p_filesz);
		if (pal && segment->p_flags & PF_X)
			pal->protect(to + segment->p_vaddr,
				     (segment->p_filesz + ENCLAVE_PAGE - 1) & -ENCLAVE_PAGE,
				     PROT_READ | PROT_EXEC);
	}
	return to + header->e_entry;
}

#endif

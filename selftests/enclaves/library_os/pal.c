// SPDX-License-Identifier: GPL-2.0
#include "library_os.h"

#define EACCEPT		5
#define EMODPE		6
#define SECINFO_X	0x4
#define SECINFO_NEW	0x20b	/* a regular page, readable, writable and pending */

static struct start *start;
static struct loaded *volatile os;

VISIBLE struct start *PalGetPalPublicState(void)
{
	return start;
}

VISIBLE long PalVirtualMemoryProtect(char *address, unsigned long size, int protection)
{
	return address && size && protection;
}

VISIBLE long PalVirtualMemoryFree(char *address, unsigned long size)
{
	return address && size;
}

VISIBLE int PalStreamWrite(char *stream, unsigned long offset, unsigned long *size,
			   const char *bytes)
{
	memcpy(stream + offset, bytes, *size);
	return 0;
}

static void bind_import(char *image)
{
	const Elf64_Phdr *segment = (const Elf64_Phdr *)(image + ((Elf64_Ehdr *)image)->e_phoff);
	const Elf64_Dyn *entry;

	while (segment->p_type != PT_DYNAMIC)
		segment++;
	for (entry = (const Elf64_Dyn *)(image + segment->p_vaddr); entry->d_tag != DT_JMPREL;)
		entry++;
	*(void **)(image + ((Elf64_Rela *)(image + entry->d_un.d_ptr))->r_offset) = PalStreamWrite;
}

static void run_leaf(long leaf, unsigned long flags, char *page)
{
	_Alignas(64) unsigned long secinfo[8] = { flags };

	asm volatile("enclu" : "+a"(leaf) : "b"(secinfo), "c"(page) : "memory", "cc");
}

long foreign_ecall(long code, void *argument)
{
	const struct pal pal = { PalGetPalPublicState, PalVirtualMemoryProtect, foreign_ocall };
	void (*os_main)(const struct pal *pal);
	struct loaded record;

	start = argument;
	for (int page = 0; start->adds_pages && page < HEAP_PAGES; page++) {
		run_leaf(EACCEPT, SECINFO_NEW, start->heap + page * ENCLAVE_PAGE);
		run_leaf(EMODPE, SECINFO_X, start->heap + page * ENCLAVE_PAGE);
	}
	record.bias = record.start = start->heap + IMAGE_BYTES;
	os_main = load_image(0, record.start,
			     (char *)foreign_ocall(OCALL_READ_FILE, (void *)FILE_OS), 0);
	bind_import(record.start);
	os = &record;
	os_main(&pal);
	os = 0;
	return code + foreign_ocall(OCALL_EXIT, 0);
}

void foreign_exception(unsigned long *gprsgx)
{
	(void)gprsgx;
}

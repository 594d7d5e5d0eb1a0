// SPDX-License-Identifier: GPL-2.0
/* Turns an ELF file and options into the pages of an enclave. */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch.h"

#define MAX_ENCLAVE_SIZE	(1UL << 40)
#define REGIONS_PER_THREAD	3
#define SECINFO_DATA		(SECINFO_REG | SECINFO_R | SECINFO_W)

struct image {
	const char *path;
	Elf *elf;
	const char *file;
	size_t file_size;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
	size_t nr_segments;
	size_t size;
};

static size_t pages(size_t count)
{
	return count * ENCLAVE_PAGE;
}

static size_t page_up(size_t offset)
{
	return (offset + ENCLAVE_PAGE - 1) & -ENCLAVE_PAGE;
}

static int refuse(const struct image *image, const char *why)
{
	warnx("%s: %s", image->path, why);
	errno = ENOEXEC;
	return -1;
}

static int read_image(struct image *image)
{
	image->header = elf64_getehdr(image->elf);
	image->segments = elf64_getphdr(image->elf);
	image->file = elf_rawfile(image->elf, &image->file_size);
	if (!image->header || !image->segments || elf_getphdrnum(image->elf, &image->nr_segments) ||
	    image->header->e_type != ET_DYN || image->header->e_machine != EM_X86_64)
		return refuse(image, "not a position-independent x86-64 ELF program");

	for (size_t i = 0; i < image->nr_segments; i++) {
		const Elf64_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_INTERP || segment->p_type == PT_TLS)
			return refuse(image, "an enclave has no dynamic linker and no TLS");
		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_offset > image->file_size ||
		    segment->p_filesz > image->file_size - segment->p_offset ||
		    segment->p_filesz > segment->p_memsz || segment->p_memsz > MAX_ENCLAVE_SIZE ||
		    segment->p_vaddr > MAX_ENCLAVE_SIZE)
			return refuse(image, "a segment is cut short or too large");
		if (segment->p_vaddr < image->size)
			return refuse(image, "two segments share a page");
		image->size = page_up(segment->p_vaddr + segment->p_memsz);
	}
	return 0;
}

static void *map_anonymous(size_t size, int protection)
{
	void *address = mmap(NULL, size, protection,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return address == MAP_FAILED ? NULL : address;
}

/* An enclave's size is a power of two, and its base a multiple of that. */
static int reserve(struct enclave *enclave, size_t needed)
{
	size_t size = pages(2), before;
	char *area;

	while (size < needed)
		size *= 2;

	area = map_anonymous(2 * size, PROT_NONE);
	if (!area)
		return -1;

	before = -(uintptr_t)area % size;
	enclave->base = area + before;
	enclave->size = size;
	if (before)
		munmap(area, before);
	munmap(enclave->base + size, size - before);

	enclave->contents = map_anonymous(size, PROT_READ | PROT_WRITE);
	return enclave->contents ? 0 : -1;
}

static void add_region(struct enclave *enclave, size_t start, size_t end, uint64_t flags,
		       bool measured)
{
	if (end > start)
		enclave->regions[enclave->nr_regions++] =
			(struct enclave_region){ start, end - start, flags, measured };
}

static void add_segments(struct enclave *enclave, const struct image *image)
{
	for (size_t i = 0; i < image->nr_segments; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		size_t start = pages(enclave->options.image_page) + segment->p_vaddr;
		uint64_t flags = SECINFO_REG | (segment->p_flags & PF_R ? SECINFO_R : 0) |
				 (segment->p_flags & PF_W ? SECINFO_W : 0) |
				 (segment->p_flags & PF_X ? SECINFO_X : 0);

		if (segment->p_type != PT_LOAD ||
		    (enclave->options.skip_header && !segment->p_offset))
			continue;

		memcpy(enclave->contents + start, image->file + segment->p_offset,
		       segment->p_filesz);
		add_region(enclave, start & -ENCLAVE_PAGE, page_up(start + segment->p_memsz),
			   flags, true);
	}
}

/* Signing follows, so the measurement may depend on the base. */
static int relocate(struct enclave *enclave, const struct image *image)
{
	char *contents = enclave->contents + pages(enclave->options.image_page);
	Elf_Scn *section = NULL;

	while ((section = elf_nextscn(image->elf, section))) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		const Elf_Data *data;

		if (!header || header->sh_type != SHT_RELA || !(header->sh_flags & SHF_ALLOC))
			continue;

		data = elf_getdata(section, NULL);
		if (!data)
			return refuse(image, elf_errmsg(-1));

		for (size_t i = 0; i < data->d_size / sizeof(Elf64_Rela); i++) {
			const Elf64_Rela *entry = (Elf64_Rela *)data->d_buf + i;
			char *value = enclave->image + entry->r_addend;

			if (ELF64_R_TYPE(entry->r_info) != R_X86_64_RELATIVE ||
			    entry->r_offset >= image->size ||
			    image->size - entry->r_offset < sizeof(value))
				return refuse(image, "has a relocation that a static PIE does not");
			memcpy(contents + entry->r_offset, &value, sizeof(value));
		}
	}
	return 0;
}

static void add_thread(struct enclave *enclave, size_t tcs, size_t entry)
{
	const struct enclave_options *options = &enclave->options;
	size_t frame_size = pages(options->ssa_frame_pages);
	size_t thread_page = tcs - ENCLAVE_PAGE;
	size_t ssa = tcs + ENCLAVE_PAGE;

	*(uint64_t *)(enclave->contents + thread_page + THREAD_SSA_FRAME_SIZE) = frame_size;
	*(struct tcs *)(enclave->contents + tcs) = (struct tcs){
		.flags = options->aex_notify ? TCS_AEX_NOTIFY : 0,
		.ssa_offset = ssa,
		.nssa = options->ssa_frames,
		.entry_offset = entry,
		.fs_offset = thread_page,
		.gs_offset = thread_page,
		.fs_limit = UINT32_MAX,
		.gs_limit = UINT32_MAX,
	};

	add_region(enclave, thread_page - pages(options->stack_pages), tcs, SECINFO_DATA, true);
	add_region(enclave, tcs, ssa, SECINFO_TCS, true);
	add_region(enclave, ssa, ssa + options->ssa_frames * frame_size, SECINFO_DATA, true);
}

static int place(struct enclave *enclave, const struct image *image)
{
	const struct enclave_options *options = &enclave->options;
	size_t image_start = pages(options->image_page);
	size_t heap = image_start + image->size;
	size_t heap_end = heap + pages(options->heap_pages);
	size_t below_tcs = pages(options->stack_pages + 2UL);
	size_t ssa_pages = (size_t)options->ssa_frames * options->ssa_frame_pages;

	enclave->first_tcs = heap_end + below_tcs;
	enclave->thread_size = below_tcs + pages(1 + ssa_pages);
	if (heap_end > MAX_ENCLAVE_SIZE || ssa_pages > MAX_ENCLAVE_SIZE ||
	    enclave->thread_size > (MAX_ENCLAVE_SIZE - heap_end) / options->threads)
		return refuse(image, "the enclave would be larger than 1 TiB");

	enclave->regions = calloc(image->nr_segments + 1 +
				  (size_t)options->threads * REGIONS_PER_THREAD,
				  sizeof(*enclave->regions));
	if (!enclave->regions ||
	    reserve(enclave, heap_end + options->threads * enclave->thread_size))
		return enclave_fail("no room for the enclave");

	enclave->image = enclave->base + image_start;
	enclave->heap = enclave->base + heap;
	add_segments(enclave, image);
	add_region(enclave, heap, heap_end, SECINFO_DATA, false);
	for (unsigned int i = 0; i < options->threads; i++)
		add_thread(enclave, enclave_tcs(enclave, i) - enclave->base,
			   image_start + image->header->e_entry);

	return relocate(enclave, image);
}

char *enclave_tcs(const struct enclave *enclave, unsigned int index)
{
	return enclave->base + enclave->first_tcs + index * enclave->thread_size;
}

int enclave_lay_out(struct enclave *enclave, const char *elf, const struct enclave_options *options)
{
	struct image image = { .path = elf };
	int fd, status;

	*enclave = (struct enclave){ .options = *options, .fd = -1 };
	enclave->options.threads = options->threads ?: 1;
	enclave->options.stack_pages = options->stack_pages ?: 16;
	enclave->options.ssa_frames = options->ssa_frames ?: 2;
	enclave->options.ssa_frame_pages = options->ssa_frame_pages ?: 1;
	enclave->options.xfrm = options->xfrm ?: XFRM_X87_SSE;

	fd = open(elf, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return enclave_fail("%s", elf);

	/* Not mapped, or a profiler would take the mapping for the loaded image. */
	elf_version(EV_CURRENT);
	image.elf = elf_begin(fd, ELF_C_READ, NULL);
	status = read_image(&image) ?: place(enclave, &image);
	elf_end(image.elf);
	close(fd);
	return status;
}

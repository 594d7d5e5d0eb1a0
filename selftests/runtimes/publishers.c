// SPDX-License-Identifier: GPL-2.0
#define _GNU_SOURCE
#include "publishers.h"

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NAME_BYTES 96

static int create(const char *pattern)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), pattern, getpid());
	fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

/* Past the C library, where no tool can hold it. */
static ssize_t write_unseen(int fd, const void *bytes, size_t size)
{
	return syscall(SYS_write, fd, bytes, size);
}

static void write_line(__typeof__(write) *output, const void *code, const char *name)
{
	static int map = -1;
	char line[NAME_BYTES + 64];
	int length = snprintf(line, sizeof(line), "%p %x %s\n", code, CODE_BYTES, name);

	if (map < 0)
		map = create("/tmp/perf-%d.map");
	if (output(map, line, length) != length)
		err(1, "perf map");
}

static void map_load(const void *code, const char *name)
{
	write_line(write, code, name);
}

static void unseen_map_load(const void *code, const char *name)
{
	write_line(write_unseen, code, name);
}

static void write_record(uint32_t kind, const void *body, size_t size)
{
	static FILE *dump;
	struct timespec now;
	struct {
		uint32_t kind, size;
		uint64_t time;
	} header = { kind, sizeof(header) + size };

	if (!dump) {
		const uint32_t start[10] = { 0x4a695444, 1, sizeof(start), EM_X86_64, 0, getpid() };

		dump = fdopen(create("jit-%d.dump"), "w");
		fwrite(start, sizeof(start), 1, dump);
		if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
			err(1, "mmap");
	}
	clock_gettime(CLOCK_MONOTONIC, &now);
	header.time = now.tv_sec * 1000000000UL + now.tv_nsec;
	fwrite(&header, sizeof(header), 1, dump);
	fwrite(body, size, 1, dump);
	if (fflush(dump))
		err(1, "jitdump");
}

static void dump_load(const void *code, const char *name)
{
	struct {
		uint64_t ids, vma, address, size, index;
		char rest[NAME_BYTES + CODE_BYTES];
	} body = { 0, (uintptr_t)code, (uintptr_t)code, CODE_BYTES };
	char *end = mempcpy(stpcpy(body.rest, name) + 1, code, CODE_BYTES);

	write_record(0, &body, end - (char *)&body);
}

static void dump_move(const void *from, const void *to)
{
	const uint64_t body[] = { 0, (uintptr_t)to, (uintptr_t)from, (uintptr_t)to, CODE_BYTES, 0 };

	write_record(1, body, sizeof(body));
}

struct object {
	Elf64_Ehdr header;
	Elf64_Shdr none, text, symbol_table, string_table;
	Elf64_Sym symbols[2];
	char strings[1 + NAME_BYTES];
};

struct entry {
	struct entry *next, *previous;
	struct object *object;
	uint64_t size;
};

enum { REGISTER = 1, UNREGISTER = 2 };

struct {
	uint32_t version, action;
	struct entry *relevant, *first;
} __jit_debug_descriptor = { 1 };

__attribute__((noipa)) void __jit_debug_register_code(void)
{
}

static void announce(int action, struct entry *entry)
{
	__jit_debug_descriptor.action = action;
	__jit_debug_descriptor.relevant = entry;
	__jit_debug_register_code();
}

static void register_object(struct object *object, size_t size)
{
	struct entry *entry = malloc(sizeof(*entry));

	*entry = (struct entry){ __jit_debug_descriptor.first, NULL, object, size };
	if (entry->next)
		entry->next->previous = entry;
	__jit_debug_descriptor.first = entry;
	announce(REGISTER, entry);
}

static void gdb_load(const void *code, const char *name)
{
	struct object *object = malloc(sizeof(*object));

	*object = (struct object){
		.header = { .e_ident = ELFMAG "\2\1\1", .e_type = ET_REL, .e_machine = EM_X86_64,
			    .e_version = EV_CURRENT, .e_shoff = offsetof(struct object, none),
			    .e_ehsize = sizeof(Elf64_Ehdr), .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = 4, .e_shstrndx = 3 },
		.text = { .sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
			  .sh_addr = (uintptr_t)code, .sh_size = CODE_BYTES },
		.symbol_table = { .sh_type = SHT_SYMTAB, .sh_size = sizeof(object->symbols),
				  .sh_offset = offsetof(struct object, symbols), .sh_link = 3,
				  .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym) },
		.string_table = { .sh_type = SHT_STRTAB, .sh_size = sizeof(object->strings),
				  .sh_offset = offsetof(struct object, strings) },
		.symbols[1] = { .st_name = 1, .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
				.st_shndx = 1, .st_size = CODE_BYTES },
	};
	strcpy(object->strings + 1, name);
	register_object(object, sizeof(*object));
}

static void gdb_unload(const void *code)
{
	struct entry **link = &__jit_debug_descriptor.first, *entry;

	while ((*link)->object->text.sh_addr != (uintptr_t)code)
		link = &(*link)->next;
	entry = *link;
	*link = entry->next;
	if (entry->next)
		entry->next->previous = entry->previous;
	announce(UNREGISTER, entry);
	free(entry->object);
	free(entry);
}

void tangle_list(void)
{
	struct entry *last = __jit_debug_descriptor.first;

	while (last->next)
		last = last->next;
	last->next = __jit_debug_descriptor.first;
}

void register_garbage(size_t size)
{
	register_object(calloc(1, sizeof(struct object)), size);
}

const struct publisher *find_publisher(const char *name)
{
	static const struct publisher all[] = {
		{ "perf-map", map_load },
		{ "unseen-map", unseen_map_load },
		{ "jitdump", dump_load, dump_move },
		{ "gdb-jit", gdb_load, NULL, gdb_unload },
		{},
	};

	for (const struct publisher *publisher = all; publisher->name; publisher++) {
		if (!strcmp(publisher->name, name))
			return publisher;
	}
	errx(1, "cannot publish by %s", name);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * usage: list-entries FILE
 *
 * Prints the first instruction of each function, as BYTES TEXT. The functions are
 * those of the unwind table, which unlike the symbols has the static ones too.
 */
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <capstone/capstone.h>

#define MAX_INSN	15
/* Version 1, and a table of signed words that are relative to this header */
#define USUAL_ENCODING	"\x01\x1b\x03\x3b"

struct eh_frame_hdr {
	char encoding[4];
	int32_t frames;
	uint32_t nr;
	struct {
		int32_t start, frame;
	} table[];
};

static Elf *elf;

/* The first of its type that holds @addr, or if that is zero, of all. */
static GElf_Phdr find_segment(unsigned int type, GElf_Addr addr)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == type && (!addr || addr - segment.p_vaddr < segment.p_filesz))
			return segment;
	errx(1, "no segment of type %#x has address %#lx", type, addr);
}

static const void *contents_at(GElf_Addr addr)
{
	GElf_Phdr segment = find_segment(PT_LOAD, addr);

	return elf_rawfile(elf, NULL) + segment.p_offset + (addr - segment.p_vaddr);
}

/* One that Capstone does not know is left for the kernel to judge. */
static void print_instruction(csh capstone, const uint8_t *code)
{
	cs_insn *insn;
	size_t known = cs_disasm(capstone, code, MAX_INSN, 0, 1, &insn);

	for (int i = 0; i < (known ? insn->size : MAX_INSN); i++)
		printf("%02x", code[i]);
	if (!known) {
		puts(" (unknown)");
		return;
	}
	printf(" %s %s\n", insn->mnemonic, insn->op_str);
	cs_free(insn, known);
}

int main(int argc, char **argv)
{
	const struct eh_frame_hdr *header;
	GElf_Addr base;
	csh capstone;

	if (argc != 2)
		errx(2, "usage: list-entries FILE");
	elf_version(EV_CURRENT);
	elf = elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL);
	if (!elf || cs_open(CS_ARCH_X86, CS_MODE_64, &capstone))
		errx(1, "cannot read %s", argv[1]);

	base = find_segment(PT_GNU_EH_FRAME, 0).p_vaddr;
	header = contents_at(base);
	if (memcmp(header->encoding, USUAL_ENCODING, sizeof(header->encoding)))
		errx(1, "the unwind table of %s has an unusual encoding", argv[1]);
	for (uint32_t i = 0; i < header->nr; i++)
		print_instruction(capstone, contents_at(base + header->table[i].start));
	return 0;
}

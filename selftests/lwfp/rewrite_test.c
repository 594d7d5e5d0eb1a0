// SPDX-License-Identifier: GPL-2.0
/* A runtime that rewrites, protects, moves and unmaps its code under a site. */

#include "helpers.h"
#include "harness.h"

#define EXPECT_INFO(set, ...) do {						\
	struct lwfp_info seen = set_info(set), expected = { __VA_ARGS__ };	\
										\
	EXPECT_EQ(expected.live, seen.live);					\
	EXPECT_EQ(expected.redecoded, seen.redecoded);				\
	EXPECT_EQ(expected.overwritten, seen.overwritten);			\
	EXPECT_EQ(expected.unmapped, seen.unmapped);				\
	EXPECT_EQ(expected.failed, seen.failed);				\
} while (0)

static __u8 *move(__u8 *from, long size, __u8 *to, int flags)
{
	must(mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
	return to;
}

TEST(operand_of_a_copied_instruction)
{
	__u8 *code = map_triple();
	int set = probe(code);
	long size = copy_area_size();

	for (int factor = 4; factor < 104; factor++) {
		code[3] = factor;
		ASSERT_EQ(factor, call(code, 1));
		ASSERT_EQ(factor, call(code, 1));
	}
	EXPECT_EQ(200, hits(set));
	EXPECT_INFO(set, .live = 1, .redecoded = 100);
	EXPECT_EQ(size, copy_area_size());
}

TEST(target_of_a_call)
{
	__u8 *code = CODE("call 2f; ret; 2: mov eax, 1; ret; mov eax, 2; ret");
	int set = probe(code);

	EXPECT_EQ(1, call(code, 0));
	code[1] += 6;
	EXPECT_EQ(2, call(code, 0));
	EXPECT_EQ(2, hits(set));
	EXPECT_INFO(set, .live = 1, .redecoded = 1);
}

TEST(last_byte_of_a_long_instruction_in_the_next_page)
{
	__u8 *code = put_code(map_pages(2, RWX) + PAGE - 9, ASM("movabs rax, 1 << 56; ret"));
	int set = probe(code);

	code[9] = 2;
	EXPECT_EQ(2L << 56, call(code, 0));
	EXPECT_INFO(set, .live = 1, .redecoded = 1);
}

TEST(bytes_after_the_instruction_are_not_its_own)
{
	__u8 *code = CODE("nop; mov eax, 1; ret");
	int set = probe(code);

	code[2] = 2;
	EXPECT_EQ(2, call(code, 0));
	EXPECT_INFO(set, .live = 1);
}

TEST(another_opcode_and_length_behind_the_same_prefix)
{
	struct snippet longer = ASM("imul rax, rdi, 0x100; ret");
	__u8 *code = map_code(emulated_triple());
	int set = probe(code);

	memcpy(code + 1, longer.bytes + 1, longer.size - 1);
	EXPECT_EQ(0x200, call(code, 2));
	EXPECT_EQ(1, hits(set));
	close(set);
	EXPECT_EQ(0, memcmp(code, longer.bytes, longer.size));
}

TEST(rewritten_and_then_restored)
{
	__u8 *code = map_triple();
	int set = probe(code);

	code[3] = 5;
	ASSERT_EQ(0, remove_site(set, 0, code));
	EXPECT_EQ(5, call(code, 1));
}

TEST(rewritten_into_what_cannot_be_displaced)
{
	__u8 *code = CODE("mov eax, ss; mov es, eax; mov eax, 1; ret") + 2;
	int set = probe(code);

	/* mov ss, eax */
	code[1] = 0xd0;
	EXPECT_EQ(1, call(code - 2, 0));
	EXPECT_INFO(set, .overwritten = 1);
}

TEST(an_overwritten_site_is_retired_by_list)
{
	__u8 *code = map_triple();
	int set = probe(code), other = probe(code);

	put_code(code, ASM("mov eax, 7; ret"));
	EXPECT_EQ(7, call(code, 0));
	EXPECT_EQ(0, count_sites(set, 0));
	EXPECT_INFO(set, .overwritten = 1);
	EXPECT_EQ(0, count_sites(other, 0));
	EXPECT_INFO(other, .overwritten = 1);
	ASSERT_EQ(0, add_site(set, 0, code));
	EXPECT_EQ(7, call(code, 0));
	EXPECT_EQ(1, hits(set));
	EXPECT_EQ(0, hits(other));
}

TEST(an_overwritten_site_is_never_written_to)
{
	__u8 *removed = map_triple(), *closed = map_triple();
	int set = with_site(probe(removed), 0, closed);
	pid_t pid;

	*removed = 0xc3;
	*closed = 0xc3;
	pid = fork();
	if (!pid)
		_exit(*closed != 0xc3);
	EXPECT_EQ(0, await_status(pid));
	remove_site(set, 0, removed);
	EXPECT_INFO(set, .live = 1, .overwritten = 1);
	close(set);
	EXPECT_EQ(0xc3, *removed);
	EXPECT_EQ(0xc3, *closed);
}

TEST(new_code_over_a_stale_site_can_be_probed)
{
	__u8 *code = map_triple(), *shifted = map_pages(1, RWX);
	int set = with_site(probe(code), 0, put_code(shifted + 1, copied_triple()));

	put_code(code, ASM("mov eax, 7; ret"));
	put_code(shifted, ASM("mov eax, 7; ret"));
	ASSERT_EQ(0, add_site(set, 0, code));
	ASSERT_EQ(0, add_site(set, 0, shifted));
	EXPECT_EQ(14, call(code, 0) + call(shifted, 0));
	EXPECT_EQ(2, hits(set));
	EXPECT_INFO(set, .live = 2, .overwritten = 2);
}

TEST_SIGNAL(code_refilled_with_int3, SIGTRAP)
{
	__u8 *code = map_triple();

	probe(code);
	memset(code, INT3, 16);
	code[16] = HLT;
	call(code, 0);
}

TEST(a_filling_of_int3_is_left_alone)
{
	__u8 *code = map_triple();
	int set = probe(code);

	memset(code, INT3, PAGE);
	close(set);
	EXPECT_EQ(INT3, *code);
}

/* The new code has an int3, or a byte of that value, just where the breakpoint was. */
TEST(new_code_that_looks_like_our_breakpoint_is_not_restored)
{
	struct snippet replacement = ASM("mov eax, 0x1234cc78; ret");
	__u8 *code = map_pages(1, RWX);
	int set = probe(put_code(code + 2, copied_triple()));

	put_code(code, replacement);
	close(set);
	EXPECT_EQ(0x1234cc78, call(code, 0));
}

TEST(an_overwritten_marker)
{
	__u8 *code = CODE("int3; ret");
	int set = open_set(0);

	ASSERT_EQ(0, add_marker(set, 0, code));
	*code = 0x90;
	EXPECT_EQ(0, count_sites(set, 0));
	EXPECT_INFO(set, .overwritten = 1);
	EXPECT_EQ(0x90, *code);
}

TEST(mprotect_keeps_a_site)
{
	static const int protections[] = { PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE };
	__u8 *code = put_code(map_pages(3, RWX) + PAGE, copied_triple());
	int set = probe(code);

	for (size_t i = 0; i < ARRAY_SIZE(protections); i++) {
		ASSERT_EQ(0, mprotect(code, PAGE, protections[i]));
		EXPECT_EQ(1, count_sites(set, 0));
		ASSERT_EQ(0, mprotect(code, PAGE, PROT_READ | PROT_EXEC));
		call_triple(code, 1);
	}
	EXPECT_EQ(ARRAY_SIZE(protections), hits(set));
}

TEST(restored_while_inaccessible)
{
	__u8 *code = map_triple();
	int set = probe(code);

	ASSERT_EQ(0, mprotect(code, PAGE, PROT_NONE));
	close(set);
	ASSERT_EQ(0, mprotect(code, PAGE, PROT_READ | PROT_EXEC));
	EXPECT_NE(INT3, *code);
}

TEST(execute_only)
{
	__u8 *code = map_triple(), original;
	int set;

	ASSERT_EQ(0, mprotect(code, PAGE, PROT_EXEC));
	set = probe(code);
	call_triple(code, 10);
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(1, read_original(set, 0, code, &original, 1));
	EXPECT_EQ(copied_triple().bytes[0], original);
	close(set);
	call_triple(code, 2);
}

TEST(protection_key_on_the_code)
{
	int key = pkey_alloc(0, PKEY_DISABLE_ACCESS), set;
	__u8 *code = map_triple();

	if (key < 0)
		SKIP(return, "no protection keys: %s", strerror(errno));
	ASSERT_EQ(0, pkey_mprotect(code, PAGE, RWX, key));
	set = probe(code);
	call_triple(code, 10);
	EXPECT_EQ(PKEY_DISABLE_ACCESS, pkey_get(key));
	ASSERT_EQ(0, pkey_set(key, 0));
	code[3] = 5;
	ASSERT_EQ(0, pkey_set(key, PKEY_DISABLE_ACCESS));
	EXPECT_EQ(5, call(code, 1));
	EXPECT_EQ(11, hits(set));
	close(set);
	EXPECT_EQ(5, call(code, 1));
}

TEST_SIGNAL(protection_key_on_the_stack, SIGSEGV)
{
	__u8 *site = map_code(SNIPPET("xchg rsp, rdi", "push rdi", "mov rsp, rdi; ret"));
	__u8 *stack = memset(map_pages(1, RWX), 0, PAGE);
	int key = pkey_alloc(0, PKEY_DISABLE_WRITE);

	if (key < 0)
		SKIP(return, "no protection keys: %s", strerror(errno));
	ASSERT_EQ(0, pkey_mprotect(stack, PAGE, PROT_READ | PROT_WRITE, key));
	probe(site);
	call(site - 3, (long)stack + PAGE);
}

TEST(a_file_and_its_other_mappings_are_untouched)
{
	int file = code_file(copied_triple()), set;
	__u8 *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	__u8 *other = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);

	set = probe(code);
	call_triple(code, 1);
	call_triple(other, 10);
	EXPECT_EQ(1, hits(set));
	EXPECT_NE(INT3, *other);
}

TEST(a_dropped_page_takes_its_site)
{
	__u8 *code = mmap(NULL, PAGE, RWX, MAP_PRIVATE, code_file(copied_triple()), 0);
	int set = probe(code);

	ASSERT_EQ(0, madvise(code, PAGE, MADV_DONTNEED));
	call_triple(code, 2);
	EXPECT_EQ(0, count_sites(set, 0));
	EXPECT_INFO(set, .overwritten = 1);
}

TEST(munmap_ends_a_site)
{
	__u8 *pages = map_pages(3, RWX), *middle = pages + PAGE;
	int set = open_set(0);

	with_site(set, 0, put_code(middle - 1, ASM("ret")));
	with_site(set, 0, put_code(middle, copied_triple()));
	with_site(set, 0, put_code(middle + PAGE - 1, ASM("ret")));
	with_site(set, 0, put_code(middle + PAGE, ASM("ret")));
	ASSERT_EQ(0, munmap(middle, PAGE));
	EXPECT_INFO(set, .live = 2, .unmapped = 2);
	EXPECT_EQ(-ENOENT, remove_site(set, 0, middle));
	call(middle - 1, 0);
	call(middle + PAGE, 0);
	EXPECT_EQ(2, hits(set));
}

TEST(mapping_over_a_site_ends_it)
{
	__u8 *code = map_triple();
	int set = probe(code);

	ASSERT_EQ(code, mmap(code, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	EXPECT_INFO(set, .unmapped = 1);
	put_code(code, copied_triple());
	*code = INT3;
	close(set);
	EXPECT_EQ(INT3, *code);
}

TEST(half_of_an_instruction_unmapped)
{
	__u8 *code = put_code(map_pages(2, RWX) + PAGE - 2, copied_triple());
	int set = probe(code);

	ASSERT_EQ(0, munmap(code + 2, PAGE));
	close(set);
	EXPECT_EQ(copied_triple().bytes[0], *code);
}

TEST(mremap_moves_a_site)
{
	const struct snippet snippets[] = {
		emulated_triple(), copied_triple(),
		ASM("imul rdi, [rip + 2f]; mov rax, rdi; ret; 2: .quad 3"),
		ASM("call 2f; ret; 2: imul rax, rdi, 3; ret"),
	};
	/* Out of the reach of a 32-bit displacement from where the code was */
	__u8 *far = map_pages((8L << 30) / PAGE, PROT_NONE);

	ASSERT_EQ(0, munmap(far, 1 << 20));
	for (size_t i = 0; i < ARRAY_SIZE(snippets); i++) {
		__u8 *code = map_code(snippets[i]);
		struct lwfp_site *site = site_array(code, 0, 1), listed;
		int set = open_set(0);

		ASSERT_EQ(1, on_sites(set, LWFP_IOC_ADD, 0, site, 1));
		call_triple(code, 2);
		code = move(code, PAGE, far + (1 << 20) + i * PAGE, 0);
		call_triple(code, 10);
		EXPECT_EQ(12, hits(set));
		ASSERT_EQ(1, on_sites(set, LWFP_IOC_LIST, 0, &listed, 1));
		EXPECT_EQ((long)code, listed.addr);
		EXPECT_EQ(site->cookie, listed.cookie);
		EXPECT_INFO(set, .live = 1);
		close(set);
		EXPECT_EQ(0, memcmp(code, snippets[i].bytes, snippets[i].size));
	}
}

TEST(mremap_onto_another_site)
{
	__u8 *from = map_triple(), *to = CODE("bswap eax; ret");
	int moved = probe(from), replaced = probe(to);

	call_triple(move(from, PAGE, to, MREMAP_DONTUNMAP), 10);
	EXPECT_EQ(10, hits(moved));
	EXPECT_EQ(0, hits(replaced));
	EXPECT_INFO(moved, .live = 1);
	EXPECT_INFO(replaced, .unmapped = 1);
}

TEST(mremap_shrinks_and_grows)
{
	__u8 *code = put_code(map_pages(2, RWX), copied_triple());
	int set = with_site(probe(code), 0, put_code(code + PAGE, copied_triple()));

	ASSERT_EQ(code, mremap(code, 2 * PAGE, PAGE, 0));
	code = mremap(code, PAGE, 1000 * PAGE, MREMAP_MAYMOVE);
	call_triple(code, 10);
	EXPECT_EQ(10, hits(set));
	EXPECT_INFO(set, .live = 1, .unmapped = 1);
}

static void *first_copy_area(void)
{
	char *maps = read_text("/proc/self/maps"), *name = strstr(maps, "[lwfp]");

	must(name);
	return (void *)strtoul(memrchr(maps, '\n', name - maps) ?: maps, NULL, 16);
}

TEST(the_copies_are_not_the_programs_to_change)
{
	__u8 *code = map_triple(), *area;
	int set = probe(code);

	call_triple(code, 1);
	area = first_copy_area();
	EXPECT_EQ(-EACCES, or_errno(mprotect(area, copy_area_size(), RWX)));
	/* Each of these may be refused; the program must run on either way. */
	madvise(area, copy_area_size(), MADV_DONTNEED);
	call_triple(code, 2);
	mremap(area, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, map_pages(1, PROT_NONE));
	call_triple(code, 2);
	munmap(area, copy_area_size());
	call_triple(code, 2);
	EXPECT_EQ(7, hits(set));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Probed pages that the kernel collapses, merges, swaps and migrates. */
#include "paging.h"
#include "harness.h"

#define SECOND	64

/* @page and the next, its twin, both have two functions. Only @page gets sites. */
FIXTURE(paging) {
	struct paging saved;
	__u8 *page, *twin;
};

FIXTURE_VARIANT(paging) {
	enum upheaval upheaval;
};

FIXTURE_VARIANT_ADD(paging, collapsed) { COLLAPSE };
FIXTURE_VARIANT_ADD(paging, merged) { MERGE };
FIXTURE_VARIANT_ADD(paging, swapped) { SWAP };
FIXTURE_VARIANT_ADD(paging, migrated) { MIGRATE };

FIXTURE_SETUP(paging)
{
	const char *lacking = allow_upheaval(&self->saved, variant->upheaval);

	if (lacking)
		SKIP(return, "the kernel has no %s", lacking);
	self->page = map_huge_area(-1, RWX);
	self->twin = self->page + PAGE;
	for (__u8 *page = self->page; page <= self->twin; page += PAGE) {
		put_code(page, emulated_triple());
		put_code(page + SECOND, copied_triple());
	}
	/* So that a breakpoint takes a forced write. */
	ASSERT_EQ(0, mprotect(self->page, HUGE_PAGE, PROT_READ | PROT_EXEC));
}

FIXTURE_TEARDOWN_PARENT(paging)
{
	restore_paging(&self->saved);
}

static int probe_both(int set, const __u8 *page)
{
	return with_site(with_site(set, 0, page), 0, page + SECOND);
}

static void call_both(const __u8 *page, long times)
{
	call_triple(page, times);
	call_triple(page + SECOND, times);
}

TEST_F(paging, before_sites_are_added)
{
	int set;

	cause_upheaval(variant->upheaval, self->page);
	set = probe_both(open_set(0), self->page);
	call_both(self->page, 5);
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(NULL, memchr(self->twin, INT3, PAGE));
}

TEST_F(paging, while_sites_are_there)
{
	int set = probe_both(open_set(0), self->page);
	int twins = probe_both(open_set(0), self->twin);

	cause_upheaval(variant->upheaval, self->page);
	EXPECT_EQ(2, count_sites(set, 0));
	cause_upheaval(variant->upheaval, self->page);
	call_both(self->page, 5);
	call_both(self->twin, 1);
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(2, hits(twins));
}

TEST_F(paging, before_sites_are_removed)
{
	int set = probe_both(open_set(0), self->page);
	int twins = probe_both(open_set(0), self->twin);

	cause_upheaval(variant->upheaval, self->page);
	close(set);
	/* The page must have been marked dirty, or this could bring the breakpoints back. */
	if (variant->upheaval != MERGE)
		cause_upheaval(variant->upheaval, self->page);
	EXPECT_EQ(NULL, memchr(self->page, INT3, PAGE));
	call_both(self->page, 1);
	call_both(self->twin, 5);
	EXPECT_EQ(10, hits(twins));
}

TEST_F(paging, before_a_fork)
{
	int set = probe_both(open_set(0), self->page);
	int twins = probe_both(open_set(0, .inherit = 1), self->twin);
	struct child child;

	cause_upheaval(variant->upheaval, self->page);
	if (start_child(&child)) {
		call_both(self->page, 1);
		call_both(self->twin, 3);
		_exit(!!memchr(self->page, INT3, PAGE));
	}
	EXPECT_EQ(0, finish(&child));
	call_both(self->page, 5);
	EXPECT_EQ(10, hits(set));
	EXPECT_EQ(6, hits(twins));
}

TEST_F(paging, before_a_program_reads_it)
{
	const struct lwfp_filter_insn is_code[] = {
		REG(DI), OP(LOAD, 1), CONST(*self->page), OP(EQ), OP(REQUIRE),
	};
	struct lwfp_site site = { (long)map_triple() };
	int set = open_set(0);

	site.program = add_program(set, is_code, ARRAY_SIZE(is_code));
	ASSERT_EQ(0, add_described(set, 0, site));
	cause_upheaval(variant->upheaval, self->page);
	call((void *)site.addr, (long)self->page);
	EXPECT_EQ(1, hits(set));
}

TEST(text_in_a_files_huge_page)
{
	const char *lacking = allow_upheaval(&(struct paging){}, COLLAPSE);
	struct snippet triple = copied_triple();
	int file = memfd_create("text", 0), set;
	__u8 *code, *other;

	if (lacking)
		SKIP(return, "the kernel has no %s", lacking);
	ASSERT_EQ(triple.size, write(file, triple.bytes, triple.size));
	ASSERT_EQ(0, ftruncate(file, HUGE_PAGE));
	code = map_huge_area(file, PROT_READ | PROT_EXEC);
	other = map_huge_area(file, PROT_READ | PROT_EXEC);
	cause_upheaval(COLLAPSE, code);

	set = probe(code);
	EXPECT_EQ(triple.bytes[0], *other);
	EXPECT_TRUE(is_huge(other));
	/* Mapping the file's huge page again would drop the breakpoint. */
	EXPECT_FALSE(try_upheaval(COLLAPSE, code));
	call_triple(code, 10);
	EXPECT_EQ(10, hits(set));
	close(set);
	EXPECT_EQ(triple.bytes[0], *code);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/*
 * Memory that a userfaultfd watches. Nobody reads the descriptor here, so a request or a
 * hit that waited for it would never return.
 */
#include <linux/userfaultfd.h>

#include "helpers.h"
#include "harness.h"

FIXTURE(userfault) {
	int fd;
	__u8 *code;	/* and a page after it that was never touched */
};

FIXTURE_SETUP(userfault)
{
	struct uffdio_register range = {
		.range.len = 2 * PAGE,
		.mode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP,
	};

	if (access("/proc/sys/vm/unprivileged_userfaultfd", F_OK))
		SKIP(return, "the kernel has no userfaultfd");
	self->fd = syscall(SYS_userfaultfd, O_CLOEXEC);
	self->code = put_code(map_pages(2, RWX), copied_triple());
	range.range.start = (long)self->code;
	ASSERT_EQ(0, request(self->fd, UFFDIO_API, &(struct uffdio_api){ UFFD_API }));
	ASSERT_EQ(0, request(self->fd, UFFDIO_REGISTER, &range));
}

FIXTURE_TEARDOWN(userfault)
{
}

static int write_protect(int fd, const __u8 *page, bool on)
{
	return request(fd, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){
		{ (long)page, PAGE }, on ? UFFDIO_WRITEPROTECT_MODE_WP : 0 });
}

static int supply(int fd, const __u8 *page, const __u8 *from)
{
	return request(fd, UFFDIO_COPY, &(struct uffdio_copy){ (long)page, (long)from, PAGE });
}

TEST_F(userfault, a_missing_page_takes_no_site_until_it_is_supplied)
{
	__u8 *missing = self->code + PAGE;
	int set = open_set(0);

	EXPECT_EQ(-EFAULT, add_site(set, 0, missing));
	ASSERT_EQ(0, supply(self->fd, missing, self->code));
	ASSERT_EQ(0, add_site(set, 0, missing));
	call_triple(missing, 10);
	EXPECT_EQ(10, hits(set));
}

TEST_F(userfault, a_program_cannot_read_a_missing_page)
{
	const struct lwfp_filter_insn load[] = { REG(DI), OP(LOAD, 1), OP(REQUIRE) };
	struct lwfp_site site = { (long)self->code };
	int set = open_set(0);

	site.program = add_program(set, load, ARRAY_SIZE(load));
	ASSERT_EQ(0, add_described(set, 0, site));
	call(self->code, (long)self->code + PAGE);
	EXPECT_EQ(0, hits(set));
	EXPECT_EQ(1, set_info(set).unreadable);
}

TEST_F(userfault, a_protected_page_takes_no_site)
{
	ASSERT_EQ(0, write_protect(self->fd, self->code, true));
	EXPECT_EQ(-EFAULT, add_site(open_set(0), 0, self->code));
	EXPECT_NE(INT3, *self->code);
}

TEST_F(userfault, a_protected_page_keeps_its_breakpoint_harmless)
{
	int set = probe(self->code);

	ASSERT_EQ(0, write_protect(self->fd, self->code, true));
	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(set));
	close(set);
	call_triple(self->code, 10);
	EXPECT_EQ(INT3, *self->code);

	ASSERT_EQ(0, write_protect(self->fd, self->code, false));
	call_triple(self->code, 1);
	EXPECT_NE(INT3, *self->code);
}

/* As a program does that pages its memory out by itself. */
static __u8 *take_away(__u8 *page)
{
	__u8 *saved = memcpy(map_pages(1, PROT_READ | PROT_WRITE), page, PAGE);

	must(!madvise(page, PAGE, MADV_DONTNEED));
	return saved;
}

TEST_F(userfault, a_page_that_comes_back_has_its_site)
{
	int set = probe(self->code);

	ASSERT_EQ(0, supply(self->fd, self->code, take_away(self->code)));
	call_triple(self->code, 10);
	EXPECT_EQ(10, hits(set));
}

TEST_F(userfault, a_page_that_comes_back_after_its_site_has_gone)
{
	int set = probe(self->code);
	__u8 *saved = take_away(self->code);

	close(set);
	ASSERT_EQ(0, supply(self->fd, self->code, saved));
	call_triple(self->code, 10);
	EXPECT_NE(INT3, *self->code);
}

TEST_HARNESS_MAIN

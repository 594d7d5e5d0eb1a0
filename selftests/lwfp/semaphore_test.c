// SPDX-License-Identifier: GPL-2.0
/* USDT semaphores go up and down with the sites that name them. */
#include "helpers.h"
#include "harness.h"

static _Atomic __u16 *new_semaphore(void)
{
	return map_pages(1, PROT_READ | PROT_WRITE);
}

static int raise_in(int set, pid_t pid, const void *code, const void *semaphore)
{
	return add_described(set, pid, (struct lwfp_site){ (long)code,
							    .semaphore = (long)semaphore });
}

TEST(bad_semaphores)
{
	__u8 *code = map_triple(), original = *code;
	int set = open_set(0);

	EXPECT_EQ(-EINVAL, raise_in(set, 0, code, (char *)new_semaphore() + 1));
	EXPECT_EQ(-ENXIO, raise_in(set, 0, code, map_pages(1, PROT_READ)));
	EXPECT_EQ(-ENXIO, raise_in(set, 0, code, map_shared(2)));
	EXPECT_EQ(-ENXIO, raise_in(set, 0, code, (void *)-PAGE));
	EXPECT_EQ(original, *code);
}

TEST(one_for_each_site)
{
	__u8 *first = map_triple(), *second = map_triple();
	_Atomic __u16 *semaphore = new_semaphore();
	int one = open_set(0), two = open_set(0);

	*semaphore = 10;
	ASSERT_EQ(0, raise_in(one, 0, first, semaphore));
	ASSERT_EQ(0, raise_in(two, 0, first, semaphore));
	ASSERT_EQ(0, raise_in(two, 0, second, semaphore));
	EXPECT_EQ(13, *semaphore);

	ASSERT_EQ(0, remove_site(one, 0, first));
	EXPECT_EQ(12, *semaphore);
	ASSERT_EQ(0, munmap(second, PAGE));
	EXPECT_EQ(11, *semaphore);
	close(two);
	EXPECT_EQ(10, *semaphore);
}

TEST(a_killed_tracer_lowers_it)
{
	_Atomic __u16 *semaphore = new_semaphore();
	__u8 *code = map_triple();
	pid_t target = getpid();
	struct child tracer;

	if (start_child(&tracer)) {
		must(!raise_in(open_set(target), target, code, semaphore));
		pause_child();
	}
	run_to_pause(&tracer);
	EXPECT_EQ(1, *semaphore);
	kill(tracer.pid, SIGKILL);
	await_status(tracer.pid);
	EXPECT_EQ(0, *semaphore);
}

TEST(a_child_has_it_only_for_the_sites_that_follow)
{
	_Atomic __u16 *semaphore = new_semaphore();
	__u8 *code = map_triple();
	struct child child;

	ASSERT_EQ(0, raise_in(open_set(0), 0, code, semaphore));
	ASSERT_EQ(0, raise_in(open_set(0), 0, map_triple(), semaphore));
	ASSERT_EQ(0, raise_in(open_set(0, .inherit = 1), 0, code, semaphore));
	if (start_child(&child))
		_exit(*semaphore);
	EXPECT_EQ(W_EXITCODE(1, 0), finish(&child));
	EXPECT_EQ(3, *semaphore);
}

TEST(memory_that_took_its_place_is_left_alone)
{
	_Atomic __u16 *semaphore = new_semaphore();
	int set = open_set(0);

	ASSERT_EQ(0, raise_in(set, 0, map_triple(), semaphore));
	ASSERT_NE(MAP_FAILED, mmap((void *)semaphore, PAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	*semaphore = 7;
	close(set);
	EXPECT_EQ(7, *semaphore);
}

TEST(it_moves_with_its_page)
{
	_Atomic __u16 *from = new_semaphore(), *to = new_semaphore();
	int set = open_set(0);

	ASSERT_EQ(0, raise_in(set, 0, map_triple(), from));
	ASSERT_NE(MAP_FAILED, mremap((void *)from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to));
	EXPECT_EQ(1, *to);
	close(set);
	EXPECT_EQ(0, *to);
}

/* As ld.so does: the whole file first, and then its data over that. */
TEST(it_waits_for_its_files_data)
{
	int file = code_file(emulated_triple()), set = open_set(0);
	_Atomic __u16 *semaphore;
	__u8 *code;

	ASSERT_EQ(0, ftruncate(file, 2 * PAGE));
	code = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	ASSERT_NE(MAP_FAILED, code);
	semaphore = (void *)(code + PAGE);
	ASSERT_EQ(0, raise_in(set, 0, code, semaphore));
	EXPECT_EQ(0, *semaphore);

	ASSERT_NE(MAP_FAILED, mmap(code + PAGE, PAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_FIXED, file, PAGE));
	EXPECT_EQ(1, *semaphore);
	close(set);
	EXPECT_EQ(0, *semaphore);
}

TEST(a_read_only_page_is_never_written)
{
	_Atomic __u16 *semaphore = new_semaphore();
	int set = open_set(0);

	ASSERT_EQ(0, raise_in(set, 0, map_triple(), semaphore));
	ASSERT_EQ(0, mprotect((void *)semaphore, PAGE, PROT_READ));
	EXPECT_EQ(-ENXIO, raise_in(set, 0, map_triple(), semaphore));
	close(set);
	EXPECT_EQ(1, *semaphore);
	ASSERT_EQ(0, mprotect((void *)semaphore, PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(0, *semaphore);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Watches: their notices, and the holds that let a tool arm new code in time. */
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "helpers.h"
#include "harness.h"

#define WANT(name)	(1U << LWFP_NOTICE_##name)
/* Far less than a hold, and far more than the slowest guest needs. */
#define PROMPTLY_MS	(LWFP_MAX_HOLD_MS / 10)
#define EVERYTHING	(WANT(EXEC) | WANT(MAP) | WANT(FORK) | WANT(EXIT))

static int watch(pid_t pid, __u32 notices, __u32 flags)
{
	int set = open_set(0), fd = open_watch(set, pid, notices, flags, LWFP_MAX_HOLD_MS);

	must(fd >= 0);
	close(set);
	return fd;
}

static bool readable(int fd, int timeout_ms)
{
	struct pollfd poller = { fd, POLLIN };

	must(poll(&poller, 1, timeout_ms) >= 0);
	return poller.revents & POLLIN;
}

static struct lwfp_notice take(int fd, __u32 type)
{
	struct lwfp_notice notice;

	must(readable(fd, -1));
	must(read(fd, &notice, sizeof(notice)) == sizeof(notice));
	must(notice.size == sizeof(notice) && !notice.reserved);
	must(notice.type == type);
	return notice;
}

static int release(int fd, struct lwfp_notice notice)
{
	return request(fd, LWFP_IOC_RELEASE, (void *)notice.id);
}

static bool covers(struct lwfp_notice notice, const __u8 *start, long size)
{
	return notice.addr <= (long)start && (long)start + size <= notice.addr + notice.len;
}

/* A child that maps executable memory each time it is resumed. */
static struct child mapper(void)
{
	struct child child;

	if (start_child(&child)) {
		for (;;) {
			map_pages(1, RWX);
			pause_child();
		}
	}
	return child;
}

TEST(bad_arguments)
{
	int set = open_set(0), fd = watch(0, 0, 0);

	EXPECT_EQ(-EINVAL, open_watch(set, 0, WANT(MAP), 0, 0));
	EXPECT_EQ(-EINVAL, open_watch(set, 0, WANT(MAP), 0, LWFP_MAX_HOLD_MS + 1));
	EXPECT_EQ(-EINVAL, open_watch(set, 0, 1U << 31, 0, 1));
	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	EXPECT_EQ(-ENOENT, request(fd, LWFP_IOC_RELEASE, (void *)1));
	EXPECT_EQ(-ENOTTY, count_sites(fd, 0));
}

TEST(reading)
{
	struct child child = mapper();
	int fd = watch(child.pid, WANT(MAP), 0);
	struct lwfp_notice notices[2];

	ASSERT_EQ(0, fcntl(fd, F_SETFL, O_NONBLOCK));
	EXPECT_FALSE(readable(fd, 0));
	EXPECT_EQ(-EAGAIN, or_errno(read(fd, notices, sizeof(notices))));
	ASSERT_EQ(0, fcntl(fd, F_SETFL, 0));
	resume(&child);
	ASSERT_TRUE(readable(fd, -1));
	EXPECT_EQ(-EINVAL, or_errno(read(fd, notices, sizeof(*notices) - 1)));
	ASSERT_EQ(sizeof(*notices), read(fd, notices, sizeof(notices)));
	EXPECT_FALSE(readable(fd, 0));
	await_sleep(child.pid);
	EXPECT_FALSE(readable(child.socket, 0));
	EXPECT_EQ(0, release(fd, notices[0]));
	await_pause(&child);
	EXPECT_EQ(-ENOENT, release(fd, notices[0]));
}

TEST(new_code_is_counted_from_its_first_call)
{
	__u8 *place = map_pages(5, PROT_NONE);
	__u8 *mapped = place, *protected = place + 2 * PAGE, *moved = place + 4 * PAGE;
	const __u8 *expected[] = { mapped, protected, moved };
	int file = code_file(copied_triple()), set, fd;
	struct child child;

	if (start_child(&child)) {
		call_triple(mmap(mapped, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0), 1);
		must(!mprotect(protected, PAGE, PROT_READ | PROT_WRITE));
		put_code(protected, copied_triple());
		must(!mprotect(protected, PAGE, PROT_READ | PROT_EXEC));
		call_triple(protected, 10);
		call_triple(mremap(protected, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved),
			    100);
		_exit(0);
	}
	set = open_set(child.pid);
	fd = watch(child.pid, WANT(MAP), 0);
	resume(&child);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		struct lwfp_notice notice = take(fd, LWFP_NOTICE_MAP);

		EXPECT_EQ(child.pid, notice.pid);
		EXPECT_EQ(child.pid, notice.tid);
		ASSERT_TRUE(covers(notice, expected[i], PAGE));
		await_sleep(child.pid);
		EXPECT_EQ(expected[i] == moved ? -EEXIST : 0,
			  add_site(set, child.pid, expected[i]));
		ASSERT_EQ(0, release(fd, notice));
	}
	EXPECT_EQ(0, await_status(child.pid));
	EXPECT_EQ(111, hits(set));
}

static void *do_nothing(void *unused)
{
	return NULL;
}

TEST(data_and_unwanted_kinds_hold_nothing)
{
	struct child child;
	int maps, others;

	if (start_child(&child)) {
		must(!mprotect(map_pages(2, PROT_NONE), PAGE, PROT_READ | PROT_WRITE));
		join_thread(start_thread(do_nothing, NULL));
		pause_child();
		map_pages(1, RWX);
		pause_child();
	}
	maps = watch(child.pid, WANT(MAP), 0);
	others = watch(child.pid, EVERYTHING & ~WANT(MAP), LWFP_WATCH_INHERIT);
	run_to_pause(&child);
	/* The mapping for the copies is not the program's code. */
	probe_in(fixed_triple, child.pid);
	EXPECT_FALSE(readable(maps, 0));
	close(maps);
	run_to_pause(&child);
	EXPECT_FALSE(readable(others, 0));
}

static void *map_from_thread(void *unused)
{
	return map_pages(1, RWX);
}

TEST(threads_are_held_one_by_one)
{
	int fd = watch(0, WANT(MAP), 0);
	pthread_t first = start_thread(map_from_thread, NULL), second;
	struct lwfp_notice early = take(fd, LWFP_NOTICE_MAP), late;

	second = start_thread(map_from_thread, NULL);
	late = take(fd, LWFP_NOTICE_MAP);
	EXPECT_EQ(getpid(), late.pid);
	EXPECT_NE(early.tid, late.tid);
	ASSERT_EQ(0, release(fd, late));
	EXPECT_TRUE(covers(late, join_thread(second), PAGE));
	EXPECT_EQ(EBUSY, pthread_tryjoin_np(first, NULL));
	ASSERT_EQ(0, release(fd, early));
	EXPECT_TRUE(covers(early, join_thread(first), PAGE));
}

TEST(exec_and_exit)
{
	struct lwfp_notice notice;
	struct child child;
	int set, fd;
	__u8 byte;

	if (start_child(&child))
		run_again(THIS_PROGRAM);
	set = open_set(child.pid);
	fd = watch(child.pid, WANT(EXEC) | WANT(EXIT), 0);
	resume(&child);
	notice = take(fd, LWFP_NOTICE_EXEC);
	EXPECT_EQ(child.pid, notice.pid);
	ASSERT_EQ(0, add_site(set, child.pid, fixed_triple));
	ASSERT_EQ(0, release(fd, notice));
	notice = take(fd, LWFP_NOTICE_EXIT);
	EXPECT_EQ(child.pid, notice.pid);
	EXPECT_EQ(1, count_sites(set, child.pid));
	EXPECT_EQ(1, read_original(set, child.pid, fixed_triple, &byte, 1));
	EXPECT_EQ(*fixed_triple, byte);
	ASSERT_EQ(0, release(fd, notice));
	EXPECT_EQ(0, await_status(child.pid));
	EXPECT_EQ(AGAIN_CALLS, hits(set));
}

TEST(fork_holds_the_child)
{
	struct lwfp_notice notice;
	struct child child;
	int set, fd;

	if (start_child(&child)) {
		pid_t pid = fork();

		if (pid)
			_exit(await_status(pid));
		call_triple(fixed_triple, 10);
		_exit(!map_pages(1, RWX));
	}
	set = open_set(child.pid, .inherit = 1);
	fd = watch(child.pid, WANT(FORK) | WANT(MAP), LWFP_WATCH_INHERIT);
	resume(&child);
	notice = take(fd, LWFP_NOTICE_FORK);
	EXPECT_EQ(child.pid, notice.parent);
	EXPECT_NE(child.pid, notice.pid);
	ASSERT_EQ(0, add_site(set, notice.pid, fixed_triple));
	ASSERT_EQ(0, release(fd, notice));
	EXPECT_EQ(notice.pid, take(fd, LWFP_NOTICE_MAP).pid);
	close(fd);
	EXPECT_EQ(0, await_status(child.pid));
	EXPECT_EQ(10, hits(set));
}

static int exec_again(void *unused)
{
	run_again(THIS_PROGRAM);
}

TEST(vfork_descendants_need_inherit)
{
	__u8 *stack = map_pages(8, PROT_READ | PROT_WRITE) + 8 * PAGE;
	struct lwfp_notice notice;
	struct child child;
	int alone, family;

	if (start_child(&child))
		_exit(await_status(clone(exec_again, stack, CLONE_VM | CLONE_VFORK, NULL)));
	alone = watch(child.pid, WANT(EXEC), 0);
	family = watch(child.pid, WANT(EXEC) | WANT(FORK), LWFP_WATCH_INHERIT);
	resume(&child);
	notice = take(family, LWFP_NOTICE_EXEC);
	EXPECT_NE(child.pid, notice.pid);
	ASSERT_EQ(0, release(family, notice));
	EXPECT_EQ(0, await_status(child.pid));
	EXPECT_FALSE(readable(alone, 0));
}

TEST(two_watches_hold_at_once)
{
	struct child child = mapper();
	int first = watch(child.pid, WANT(MAP), 0), second = watch(child.pid, WANT(MAP), 0);
	struct lwfp_notice early, late;

	/* Neither has to answer before the other is told, so their timeouts cannot add up. */
	resume(&child);
	early = take(first, LWFP_NOTICE_MAP);
	late = take(second, LWFP_NOTICE_MAP);
	ASSERT_EQ(0, release(first, early));
	await_sleep(child.pid);
	EXPECT_FALSE(readable(child.socket, 0));
	ASSERT_EQ(0, release(second, late));
	await_pause(&child);
}

TEST(a_timeout_suspends_holds_until_it_is_read)
{
	struct child child = mapper();
	int fd = open_watch(open_set(0), child.pid, WANT(MAP), 0, 1000);
	struct lwfp_notice notice;

	resume(&child);
	notice = take(fd, LWFP_NOTICE_MAP);
	await_pause(&child);
	EXPECT_EQ(-ENOENT, release(fd, notice));
	/* Held for a second each, these would outlast the test. */
	for (int i = 0; i < 100; i++)
		run_to_pause(&child);
	take(fd, LWFP_NOTICE_LOST);
	EXPECT_FALSE(readable(fd, 0));
	resume(&child);
	EXPECT_EQ(0, release(fd, take(fd, LWFP_NOTICE_MAP)));
	await_pause(&child);
}

TEST(a_dead_tool_releases)
{
	struct child child = mapper(), tool;

	if (start_child(&tool)) {
		int fd = watch(child.pid, WANT(MAP), 0);

		pause_child();
		take(fd, LWFP_NOTICE_MAP);
		raise(SIGKILL);
	}
	run_to_pause(&tool);
	resume(&child);
	EXPECT_EQ(SIGKILL, finish(&tool));
	await_pause(&child);
	run_to_pause(&child);
}

TEST(a_held_process_can_be_killed)
{
	struct child child = mapper();
	int fd = watch(child.pid, WANT(MAP), 0);
	struct lwfp_notice notice;

	resume(&child);
	notice = take(fd, LWFP_NOTICE_MAP);
	ASSERT_EQ(0, kill(child.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, await_status(child.pid));
	EXPECT_EQ(-ENOENT, release(fd, notice));
}

TEST(sigkill_ends_an_exit_hold)
{
	struct child child;
	int fd;

	if (start_child(&child))
		_exit(7);
	fd = watch(child.pid, WANT(EXIT), 0);
	resume(&child);
	take(fd, LWFP_NOTICE_EXIT);
	ASSERT_EQ(0, kill(child.pid, SIGKILL));
	ASSERT_TRUE(readable(syscall(SYS_pidfd_open, child.pid, 0), PROMPTLY_MS));
	EXPECT_EQ(W_EXITCODE(7, 0), await_status(child.pid));
}

TEST(only_death_by_sigkill_skips_the_exit_hold)
{
	struct child killed = mapper(), terminated = mapper();
	int skipped = watch(killed.pid, WANT(EXIT), 0), held = watch(terminated.pid, WANT(EXIT), 0);

	ASSERT_EQ(0, kill(killed.pid, SIGKILL));
	ASSERT_TRUE(readable(syscall(SYS_pidfd_open, killed.pid, 0), PROMPTLY_MS));
	EXPECT_FALSE(readable(skipped, 0));

	ASSERT_EQ(0, kill(terminated.pid, SIGTERM));
	EXPECT_EQ(0, release(held, take(held, LWFP_NOTICE_EXIT)));
	EXPECT_EQ(SIGTERM, await_status(terminated.pid));
}

#define CGROUP	"/tmp/lwfp-test"

static bool becomes_frozen(void)
{
	for (int i = 0; i < PROMPTLY_MS / 10; i++) {
		if (sum_of(read_text(CGROUP "/cgroup.events"), "frozen"))
			return true;
		usleep(10000);
	}
	return false;
}

TEST(a_held_process_can_be_frozen)
{
	const __u32 notices[] = { LWFP_NOTICE_MAP, LWFP_NOTICE_EXIT };
	struct child child;
	int fd;

	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	if (mount("none", "/tmp", "cgroup2", 0, NULL))
		SKIP(return, "the kernel has no cgroups");
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	if (start_child(&child))
		_exit(!map_pages(1, RWX));
	write_number(CGROUP "/cgroup.procs", child.pid);
	fd = watch(child.pid, WANT(MAP) | WANT(EXIT), 0);
	resume(&child);

	for (int i = 0; i < ARRAY_SIZE(notices); i++) {
		struct lwfp_notice notice = take(fd, notices[i]);

		write_number(CGROUP "/cgroup.freeze", 1);
		EXPECT_TRUE(becomes_frozen());
		EXPECT_EQ(0, release(fd, notice));
		write_number(CGROUP "/cgroup.freeze", 0);
	}
	EXPECT_EQ(0, await_status(child.pid));
	EXPECT_EQ(0, rmdir(CGROUP));
}

static void ignore(int signal, siginfo_t *info, void *context)
{
}

TEST(a_signal_does_not_end_a_hold)
{
	struct lwfp_notice notice;
	struct child child;
	int fd;

	on_signal(SIGUSR1, ignore, 0);
	child = mapper();
	fd = watch(child.pid, WANT(MAP), 0);
	resume(&child);
	notice = take(fd, LWFP_NOTICE_MAP);
	ASSERT_EQ(0, kill(child.pid, SIGUSR1));
	await_sleep(child.pid);
	EXPECT_EQ(0, release(fd, notice));
	await_pause(&child);
}

TEST(pids_are_in_the_readers_namespace)
{
	struct lwfp_notice notice;
	struct child child;
	int fd;

	ASSERT_EQ(0, unshare(CLONE_NEWPID));
	child = mapper();
	fd = watch(child.pid, WANT(MAP), 0);
	resume(&child);
	notice = take(fd, LWFP_NOTICE_MAP);
	EXPECT_EQ(child.pid, notice.pid);
	EXPECT_EQ(child.pid, notice.tid);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0
/* Who may probe whom, and how many sites a user may have. */
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "helpers.h"
#include "harness.h"

#define USER		60001
#define OTHER_USER	60002

enum { PARANOID, YAMA, MAX_SITES, SUID_DUMPABLE, SYSCTLS };

static const char * const sysctls[SYSCTLS] = {
	"/proc/sys/kernel/perf_event_paranoid",
	"/proc/sys/kernel/yama/ptrace_scope",
	"/proc/sys/kernel/lwfp_max_sites",
	"/proc/sys/fs/suid_dumpable",
};

static void become(uid_t user, __u64 capabilities)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[] = {
		{ capabilities, capabilities }, { capabilities >> 32, capabilities >> 32 },
	};

	must(!prctl(PR_SET_KEEPCAPS, 1));
	must(!setgroups(0, NULL) && !setgid(user) && !setuid(user));
	must(!syscall(SYS_capset, &header, data));
	/* A change of user resets both. */
	must(!prctl(PR_SET_DUMPABLE, 1) && !prctl(PR_SET_PDEATHSIG, SIGKILL));
}

/* A child that runs as @user, and calls fixed_triple() ten times when it is resumed. */
static struct child process_of(uid_t user, bool dumpable)
{
	struct child child;

	if (start_child(&child)) {
		become(user, 0);
		must(!prctl(PR_SET_DUMPABLE, dumpable));
		pause_child();
		call_triple(fixed_triple, 10);
		_exit(0);
	}
	run_to_pause(&child);
	return child;
}

static void expect_refusal(struct __test_metadata *_metadata, int set, pid_t pid)
{
	__u8 byte;

	EXPECT_EQ(-EACCES, open_set(pid));
	EXPECT_EQ(-EACCES, open_set(pid, .config = SHARING(set)));
	EXPECT_EQ(-EACCES, open_at(fixed_triple, pid));
	EXPECT_EQ(-EACCES, open_at(fixed_triple, pid, .disabled = 1, .enable_on_exec = 1));
	EXPECT_EQ(-EACCES, add_site(set, pid, fixed_triple));
	EXPECT_EQ(-EACCES, remove_site(set, pid, fixed_triple));
	EXPECT_EQ(-EACCES, count_sites(set, pid));
	EXPECT_EQ(-EACCES, read_original(set, pid, fixed_triple, &byte, 1));
	EXPECT_EQ(-EACCES, open_watch(set, pid, 0, 0, 1));
}

FIXTURE(user) {
	long saved[SYSCTLS];
};

FIXTURE_SETUP(user)
{
	for (int i = 0; i < SYSCTLS; i++)
		self->saved[i] = read_number(sysctls[i]);
	write_number(sysctls[PARANOID], 2);
	write_number(sysctls[YAMA], 0);
}

FIXTURE_TEARDOWN_PARENT(user)
{
	for (int i = 0; i < SYSCTLS; i++)
		write_number(sysctls[i], self->saved[i]);
}

TEST_F(user, own_processes)
{
	struct child child = process_of(USER, true);
	int mine, theirs;

	become(USER, 0);
	mine = probe(fixed_triple);
	theirs = probe_in(fixed_triple, child.pid);
	call_triple(fixed_triple, 3);
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(3, hits(mine));
	EXPECT_EQ(10, hits(theirs));
}

TEST_F(user, another_users_process)
{
	struct child child = process_of(OTHER_USER, true);

	become(USER, 0);
	expect_refusal(_metadata, open_set(0), child.pid);
}

TEST_F(user, cap_perfmon_is_not_enough)
{
	struct child child = process_of(OTHER_USER, true);

	become(USER, 1ULL << CAP_PERFMON);
	ASSERT_LE(0, open_event((struct perf_event_attr){ PERF_TYPE_SOFTWARE }, child.pid, -1));
	expect_refusal(_metadata, open_set(0), child.pid);
}

TEST_F(user, cap_sys_ptrace_is_enough)
{
	struct child child = process_of(OTHER_USER, false);
	int set;

	become(USER, 1ULL << CAP_SYS_PTRACE);
	set = probe_in(fixed_triple, child.pid);
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(10, hits(set));
}

TEST_F(user, the_real_user_decides)
{
	struct child child = process_of(OTHER_USER, true);

	ASSERT_EQ(0, setresgid(USER, OTHER_USER, OTHER_USER));
	ASSERT_EQ(0, setresuid(USER, OTHER_USER, OTHER_USER));
	expect_refusal(_metadata, open_set(0), child.pid);
}

TEST_F(user, a_non_dumpable_process)
{
	struct child child = process_of(USER, false);

	become(USER, 0);
	expect_refusal(_metadata, open_set(0), child.pid);
}

TEST_F(user, a_descriptor_lends_no_rights)
{
	struct child child = process_of(OTHER_USER, true);
	int opened_by_root = probe_in(fixed_triple, child.pid);
	const struct lwfp_filter_insn guess[] = { REG(DI) };
	struct lwfp_info info = { .size = sizeof(info) };

	become(USER, 0);
	expect_refusal(_metadata, opened_by_root, child.pid);
	/* These name no process, but would tell of its registers. */
	EXPECT_EQ(-EACCES, set_filter(opened_by_root, guess, 1));
	EXPECT_EQ(-EACCES, add_program(opened_by_root, NULL, 0));
	EXPECT_EQ(-EACCES, request(opened_by_root, LWFP_IOC_INFO, &info));
	EXPECT_EQ(-EACCES, open_set(0, .config = SHARING(opened_by_root)));
}

TEST_F(user, a_process_that_stops_being_ours)
{
	const struct lwfp_filter_insn guess[] = { REG(DI) };
	struct lwfp_bpf bpf = { .size = sizeof(bpf), .prog_fd = -1 };
	struct child child;
	int set;

	become(USER, 0);
	if (start_child(&child)) {
		must(!prctl(PR_SET_DUMPABLE, 0));
		pause_child();
		_exit(*fixed_triple == INT3);
	}
	set = probe_in(fixed_triple, child.pid);
	EXPECT_EQ(0, set_filter(set, guess, 1));
	run_to_pause(&child);
	expect_refusal(_metadata, set, child.pid);
	EXPECT_EQ(-EACCES, set_filter(set, guess, 1));
	EXPECT_EQ(-EACCES, request(set, LWFP_IOC_ATTACH_BPF, &bpf));
	close(set);
	EXPECT_EQ(0, finish(&child));
}

TEST_F(user, a_child_that_stops_being_ours)
{
	const struct lwfp_filter_insn guess[] = { REG(DI) };
	struct child child;
	int set;

	become(USER, 0);
	set = probe(fixed_triple, .inherit = 1);
	if (start_child(&child)) {
		must(!prctl(PR_SET_DUMPABLE, 0));
		pause_child();
		_exit(0);
	}
	EXPECT_EQ(0, set_filter(set, guess, 1));
	run_to_pause(&child);
	EXPECT_EQ(-EACCES, set_filter(set, guess, 1));
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(0, set_filter(set, guess, 1));
}

TEST_F(user, a_process_outside_our_sandbox)
{
	struct landlock_ruleset_attr rules = { .handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_FIFO };
	int ruleset = syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0), set;
	struct child outside, inside;

	if (ruleset < 0)
		SKIP(return, "the kernel has no Landlock");
	outside = process_of(USER, true);
	become(USER, 0);
	ASSERT_EQ(0, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	ASSERT_EQ(0, syscall(SYS_landlock_restrict_self, ruleset, 0));
	expect_refusal(_metadata, open_set(0), outside.pid);

	if (start_child(&inside)) {
		call_triple(fixed_triple, 10);
		_exit(0);
	}
	set = probe_in(fixed_triple, inside.pid);
	EXPECT_EQ(0, finish(&inside));
	EXPECT_EQ(10, hits(set));
}

/* The watch is told of the exec that it did not follow, and of nothing else. */
static void expect_unfollowed(struct __test_metadata *_metadata, int watch, pid_t pid)
{
	struct lwfp_notice notice;

	ASSERT_EQ(0, fcntl(watch, F_SETFL, O_NONBLOCK));
	ASSERT_EQ(sizeof(notice), read(watch, &notice, sizeof(notice)));
	EXPECT_EQ(LWFP_NOTICE_LOST, notice.type);
	EXPECT_EQ(pid, notice.pid);
	EXPECT_EQ(-EAGAIN, or_errno(read(watch, &notice, sizeof(notice))));
}

static void expect_nothing_of_set_uid_exec(struct __test_metadata *_metadata)
{
	int copy = open("/tmp", O_TMPFILE | O_WRONLY, 0700), program, event, watch;
	struct child child;
	char path[PATH_MAX];

	ASSERT_LT(0, sendfile(copy, open(THIS_PROGRAM, O_RDONLY), NULL, INT_MAX));
	ASSERT_EQ(0, fchown(copy, OTHER_USER, OTHER_USER));
	ASSERT_EQ(0, fchmod(copy, S_ISUID | 0755));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	program = open(path, O_RDONLY);
	ASSERT_EQ(copy, dup2(program, copy));
	become(USER, 0);
	if (start_child(&child))
		run_again(path);
	event = open_at(fixed_triple, child.pid, .disabled = 1, .enable_on_exec = 1);
	watch = open_watch(open_set(0), child.pid, 1 << LWFP_NOTICE_EXEC | 1 << LWFP_NOTICE_EXIT,
			   LWFP_WATCH_INHERIT, LWFP_MAX_HOLD_MS);
	ASSERT_LE(0, watch);
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(0, hits(event));
	expect_unfollowed(_metadata, watch, child.pid);
}

TEST_F(user, a_set_uid_exec)
{
	write_number(sysctls[SUID_DUMPABLE], 0);
	expect_nothing_of_set_uid_exec(_metadata);
}

TEST_F(user, a_set_uid_exec_that_stays_dumpable)
{
	write_number(sysctls[SUID_DUMPABLE], 1);
	expect_nothing_of_set_uid_exec(_metadata);
}

TEST_F(user, an_exec_that_a_security_module_closes)
{
	int yama = open(sysctls[YAMA], O_WRONLY), event, watch;
	struct child root, child;

	if (start_child(&root))
		_exit(write(yama, "2", 1) != 1);
	become(USER, 0);
	if (start_child(&child))
		run_again(THIS_PROGRAM);
	event = open_at(fixed_triple, child.pid, .disabled = 1, .enable_on_exec = 1);
	watch = open_watch(open_set(0), child.pid, 1 << LWFP_NOTICE_EXEC, 0, 1);
	ASSERT_EQ(0, finish(&root));
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(0, hits(event));
	expect_unfollowed(_metadata, watch, child.pid);
}

static long kernel_symbol(const char *line_end)
{
	char *symbols = read_text("/proc/kallsyms"), *found = strstr(symbols, line_end);

	must(found);
	return strtoul(found - strlen("ffffffff81000000"), NULL, 16);
}

/* The condition holds for any value that can be read. */
TEST_F(user, a_program_reads_only_what_the_target_can)
{
	const struct lwfp_filter_insn readable[] = {
		REG(DI), OP(LOAD, 1), CONST(256), OP(LT), OP(REQUIRE),
	};
	long kernel = kernel_symbol(" T _stext\n");
	const long closed[] = { kernel, (long)map_pages(1, PROT_NONE), 0xffffffffff600000 };
	__u8 *code = CODE("ret"), byte;
	int set;

	ASSERT_GT(0, kernel);
	become(USER, 0);
	set = open_set(0);
	ASSERT_EQ(0, add_described(set, 0, (struct lwfp_site){
		(long)code, .program = add_program(set, readable, ARRAY_SIZE(readable)) }));
	for (int i = 0; i < ARRAY_SIZE(closed); i++)
		call(code, closed[i]);
	call(code, (long)code);
	EXPECT_EQ(1, hits(set));
	EXPECT_EQ(ARRAY_SIZE(closed), set_info(set).unreadable);

	EXPECT_EQ(-EFAULT, read_original(set, 0, (void *)kernel, &byte, 1));
	EXPECT_EQ(-EFAULT, read_original(set, 0, code, (void *)kernel, 1));
	EXPECT_EQ(-EFAULT, add_site(set, 0, (void *)kernel));
	EXPECT_EQ(-ENXIO, add_described(set, 0, (struct lwfp_site){
		(long)fixed_triple, .semaphore = kernel }));
}

TEST_F(user, a_program_obeys_protection_keys)
{
	const struct lwfp_filter_insn nonzero[] = { REG(DI), OP(LOAD, 1), OP(REQUIRE) };
	__u8 *code = CODE("ret"), *secret = memset(map_pages(1, PROT_READ | PROT_WRITE), 1, PAGE);
	int key = pkey_alloc(0, PKEY_DISABLE_ACCESS), set = open_set(0);

	if (key < 0)
		SKIP(return, "no protection keys: %s", strerror(errno));
	ASSERT_EQ(0, pkey_mprotect(secret, PAGE, PROT_READ | PROT_WRITE, key));
	ASSERT_EQ(0, add_described(set, 0, (struct lwfp_site){
		(long)code, .program = add_program(set, nonzero, ARRAY_SIZE(nonzero)) }));
	call(code, (long)secret);
	EXPECT_EQ(0, hits(set));
	EXPECT_EQ(1, set_info(set).unreadable);
	ASSERT_EQ(0, pkey_set(key, 0));
	call(code, (long)secret);
	EXPECT_EQ(1, hits(set));
}

TEST_F(user, yama)
{
	struct child child = process_of(USER, true), sibling;

	write_number(sysctls[YAMA], 1);
	become(USER, 0);
	if (start_child(&sibling)) {
		expect_refusal(_metadata, open_set(0), child.pid);
		_exit(0);
	}
	EXPECT_EQ(0, finish(&sibling));
	EXPECT_EQ(0, add_site(open_set(child.pid), child.pid, fixed_triple));
}

TEST_F(user, perf_event_paranoid)
{
	struct perf_event_attr with_kernel = { .type = pmu_type("lwfp") };

	become(USER, 0);
	EXPECT_EQ(-EACCES, open_event(with_kernel, 0, -1));
	EXPECT_LE(0, open_set(0));
}

static __u8 *map_nops(void)
{
	return memset(map_pages(1, RWX), 0x90, PAGE);
}

static int add_nops(int set, int nr)
{
	struct lwfp_site *sites = site_array(map_nops(), 1, nr);
	int added = on_sites(set, LWFP_IOC_ADD, 0, sites, nr);

	must(added == nr || sites[nr - 1].status == -ENOSPC);
	return added;
}

TEST_F(user, the_limit_is_for_each_user)
{
	struct child same, other;
	int set;

	write_number(sysctls[MAX_SITES], 10);
	if (start_child(&same)) {
		become(USER, 0);
		_exit(add_nops(open_set(0), 20));
	}
	if (start_child(&other)) {
		become(OTHER_USER, 0);
		_exit(add_nops(open_set(0), 20));
	}
	become(USER, 0);
	set = open_set(0);
	EXPECT_EQ(6, add_nops(set, 6));
	EXPECT_EQ(W_EXITCODE(4, 0), finish(&same));
	EXPECT_EQ(W_EXITCODE(10, 0), finish(&other));
	EXPECT_EQ(4, add_nops(open_set(0), 20));
	EXPECT_EQ(-ENOSPC, open_at(fixed_triple, 0));
	close(set);
	EXPECT_EQ(6, add_nops(open_set(0), 20));
}

TEST_F(user, every_end_of_a_site_gives_its_quota_back)
{
	__u8 *code = map_nops();
	int set;

	write_number(sysctls[MAX_SITES], 1);
	become(USER, 0);
	set = probe(code);
	ASSERT_EQ(-ENOSPC, add_site(set, 0, code + 1));
	ASSERT_EQ(0, remove_site(set, 0, code));
	ASSERT_EQ(-EFAULT, add_site(set, 0, NULL));
	ASSERT_EQ(0, add_site(set, 0, code));
	*code = 0xc3;
	ASSERT_EQ(0, count_sites(set, 0));
	ASSERT_EQ(0, add_site(set, 0, code));
	ASSERT_EQ(0, munmap(code, PAGE));
	EXPECT_EQ(0, add_site(set, 0, fixed_triple));
}

/* perf opens one for each CPU, and a hit would have to visit a set for each. */
TEST_F(user, events_that_wait_for_one_exec_share_a_site)
{
	struct child child;
	int events[4];

	write_number(sysctls[MAX_SITES], 1);
	become(USER, 0);
	if (start_child(&child))
		run_again(THIS_PROGRAM);
	for (int i = 0; i < ARRAY_SIZE(events); i++)
		events[i] = open_at(fixed_triple, child.pid, .disabled = 1, .enable_on_exec = 1);
	close(events[0]);
	EXPECT_EQ(0, finish(&child));
	for (int i = 1; i < ARRAY_SIZE(events); i++)
		EXPECT_EQ(AGAIN_CALLS, hits(events[i]));
}

/* A site stands for 256 bytes, so the one limit bounds the kernel's memory. */
TEST_F(user, programs_count_against_the_limit)
{
	const int limit = 100;
	struct lwfp_filter_insn insns[LWFP_FILTER_MAX_INSNS] = {};
	int set, added = 0, result;

	for (int i = 0; i < ARRAY_SIZE(insns); i++)
		insns[i].op = i % 2 ? LWFP_OP_REQUIRE : LWFP_OP_CONST;
	write_number(sysctls[MAX_SITES], limit);
	become(USER, 0);
	set = open_set(0);
	while ((result = add_program(set, insns, ARRAY_SIZE(insns))) > 0)
		ASSERT_GE(limit * 256, ++added * sizeof(insns));
	EXPECT_EQ(-ENOSPC, result);
	EXPECT_LT(0, added);
	close(set);
	EXPECT_EQ(limit, add_nops(open_set(0), limit + 1));
}

TEST_F(user, only_so_many_sets_share_an_address)
{
	const struct rlimit files = { 2 * LWFP_MAX_SETS_AT_ADDR, 2 * LWFP_MAX_SETS_AT_ADDR };
	int first, last;

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &files));
	first = probe(fixed_triple);
	for (int i = 1; i < LWFP_MAX_SETS_AT_ADDR; i++)
		probe(fixed_triple, .disabled = 1);
	last = open_set(0);
	EXPECT_EQ(-EMLINK, add_site(last, 0, fixed_triple));
	close(first);
	EXPECT_EQ(0, add_site(last, 0, fixed_triple));
	call_triple(fixed_triple, 2);
	EXPECT_EQ(2, hits(last));
}

TEST_F(user, a_child_past_the_limit_runs_clean)
{
	struct child child;
	int set;

	write_number(sysctls[MAX_SITES], 1);
	become(USER, 0);
	set = probe(fixed_triple, .inherit = 1);
	if (start_child(&child))
		_exit(*fixed_triple == INT3);
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(1, set_info(set).failed);
}

TEST_HARNESS_MAIN

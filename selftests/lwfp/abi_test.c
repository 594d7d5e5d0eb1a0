// SPDX-License-Identifier: GPL-2.0
/* Opening events, the shape of requests, and every status of a site. */
#include <elf.h>
#include <limits.h>
#include <stddef.h>

#include "helpers.h"
#include "harness.h"

static int status_of(struct snippet snippet)
{
	return add_site(open_set(0), 0, map_code(snippet));
}

TEST(sysfs_names_the_fields)
{
	static const char * const formats[][2] = {
		{ "addr", "config1:0-63\n" }, { "marker", "config:0\n" },
		{ "share", "config:1\n" }, { "fd", "config:32-63\n" },
		{ "cmp", "config:8-10\n" }, { "reg", "config:16-23\n" },
		{ "value", "config2:0-63\n" }, { "mask", "config3:0-63\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		EXPECT_STREQ(formats[i][1],
			     read_text("/sys/bus/event_source/devices/lwfp/format/%s",
				       formats[i][0]));
}

TEST(layout_is_frozen)
{
	EXPECT_EQ(20, offsetof(struct lwfp_site, status));
	EXPECT_EQ(32, sizeof(struct lwfp_sites));
	EXPECT_EQ(40, offsetof(struct lwfp_info, failed));
	EXPECT_EQ(LWFP_INFO_SIZE_VER0, offsetof(struct lwfp_info, yielded));
	EXPECT_EQ(16, sizeof(struct lwfp_filter_insn));
	EXPECT_EQ(24, sizeof(struct lwfp_filter));
	EXPECT_EQ(32, sizeof(struct lwfp_read));
	EXPECT_EQ(24, sizeof(struct lwfp_watch));
	EXPECT_EQ(48, sizeof(struct lwfp_notice));
	EXPECT_EQ(0x2480, LWFP_IOC_ADD);
	EXPECT_EQ(0x24a0, LWFP_IOC_RELEASE);
}

TEST(events_are_per_task)
{
	EXPECT_EQ(-EINVAL, open_lwfp((struct perf_event_attr){}, -1, 0));
}

TEST(no_branch_stacks)
{
	EXPECT_EQ(-EOPNOTSUPP,
		  open_set(0, .sample_period = 1, .sample_type = PERF_SAMPLE_BRANCH_STACK,
			   .branch_sample_type = PERF_SAMPLE_BRANCH_ANY));
}

TEST(unknown_config_bits)
{
	/* The descriptor's bits mean nothing without LWFP_CONFIG_SHARE. */
	const __u64 unknown = 0xff00f80c | LWFP_CONFIG_FD_MASK;
	__u8 *code = map_triple();

	for (int bit = 0; bit < 64; bit++) {
		if (!(unknown >> bit & 1))
			continue;
		EXPECT_EQ(-EINVAL, open_set(0, .config = 1ULL << bit)) TH_LOG("bit %d", bit);
		EXPECT_EQ(-EINVAL, open_at(code, 0, .config = 1ULL << bit)) TH_LOG("bit %d", bit);
	}
}

TEST(forms_do_not_mix)
{
	const __u64 equal = LWFP_CMP_EQ << LWFP_CONFIG_CMP_SHIFT;
	__u8 *code = map_triple();
	int set = open_set(0);

	EXPECT_EQ(-EINVAL, open_set(0, .config = LWFP_CONFIG_MARKER));
	EXPECT_EQ(-EINVAL, open_set(0, .config = equal));
	EXPECT_EQ(-EINVAL, open_set(0, .config2 = 1));
	EXPECT_EQ(-EINVAL, open_set(0, .config3 = 1));
	EXPECT_EQ(-EINVAL, open_set(0, .config = SHARING(set) | equal));
	EXPECT_EQ(-EINVAL, open_at(code, 0, .config = SHARING(set)));
	EXPECT_EQ(-EINVAL, open_at(code, 0, .config = 7 << LWFP_CONFIG_CMP_SHIFT));
	EXPECT_EQ(-EINVAL, open_at(code, 0, .config = equal | 99 << LWFP_CONFIG_REG_SHIFT));
	EXPECT_NE(INT3, *code);
}

TEST(sharing_needs_an_lwfp_event)
{
	int clock = open_event((struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE }, 0, -1);

	EXPECT_EQ(-EBADF, open_set(0, .config = SHARING(999)));
	EXPECT_EQ(-EBADF, open_set(0, .config = SHARING(open("/dev/null", O_RDONLY))));
	EXPECT_EQ(-EINVAL, open_set(0, .config = SHARING(clock)));
	EXPECT_EQ(-ENOTTY, count_sites(clock, 0));
}

TEST(unknown_request)
{
	int set = open_set(0);

	EXPECT_EQ(-ENOTTY, request(set, _IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 0x1f), NULL));
	EXPECT_EQ(-ENOTTY, request(set, LWFP_IOC_RELEASE, NULL));
}

TEST(one_address_is_fixed)
{
	__u8 *code = map_triple();
	int event = open_at(code, 0);
	struct lwfp_site site = {};

	EXPECT_EQ(-EINVAL, add_site(event, 0, map_triple()));
	EXPECT_EQ(-EINVAL, remove_site(event, 0, code));
	EXPECT_EQ(-EINVAL, set_filter(event, NULL, 0));
	EXPECT_EQ(-EINVAL, read_original(event, 0, code, &site, 1));
	EXPECT_EQ(-EINVAL, open_watch(event, 0, 0, 0, 1));
	EXPECT_EQ(1, set_info(event).live);
	EXPECT_EQ(1, on_sites(event, LWFP_IOC_LIST, 0, &site, 1));
	EXPECT_EQ((long)code, site.addr);
}

TEST(one_address_returns_the_status)
{
	EXPECT_EQ(-EFAULT, open_at(PAGE, 0));
	EXPECT_EQ(-ENOEXEC, open_at(map_pages(1, PROT_READ), 0));
	EXPECT_EQ(-EBUSY, open_at(CODE("int3"), 0));
	EXPECT_EQ(-ENOMSG, open_at(CODE("nop"), 0, .config = LWFP_CONFIG_MARKER));
	EXPECT_EQ(-EOPNOTSUPP, open_at(CODE("iretq"), 0));
}

FIXTURE(header) {
	int set;
	union {
		struct {
			__u32 size;
			__u32 flags;
		};
		struct lwfp_sites sites;
		struct lwfp_read read;
		struct lwfp_watch watch;
		__u8 bytes[2 * PAGE];
	} argument;
};

/* An offset is zero where the struct has no such field. */
FIXTURE_VARIANT(header) {
	unsigned long command;
	size_t size, reserved, pid;
};

FIXTURE_VARIANT_ADD(header, add) {
	.command = LWFP_IOC_ADD,
	.size = sizeof(struct lwfp_sites),
	.reserved = offsetof(struct lwfp_sites, reserved),
	.pid = offsetof(struct lwfp_sites, pid),
};

FIXTURE_VARIANT_ADD(header, remove) {
	.command = LWFP_IOC_REMOVE,
	.size = sizeof(struct lwfp_sites),
	.reserved = offsetof(struct lwfp_sites, reserved),
	.pid = offsetof(struct lwfp_sites, pid),
};

FIXTURE_VARIANT_ADD(header, list) {
	.command = LWFP_IOC_LIST,
	.size = sizeof(struct lwfp_sites),
	.reserved = offsetof(struct lwfp_sites, reserved),
	.pid = offsetof(struct lwfp_sites, pid),
};

FIXTURE_VARIANT_ADD(header, info) {
	.command = LWFP_IOC_INFO,
	.size = sizeof(struct lwfp_info),
};

FIXTURE_VARIANT_ADD(header, set_filter) {
	.command = LWFP_IOC_SET_FILTER,
	.size = sizeof(struct lwfp_filter),
	.reserved = offsetof(struct lwfp_filter, reserved),
};

FIXTURE_VARIANT_ADD(header, read) {
	.command = LWFP_IOC_READ,
	.size = sizeof(struct lwfp_read),
	.pid = offsetof(struct lwfp_read, pid),
};

FIXTURE_VARIANT_ADD(header, watch) {
	.command = LWFP_IOC_WATCH,
	.size = sizeof(struct lwfp_watch),
	.reserved = offsetof(struct lwfp_watch, reserved),
	.pid = offsetof(struct lwfp_watch, pid),
};

#define SEND() request(self->set, variant->command, &self->argument)

FIXTURE_SETUP(header)
{
	static char byte;

	self->set = open_set(0);
	if (variant->command == LWFP_IOC_READ)
		self->argument.read = (struct lwfp_read){
			.pid = getpid(), .len = 1, .addr = (long)&byte, .buf = (long)&byte };
	else if (variant->command == LWFP_IOC_WATCH)
		self->argument.watch = (struct lwfp_watch){ .pid = getpid(), .timeout_ms = 1 };
	else if (variant->pid)
		self->argument.sites = sites_request(0, NULL, 0);
	self->argument.size = variant->size;
	ASSERT_LE(0, SEND());
}

FIXTURE_TEARDOWN(header)
{
	EXPECT_EQ(0, set_info(self->set).live);
}

TEST_F(header, sizes)
{
	self->argument.size = 0;
	EXPECT_EQ(-EINVAL, SEND());
	self->argument.size = sizeof(__u32);
	EXPECT_EQ(-EINVAL, SEND());
	self->argument.size = variant->size + 64;
	EXPECT_LE(0, SEND());
	self->argument.size = variant->size + 64;
	self->argument.bytes[variant->size + 63] = 1;
	EXPECT_EQ(-E2BIG, SEND());
	self->argument.size = UINT_MAX;
	EXPECT_EQ(-E2BIG, SEND());
	EXPECT_EQ(-EFAULT, request(self->set, variant->command, NULL));
}

TEST_F(header, fields)
{
	for (int bit = variant->command == LWFP_IOC_WATCH; bit < 32; bit++) {
		self->argument.flags = 1U << bit;
		EXPECT_EQ(-EINVAL, SEND()) TH_LOG("flag %d", bit);
	}
	self->argument.flags = 0;
	if (variant->reserved) {
		self->argument.bytes[variant->reserved] = 1;
		EXPECT_EQ(-EINVAL, SEND());
		self->argument.bytes[variant->reserved] = 0;
	}
	if (variant->pid) {
		pid_t dead = fork();
		siginfo_t info;

		if (!dead)
			_exit(0);
		memcpy(self->argument.bytes + variant->pid, &dead, sizeof(dead));
		ASSERT_EQ(0, waitid(P_PID, dead, &info, WEXITED | WNOWAIT));
		EXPECT_EQ(-ESRCH, SEND());
		ASSERT_EQ(0, await_status(dead));
		EXPECT_EQ(-ESRCH, SEND());
	}
}

TEST(site_elements_can_grow)
{
	struct {
		struct lwfp_site site;
		__u64 future;
	} wide[2] = { { { (long)map_triple() } }, { { (long)map_triple() } } };
	struct lwfp_sites argument = sites_request(0, &wide[0].site, 2);
	int set = open_set(0);

	argument.site_size = sizeof(__u64);
	EXPECT_EQ(-EINVAL, request(set, LWFP_IOC_ADD, &argument));
	argument.site_size = sizeof(*wide);
	EXPECT_EQ(2, request(set, LWFP_IOC_ADD, &argument));
	wide[0].site.addr = 0;
	wide[1].site.addr = 0;
	EXPECT_EQ(2, request(set, LWFP_IOC_LIST, &argument));
	EXPECT_EQ(2, request(set, LWFP_IOC_REMOVE, &argument));
	wide[0].future = 1;
	EXPECT_EQ(-E2BIG, request(set, LWFP_IOC_ADD, &argument));
	EXPECT_EQ(0, count_sites(set, 0));
}

TEST(bad_site_arrays)
{
	struct lwfp_site site = { .addr = (long)map_triple(), .flags = 1U << 31 };
	int set = open_set(0);

	EXPECT_EQ(0, on_sites(set, LWFP_IOC_ADD, 0, &site, 1));
	EXPECT_EQ(-EINVAL, site.status);
	EXPECT_EQ(-EFAULT, on_sites(set, LWFP_IOC_ADD, 0, NULL, 1));
	site.flags = 0;
	EXPECT_EQ(-E2BIG, on_sites(set, LWFP_IOC_ADD, 0, &site, LWFP_MAX_BATCH + 1));
	EXPECT_EQ(0, count_sites(set, 0));
}

TEST(a_batch_gives_each_site_a_status)
{
	long first = (long)map_triple(), second = (long)map_triple();
	struct lwfp_site sites[] = { { first, .status = -1 }, { PAGE }, { first }, { second } };
	int set = open_set(0);

	EXPECT_EQ(2, on_sites(set, LWFP_IOC_ADD, 0, sites, ARRAY_SIZE(sites)));
	EXPECT_EQ(0, sites[0].status);
	EXPECT_EQ(-EFAULT, sites[1].status);
	EXPECT_EQ(-EEXIST, sites[2].status);
	EXPECT_EQ(0, sites[3].status);
	EXPECT_EQ(2, on_sites(set, LWFP_IOC_REMOVE, 0, sites, ARRAY_SIZE(sites)));
	EXPECT_EQ(0, sites[0].status);
	EXPECT_EQ(-ENOENT, sites[1].status);
	EXPECT_EQ(-ENOENT, sites[2].status);
	EXPECT_EQ(0, sites[3].status);
}

TEST(unreadable_code)
{
	__u8 *file = mmap(NULL, 2 * PAGE, RWX, MAP_PRIVATE, code_file(ASM("ret")), 0);
	__u8 *end = map_pages(2, RWX) + PAGE;
	int set = open_set(0);

	EXPECT_EQ(-EFAULT, add_site(set, 0, NULL));
	EXPECT_EQ(-EFAULT, add_site(set, 0, (void *)-1L));
	EXPECT_EQ(-EFAULT, add_site(set, 0, (void *)0xffffffff81000000));
	EXPECT_EQ(-EFAULT, add_site(set, 0, file + PAGE));
	put_code(end - 2, copied_triple());
	ASSERT_EQ(0, munmap(end, PAGE));
	EXPECT_EQ(-EFAULT, add_site(set, 0, end - 2));
	EXPECT_EQ(0, add_site(set, 0, put_code(end - 1, ASM("ret"))));
}

TEST(data_is_not_code)
{
	__u8 *end = map_pages(2, RWX) + PAGE;
	int set = open_set(0);

	put_code(end - 2, copied_triple());
	ASSERT_EQ(0, mprotect(end, PAGE, PROT_READ));
	EXPECT_EQ(-ENOEXEC, add_site(set, 0, end + 2));
	EXPECT_EQ(-ENOEXEC, add_site(set, 0, end - 2));
}

TEST(shared_mappings)
{
	int file = code_file(copied_triple()), set = open_set(0), readonly;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	readonly = open(path, O_RDONLY);
	EXPECT_EQ(-EROFS, add_site(set, 0, mmap(NULL, PAGE, RWX, MAP_SHARED, file, 0)));
	EXPECT_EQ(-EROFS, add_site(set, 0, mmap(NULL, PAGE, PROT_EXEC, MAP_SHARED, readonly, 0)));
	EXPECT_EQ(-EROFS, add_site(set, 0, mmap(0, PAGE, RWX, MAP_SHARED | MAP_ANONYMOUS, -1, 0)));
}

TEST(not_instructions)
{
	EXPECT_EQ(-EILSEQ, status_of(ASM(".fill 15, 1, 0x66; nop")));
	/* push es and aaa, which 64-bit mode does not have */
	EXPECT_EQ(-EILSEQ, status_of(ASM(".byte 0x06")));
	EXPECT_EQ(-EILSEQ, status_of(ASM(".byte 0x37")));
	/* The CPU may take these to be longer than the decoder does, and run on past a copy. */
	EXPECT_EQ(-EILSEQ, status_of(ASM(".byte 0x48, 0x66, 0x89, 0xc0")));
	EXPECT_EQ(-EILSEQ, status_of(ASM(".byte 0x0f, 0x38, 0x7f, 0xc0")));
	EXPECT_EQ(-EILSEQ, status_of(ASM("extrq xmm0, 1, 2")));
	EXPECT_EQ(-EILSEQ, status_of(ASM("vprotb xmm0, xmm1, 2")));
}

TEST(cannot_be_displaced)
{
	const struct snippet refused[] = {
		ASM("int 0x80"), ASM(".byte 0xcd, 3"), ASM("int1"), ASM("iretq"), ASM("iretd"),
		ASM("call fword ptr [rax]"), ASM("jmp fword ptr [rax]"), ASM("retfq"),
		ASM("retfq 8"), ASM("sysenter"), ASM("mov ss, eax"), ASM("mov ss, [rax]"),
		ASM("xbegin " SITE), ASM("enclu"), ASM(".byte 0x66, 0xe9, 0, 0, 0, 0"),
		ASM(".byte 0x66, 0xe8, 0, 0, 0, 0"), ASM(".byte 0x66, 0x0f, 0x84, 0, 0, 0, 0"),
		ASM(".byte 0x66, 0xeb, 0"), ASM(".byte 0x66, 0x74, 0"), ASM(".byte 0x66, 0xc3"),
		ASM("call ax"), ASM("jmp ax"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		EXPECT_EQ(-EOPNOTSUPP, status_of(refused[i]))
			TH_LOG("%s", refused[i].text);
	}
}

TEST(overlapping_instructions)
{
	__u8 *code = CODE("mov eax, 0x90909090; ret");
	int set = probe(code), other = open_set(0);

	EXPECT_EQ(-EADDRINUSE, add_site(set, 0, code + 1));
	EXPECT_EQ(-EADDRINUSE, add_site(other, 0, code + 4));
	EXPECT_EQ(0, add_site(other, 0, code + 5));
	EXPECT_EQ(0x90909090, call(code, 0));
	EXPECT_EQ(0, remove_site(set, 0, code));
	EXPECT_EQ(0, add_site(other, 0, code + 4));
	EXPECT_EQ(-EADDRINUSE, add_site(set, 0, code));
}

TEST(a_set_removes_only_its_own)
{
	__u8 *code = map_triple();
	int set = probe(code);

	EXPECT_EQ(-ENOENT, remove_site(open_set(0), 0, code));
	EXPECT_EQ(-EEXIST, add_site(set, 0, code));
	call_triple(code, 2);
	EXPECT_EQ(2, hits(set));
}

TEST(no_room_for_the_copy)
{
	const long half = 8L << 30;
	__u8 *code = map_pages(2 * half / PAGE, PROT_NONE) + half;
	int set = open_set(0);

	ASSERT_EQ(0, mprotect(code, PAGE, RWX));
	put_code(code, ASM("imul rax, [rip + 0x100], 3; ret"));
	EXPECT_EQ(-ERANGE, add_site(set, 0, code));
	EXPECT_NE(INT3, *code);
	ASSERT_EQ(0, munmap(code + PAGE, 1 << 20));
	EXPECT_EQ(0, add_site(set, 0, code));
	code[0x108] = 7;
	EXPECT_EQ(21, call(code, 0));
}

TEST(a_32_bit_process)
{
	struct {
		Elf32_Ehdr file;
		Elf32_Phdr segment;
		__u8 spin[2];
	} program = {
		{ ELFMAG "\1\1\1", ET_EXEC, EM_386, EV_CURRENT,
		  0x100000 + offsetof(typeof(program), spin), sizeof(Elf32_Ehdr),
		  .e_phentsize = sizeof(Elf32_Phdr), .e_phnum = 1 },
		{ PT_LOAD, 0, 0x100000, 0, sizeof(program), sizeof(program), PF_R | PF_X, PAGE },
		{ 0xeb, 0xfe },
	};
	int file = memfd_create("i386", 0), set = open_set(0);
	struct child child;
	char byte;

	ASSERT_EQ(sizeof(program), write(file, &program, sizeof(program)));
	if (start_child(&child)) {
		fexecve(file, (char *[]){ "i386", NULL }, environ);
		pause_child();
		_exit(0);
	}
	resume(&child);
	if (read(child.socket, &byte, 1))
		SKIP(return, "the kernel does not run 32-bit programs");
	EXPECT_EQ(-EMEDIUMTYPE, add_site(set, child.pid, (void *)(long)program.file.e_entry));
}

TEST(list_is_in_address_order)
{
	__u8 *code = memset(map_pages(1, RWX), 0x90, PAGE);
	struct lwfp_site *sites = site_array(code + 99, -1, 100), listed[101] = {};
	int set = open_set(0);

	probe(code + 200);
	ASSERT_EQ(100, on_sites(set, LWFP_IOC_ADD, 0, sites, 100));
	EXPECT_EQ(100, set_info(set).live);
	EXPECT_EQ(100, on_sites(set, LWFP_IOC_LIST, 0, listed, 10));
	EXPECT_EQ((long)code + 9, listed[9].addr);
	EXPECT_EQ(0, listed[10].addr);
	EXPECT_EQ(100, on_sites(set, LWFP_IOC_LIST, 0, listed, 101));
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, memcmp(&sites[99 - i], &listed[i], sizeof(*listed)));
	EXPECT_EQ(0, listed[100].addr);
	EXPECT_EQ(-EFAULT, on_sites(set, LWFP_IOC_LIST, 0, NULL, 1));
}

TEST(read_hides_every_sets_breakpoints)
{
	__u8 *code = memset(map_pages(3, RWX), 0x90, 3 * PAGE);
	static __u8 original[2 * PAGE], seen[3 * PAGE];
	int set = probe(code);

	code[10] = INT3;
	code[11] = INT3;
	original[0] = 0x90;
	memcpy(original + 1, code + 1, sizeof(original) - 1);
	ASSERT_EQ(0, add_marker(set, 0, code + 10));
	probe(code + PAGE - 1);
	probe(code + PAGE);
	ASSERT_EQ(0, munmap(code + 2 * PAGE, PAGE));
	ASSERT_EQ(INT3, code[PAGE]);
	EXPECT_EQ(2 * PAGE, read_original(set, 0, code, seen, sizeof(seen)));
	EXPECT_EQ(0, memcmp(original, seen, sizeof(original)));
	EXPECT_EQ(1, read_original(set, 0, code + PAGE, seen + 10, 1));
	EXPECT_EQ(0x90, seen[10]);
	EXPECT_EQ(INT3, seen[11]);
	EXPECT_EQ(-EFAULT, read_original(set, 0, code + 2 * PAGE, seen, 1));
	EXPECT_EQ(-EFAULT, read_original(set, 0, code, NULL, 1));
	EXPECT_EQ(-EINVAL, read_original(set, 0, code, seen, INT_MIN));
}

TEST(read_shows_what_replaced_a_breakpoint)
{
	__u8 *code = map_triple(), seen;
	int set = probe(code);

	*code = 0xc3;
	EXPECT_EQ(1, read_original(set, 0, code, &seen, 1));
	EXPECT_EQ(0xc3, seen);
}

TEST(read_leaves_pages_shared)
{
	const long pages = 256;
	__u8 *data = memset(map_pages(pages, PROT_READ | PROT_WRITE), 1, pages * PAGE);
	__u8 *buffer = map_shared(pages * PAGE);
	struct child child;
	long before;

	if (start_child(&child))
		_exit(0);
	before = sum_of(read_text("/proc/%d/smaps_rollup", child.pid), "Private_Dirty:");
	ASSERT_EQ(pages * PAGE, read_original(open_set(0), child.pid, data, buffer, pages * PAGE));
	EXPECT_GT(before + pages * PAGE / 1024 / 4,
		  sum_of(read_text("/proc/%d/smaps_rollup", child.pid), "Private_Dirty:"));
}

TEST_HARNESS_MAIN

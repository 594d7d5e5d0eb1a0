// SPDX-License-Identifier: GPL-2.0
/* A program that copies its code, and our breakpoint with it. */
#include <sys/ptrace.h>

#include "helpers.h"
#include "harness.h"

#define RW	(PROT_READ | PROT_WRITE)
#define RX	(PROT_READ | PROT_EXEC)
#define PUSH	0x55

/* As a compiler would have it, with a one-byte instruction at each end. */
static struct snippet framed_triple(void)
{
	return ASM("push rbp; mov rbp, rsp; imul rax, rdi, 3; add rax, 7; sub rax, 7;"
		   "pop rbp; ret");
}

static __u8 *copy_page(const __u8 *code)
{
	return memcpy(map_pages(1, RWX), code, PAGE);
}

/* The copy of a function has other things around it. */
static __u8 *copy_function(const __u8 *code, long size)
{
	return memcpy(memset(map_pages(1, RWX), HLT, PAGE) + 77, code, size);
}

static void map_over(__u8 *code)
{
	must(mmap(code, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == code);
}

static _Atomic long traps;

/* As a debugger in the process would, it puts back the first byte of framed_triple(). */
static void take_trap(int signal, siginfo_t *info, void *context)
{
	greg_t *regs = context_regs(context);

	traps++;
	regs[REG_RIP]--;
	*(__u8 *)regs[REG_RIP] = PUSH;
}

static void replace_by_mremap(__u8 *code)
{
	__u8 *copy = copy_page(code);

	must(!mprotect(copy, PAGE, RX));
	must(mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code) == code);
}

/* The kernel hears of nothing after the bytes are back. */
static void replace_by_memcpy(__u8 *code)
{
	__u8 *copy = copy_page(code);

	map_over(code);
	memcpy(code, copy, PAGE);
}

static void replace_and_protect(__u8 *code)
{
	replace_by_memcpy(code);
	must(!mprotect(code, PAGE, RX));
}

FIXTURE(replaced) {
	__u8 *code;
};

FIXTURE_VARIANT(replaced) {
	void (*replace)(__u8 *code);
};

FIXTURE_VARIANT_ADD(replaced, by_mremap) { replace_by_mremap };
FIXTURE_VARIANT_ADD(replaced, by_memcpy) { replace_by_memcpy };
FIXTURE_VARIANT_ADD(replaced, and_protected) { replace_and_protect };

FIXTURE_SETUP(replaced)
{
	self->code = mmap(NULL, PAGE, RX, MAP_PRIVATE, code_file(framed_triple()), 0);
	/* A handler makes no difference to a copy at the original's address. */
	on_signal(SIGTRAP, take_trap, 0);
}

FIXTURE_TEARDOWN(replaced)
{
	call_triple(self->code, 2);
	EXPECT_EQ(0, traps);
}

TEST_F(replaced, goes_on_counting)
{
	int set = with_site(probe(self->code), 0, self->code + 4), event = open_at(self->code, 0);

	call_triple(self->code, 1);
	variant->replace(self->code);
	call_triple(self->code, 10);
	EXPECT_EQ(22, hits(set));
	EXPECT_EQ(11, hits(event));
	EXPECT_EQ(2, set_info(set).live);
	EXPECT_EQ(2, set_info(set).unmapped);
	EXPECT_EQ(2, set_info(set).revived);
	EXPECT_EQ(0, set_info(set).copied);
	close(set);
	close(event);
	EXPECT_EQ(0, memcmp(self->code, framed_triple().bytes, framed_triple().size));
}

TEST_F(replaced, keeps_all_of_its_site)
{
	const struct lwfp_filter_insn odd[] = { REG(DI), CONST(1), OP(AND), OP(REQUIRE) };
	__u16 *semaphore = map_pages(1, RW);
	int set = open_set(0);
	struct lwfp_site listed, site = {
		(long)self->code, 77, .semaphore = (long)semaphore,
		.program = add_program(set, odd, ARRAY_SIZE(odd)),
	};

	ASSERT_EQ(0, add_described(set, 0, site));
	variant->replace(self->code);
	ASSERT_EQ(1, on_sites(set, LWFP_IOC_LIST, 0, &listed, 1));
	EXPECT_EQ(0, memcmp(&site, &listed, sizeof(site)));
	EXPECT_EQ(1, *semaphore);
	call_triple(self->code, 10);
	EXPECT_EQ(5, hits(set));
}

TEST_F(replaced, is_hidden_from_a_read)
{
	int set = probe(self->code);
	__u8 byte;

	variant->replace(self->code);
	ASSERT_EQ(1, read_original(set, 0, self->code, &byte, 1));
	EXPECT_EQ(PUSH, byte);
}

TEST_F(replaced, is_there_to_be_added_to_and_removed)
{
	int set = probe(self->code), other = open_set(0);

	variant->replace(self->code);
	EXPECT_EQ(0, add_site(other, 0, self->code));
	EXPECT_EQ(-EEXIST, add_site(set, 0, self->code));
	EXPECT_EQ(0, remove_site(set, 0, self->code));
	call_triple(self->code, 3);
	EXPECT_EQ(0, hits(set));
	EXPECT_EQ(3, hits(other));
}

TEST_F(replaced, outlives_its_set)
{
	int set = probe(self->code);

	variant->replace(self->code);
	close(set);
	call_triple(self->code, 1);
	EXPECT_EQ(PUSH, *self->code);
}

TEST_F(replaced, is_followed_into_a_child)
{
	int followed = probe(self->code, .inherit = 1), left = probe(self->code + 4);
	struct child child;

	variant->replace(self->code);
	if (start_child(&child)) {
		call_triple(self->code, 10);
		_exit(traps);
	}
	EXPECT_EQ(0, finish(&child));
	EXPECT_EQ(10, hits(followed));
	EXPECT_EQ(0, hits(left));
}

/* A tool hears of the new mapping before the code is back in it. */
TEST(no_site_is_planted_where_a_copy_is_awaited)
{
	__u8 *code = map_code(framed_triple()), *copy;
	int set = probe(code);

	copy = copy_page(code);
	map_over(code);
	EXPECT_EQ(-EILSEQ, add_site(set, 0, code));
	memcpy(code, copy, PAGE);
	call_triple(code, 3);
	EXPECT_EQ(3, hits(set));
}

TEST(a_clean_replacement_has_only_its_own_breakpoints)
{
	__u8 *code = map_code(framed_triple());
	int set = probe(code);

	on_signal(SIGTRAP, take_trap, 0);
	map_over(code);
	put_code(code, framed_triple());
	ASSERT_EQ(0, mprotect(code, PAGE, RX));
	ASSERT_EQ(0, mprotect(code, PAGE, RWX));
	*code = INT3;
	call_triple(code, 2);
	EXPECT_EQ(1, traps);
	EXPECT_EQ(0, hits(set));
	EXPECT_EQ(0, set_info(set).revived);
}

TEST(a_debuggers_breakpoint_in_a_replacement_is_its_own)
{
	__u8 *code = map_code(framed_triple());
	int set = probe(code);

	on_signal(SIGTRAP, take_trap, 0);
	map_over(code);
	put_code(code, framed_triple());
	ASSERT_EQ(1, pwrite(open_memory(getpid()), "\xcc", 1, (long)code));
	call_triple(code, 2);
	EXPECT_EQ(1, traps);
	EXPECT_EQ(0, hits(set));
}

TEST(a_copy_elsewhere_is_healed_and_reported)
{
	const struct snippet snippets[] = { framed_triple(), emulated_triple(), copied_triple() };
	int bystander = probe(CODE("bswap eax; ret"));

	for (size_t i = 0; i < ARRAY_SIZE(snippets); i++) {
		__u8 *code = map_code(snippets[i]), *copy;
		int set = probe(code);

		copy = copy_function(code, snippets[i].size);
		call_triple(copy, 10);
		call_triple(code, 1);
		EXPECT_EQ(0, memcmp(copy, snippets[i].bytes, snippets[i].size));
		EXPECT_EQ(1, hits(set));
		EXPECT_EQ(1, set_info(set).copied);
	}
	EXPECT_EQ(0, set_info(bystander).copied);
}

TEST(a_copy_with_its_return_probed_too)
{
	const struct snippet snippets[] = { framed_triple(), copied_triple() };

	for (size_t i = 0; i < ARRAY_SIZE(snippets); i++) {
		__u8 *code = map_code(snippets[i]), *copy;

		with_site(probe(code), 0, code + snippets[i].size - 1);
		copy = copy_function(code, snippets[i].size);
		call_triple(copy, 2);
		EXPECT_EQ(0, memcmp(copy, snippets[i].bytes, snippets[i].size));
	}
}

TEST(a_copy_that_was_relocated)
{
	const struct snippet snippet = ASM("imul rdi, [rip + 2f]; mov rax, rdi; ret; 2: .quad 3");
	__u8 *code = map_code(snippet), *copy;

	probe(code);
	copy = copy_function(code, snippet.size);
	copy[4] += 8;
	memcpy(copy + snippet.size, &(long){ 5 }, sizeof(long));
	EXPECT_EQ(10, call(copy, 2));
}

TEST(a_copy_outlives_the_set_and_the_original)
{
	__u8 *code = map_code(framed_triple());
	int set = probe(code);
	__u8 *mine = copy_page(code), *inherited = copy_page(code);
	struct child child;

	close(set);
	ASSERT_EQ(0, munmap(code, PAGE));
	call_triple(mine, 2);
	if (start_child(&child)) {
		call_triple(inherited, 2);
		_exit(0);
	}
	EXPECT_EQ(0, finish(&child));
}

TEST(a_copy_in_a_child_that_is_not_followed)
{
	__u8 *code = map_code(framed_triple()), *copy;
	struct child child;

	probe(code);
	copy = copy_page(code);
	if (start_child(&child)) {
		call_triple(copy, 2);
		_exit(0);
	}
	EXPECT_EQ(0, finish(&child));
}

/* As a JIT does that has one view of its code to write, and another to run. */
TEST(a_copy_in_shared_memory_is_stepped_over)
{
	int file = memfd_create("jit", 0);
	__u8 *code = map_triple(), *copy;

	probe(code);
	ASSERT_EQ(PAGE, write(file, code, PAGE));
	copy = mmap(NULL, PAGE, RX, MAP_SHARED, file, 0);
	call_triple(copy, 10);
	EXPECT_EQ(INT3, *copy);
}

TEST(a_handler_gets_a_breakpoint_on_an_identical_function)
{
	__u8 *code = map_code(framed_triple()), *twin = map_code(framed_triple());
	int set = probe(code);

	on_signal(SIGTRAP, take_trap, 0);
	*twin = INT3;
	call_triple(twin, 2);
	EXPECT_EQ(1, traps);
	EXPECT_EQ(0, set_info(set).copied);
}

TEST(a_debugger_gets_a_breakpoint_on_an_identical_function)
{
	__u8 *code = map_code(framed_triple()), *twin = map_code(framed_triple());
	struct child child;

	if (start_child(&child)) {
		must(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		_exit(call(twin, 0));
	}
	ASSERT_EQ(1, pwrite(open_memory(child.pid), "\xcc", 1, (long)twin));
	probe_in(code, child.pid);
	EXPECT_EQ(W_STOPCODE(SIGTRAP), finish(&child));
}

TEST(a_uprobe_gets_its_breakpoint_on_an_identical_function)
{
	int file = code_file(framed_triple()), uprobe;
	__u8 *twin = mmap(NULL, PAGE, RX, MAP_PRIVATE, file, 0);

	probe(map_code(framed_triple()));
	uprobe = open_uprobe((struct perf_event_attr){}, file, 0);
	call_triple(twin, 10);
	EXPECT_EQ(10, hits(uprobe));
}

TEST(an_int3_that_is_meant_to_kill_still_does)
{
	const struct snippet own[] = {
		ASM("int3; ret"),
		/* What follows the first byte of "mov rax, rdi; ret" */
		ASM("int3; mov eax, edi; ret"),
		ASM("int3; mov rbp, rsp; imul rax, rdi, 4; add rax, 7; ret"),
		/* A probed "ret" has these bytes after it. */
		SNIPPET("xor eax, eax", "int3", "push rbp; mov rbp, rsp; imul rax, rdi, 3; ret"),
		ASM(".fill 32, 1, 0xcc"),
	};
	struct child child;

	probe(CODE("nop; ret"), .inherit = 1);
	probe(CODE("mov rax, rdi; ret"), .inherit = 1);
	probe(map_code(framed_triple()), .inherit = 1);
	probe(CODE("ret; push rbp; mov rbp, rsp; imul rax, rdi, 3; ret"), .inherit = 1);
	for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
		if (start_child(&child))
			_exit(call(map_code(own[i]), 0));
		EXPECT_EQ(SIGTRAP, WTERMSIG(finish(&child))) TH_LOG("%zu", i);
	}
}

/* The wrong byte would be worse than the trap. */
TEST_SIGNAL(a_copy_of_either_of_two_functions_is_not_guessed_at, SIGTRAP)
{
	__u8 *code = CODE("push rbp; mov rax, rdi; add rsp, 8; ret");

	probe(code);
	probe(CODE("push rbx; mov rax, rdi; add rsp, 8; ret"));
	call(copy_page(code), 0);
}

TEST_HARNESS_MAIN

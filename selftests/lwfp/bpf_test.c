// SPDX-License-Identifier: GPL-2.0
/* BPF programs on a set: what they see, what they drop, and how long they last. */
#include <stddef.h>
#include <asm/ptrace.h>
#include <linux/bpf.h>

#include "helpers.h"
#include "harness.h"

#define INSN(...)		{ __VA_ARGS__ }
#define MOV(dst, src)		INSN(BPF_ALU64 | BPF_MOV | BPF_X, dst, src)
#define ALU(op, dst, imm)	INSN(BPF_ALU64 | BPF_##op | BPF_K, dst, 0, 0, imm)
#define CALL(helper)		INSN(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
#define EXIT			INSN(BPF_JMP | BPF_EXIT)

/* What the program below leaves in its map. */
struct seen {
	__u64 runs, cookie;
	struct pt_regs regs;
	__u64 hit_size, site_cookie;
	__u32 nr, faults;
	__u64 value;
};

FIXTURE(bpf)
{
	int map, set;
	struct seen *seen;
	__u8 *code;
};

/* An initialiser would zero only one member of the union. */
#define BPF(command, ...) ({							\
	union bpf_attr attr;							\
										\
	memset(&attr, 0, sizeof(attr));						\
	__VA_ARGS__;								\
	or_errno(syscall(SYS_bpf, BPF_##command, &attr, sizeof(attr)));		\
})

/* Notes what it sees, and keeps the hits whose di has a bit of @mask. */
static int load_as(int map, int mask, int type, int flags, int attach_type)
{
	const struct bpf_insn insns[] = {
		MOV(6, 1),
		INSN(BPF_LD | BPF_DW | BPF_IMM, 7, BPF_PSEUDO_MAP_VALUE, 0, map), {},
		ALU(MOV, 1, 1),
		INSN(BPF_STX | BPF_DW | BPF_ATOMIC, 7, 1, offsetof(struct seen, runs), BPF_ADD),
		MOV(1, 6),
		CALL(get_attach_cookie),
		INSN(BPF_STX | BPF_DW | BPF_MEM, 7, 0, offsetof(struct seen, cookie)),
		MOV(1, 7),
		ALU(ADD, 1, offsetof(struct seen, regs)),
		ALU(MOV, 2, sizeof(struct seen) - offsetof(struct seen, regs)),
		MOV(3, 6),
		CALL(probe_read_kernel),
		INSN(BPF_LDX | BPF_DW | BPF_MEM, 0, 7, offsetof(struct seen, regs.rdi)),
		ALU(AND, 0, mask),
		EXIT,
	};
	int program = BPF(PROG_LOAD, attr.prog_type = type, attr.insns = (long)insns,
			  attr.insn_cnt = ARRAY_SIZE(insns), attr.license = (long)"GPL",
			  attr.prog_flags = flags, attr.expected_attach_type = attach_type);

	must(program >= 0);
	return program;
}

static int load(int map, int mask)
{
	return load_as(map, mask, BPF_PROG_TYPE_KPROBE, 0, 0);
}

#define ATTACH(set, ...) \
	request(set, LWFP_IOC_ATTACH_BPF, \
		&(struct lwfp_bpf){ sizeof(struct lwfp_bpf), __VA_ARGS__ })

FIXTURE_SETUP(bpf)
{
	self->map = BPF(MAP_CREATE, attr.map_type = BPF_MAP_TYPE_ARRAY, attr.key_size = 4,
			attr.value_size = sizeof(struct seen), attr.max_entries = 1,
			attr.map_flags = BPF_F_MMAPABLE);
	self->code = map_triple();
	self->set = probe(self->code);
	if (self->map < 0 && access("/proc/sys/kernel/unprivileged_bpf_disabled", F_OK)) {
		EXPECT_EQ(-EOPNOTSUPP, ATTACH(self->set));
		SKIP(return, "the kernel has no BPF");
	}
	self->seen = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, self->map, 0);
	ASSERT_NE(MAP_FAILED, self->seen);
}

FIXTURE_TEARDOWN(bpf)
{
}

TEST_F(bpf, sees_the_registers_before_the_instruction)
{
	ASSERT_EQ(0, ATTACH(self->set, .prog_fd = load(self->map, 1), .cookie = 77));
	EXPECT_EQ(123, call(self->code, 41));
	EXPECT_EQ(1, self->seen->runs);
	EXPECT_EQ(77, self->seen->cookie);
	EXPECT_EQ(41, self->seen->regs.rdi);
	EXPECT_EQ((long)self->code, self->seen->regs.rip);
	EXPECT_EQ(sizeof(struct lwfp_hit), self->seen->hit_size);
	EXPECT_EQ(0, self->seen->nr);
}

TEST_F(bpf, any_program_drops_a_hit_from_every_event)
{
	int sampler = open_set(0, .config = SHARING(self->set), .sample_period = 1);
	struct ring ring = map_ring(sampler, 4);

	ASSERT_EQ(0, ATTACH(self->set, .prog_fd = load(self->map, 1)));
	ASSERT_EQ(0, ATTACH(self->set, .prog_fd = load(self->map, 2)));
	call_triple(self->code, 100);
	EXPECT_EQ(200, self->seen->runs);
	EXPECT_EQ(25, hits(self->set));
	EXPECT_EQ(25, count_samples(&ring));
	EXPECT_EQ(75, set_info(self->set).dropped);
}

TEST_F(bpf, runs_after_the_filter_and_needs_no_enabled_event)
{
	const struct lwfp_filter_insn below_ten[] = { REG(DI), CONST(10), OP(LT) };

	ASSERT_EQ(0, ioctl(self->set, PERF_EVENT_IOC_DISABLE, 0));
	ASSERT_EQ(0, set_filter(self->set, below_ten, ARRAY_SIZE(below_ten)));
	ASSERT_EQ(0, ATTACH(self->set, .prog_fd = load(self->map, 1)));
	call_triple(self->code, 100);
	EXPECT_EQ(10, self->seen->runs);
	EXPECT_EQ(0, hits(self->set));
}

TEST_F(bpf, gets_a_value_from_memory_that_was_not_resident)
{
	const struct lwfp_filter_insn fetch[] = { REG(DI), OP(LOAD, 1), OP(EMIT) };
	struct lwfp_filter program = { sizeof(program), .nr = 3, .insns = (long)fetch };
	struct lwfp_site site = { (long)map_triple(), 99 };
	__u8 *data = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, code_file(ASM("hlt")), 0);

	site.program = request(self->set, LWFP_IOC_ADD_PROGRAM, &program);
	ASSERT_EQ(0, add_described(self->set, 0, site));
	ASSERT_EQ(0, ATTACH(self->set, .prog_fd = load(self->map, 1)));
	call((void *)site.addr, (long)data);
	EXPECT_EQ(1, self->seen->runs);
	EXPECT_EQ(sizeof(struct lwfp_hit) + 8, self->seen->hit_size);
	EXPECT_EQ(99, self->seen->site_cookie);
	EXPECT_EQ(1, self->seen->nr);
	EXPECT_EQ(HLT, self->seen->value);
}

TEST_F(bpf, lasts_as_long_as_the_set)
{
	int program = load(self->map, 1);
	struct bpf_prog_info info = {};

	ASSERT_EQ(0, BPF(OBJ_GET_INFO_BY_FD, attr.info.bpf_fd = program,
			 attr.info.info_len = sizeof(info), attr.info.info = (long)&info));
	ASSERT_EQ(0, ATTACH(self->set, .prog_fd = program));
	close(program);
	call_triple(self->code, 5);
	EXPECT_EQ(5, self->seen->runs);
	close(self->set);
	EXPECT_EQ(-ENOENT, BPF(PROG_GET_FD_BY_ID, attr.prog_id = info.id));
}

TEST_F(bpf, refusals)
{
	const int map = self->map, set = self->set, program = load(map, 1);

	EXPECT_EQ(-EBADF, ATTACH(set, .prog_fd = -1));
	EXPECT_EQ(-EINVAL, ATTACH(set, .prog_fd = map));
	EXPECT_EQ(-EINVAL, ATTACH(set, .flags = 1, .prog_fd = program));
	EXPECT_EQ(-EINVAL, ATTACH(set, .prog_fd = program, .reserved = 1));
	EXPECT_EQ(-EINVAL, ATTACH(open_at(map_triple(), 0), .prog_fd = program));
	EXPECT_EQ(-EINVAL, ATTACH(set, .prog_fd = load_as(map, 1, BPF_PROG_TYPE_TRACEPOINT, 0, 0)));
	EXPECT_EQ(-EINVAL, ATTACH(set, .prog_fd = load_as(map, 1, BPF_PROG_TYPE_KPROBE,
							  BPF_F_SLEEPABLE, 0)));
	EXPECT_EQ(-EINVAL, ATTACH(set, .prog_fd = load_as(map, 1, BPF_PROG_TYPE_KPROBE, 0,
							  BPF_TRACE_KPROBE_MULTI)));
	ASSERT_EQ(0, ATTACH(set, .prog_fd = program));
	EXPECT_EQ(-EEXIST, ATTACH(set, .prog_fd = program));
	for (int i = 1; i < LWFP_MAX_BPF_PROGRAMS; i++)
		ASSERT_EQ(0, ATTACH(set, .prog_fd = load(map, 1)));
	EXPECT_EQ(-E2BIG, ATTACH(set, .prog_fd = load(map, 1)));
}

TEST_F(bpf, refuses_a_program_that_writes_a_register)
{
	const struct bpf_insn insns[] = {
		ALU(MOV, 0, 1),
		INSN(BPF_STX | BPF_DW | BPF_MEM, 1, 0, offsetof(struct pt_regs, rdi)),
		EXIT,
	};
	int program = BPF(PROG_LOAD, attr.prog_type = BPF_PROG_TYPE_KPROBE,
			  attr.insns = (long)insns, attr.insn_cnt = ARRAY_SIZE(insns),
			  attr.license = (long)"GPL");

	if (program == -EACCES)
		SKIP(return, "no BPF program can write to its registers");
	ASSERT_LE(0, program);
	EXPECT_EQ(-EINVAL, ATTACH(self->set, .prog_fd = program));
}

TEST_HARNESS_MAIN

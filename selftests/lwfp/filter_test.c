// SPDX-License-Identifier: GPL-2.0
/* Conditions on registers: a set's filter, and the comparison of the one-address form. */
#include "compare.h"
#include "harness.h"

#define FILTER(set, ...) ({						\
	const struct lwfp_filter_insn insns_[] = { __VA_ARGS__ };	\
									\
	set_filter(set, insns_, ARRAY_SIZE(insns_));			\
})

static long hits_in(int event, const void *triple, long calls)
{
	long before = hits(event);

	call_triple(triple, calls);
	return hits(event) - before;
}

static __u64 compute(int op, __u64 a, __u64 b)
{
	const __s64 sa = a, sb = b;
	const __u64 results[] = {
		[LWFP_OP_NEG] = -b, [LWFP_OP_NOT] = ~b, [LWFP_OP_LNOT] = !b,
		[LWFP_OP_ADD] = a + b, [LWFP_OP_SUB] = a - b, [LWFP_OP_MUL] = a * b,
		[LWFP_OP_AND] = a & b, [LWFP_OP_OR] = a | b, [LWFP_OP_XOR] = a ^ b,
		[LWFP_OP_SHL] = a << b % 64, [LWFP_OP_SHR] = a >> b % 64,
		[LWFP_OP_SAR] = sa >> b % 64, [LWFP_OP_LAND] = a && b, [LWFP_OP_LOR] = a || b,
		[LWFP_OP_EQ] = a == b, [LWFP_OP_NE] = a != b, [LWFP_OP_LT] = a < b,
		[LWFP_OP_LE] = a <= b, [LWFP_OP_GT] = a > b, [LWFP_OP_GE] = a >= b,
		[LWFP_OP_SLT] = sa < sb, [LWFP_OP_SLE] = sa <= sb, [LWFP_OP_SGT] = sa > sb,
		[LWFP_OP_SGE] = sa >= sb,
	};

	return results[op];
}

/* Whether the filter, which ends by comparing with dx, finds @result and nothing else. */
static bool yields(int set, void *code, __u64 di, __u64 si, __u64 result)
{
	void (*function)(__u64, __u64, __u64) = code;
	long before = hits(set);

	function(di, si, result);
	if (hits(set) != before + 1)
		return false;
	function(di, si, result + 1);
	return hits(set) == before + 1;
}

TEST(operators_agree_with_c)
{
	__u8 *code = CODE("ret");
	int set = probe(code);

	for (int op = LWFP_OP_NEG; op <= LWFP_OP_SGE; op++) {
		struct lwfp_filter_insn insns[] = { REG(DI), REG(SI), { op }, REG(DX), OP(EQ) };
		bool unary = op <= LWFP_OP_LNOT;

		ASSERT_EQ(0, set_filter(set, insns + unary, ARRAY_SIZE(insns) - unary));
		for (int i = 0; i < 60; i++) {
			__u64 a = random_operand(), b = i % 8 ? random_operand() : a;

			ASSERT_TRUE(yields(set, code, a, b, compute(op, a, b)))
				TH_LOG("operator %d on %#llx and %#llx", op, a, b);
		}
	}
}

TEST(extensions)
{
	const __u64 negative = 0x1122334485668788, positive = ~negative;
	__u8 *code = CODE("ret");
	int set = probe(code);

	for (int bits = 8; bits <= 32; bits *= 2) {
		__u64 mask = (1ULL << bits) - 1;

		ASSERT_EQ(0, FILTER(set, REG(DI), OP(ZEXT, bits), REG(DX), OP(EQ)));
		EXPECT_TRUE(yields(set, code, negative, 0, negative & mask));
		ASSERT_EQ(0, FILTER(set, REG(DI), OP(SEXT, bits), REG(DX), OP(EQ)));
		EXPECT_TRUE(yields(set, code, negative, 0, negative | ~mask));
		EXPECT_TRUE(yields(set, code, positive, 0, positive & mask));
	}
}

/* Each general register gets 0x100 plus its number, and the probed instruction changes one. */
TEST(registers_are_those_before_the_instruction)
{
	struct snippet snippet = SNIPPET(
		".irp r, rbx, rbp, r12, r13, r14, r15; push \\r; .endr; n = 0x100;"
		".irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp; mov \\r, n; n = n + 1; .endr;"
		"n = 0x110; .irp r, 8, 9, 10, 11, 12, 13, 14, 15; mov r\\r, n; n = n + 1; .endr;"
		"stc", "mov rax, rsp",
		".irp r, r15, r14, r13, r12, rbp, rbx; pop \\r; .endr; ret");
	__u8 *site = map_code(snippet), *code = site - snippet.site;
	int set = probe(site);

	for (int reg = 0; reg < PERF_REG_X86_64_MAX; reg++) {
		__u64 value = 0x100 + reg;
		long before;

		if (!(SAMPLED_REGS >> reg & 1) || reg == PERF_REG_X86_FLAGS)
			continue;
		if (reg == PERF_REG_X86_IP)
			value = (long)site;
		if (reg == PERF_REG_X86_SP)
			value = call(code, 0);
		ASSERT_EQ(0, FILTER(set, OP(REG, reg), CONST(value), OP(EQ), REG(FLAGS), OP(AND)));
		before = hits(set);
		call(code, 0);
		EXPECT_EQ(before + 1, hits(set)) TH_LOG("register %d", reg);
	}
}

TEST(replaced_and_removed)
{
	__u8 *code = map_triple();
	int set = probe(code), other = probe(code);

	ASSERT_EQ(0, FILTER(set, REG(DI), CONST(3), OP(LT)));
	EXPECT_EQ(3, hits_in(set, code, 10));
	ASSERT_EQ(0, FILTER(set, CONST(1ULL << 63)));
	EXPECT_EQ(10, hits_in(set, code, 10));
	ASSERT_EQ(0, FILTER(set, CONST(0)));
	ASSERT_EQ(-EINVAL, FILTER(set, OP(ADD)));
	EXPECT_EQ(0, hits_in(set, code, 10));
	ASSERT_EQ(0, set_filter(set, NULL, 0));
	EXPECT_EQ(10, hits_in(set, code, 10));
	EXPECT_EQ(40, hits(other));
}

TEST(malformed)
{
	int set = open_set(0);

	EXPECT_EQ(-EINVAL, FILTER(set, OP(NOT)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), OP(ADD)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), OP(ADD), CONST(1)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), CONST(1)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), CONST(1), { 1000 }));
	EXPECT_EQ(-EINVAL, FILTER(set, { LWFP_OP_CONST, .reserved = 1 }));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), OP(NOT, 1)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), CONST(1), OP(ADD, 1)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), OP(ZEXT, 0)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), OP(SEXT, 64)));
	EXPECT_EQ(-EINVAL, FILTER(set, CONST(1), OP(SEXT, 1ULL << 32 | 8)));
	EXPECT_EQ(-EINVAL, FILTER(set, REG(CS)));
	EXPECT_EQ(-EINVAL, FILTER(set, REG(GS)));
	EXPECT_EQ(-EINVAL, FILTER(set, REG(64_MAX)));
	EXPECT_EQ(-EINVAL, FILTER(set, OP(REG, 1ULL << 32)));
	EXPECT_EQ(-EFAULT, set_filter(set, NULL, 1));
}

/* Adds up @depth ones, inverts the sum until @length is reached, and so is true if that is even. */
static int set_sum(int set, int depth, int length)
{
	struct lwfp_filter_insn insns[LWFP_FILTER_MAX_INSNS + 1];

	for (int i = 0; i < length; i++)
		insns[i] = (struct lwfp_filter_insn){
			.op = i < depth ? LWFP_OP_CONST :
			      i < 2 * depth - 1 ? LWFP_OP_ADD : LWFP_OP_NOT,
			.imm = i < depth,
		};
	return set_filter(set, insns, length);
}

TEST(limits)
{
	__u8 *code = map_triple();
	int set = probe(code);

	EXPECT_EQ(-E2BIG, set_sum(set, LWFP_FILTER_MAX_DEPTH + 1, LWFP_FILTER_MAX_INSNS));
	EXPECT_EQ(-E2BIG, set_sum(set, LWFP_FILTER_MAX_DEPTH, LWFP_FILTER_MAX_INSNS + 1));
	EXPECT_EQ(0, set_sum(set, LWFP_FILTER_MAX_DEPTH, LWFP_FILTER_MAX_INSNS));
	EXPECT_EQ(5, hits_in(set, code, 5));
}

static int open_comparing_di(const void *code, __u64 cmp, __u64 value, __u64 mask)
{
	return open_at(code, 0, .config2 = value, .config3 = mask,
		       .config = cmp << LWFP_CONFIG_CMP_SHIFT |
				 PERF_REG_X86_DI << LWFP_CONFIG_REG_SHIFT);
}

TEST(one_address_comparisons)
{
	__u8 *code = map_triple();

	EXPECT_EQ(1, hits_in(open_comparing_di(code, LWFP_CMP_EQ, 3, 0), code, 16));
	EXPECT_EQ(15, hits_in(open_comparing_di(code, LWFP_CMP_NE, 3, 0), code, 16));
	EXPECT_EQ(3, hits_in(open_comparing_di(code, LWFP_CMP_LT, 3, 0), code, 16));
	EXPECT_EQ(4, hits_in(open_comparing_di(code, LWFP_CMP_LE, 3, 0), code, 16));
	EXPECT_EQ(12, hits_in(open_comparing_di(code, LWFP_CMP_GT, 3, 0), code, 16));
	EXPECT_EQ(13, hits_in(open_comparing_di(code, LWFP_CMP_GE, 3, 0), code, 16));
	EXPECT_EQ(16, hits_in(open_comparing_di(code, LWFP_CMP_LT, -1, 0), code, 16));
	EXPECT_EQ(4, hits_in(open_comparing_di(code, LWFP_CMP_EQ, 2, 3), code, 16));
}

TEST_HARNESS_MAIN

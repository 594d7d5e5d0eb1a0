// SPDX-License-Identifier: GPL-2.0
// Runs the stubs of jump probes in this process, on the real CPU.
#include <algorithm>
#include <cstring>
#include <gtest/gtest.h>
#include <random>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/backend/jump/c_library.hpp"
#include "nee/backend/jump/stores/call_timers.hpp"
#include "nee/backend/jump/stores/hit_ring.hpp"
#include "nee/expr/interpreter.hpp"
#include "nee/expr/statements.hpp"

// Calls `function` with the flags and the general registers that are in `state`, by encoding, and
// then stores them there. The flags take the place of the stack pointer.
extern "C" void call_with_state(uint64_t function, uint64_t *state);
asm(R"(
	.text
call_with_state:
	.irp r, rbx, rbp, r12, r13, r14, r15, rsi, rdi
	push %\r
	.endr
	pushq 32(%rsi)
	popfq
	mov %rsi, %r15
	.set at, 0
	.irp r, rax, rcx, rdx, rbx, rax, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	.if at != 32
	mov at(%r15), %\r
	.endif
	.set at, at + 8
	.endr
	call *(%rsp)
	xchg %r15, 8(%rsp)
	.set at, 0
	.irp r, rax, rcx, rdx, rbx, rax, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14
	mov %\r, at(%r15)
	.set at, at + 8
	.endr
	pushfq
	popq 32(%r15)
	pop %rax
	popq 120(%r15)
	.irp r, r15, r14, r13, r12, rbp, rbx
	pop %\r
	.endr
	ret
)");

namespace nee {
namespace {

using State = std::array<uint64_t, 16>;
using Action = std::function<void(arch::StubBody &)>;

constexpr uint64_t SITE = 0x401234, ARITHMETIC_FLAGS = 0x8d5, FIXED_FLAGS = 0x202;
constexpr lwfp_filter_insn EMIT{LWFP_OP_EMIT, 0, 0}, REQUIRE{LWFP_OP_REQUIRE, 0, 0},
	FIRST{LWFP_OP_REG, 0, PERF_REG_X86_DI}, SECOND{LWFP_OP_REG, 0, PERF_REG_X86_SI};

class StubTest : public testing::Test {
protected:
	StubTest() { region_.set_tid_offset(own_tid_offset()); }

	uint64_t function_of(const std::function<void(arch::Emitter &)> &emit)
	{
		const uint64_t start = region_.next();
		arch::Emitter code(start);
		emit(code);
		code.leave_function();
		EXPECT_TRUE(region_.has_room(code.finish().size(), 0));
		region_.add(code.finish(), {}, {});
		return start;
	}

	uint64_t stub(const HitStore &store, const Expression &statements, const Action &action)
	{
		arch::StubSite site{SITE, 0, region_.routines()};
		store.describe(site);
		scratch_.describe(site);
		return function_of([&](arch::Emitter &code) {
			arch::StubBody body(code, site, statements);
			action(body);
			body.finish();
		});
	}

	uint64_t streaming(const Expression &statements, const arch::StackWanted &stack = {},
			   uint64_t period = 1)
	{
		const uint32_t number = ring_->add_site(SITE, 7, arch::HitShape(statements, stack));
		return stub(*ring_, statements,
			    [&](arch::StubBody &body) { ring_->emit(body, number, period); });
	}

	// Its first argument stands for the stack pointer, and its second for the filter.
	uint64_t timing(const CallEnd &end, const CallTimers::Timer &timer)
	{
		return stub(*timers_, {FIRST, EMIT, SECOND, EMIT},
			    [&](arch::StubBody &body) { emit_timing(body, end, timer); });
	}

	static void call(uint64_t function, uint64_t first = 0, uint64_t second = 1)
	{
		reinterpret_cast<void (*)(uint64_t, uint64_t)>(function)(first, second);
	}

	std::vector<std::string> drained()
	{
		std::vector<std::string> raws;
		drain([&](const DirectHit &hit) { raws.emplace_back(hit.raw); });
		return raws;
	}

	uint64_t drain(const std::function<void(const DirectHit &)> &take)
	{
		return ring_->drain(take, source_);
	}

	SiteTallies tallies()
	{
		SiteTallies all;
		timers_->take_tallies(all, source_, true);
		return all;
	}

	OwnMemory memory_;
	const Mapper mapper_ = memory_.mapper();
	const Owner owner_ = Owner::this_process();
	StubRegion region_ = *StubRegion::map(mapper_, owner_, {4096, 8 << 20});
	Scratch scratch_ = *Scratch::map(mapper_, owner_);
	std::shared_ptr<HitRing> ring_ = *HitRing::map(mapper_, owner_, 1);
	std::shared_ptr<CallTimers> timers_ = *CallTimers::map(mapper_, owner_, 4, 0);
	TscClock clock_;
	const Timing timing_{clock_, 0, 0};
	const HitStore::TimingSource source_ = [this]() -> const Timing & {
		clock_.observe();
		return timing_;
	};
};

// Registers, and one page of memory between two holes.
class Machine final : public ThreadState {
public:
	explicit Machine(std::mt19937_64 &random) : random_(random)
	{
		page_ = static_cast<char *>(mmap(nullptr, 3 * PAGE_BYTES, PROT_NONE,
						 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
			PAGE_BYTES;
		mprotect(page_, PAGE_BYTES, PROT_READ | PROT_WRITE);
		std::generate_n(page_, PAGE_BYTES,
				[&] { return random() % 24 ? random() | 1 : 0; });
	}
	~Machine() override { munmap(page_ - PAGE_BYTES, 3 * PAGE_BYTES); }

	void shuffle()
	{
		std::generate(state.begin(), state.end(), [&] { return value(); });
		state[arch::RSP] = (random_() & ARITHMETIC_FLAGS) | FIXED_FLAGS;
	}

	std::optional<uint64_t> read_register(const lwfp_filter_insn &insn) const override
	{
		if (insn.imm == arch::INSTRUCTION_POINTER)
			return SITE;
		return state[insn.imm == arch::FLAGS_REGISTER
				     ? uint8_t(arch::RSP)
				     : arch::register_by_number(insn.imm)->encoding];
	}

	std::string_view memory_at(uint64_t address) const override
	{
		const uint64_t offset = address - uintptr_t(page_);
		return offset < PAGE_BYTES ? std::string_view(page_ + offset, PAGE_BYTES - offset)
					   : "";
	}

	Expression statements()
	{
		Expression code;
		for (unsigned conditions = random_() % 2; conditions; conditions--) {
			add_expression(code, 3);
			code.push_back(REQUIRE);
		}
		for (unsigned values = random_() % 5; values; values--) {
			const uint32_t op = LWFP_OP_EMIT + (random_() % 3 ? 0 : 1 + random_() % 2);
			if (op != LWFP_OP_EMIT)
				code.push_back({LWFP_OP_CONST, 0, address()});
			if (op != LWFP_OP_EMIT_STRING)
				add_expression(code, 4);
			code.push_back({op, 0, op == LWFP_OP_EMIT ? 0 : 1 + random_() % 80});
		}
		return code;
	}

	State state;

private:
	uint64_t value()
	{
		const uint64_t kinds[] = {
			0, 1, random_() % 70, -(random_() % 200), random_(), random_() >> 32};
		return kinds[random_() % std::size(kinds)];
	}

	// Often near an edge of the page.
	uint64_t address()
	{
		return uintptr_t(page_) + random_() % 2 * PAGE_BYTES + random_() % 96 - 48;
	}

	void add_expression(Expression &code, unsigned depth)
	{
		const uint32_t op = depth ? random_() % (LWFP_OP_LOAD + 3) : random_() % 2;
		if (op >= LWFP_OP_LOAD) {
			code.push_back({LWFP_OP_CONST, 0, address()});
			return code.push_back({LWFP_OP_LOAD, 0, 1U << random_() % 4});
		}
		for (int operand = 0; operand < operands_of(op); operand++)
			add_expression(code, depth - 1);
		uint64_t imm = op == LWFP_OP_CONST ? value() : 0;
		if (op == LWFP_OP_ZEXT || op == LWFP_OP_SEXT)
			imm = 8 << random_() % 3;
		while (op == LWFP_OP_REG &&
		       (imm = arch::REGISTERS[random_() % std::size(arch::REGISTERS)].number) ==
			       arch::STACK_POINTER) {
		}
		code.push_back({op, 0, imm});
	}

	std::mt19937_64 &random_;
	char *page_;
};

TEST_F(StubTest, StatementsMeanWhatTheInterpreterSaysAndChangeNoRegister)
{
	std::mt19937_64 random(1);
	Machine machine(random);
	uint64_t unreadable = 0, counted = 0;
	for (int round = 0; round < 3000; round++) {
		SCOPED_TRACE(round);
		const Expression statements = machine.statements();
		machine.shuffle();
		State after = machine.state;
		call_with_state(streaming(statements), after.data());
		ASSERT_EQ(after, machine.state);

		const Evaluation expected = interpret(statements, 7, machine);
		unreadable += expected.verdict == Evaluation::Verdict::Unreadable;
		counted += !expected.hit.empty();
		ASSERT_EQ(drained(), std::vector<std::string>(!expected.hit.empty(), expected.hit));
		ASSERT_EQ(ring_->mishaps().unreadable, unreadable);
	}
	EXPECT_GT(unreadable, 50U);
	EXPECT_GT(counted, 1500U);
}

TEST_F(StubTest, CountingAndTimingKeepRegistersFlagsAndTheRedZone)
{
	const auto counters = *HitCounters::map(mapper_, owner_, 1);
	const CallTimers::Timer timer = timers_->add(1);
	const Expression key = {{LWFP_OP_REG, 0, arch::STACK_POINTER}, EMIT};
	const uint64_t function = function_of([&](arch::Emitter &code) {
		arch::StubSite site{SITE, 0, region_.routines()};
		scratch_.describe(site);
		code.store({arch::RSP, -8}, arch::RAX);
		code.store({arch::RSP, -128}, arch::RCX);
		arch::emit_counting(code, counters->at(0));
		arch::StubBody body(code, site, key);
		emit_timing(body, {0, true, true}, timer);
		body.finish();
		code.load(arch::RAX, {arch::RSP, -8});
		code.load(arch::RCX, {arch::RSP, -128});
	});
	std::mt19937_64 random(2);
	Machine machine(random);
	for (int round = 0; round < 500; round++) {
		machine.shuffle();
		State after = machine.state;
		call_with_state(function, after.data());
		ASSERT_EQ(after, machine.state);
	}
	EXPECT_EQ(counters->hits(), 500U);
	EXPECT_EQ(tallies()[1].durations.count(), 500U);
}

TEST_F(StubTest, TheStackPointerAFloatAndAThreadLocal)
{
	static thread_local uint64_t local = 0x1122334455667788;
	const uint64_t offset = uintptr_t(&local) - uintptr_t(__builtin_thread_pointer());
	Expression statements = load_word({{LWFP_OP_SEGMENT, 0, 0}}, offset);
	statements.insert(statements.end(), {EMIT,
					     {LWFP_OP_VECTOR, 0, 1},
					     EMIT,
					     {LWFP_OP_REG, 0, arch::STACK_POINTER},
					     {LWFP_OP_LOAD, 0, 8},
					     EMIT});
	const uint64_t probed = streaming(statements);
	uint64_t return_address = 0;
	const uint64_t outer = function_of([&](arch::Emitter &code) {
		code.call(probed);
		return_address = code.here();
	});
	reinterpret_cast<void (*)(double, double)>(outer)(1.0, 2.5);

	const std::string raw = drained().at(0);
	uint64_t values[3];
	memcpy(values, &raw[sizeof(lwfp_hit)], sizeof(values));
	EXPECT_EQ(values[0], local);
	EXPECT_EQ(values[1], 0x4004000000000000U);
	EXPECT_EQ(values[2], return_address);
}

TEST_F(StubTest, OneHitInThreeIsASampleWithRegistersFramesAndADump)
{
	// Frames that are close, far apart and out of order; the last leads nowhere.
	std::vector<uint64_t> stack(4096);
	const size_t frames[] = {0, 2, 510, 512, 3000, 100};
	for (size_t at = 0; at < std::size(frames); at++) {
		stack[frames[at]] =
			at + 1 < std::size(frames) ? uintptr_t(&stack[frames[at + 1]]) : 16;
		stack[frames[at] + 1] = 0x1000 + at;
	}
	std::mt19937_64 random(4);
	Machine machine(random);
	machine.shuffle();
	machine.state[arch::RBP] = uintptr_t(stack.data());
	for (const uint32_t most : {4, 127}) {
		const uint64_t function = streaming({}, {256, most}, 3);
		for (int hit = 0; hit < 6; hit++) {
			State after = machine.state;
			call_with_state(function, after.data());
			ASSERT_EQ(after, machine.state);
		}
		size_t samples = 0;
		drain([&](const DirectHit &hit) {
			samples++;
			EXPECT_EQ(hit.frames.size(), std::min<size_t>(most, std::size(frames)));
			EXPECT_EQ(hit.frames.back(), 0x1000 + hit.frames.size() - 1);
			EXPECT_EQ(hit.registers[PERF_REG_X86_R8], machine.state[arch::R8]);
			EXPECT_EQ(hit.registers[PERF_REG_X86_IP], SITE);
			// Above the return address, call_with_state() keeps the function's own.
			ASSERT_EQ(hit.stack.size(), 256U);
			EXPECT_EQ(memcmp(&hit.stack[8], &function, sizeof(function)), 0);
		});
		EXPECT_EQ(samples, 2U);
	}
}

TEST_F(StubTest, AMarkHidesOneHit)
{
	const auto counters = *HitCounters::map(mapper_, owner_, 1);
	const Action count = [&](arch::StubBody &body) { body.count(counters->at(0)); };
	const Expression marks = {FIRST, {LWFP_OP_MARK, 0, 0}, REQUIRE},
			 unmarks = {FIRST, {LWFP_OP_UNMARK, 0, 0}, {LWFP_OP_LNOT, 0, 0}, REQUIRE};
	const uint64_t jump = stub(*counters, marks, count),
		       entry = stub(*counters, unmarks, count);
	call(jump, 0x7000);
	call(jump, 0);
	call(entry, 0x7008);
	EXPECT_EQ(counters->hits(), 1U);
	call(entry, 0x7000);
	EXPECT_EQ(counters->hits(), 1U);
	call(entry, 0x7000);
	EXPECT_EQ(counters->hits(), 2U);
}

TEST_F(StubTest, CallsArePairedAsTheToolPairsThem)
{
	const CallTimers::Timer f = timers_->add(1), g = timers_->add(2);
	const uint64_t enter = timing({0, true}, f), leave = timing({0, false, true}, f),
		       tail_call = timing({0, false, true, true}, f),
		       loop = timing({0, false, false, false, true}, f),
		       leave_above = timing({0, false, true, false, false, 1}, f),
		       enter_g = timing({0, true}, g), leave_g = timing({0, false, true}, g);
	const std::pair<uint64_t, uint64_t> hits[] = {
		{enter, 0x9000},   {enter, 0x8ff8},	  {leave, 0x8ff8},   {tail_call, 0x9000},
		{enter, 0x9000},   {enter, 0x9000},	  {loop, 0x9000},    {enter, 0x9000},
		{leave_g, 0x9000}, {leave_above, 0x9040}, {leave, 0x9000},   {enter, 0x5000},
		{loop, 0x5000},	   {enter_g, 0x5000},	  {leave_g, 0x5000}, {loop, 0x4000},
		{enter, 0x4000},   {leave, 0x4000},	  {enter_g, 0x3000}};
	for (const auto &[function, key] : hits)
		call(function, key);
	call(enter, 0x2000, 0);
	call(leave, 0x2000);

	const auto figures = [](const SiteTally &tally) {
		return std::array{tally.durations.count(), tally.tail_calls, tally.abandoned,
				  tally.unmatched};
	};
	SiteTallies found = tallies();
	EXPECT_EQ(figures(found[1]), (std::array<uint64_t, 4>{3, 1, 1, 2}));
	EXPECT_EQ(figures(found[2]), (std::array<uint64_t, 4>{1, 0, 1, 1}));
}

TEST_F(StubTest, DeepRecursionInManyThreadsLosesNoCall)
{
	constexpr uint64_t THREADS = 8, DEPTH = 20000, FRAME = 48;
	const CallTimers::Timer timer = timers_->add(1);
	const uint64_t enter = timing({0, true}, timer), leave = timing({0, false, true}, timer);
	std::vector<std::thread> threads;
	for (uint64_t top = 0x7f0000000000; threads.size() < THREADS; top += 0x801000)
		threads.emplace_back([=] {
			for (uint64_t depth = 0; depth < DEPTH; depth++)
				call(enter, top - depth * FRAME);
			for (uint64_t depth = DEPTH; depth--;)
				call(leave, top - depth * FRAME);
		});
	for (std::thread &thread : threads)
		thread.join();
	const uint64_t timed = tallies()[1].durations.count();
	EXPECT_EQ(timed, THREADS * DEPTH);
	EXPECT_EQ(timers_->mishaps().missed, 0U);
}

TEST_F(StubTest, ADurationLiesBetweenTheClocksReadings)
{
	const CallTimers::Timer timer = timers_->add(1);
	const uint64_t enter = timing({0, true}, timer), leave = timing({0, false, true}, timer);
	const uint64_t before = monotonic_ns();
	call(enter, 0x9000);
	usleep(3000);
	call(leave, 0x9000);
	const uint64_t most = monotonic_ns() - before;
	const Histogram durations = tallies()[1].durations;
	EXPECT_GT(durations.max(), 2990000U);
	EXPECT_LT(durations.max(), most + most / 500);
	EXPECT_EQ(uint64_t(durations.mean()), durations.max());
}

TEST_F(StubTest, ACallerIsSparedTheTollsOfItsOwnThreadsCalls)
{
	constexpr uint64_t CALLS = 1000, SLEEP_US = 20000;
	const uint32_t toll = 5000 / source_().clock.ns_per_tick();
	const CallTimers::Timer outer = timers_->add(1), inner = timers_->add(2, toll);
	const uint64_t enter = timing({0, true}, outer), leave = timing({0, false, true}, outer),
		       callee = timing({0, true, true}, inner);
	const auto call_often = [&] {
		for (uint64_t made = 0; made < CALLS; made++)
			call(callee, 0x8000);
	};
	const auto tally_of = [&](const std::function<void()> &rest) {
		call(enter, 0x9000);
		usleep(SLEEP_US);
		rest();
		return tallies()[1];
	};

	const SiteTally nested = tally_of([&] {
		call_often();
		call(leave, 0x9000);
	});
	EXPECT_GT(nested.nested_ns, 4900 * CALLS);
	EXPECT_EQ(nested.unsure_ns, 0U);

	const SiteTally beside = tally_of([&] {
		std::thread(call_often).join();
		call(leave, 0x9000);
	});
	EXPECT_EQ(beside.nested_ns + beside.unsure_ns, 0U);
	EXPECT_GT(beside.durations.max(), 990 * SLEEP_US);

	const uint64_t streamed =
		stub(*ring_, {FIRST, EMIT}, [](arch::StubBody &body) { body.add_unknown_toll(); });
	const SiteTally mixed = tally_of([&] {
		call_often();
		call(streamed);
		call(leave, 0x9000);
	});
	EXPECT_GT(mixed.nested_ns, 4900 * CALLS);
	EXPECT_GT(mixed.unsure_ns, 990 * SLEEP_US);

	const SiteTally moved = tally_of([&] { std::thread(call, leave, 0x9000, 1).join(); });
	EXPECT_EQ(moved.nested_ns, 0U);
	EXPECT_GT(moved.unsure_ns, 990 * SLEEP_US);
}

TEST_F(StubTest, HitsHaveTheirThreadsAndTimesInAChildToo)
{
	const uint64_t function = streaming({FIRST, EMIT});
	const uint64_t before = monotonic_ns();
	std::multiset<std::pair<pid_t, pid_t>> expected;
	const auto twice = [&] {
		call(function);
		call(function);
		return gettid();
	};
	const auto expect = [&](pid_t pid, pid_t tid) {
		expected.insert({{pid, tid}, {pid, tid}});
	};
	expect(getpid(), twice());
	std::thread([&] { expect(getpid(), twice()); }).join();
	const pid_t child = fork();
	if (!child)
		_exit(!twice());
	expect(child, child);
	waitpid(child, nullptr, 0);

	const uint64_t after = monotonic_ns();
	std::multiset<std::pair<pid_t, pid_t>> found;
	drain([&](const DirectHit &hit) {
		found.insert({hit.pid, hit.tid});
		EXPECT_TRUE(hit.time + 10000 > before && hit.time < after + 10000);
	});
	EXPECT_EQ(found, expected);
}

TEST_F(StubTest, AFullRingDropsAndCountsAndSaysWhere)
{
	constexpr uint64_t HITS = 2 << 20;
	const uint64_t function = streaming({FIRST, EMIT});
	cpu_set_t allowed, one;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);

	uint64_t taken = 0, gaps = 0;
	const auto take = [&](const DirectHit &hit) {
		taken++;
		gaps += hit.after_loss;
	};
	for (uint64_t hit = 0; hit < HITS; hit++)
		call(function);
	const uint64_t lost = drain(take);
	EXPECT_EQ(taken + lost, HITS);
	EXPECT_GE(taken, 100000U);
	EXPECT_EQ(gaps, 0U);
	call(function);
	call(function);
	EXPECT_EQ(drain(take), 0U);
	EXPECT_EQ(gaps, 1U);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

TEST_F(StubTest, ScribblesHarmNeitherStubsNorReaders)
{
	const uint64_t stream = streaming({FIRST, {LWFP_OP_EMIT_STRING, 0, 40}});
	const uint64_t timed = timing({0, true, true}, timers_->add(1));
	std::mt19937_64 random(3);
	for (int round = 0; round < 200; round++) {
		for (const HitStore *store : {static_cast<HitStore *>(ring_.get()),
					      static_cast<HitStore *>(timers_.get())}) {
			for (int word = 0; word < 40; word++)
				store->block().store(random() % 1024 * 8,
						     random() >> random() % 64);
		}
		call(stream, uintptr_t("text"));
		call(timed, 0x9000);
		drain([](const DirectHit &hit) {
			EXPECT_LE(hit.raw.size(), sizeof(lwfp_hit) + 48);
		});
		tallies();
	}
	EXPECT_TRUE(ring_->mishaps().scribbled);
	EXPECT_TRUE(timers_->mishaps().scribbled);
}

TEST(StubPlace, IsBelowTheCodeAndAwayFromTheHeapAndTheStack)
{
	const auto mapping = [](uint64_t start, uint64_t end, const char *path) {
		Mapping made{};
		made.start = start;
		made.end = end;
		made.path = path;
		return made;
	};
	const std::vector<Mapping> all = {mapping(0x400000, 0x600000, "/program"),
					  mapping(0x900000, 0x920000, "[heap]"),
					  mapping(0x7f0000000000, 0x7f0000200000, "/libc"),
					  mapping(0x7f0010000000, 0x7f0010020000, "[stack]")};
	EXPECT_EQ(free_place_near(all, 0x401000, 0x4000), 0x3fc000U);
	EXPECT_GT(free_place_near(all, 0x401000, 8 << 20), 1U << 30);
	EXPECT_EQ(free_place_near(all, 0x7f0000100000, 0x4000), 0x7effffffc000U);
	EXPECT_EQ(free_place_near({mapping(0, 0x7f0000200000, ""), all.back()}, 0x7f0000100000,
				  0x4000),
		  0U);
	const Mapping far_stack = mapping(0x7ffc00000000, 0x7ffc00020000, "[stack]");
	EXPECT_EQ(free_place_near({mapping(0, 0x7f0000200000, ""), far_stack}, 0x7f0000100000,
				  0x4000),
		  0x7f0000200000U);
}

} // namespace
} // namespace nee

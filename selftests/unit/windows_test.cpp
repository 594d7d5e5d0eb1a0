// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/image/flow/breakpoint_places.hpp"
#include "nee/image/flow/file_windows.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

constexpr uint64_t BIAS = 0x7f0000000000;
// In selftests/windows/hazards.S: the third instruction of a body, and the ret of a simple one.
constexpr uint64_t THIRD = 3, RETURN = 10;

// "START-END@POINT" from the function's start, with "+relay"; or the refusal.
std::string describe(const Result<JumpWindow> &window, uint64_t function)
{
	if (!window)
		return window.error().message;
	return std::to_string(window->start - function) + "-" +
	       std::to_string(window->end - function) + "@" +
	       std::to_string(window->point - function) + (window->relay ? "+relay" : "");
}

class File {
public:
	explicit File(const std::string &name = "hazards.so", Loader loader = Loader::System)
	{
		const auto opened = ElfImage::open(BUILD_FOLDER "/selftests/windows/" + name);
		if (!opened) {
			fprintf(stderr, "%s\n", opened.error().message.c_str());
			abort();
		}
		elf_ = *opened;
		finder_ = windows_in_file(elf_, BIAS, loader);
		limits.needed = 0;
		limits.may_span = true;
	}

	uint64_t address(std::string_view function) const
	{
		for (const Symbol &symbol : elf_->symbols()) {
			if (symbol.name == function)
				return symbol.address + BIAS;
		}
		ADD_FAILURE() << "no function is called " << function;
		return 0;
	}

	Result<JumpWindow> find(std::string_view function, uint64_t offset = 0) const
	{
		return finder_->find(address(function) + offset, limits);
	}

	std::string window(std::string_view function, uint64_t offset = 0) const
	{
		return describe(find(function, offset), address(function));
	}

	// Whether a jump at the entry covers that byte, other than as its first.
	bool covers(std::string_view function, uint64_t offset) const
	{
		const Result<JumpWindow> found = find(function);
		const uint64_t byte = address(function) + offset;
		return found && byte > address(function) && byte < found->end;
	}

	WindowLimits limits;

private:
	std::shared_ptr<const ElfImage> elf_;
	std::shared_ptr<const WindowFinder> finder_;
};

TEST(FileWindows, NothingEntersAWindowAfterItsFirstByte)
{
	for (const char *name : {"hazards.so", "hazards-packed.so", "hazards-fixed"}) {
		const File file(name);
		EXPECT_TRUE(file.covers("plain", THIRD)) << name;
		EXPECT_TRUE(file.covers("tail_call", THIRD)) << name;
		for (const char *function :
		     {"loop", "from_afar", "from_neighbour", "from_unknown_code", "other_symbol",
		      "address_taken", "pointed_to", "in_table", "computed_goto",
		      "unexplained_jump", "landing_pad", "restartable", "return_address",
		      "system_call", "data_inside"})
			EXPECT_FALSE(file.covers(function, THIRD)) << function << " in " << name;
	}
	EXPECT_FALSE(File("hazards-fixed").covers("constant_label", THIRD));
	EXPECT_FALSE(File().covers("skips_lock", THIRD));
}

TEST(FileWindows, CodeThatIsPatchedOrCopiedIsRefused)
{
	EXPECT_THAT(File("hazards-textrel.so").window("plain"), HasSubstr("text relocations"));
	EXPECT_THAT(File().window("Builtins_copied"), HasSubstr("its runtime copies it"));
	EXPECT_THAT(File().window("restartable", THIRD), HasSubstr("must stay where it is"));
}

TEST(FileWindows, ASiteMustStartAnInstruction)
{
	EXPECT_THAT(File().window("plain", 2), HasSubstr("not known to be an instruction"));
}

TEST(FileWindows, TheFirstInstructionIsLeftToUprobes)
{
	File file{};
	EXPECT_EQ(file.window("marked_entry"), "4-9@4");
	EXPECT_EQ(file.find("plain")->point, file.address("plain") + 1);
	EXPECT_EQ(file.find("plain")->pushed, 8U);
	EXPECT_EQ(file.find("large_frame")->pushed, 0x108U);
	EXPECT_EQ(file.find("large_frame")->changed, 1U << PERF_REG_X86_FLAGS);
	EXPECT_EQ(file.find("sets_argument")->changed, 1U << PERF_REG_X86_DI);

	EXPECT_EQ(file.window("loads"), "4-9@4");
	EXPECT_EQ(file.find("stores")->changed & ~(1U << PERF_REG_X86_FLAGS), arch::Effect::MEMORY);
	EXPECT_EQ(file.window("pops"), "1-7@1");
}

TEST(FileWindows, AJumpAtAnEntryLiesWithinItsFirstInstruction)
{
	File file{};
	file.limits.needed = UINT32_MAX;
	for (const char *function : {"sets_argument", "stores", "pops", "tiny", "loads"})
		EXPECT_THAT(file.window(function), HasSubstr("a later uprobe")) << function;
	for (const char *function : {"large_frame", "thunk", "far_jumper", "only_calls"}) {
		const Result<JumpWindow> window = file.find(function);
		ASSERT_TRUE(window) << function;
		EXPECT_TRUE(window->exposed) << function;
		EXPECT_EQ(window->keeps_first_byte,
			  window->code[0] == '\x48' || window->code[0] == '\xe9')
			<< function;
	}
}

TEST(FileWindows, ByDefaultEveryJumpLiesWithinOneInstruction)
{
	unsigned found = 0;
	for (const auto &[name, function] :
	     {std::pair("hazards.so", "plain"), std::pair("hazards.so", "needs_relay"),
	      std::pair("copies", "main"), std::pair("churn-go", "main.deep")}) {
		File file(name);
		file.limits.may_span = file.limits.has_run = false;
		for (uint64_t offset = 0; offset < 200; offset++) {
			const Result<JumpWindow> window = file.find(function, offset);
			if (!window)
				continue;
			found++;
			const arch::Encoding first = arch::encoding_of(window->code);
			EXPECT_TRUE(window->exposed) << function << "+" << offset;
			EXPECT_TRUE(first.size == window->size() || !first.falls_through())
				<< function << "+" << offset;
		}
	}
	EXPECT_GT(found, 20U);
}

TEST(FileWindows, AHitIsTakenLaterToFindRoomButNotPastAnotherWindow)
{
	File file{};
	file.limits.may_span = false;
	EXPECT_THAT(file.window("plain"), HasSubstr("no room"));
	EXPECT_EQ(file.window("long_prologue"), "10-17@10");
	EXPECT_EQ(file.find("long_prologue")->pushed, 6 * 8U);

	const Range taken{file.address("long_prologue") + 4, file.address("long_prologue") + 6};
	file.limits.is_taken = [&](const Range &range) { return range.overlaps(taken); };
	EXPECT_THAT(file.window("long_prologue"), HasSubstr("no room"));
}

TEST(FileWindows, NoUprobeComesInAnImageThatItsProgramLoaded)
{
	File file("hazards.so", Loader::Program);
	file.limits.needed = 1U << PERF_REG_X86_DI;
	EXPECT_EQ(file.window("sets_argument"), "0-9@0");
	EXPECT_EQ(file.find("sets_argument")->code, "\x48\x89\xf7\xb8\x01\0\0\0\xc3"s);
}

TEST(FileWindows, AUsdtProbesNopsAreLeftToUprobes)
{
	const File file{};
	EXPECT_EQ(file.window("usdt_first"), "11-17@11");
	EXPECT_EQ(file.window("usdt_last", 8), "3-8@8");
}

TEST(FileWindows, NoRetOfGoIsInsideAWindow)
{
	File file("churn-go");
	file.limits.has_run = false;
	unsigned found = 0;
	for (uint64_t offset = 0; offset < 1024; offset++) {
		const Result<JumpWindow> window = file.find("main.deep", offset);
		for (size_t at = 0; window && at < window->size();) {
			const arch::Encoding one = arch::encoding_of(window->code.substr(at));
			EXPECT_TRUE(!at || one.kind != arch::Encoding::Kind::Return) << offset;
			at += one.falls_through() ? one.size : window->size();
		}
		found += window && window->point == window->end;
	}
	EXPECT_GT(found, 0U);
}

TEST(FileWindows, AnExitUsesItsEpilogueOrItsPadding)
{
	EXPECT_EQ(File().window("plain", RETURN), "1-11@10");
	EXPECT_EQ(File().window("padded"), "0-5@0");
}

TEST(FileWindows, InATinyFunctionOneWindowHoldsBothEnds)
{
	const File file("hazards.so", Loader::Program);
	EXPECT_EQ(file.window("tiny", 4), "0-5@4");
	EXPECT_EQ(file.window("tiny"), "0-5@0");
}

TEST(FileWindows, ARelayGoesInPaddingThatNothingRuns)
{
	const File file{};
	EXPECT_EQ(file.window("needs_relay"), "0-2@0+relay");
	EXPECT_EQ(file.find("needs_relay")->relay, file.address("needs_relay") + 11);
	EXPECT_THAT(file.window("runs_on"), HasSubstr("no room"));
}

TEST(FileWindows, WhatIsTakenIsLeftAlone)
{
	File file{};
	const Range taken{file.address("plain") + 4, file.address("plain") + 8};
	file.limits.is_taken = [&](const Range &range) { return range.overlaps(taken); };
	EXPECT_THAT(file.window("plain", 1), HasSubstr("another probe is too close"));
}

TEST(FileWindows, AJumpNeverCrossesAPage)
{
	EXPECT_THAT(File().window("at_page_end"), HasSubstr("cross a page"));
}

TEST(FileWindows, ACallIsNotImitatedUnderAShadowStack)
{
	File file{};
	EXPECT_EQ(file.window("only_calls"), "0-5@0");
	file.limits.shadow_stack = true;
	EXPECT_THAT(file.window("only_calls"), HasSubstr("cannot be moved"));
}

TEST(FileWindows, WhatMayFaultStaysWhereAHandlerGoesByItsAddress)
{
	EXPECT_THAT(File("hazards.so", Loader::Program).window("loads"), HasSubstr("may fault"));
	EXPECT_EQ(File("hazards.so", Loader::ProgramWithoutHandlers).window("loads"), "0-9@0");
	EXPECT_THAT(File("faults-thrown").window("load"), HasSubstr("no room"));
}

TEST(FileWindows, AGoroutineMayBeParkedAtAnyInstruction)
{
	File file("churn-go");
	file.limits.has_run = false;
	const Result<JumpWindow> fresh = file.find("main.mix");
	ASSERT_TRUE(fresh) << fresh.error().message;
	EXPECT_LT(arch::encoding_of(fresh->code).size, fresh->size());

	file.limits.has_run = true;
	unsigned found = 0;
	for (const char *function : {"main.mix", "main.deep", "main.survive", "main.round"}) {
		for (uint64_t offset = 0; offset < 32; offset++) {
			const Result<JumpWindow> running = file.find(function, offset);
			if (!running)
				continue;
			found++;
			const arch::Encoding first = arch::encoding_of(running->code);
			EXPECT_TRUE(first.size == running->size() || !first.falls_through());
			EXPECT_EQ(running->relay, 0U) << "nor may it be parked in padding";
		}
	}
	EXPECT_GT(found, 0U);
}

TEST(FileWindows, AGoFunctionWithNoStackCheckHasWhatItsCallersLeave)
{
	File file("churn-go");
	file.limits.has_run = false;
	const auto room = [&](const char *function) {
		const Result<JumpWindow> window = file.find(function);
		return window ? window->stack_room : 0;
	};
	EXPECT_THAT(room("main.mix"), testing::AllOf(testing::Gt(600U), testing::Lt(768U)));
	EXPECT_THAT(room("main.cramped"), testing::AllOf(testing::Gt(0U), testing::Lt(160U)));
	EXPECT_EQ(room("runtime.nanotime1.abi0") + room("runtime.findfunc"), 0U);
}

TEST(FileWindows, CodeThatItsProgramCopiesIsLeftToDebugRegisters)
{
	for (const char *name : {"copies", "copies-fixed", "copies-unoptimised"}) {
		const File file(name);
		for (const char *function : {"by_memcpy", "by_loads", "between_labels"}) {
			const Result<JumpWindow> window = file.find(function);
			EXPECT_TRUE(!window && window.error().code == ETXTBSY)
				<< function << " in " << name;
		}
		EXPECT_TRUE(file.find("only_called")) << name;
	}
}

TEST(FileWindows, WithRoomForCopiesSoIsCodeThatWouldWorkAnywhereAndHasItsAddressTaken)
{
	File copies("copies"), hazards;
	copies.limits.may_copy_code = hazards.limits.may_copy_code = true;
	EXPECT_EQ(copies.find("only_called").error().code, ETXTBSY);
	EXPECT_TRUE(hazards.find("internal")) << "its address is not taken";
	EXPECT_TRUE(copies.find("main")) << "it calls others";
	EXPECT_EQ(hazards.find("plain").error().code, ETXTBSY) << "it is exported";
}

TEST(PrologueEnds, AreAfterTheFramePointerAndAfterTheArguments)
{
	// ret; push %rbp; mov %rsp, %rbp; sub $16, %rsp; mov %edi, -4(%rbp); mov -4(%rbp), %eax
	EXPECT_THAT(prologue_ends("\xc3\x55\x48\x89\xe5\x48\x83\xec\x10\x89\x7d\xfc\x8b\x45\xfc"),
		    testing::ElementsAre(5, 12));
	EXPECT_THAT(prologue_ends("\x55\x48\x89\xe5"), testing::ElementsAre(4));
	EXPECT_THAT(prologue_ends("\x53\x89\xfb"), testing::IsEmpty());
}

constexpr uint64_t BASE = 0x10000;

std::string generated(const std::string &code, uint64_t offset, CodeSurvey::Joins joins = {})
{
	GeneratedFunction function;
	function.start = function.rules.entry = BASE;
	function.code = code;
	function.joins = std::move(joins);
	return describe(windows_in_generated(function)->find(BASE + offset, {}), BASE);
}

TEST(GeneratedWindows, NothingThatCouldBePatchedIsMoved)
{
	// lea (%rdi,%rsi), %eax; add %edx, %eax; ret
	EXPECT_EQ(generated("\x8d\x04\x37\x01\xd0\xc3", 0), "0-6@0");
	// mov $1, %eax; ret
	EXPECT_THAT(generated("\xb8\x01\0\0\0\xc3"s, 0), HasSubstr("cannot be moved"));
	// A five-byte nop; ret
	EXPECT_THAT(generated("\x0f\x1f\x44\0\0\xc3"s, 0), HasSubstr("cannot be moved"));
	// mov (%rdi), %eax; add %edx, %eax; ret
	EXPECT_THAT(generated("\x8b\x07\x01\xd0\xc3", 0), HasSubstr("may fault"));
}

TEST(GeneratedWindows, UnknownFlowNeedsTheRuntimesWord)
{
	// lea (%rdi,%rsi), %eax; add %edx, %eax; jmp *%rcx
	const std::string code = "\x8d\x04\x37\x01\xd0\xff\xe1";
	EXPECT_THAT(generated(code, 0), HasSubstr("control can arrive"));
	EXPECT_EQ(generated(code, 0, [](auto &, auto &, bool) { return true; }), "0-7@0");
}

TEST(GeneratedWindows, ATableInTheCodeIsRead)
{
	// lea 3f(%rip), %rax; jmp *(%rax,%rdi,8); 3: .quad 1f, 2f
	// 1: add %edx, %eax; 2: add %edx, %eax; add %edx, %eax; ret
	const std::string code = "\x48\x8d\x05\x03\0\0\0\xff\x24\xf8"
				 "\x1a\0\x01\0\0\0\0\0\x1c\0\x01\0\0\0\0\0"
				 "\x01\xd0\x01\xd0\x01\xd0\xc3"s;
	const auto joins = [](auto &, auto &, bool) { return true; };
	EXPECT_THAT(generated(code, 26, joins), HasSubstr("control can arrive"));
	EXPECT_EQ(generated(code, 32, joins), "28-33@32");
}

TEST(GeneratedWindows, DataMayFollowTheCodeButNotBeReached)
{
	const auto joins = [](auto &, auto &, bool) { return true; };
	// push %rbp; mov %rsp, %rbp; push %rsi; and then ret or nop, before what is no instruction
	EXPECT_EQ(generated("\x55\x48\x89\xe5\x56\xc3\x90\x06", 0, joins), "0-6@0");
	EXPECT_THAT(generated("\x55\x48\x89\xe5\x56\x90\x06", 0, joins), HasSubstr("must stay"));
}

TEST(GeneratedWindows, ATableMayFollowACallThatNeverReturns)
{
	// push %rbp; mov %rsp, %rbp; push %rsi; 1: lea 2f(%rip), %rax; jmp *(%rax,%rdi,8)
	// call *%rcx; 2: .quad 1b, 1b
	const std::string code = "\x55\x48\x89\xe5\x56\x48\x8d\x05\x05\0\0\0\xff\x24\xf8\xff\xd1"
				 "\x05\0\x01\0\0\0\0\0\x05\0\x01\0\0\0\0\0"s;
	EXPECT_EQ(generated(code, 0, [](auto &, auto &, bool) { return true; }), "0-5@0");
}

} // namespace
} // namespace nee

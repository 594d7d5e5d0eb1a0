// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/scope.hpp"

#include <gmock/gmock.h>
#include <random>
#include <unistd.h>

namespace nee {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> names_in(std::string_view text, const Scope *scope = nullptr)
{
	const Result<Operands> operands = compile_fetch(text, scope);
	std::vector<std::string> names;
	for (const Operand &operand : operands ? *operands : Operands())
		names.push_back(operand.name);
	return names;
}

std::string error_of(const std::string &text)
{
	const Result<Operands> operands = compile_fetch(text, nullptr);
	return operands ? "" : operands.error().message;
}

std::string repeated(const std::string &text, int times)
{
	return times ? text + repeated(text, times - 1) : "";
}

TEST(Fetch, TakesCommasBlanksAndAnyCase)
{
	EXPECT_THAT(names_in(" a = %RDI : S32 ,%si\t+0X8(%dx):String $ARG4\r\n"),
		    ElementsAre("a", "arg2", "arg3", "arg4"));
}

TEST(Fetch, NamesThePlaceAndTheCause)
{
	for (const auto &[text, message] : std::vector<std::pair<std::string, std::string>>{
		     {"", "column 1: expected %REG"},
		     {"%di,", "column 5: expected %REG"},
		     {"%dq", "column 2: expected a register"},
		     {"+8%di", "column 3: expected ("},
		     {"+010(%di)", "column 2: a leading 0"},
		     {"@0x10000000000000000", "column 2: expected a 64-bit number"},
		     {"+0(%xmm0)", "not an address"},
		     {"%di:u24", "column 5: expected a type"},
		     {"%di:u8[4]", "only arrays are of char"},
		     {"%di:char[0]", "column 10: expected a length"},
		     {"%di:b4@6/8", "column 5: expected bWIDTH"},
		     {"$arg0", "column 2: expected $arg1"},
		     {"1a=%di", "column 1: a name cannot start with a digit"},
		     {"a=%di a=%si", "column 7: two values are called a"},
		     {"node->next", "as in +8(node)"}})
		EXPECT_THAT(error_of(text), HasSubstr(message)) << text;
}

TEST(Fetch, RefusesWhatIsPastItsLimits)
{
	EXPECT_EQ(names_in(repeated("%di ", 32)).size(), 32U);
	EXPECT_THAT(error_of(repeated("%di ", 33)), HasSubstr("too much for one hit"));
	EXPECT_EQ(names_in(repeated("%di:string ", 8)).size(), 8U);
	EXPECT_THAT(error_of(repeated("%di:string ", 9)), HasSubstr("too much for one hit"));
	EXPECT_EQ(error_of(repeated("+0(", 16) + "%di" + repeated(")", 16)), "");
	EXPECT_THAT(error_of(repeated("+0(", 1000)), HasSubstr("nested too deeply"));
}

TEST(Fetch, ParametersTakeNoNameTwice)
{
	const ProcessCode code(*Process::open(getpid()), {}, true);
	SitePlan site;
	site.operands = *compile_fetch("%di size=%si", nullptr);
	const Scope scope{code, nullptr, site};

	EXPECT_THAT(names_in("n=%dx $params", &scope), ElementsAre("n", "arg1", "size"));
	EXPECT_THAT(names_in("size=%dx $params", &scope), ElementsAre("size", "arg1"));
	EXPECT_THAT(names_in("$params $params", &scope), ElementsAre("arg1", "size"));
}

TEST(Filter, CountsTheStackThatNamesAndStringsNeed)
{
	const Operands names = *compile_fetch("plain=%di far=+8(%di)", nullptr);
	const auto fits = [&](const std::string &innermost, int outer) {
		const std::string text = repeated("1+(", outer) + innermost + repeated(")", outer);
		return bool(compile_filter(text, names));
	};
	for (const auto &[text, depth] : std::vector<std::pair<std::string, int>>{
		     {"plain", 1}, {"far", 2}, {"plain == \"over eight bytes\"", 3}}) {
		EXPECT_TRUE(fits(text, LWFP_FILTER_MAX_DEPTH - depth)) << text;
		EXPECT_FALSE(fits(text, LWFP_FILTER_MAX_DEPTH - depth + 1)) << text;
	}
}

TEST(Fetch, AnyTextCompilesOrSaysWhereItIsWrong)
{
	const std::vector<std::string> tokens = {
		"%di", "+8", "-", "(", ")",	 ":", "u8", "string", "char", "[", "]", "4", "@",
		"b2",  "/",  "a", "=", "$stack", ",", " ",  "\\",     "\"",   "'", "&", "!", "=="};
	std::mt19937 chance(4);
	int compiled = 0;
	for (int round = 0; round < 20000; round++) {
		std::string text;
		for (unsigned length = 1 + chance() % 7; length; length--)
			text += tokens[chance() % tokens.size()];
		const std::string error = error_of(text);
		const Result<bool> filter = filter_needs_names(text);
		compiled += error.empty();
		ASSERT_TRUE(error.empty() || error.find("<HERE>") != error.npos) << text;
		ASSERT_TRUE(filter || filter.error().message.find("<HERE>") != error.npos) << text;
	}
	EXPECT_GT(compiled, 100);
}

} // namespace
} // namespace nee

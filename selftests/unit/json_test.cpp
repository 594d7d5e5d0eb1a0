// SPDX-License-Identifier: GPL-2.0
#include <cmath>
#include <gtest/gtest.h>
#include <vector>

#include "nee/base/json.hpp"

namespace nee {
namespace {

template <typename T>
std::string json_of(const T &value)
{
	std::string text;
	Json(text).value(value);
	return text;
}

TEST(Json, PutsCommasBetweenMembersAndElements)
{
	std::string text;
	Json json(text);
	json.begin_object().member("a", 1).key("b").begin_array().begin_object().end_object();
	json.array(std::vector<std::string>{"x", "y"}).end_array().member("c", true).end_object();
	EXPECT_EQ(text, R"({"a": 1, "b": [{}, ["x", "y"]], "c": true})");
}

TEST(Json, SpacesColonsAsPerfStatDoes)
{
	std::string text;
	Json(text, Json::Colon::Spaced).begin_object().member("unit", "").end_object();
	EXPECT_EQ(text, R"({"unit" : ""})");
}

TEST(Json, KeepsTheTypeOfAValue)
{
	EXPECT_EQ(json_of(UINT64_MAX), "18446744073709551615");
	EXPECT_EQ(json_of(INT64_MIN), "-9223372036854775808");
	EXPECT_EQ(json_of(Json::Hex{UINT64_MAX}), R"("0xffffffffffffffff")");
	EXPECT_EQ(json_of(Json::Fixed{1.257, 2}), "1.26");
	EXPECT_EQ(json_of(Json::Fixed{NAN, 2}), "null");
	EXPECT_EQ(json_of(Json::OrNull{""}), "null");
	EXPECT_EQ(json_of(std::optional<int>()), "null");
	EXPECT_EQ(json_of(std::optional(false)), "false");
}

TEST(Json, EscapesWhatAParserOrATerminalWouldObey)
{
	EXPECT_EQ(json_of("a\"b\\c\n\x7f"), R"("a\"b\\c\u000a\u007f")");
	EXPECT_EQ(json_of("\xc2\x9b \xc3\xa9 \xff"), "\"\\u009b \xc3\xa9 \\ufffd\"");
	EXPECT_EQ(json_of(std::string("a\0b", 3)), R"("a\u0000b")");
}

} // namespace
} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/event_spec.hpp"

#include <gmock/gmock.h>

namespace nee {
namespace {

using testing::HasSubstr;

ProbeSpec probe_of(std::string_view text)
{
	const auto events = parse_event_list(text);
	EXPECT_TRUE(events && events->size() == 1 && events->front().probe) << text;
	return events ? events->front().probe.value_or(ProbeSpec()) : ProbeSpec();
}

std::string error_of(std::string_view text)
{
	const auto events = parse_event_list(text);
	return events ? "" : events.error().message;
}

TEST(EventSpec, TakesANameApart)
{
	const ProbeSpec probe = probe_of(" LWFP: ns::f@libx.so+0x10 ");
	EXPECT_EQ(probe.name, "ns::f");
	EXPECT_EQ(probe.image, "libx.so");
	EXPECT_EQ(probe.offset, 16U);
	EXPECT_FALSE(probe.at_return);
	EXPECT_TRUE(probe_of("elwfp:f@libx.so%RETURN").at_return);
	EXPECT_EQ(probe_of("elwfp:0X1f").address, 31U);
}

TEST(EventSpec, LeavesAQuotedNameAlone)
{
	const ProbeSpec probe = probe_of(R"(elwfp:"Hot.hot(int, int)@1+2 \"x\""+4)");
	EXPECT_EQ(probe.name, "Hot.hot(int, int)@1+2 \"x\"");
	EXPECT_TRUE(probe.literal);
	EXPECT_EQ(probe.offset, 4U);
}

TEST(EventSpec, TakesUsdtInEitherSpelling)
{
	for (const char *text :
	     {"usdt:python:gc__start", "sdt_python:gc__start", "%sdt_python:gc__start"}) {
		EXPECT_TRUE(probe_of(text).usdt);
		EXPECT_EQ(probe_of(text).name, "python:gc__start");
	}
}

TEST(EventSpec, LeavesPerfItsOwnCommas)
{
	const auto events = parse_event_list("cpu/a=1,b=2/,cycles,elwfp:f,usdt:a:b,cs");
	ASSERT_TRUE(events);
	std::vector<std::string> texts;
	for (const EventSpec &event : *events)
		texts.push_back(event.text);
	EXPECT_THAT(texts,
		    testing::ElementsAre("cpu/a=1,b=2/,cycles", "elwfp:f", "usdt:a:b", "cs"));
}

TEST(EventSpec, NamesWhatIsWrong)
{
	EXPECT_THAT(error_of("elwfp:"), HasSubstr("a name or an address"));
	EXPECT_THAT(error_of("elwfp:\"f"), HasSubstr("closing quote"));
	EXPECT_THAT(error_of("elwfp:f(int, int)"), HasSubstr("double quotes"));
	EXPECT_THAT(error_of("elwfp:f+1f"), HasSubstr("after 0x"));
	EXPECT_THAT(error_of("elwfp:f+1%return"), HasSubstr("together"));
	EXPECT_THAT(error_of("elwfp:0x10+1"), HasSubstr("an address takes no"));
	EXPECT_THAT(error_of("usdt:python"), HasSubstr("PROVIDER:NAME"));
	EXPECT_THAT(error_of("elwfp:f,"), HasSubstr("empty event"));
}

} // namespace
} // namespace nee

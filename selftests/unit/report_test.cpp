// SPDX-License-Identifier: GPL-2.0
#include <gtest/gtest.h>

#include "nee/measure/repeated_runs.hpp"
#include "nee/output/text_report.hpp"
#include "nee/output/writer.hpp"

namespace nee {
namespace {

constexpr uint64_t SPAN_NS = 1000;

CountRow keyed(const std::string &route, uint64_t count, const std::string &inexact = "")
{
	CountRow row("elwfp:serve", count, SPAN_NS);
	row.group = {Group::Kind::Key,
		     {{"route", {ValueType::Kind::String, 8, {}}, true, 0, route}}};
	row.mark_inexact(inexact);
	return row;
}

CountRow no_hits(const std::string &inexact = "")
{
	CountRow row = keyed("", 0, inexact);
	row.group->kind = Group::Kind::NoKey;
	row.group->key.front().known = false;
	return row;
}

Report combined(const std::vector<EventRows> &runs)
{
	RepeatedRuns all;
	for (const EventRows &rows : runs) {
		Report report;
		report.subject = "'server'";
		report.seconds.add(2);
		report.events = {rows};
		all.add(report);
	}
	return all.take();
}

std::string csv_of(const Report &report)
{
	std::string lines;
	csv_writer(",")->write(lines, report);
	return lines;
}

TEST(Report, TheMarkMovesNoColumn)
{
	EXPECT_EQ(csv_of(combined({{keyed("a", 2), keyed("b,c", 1, "a gap")}})),
		  "2,,elwfp:serve,1000,100.00,,,a,\n"
		  "1,,elwfp:serve,1000,100.00,,inexact,\"b,c\",\n");
}

TEST(Report, TextHasTheCauseAfterTheKeyAndNoControlCharacter)
{
	CountRow row = keyed("12345678", 3, "in \x1b[2J");
	row.mark_inexact(1, "hit", "lost");
	std::string text;
	write_text_report(text, combined({{row}}));
	EXPECT_EQ(text, "\n Performance counter stats for 'server':\n\n"
			"                 3      elwfp:serve  route=\"12345678\"... "
			"(inexact: in \\x1b[2J; 1 hit was lost)\n\n"
			"       2.000000000 seconds time elapsed\n\n");
}

TEST(RepeatedRuns, AMissingKeyIsZeroAndTheGreatestMeanComesFirst)
{
	EXPECT_EQ(csv_of(combined({{keyed("a", 6), keyed("b", 3)}, {keyed("b", 6)}, {no_hits()}})),
		  "3,,elwfp:serve,57.74%,1000,100.00,,,b,\n"
		  "2,,elwfp:serve,100.00%,1000,100.00,,,a,\n");
}

TEST(RepeatedRuns, ARunThatMissedHitsMarksTheKeysThatItLacks)
{
	const Report report = combined({{keyed("a", 6)}, {no_hits("a gap")}});
	ASSERT_EQ(report.events.front().size(), 1U);
	EXPECT_EQ(report.events.front().front().inexact, "a gap");
}

TEST(RepeatedRuns, DurationsArePooled)
{
	std::vector<EventRows> runs = {{keyed("a", 3)}, {keyed("a", 1)}};
	runs[0][0].durations.emplace().add(100, 3);
	runs[1][0].durations.emplace().add(900);
	const Histogram pooled = *combined(runs).events.front().front().durations;
	EXPECT_EQ(pooled.count(), 4U);
	EXPECT_EQ(pooled.percentile(50), 100U);
	EXPECT_EQ(pooled.mean(), 300);
}

} // namespace
} // namespace nee

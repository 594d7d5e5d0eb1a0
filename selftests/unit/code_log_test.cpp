// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>

#include "nee/probe/code_log.hpp"
#include "nee/record/code_timeline.hpp"

namespace nee {
namespace {

using Type = CodeRecord::Type;

TEST(CodeLog, ForgetsAllButWhatProcessesStillHold)
{
	const CodeRef kept = std::make_shared<CodeUnit>(), freed = std::make_shared<CodeUnit>();
	CodeLog log = {
		{Type::Load, 1, 0, 1, kept},	   {Type::Load, 1, 1, 2, freed},
		{Type::Fork, 2, 2, 3, nullptr, 1}, {Type::Fork, 3, 2, 3, nullptr, 1},
		{Type::Fork, 4, 2, 3, nullptr, 1}, {Type::Unload, 1, 3, 4, freed},
		{Type::Exec, 3, 4, 5, nullptr},	   {Type::Exit, 4, 5, 6, nullptr},
		{Type::Unload, 2, 6, 7, freed},
	};
	std::vector<std::tuple<Type, pid_t, CodeRef>> left;

	forget_before(log, 7);
	for (const CodeRecord &record : log)
		left.emplace_back(record.type, record.pid, record.unit);
	EXPECT_EQ(left, (decltype(left){{Type::Load, 1, kept},
					{Type::Load, 2, kept},
					{Type::Load, 2, freed},
					{Type::Unload, 2, freed}}));
}

CodeRef function_at(const Range &range)
{
	static const auto source =
		std::make_shared<CodeSource>(CodeSource{"perf-map", "", nullptr, false});
	return std::make_shared<CodeUnit>(CodeUnit{range, source, 0, "f"});
}

TEST(CodeLog, AnUnmapEndsOnlyTheFunctionsThatItsProcessHadInTheHole)
{
	const CodeRef inside = function_at({0x1100, 0x1200}), above = function_at({0x2000, 0x2100});
	const CodeRef later = function_at({0x1800, 0x1900});
	CodeLog log = {
		{Type::Load, 1, 0, 1, inside},
		{Type::Load, 1, 0, 1, above},
		{Type::Fork, 2, 2, 3, nullptr, 1},
		{Type::Unmap, 2, 3, 5, function_at({0x1000, 0x2000})},
		{Type::Load, 2, 4, 4, later},
	};
	CodeTimeline timeline(log);
	std::vector<std::pair<pid_t, CodeRef>> left;

	timeline.advance_to(4);
	EXPECT_TRUE(timeline.find(2, inside->start));
	timeline.advance_to(5);
	EXPECT_FALSE(timeline.find(2, inside->start));
	EXPECT_TRUE(timeline.find(2, above->start));
	EXPECT_TRUE(timeline.find(2, later->start));
	EXPECT_TRUE(timeline.find(1, inside->start));

	forget_before(log, 6);
	for (const CodeRecord &record : log)
		left.emplace_back(record.pid, record.unit);
	EXPECT_EQ(left, (decltype(left){{1, inside}, {1, above}, {2, above}, {2, later}}));
}

} // namespace
} // namespace nee

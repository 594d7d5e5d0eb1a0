// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>

#include "nee/probe/code_log.hpp"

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

} // namespace
} // namespace nee

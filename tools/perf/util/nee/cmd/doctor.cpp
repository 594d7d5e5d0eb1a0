// SPDX-License-Identifier: GPL-2.0
#include <cstdio>

#include "nee/cmd/commands.hpp"
#include "nee/cmd/options.hpp"
#include "nee/output/json.hpp"
#include "nee/probe/abilities.hpp"

namespace nee {
namespace {

void print_text(const Ability &ability)
{
	const bool available = ability.obstacle.empty();

	printf("%-12s %-4s %s\n", ability.name, available ? "yes" : "no", ability.purpose);
	if (!available)
		printf("%17s why: %s\n%17s fix: %s\n", "", ability.obstacle.c_str(), "",
		       ability.remedy.c_str());
}

void print_json(const Ability &ability)
{
	printf("{\"name\": %s, \"available\": %s, \"purpose\": %s, \"why\": %s, \"fix\": %s}\n",
	       json_string(ability.name).c_str(), ability.obstacle.empty() ? "true" : "false",
	       json_string(ability.purpose).c_str(), json_or_null(ability.obstacle).c_str(),
	       json_or_null(ability.remedy).c_str());
}

} // namespace

Result<int> cmd_doctor(int argc, const char **argv)
{
	bool json = false;
	const std::vector<std::string> operands = NEE_TRY(parse_options(
		argc, argv, {"perf nee doctor [--json]"},
		{flag_option('j', "json", "print one JSON object a line", json)}, false));

	if (!operands.empty())
		return fail("doctor takes no operand, but was given '%s'",
			    operands.front().c_str());
	for (const Ability &ability : try_abilities())
		(json ? print_json : print_text)(ability);
	return 0;
}

} // namespace nee

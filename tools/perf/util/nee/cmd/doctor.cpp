// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.hpp"
#include "nee/cmd/listing_output.hpp"
#include "nee/cmd/options.hpp"
#include "nee/probe/abilities.hpp"

namespace nee {

Result<int> cmd_doctor(int argc, const char **argv)
{
	bool json = false;
	const std::vector<std::string> operands = NEE_TRY(parse_options(
		argc, argv, {"perf nee doctor [--json]"},
		{flag_option('j', "json", "print one JSON object a line", json)}, false));

	if (!operands.empty())
		return fail("doctor takes no operand, but was given '%s'",
			    operands.front().c_str());
	NEE_CHECK(print_listing(try_abilities(), json));
	return 0;
}

} // namespace nee

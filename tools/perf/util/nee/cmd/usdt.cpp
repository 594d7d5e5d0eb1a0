// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.hpp"
#include "nee/cmd/inspection.hpp"
#include "nee/cmd/listing_output.hpp"
#include "nee/cmd/options.hpp"
#include "nee/probe/catalogue.hpp"

namespace nee {

Result<int> cmd_usdt(int argc, const char **argv)
{
	Target target{};
	bool json = false;
	std::vector<Option> options = process_options(target);
	options.push_back(flag_option('j', "json", "print one JSON object for each site", json));
	const Usage usage{"perf nee usdt [<options>] -p <pid> [<pattern>]",
			  "perf nee usdt [<options>] <file> [<pattern>]"};
	const auto inspection = NEE_TRY(Inspection::open(
		"usdt", target, NEE_TRY(parse_options(argc, argv, usage, options, false))));

	std::vector<std::string> problems;
	const std::vector<UsdtListing> images = list_usdt_sites(
		inspection.units, inspection.code ? &inspection.code->process() : nullptr,
		inspection.pattern.value_or("*"), problems);
	NEE_CHECK(print_listing(images, json));
	if (images.empty() && !problems.empty())
		return Error{problems.front()};
	if (images.empty() && inspection.pattern)
		return fail("no USDT probe matches '%s'", inspection.pattern->c_str());
	if (images.empty())
		print_warning(
			target.pid ? "the process has no USDT probes; a loaded image needs --image"
				   : "the file has no USDT probes");
	for (const std::string &problem : problems)
		print_warning(problem);
	return 0;
}

} // namespace nee

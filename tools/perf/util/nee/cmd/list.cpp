// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/attach_points.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/inspection.hpp"
#include "nee/cmd/listing_output.hpp"
#include "nee/cmd/options.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/probe/catalogue.hpp"

namespace nee {
namespace {

Result<int> list_bpf_programs(const std::string &which, bool json)
{
	ProgramChoice choice = NEE_TRY(ProgramChoice::parse(which));
	std::vector<LoadedProgram> programs;
	NEE_CHECK(for_each_loaded_program([&](LoadedProgram program) {
		program.fd.reset();
		if (choice.takes(program))
			programs.push_back(std::move(program));
	}));
	NEE_CHECK(choice.check_all_found());
	if (programs.empty())
		print_warning("no BPF program is loaded");

	AttachPoints points = attach_points();
	std::vector<ProgramListing> listings;
	listings.reserve(programs.size());
	for (const LoadedProgram &program : programs)
		listings.push_back({program, points[program.id]});
	NEE_CHECK(print_listing(listings, json));
	return 0;
}

} // namespace

Result<int> cmd_list(int argc, const char **argv)
{
	Target target{};
	bool json = false, bpf = false;
	std::vector<Option> options = process_options(target);
	options.push_back(flag_option('j', "json", "print one JSON object a line", json));
	options.push_back(flag_option(0, "bpf-prog", "list the loaded BPF programs", bpf));
	const Usage usage{"perf nee list [<options>] -p <pid> [<pattern>]",
			  "perf nee list [<options>] <file> [<pattern>]",
			  "perf nee list [<options>] --bpf-prog [<id|name>]"};
	const std::vector<std::string> operands =
		NEE_TRY(parse_options(argc, argv, usage, options, false));

	if (bpf && (target.pid || !target.images.empty() || operands.size() > 1))
		return fail("list --bpf-prog takes no process, and at most one id or name");
	if (bpf)
		return list_bpf_programs(operands.empty() ? "all" : operands[0], json);

	const auto inspection = NEE_TRY(Inspection::open("list", target, operands));
	const std::vector<ImageListing> images = list_images(inspection.units, inspection.pattern);
	if (inspection.pattern && images.empty())
		return fail("no code that can be probed matches '%s'", inspection.pattern->c_str());
	if (inspection.code)
		NEE_CHECK(print_listing(list_enclaves(*inspection.code, inspection.setup), json));
	NEE_CHECK(print_listing(images, json));
	return 0;
}

} // namespace nee

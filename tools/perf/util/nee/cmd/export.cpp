// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.hpp"
#include "nee/cmd/options.hpp"
#include "nee/output/profile/formats.hpp"
#include "nee/record/profile/stack_reader.hpp"

namespace nee {

Result<int> cmd_export(int argc, const char **argv)
{
	std::string input = "perf.data", output, format_name;
	ProfileRequest request;
	const std::vector<std::string> operands = NEE_TRY(parse_options(
		argc, argv, {"perf nee export [<options>] -o <file>"},
		{text_option('i', "input", "file", "read this recording, not perf.data", input),
		 text_option('o', "output", "file", "write to this file; - is standard output",
			     output),
		 text_option(0, "format", export_format_names(),
			     "unless the output's extension says which", format_name),
		 text_option('e', "event", "event", "export only this event", request.event)},
		false));

	if (!operands.empty())
		return fail("unexpected '%s'; give the recording with -i and the output with -o",
			    operands.front().c_str());
	if (output.empty())
		return fail("give the file to write with -o, as in -o graph.html");
	if (same_file(input, output))
		return fail("-o %s would overwrite the input", output.c_str());
	const ExportFormat *chosen = NEE_TRY(find_export_format(format_name, output));
	ExportFile file = NEE_TRY(ExportFile::create(output));

	request.timeline = chosen->needs_timeline;
	const auto profile = NEE_TRY([&] {
		Progress progress("perf nee export: reading the recording");

		return read_profile(input, request, progress);
	}());

	if (profile.events.empty())
		return fail("%s has no samples", input.c_str());
	for (const std::string &warning : profile.warnings)
		print_warning(warning);
	NEE_CHECK(chosen->export_to(file, profile));
	return 0;
}

} // namespace nee

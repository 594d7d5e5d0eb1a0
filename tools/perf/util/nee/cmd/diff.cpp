// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/cmd/options.hpp"
#include "nee/output/output_file.hpp"
#include "nee/output/profile/change_table.hpp"
#include "nee/output/profile/flame_graph.hpp"
#include "nee/output/profile/formats.hpp"
#include "nee/record/profile/stack_reader.hpp"

namespace nee {
namespace {

struct DiffOptions {
	std::vector<std::string> inputs;
	ProfileRequest request;
	std::string graph;
	uint64_t rows = 15;
	bool normalize = false;
	bool json = false;
};

Result<DiffOptions> parse(int argc, const char **argv)
{
	DiffOptions options;

	options.inputs = NEE_TRY(parse_options(
		argc, argv, {"perf nee diff [<options>] [<before> <after>]"},
		{text_option('e', "event", "event", "compare only this event",
			     options.request.event),
		 number_option('n', "rows", "n", "show so many that grew, and that shrank",
			       options.rows, 1, INT32_MAX),
		 flag_option(0, "normalize", "scale the earlier recording to the later one's total",
			     options.normalize),
		 flag_option('j', "json", "print one JSON object for each function", options.json),
		 text_option('o', "output", "file",
			     "also draw the differential flame graph, as .html or .svg",
			     options.graph)},
		false));
	if (options.inputs.empty())
		options.inputs = {"perf.data.old", "perf.data"};
	if (options.inputs.size() != 2)
		return fail("diff compares two recordings, the earlier one first");
	for (const std::string &input : options.inputs) {
		if (same_file(input, options.graph))
			return fail("-o %s would overwrite an input", options.graph.c_str());
	}
	return options;
}

Result<Profile> read_side(const std::string &path, const ProfileRequest &request)
{
	Progress progress("perf nee diff: reading " + printable(path));
	auto profile = NEE_TRY(read_profile(path, request, progress));

	if (profile.events.empty())
		return fail("%s has no samples", path.c_str());
	for (std::string &warning : profile.warnings)
		warning.insert(0, path + ": ");
	return profile;
}

void warn_of(const std::string &path, const Profile &profile,
	     const std::vector<EventChange> &compared)
{
	std::for_each(profile.warnings.begin(), profile.warnings.end(), print_warning);
	for (const ProfileEvent &event : profile.events) {
		if (std::none_of(compared.begin(), compared.end(), [&](const EventChange &change) {
			    return change.after->name == event.name;
		    }))
			print_warning("only " + path + " has samples of " + event.name);
	}
}

} // namespace

Result<int> cmd_diff(int argc, const char **argv)
{
	const DiffOptions options = NEE_TRY(parse(argc, argv));
	const std::string &earlier = options.inputs[0], &later = options.inputs[1];
	const Result<const ExportFormat *> drawing = find_export_format("", options.graph);
	std::optional<ExportFile> file;

	if (!options.graph.empty()) {
		if (!drawing || !(*drawing)->draw)
			return fail("-o takes a file that ends in .html or .svg, not '%s'",
				    options.graph.c_str());
		file.emplace(NEE_TRY(ExportFile::create(options.graph)));
	}
	const Profile before = NEE_TRY(read_side(earlier, options.request));
	const Profile after = NEE_TRY(read_side(later, options.request));
	const std::vector<EventChange> events = compare(before, after, options.normalize);
	std::string text;

	if (events.empty())
		return fail("the recordings have no event in common: %s has %s, and %s has %s",
			    earlier.c_str(), before.events[0].name.c_str(), later.c_str(),
			    after.events[0].name.c_str());
	warn_of(earlier, before, events);
	warn_of(later, after, events);
	if (file) {
		const std::string title = "From " + earlier + " to " + later;

		(*drawing)->draw(differential_graph_of(before, after, events, title), *file);
		NEE_CHECK(file->commit());
	}
	for (const EventChange &event : events) {
		if (options.json)
			text += changes_as_json(event);
		else
			text += (text.empty() ? "" : "\n") + changes_as_text(event, options.rows);
	}
	NEE_CHECK(OutputFile(STDOUT_FILENO, "the comparison").write(text));
	return 0;
}

} // namespace nee

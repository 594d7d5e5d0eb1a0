// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/record_exports.hpp"

#include <algorithm>

#include "nee/record/profile/stack_reader.hpp"

namespace nee {

std::vector<Option> RecordExports::options()
{
	const auto add_export = [this](const char *path) -> Status {
		exports_.push_back({"--export", path, NEE_TRY(find_export_format("", path))});
		return {};
	};
	const auto add_graph = [this](const char *path) -> Status {
		const Result<const ExportFormat *> named = find_export_format("", path);

		if (!*path)
			return fail("--flamegraph cannot be empty");
		exports_.push_back({"--flamegraph", path,
				    named && (*named)->draw
					    ? *named
					    : NEE_TRY(find_export_format("html", path))});
		return {};
	};

	return {{0, "flamegraph", "file", "also write a flame graph, as HTML or .svg", add_graph},
		{0, "export", "file", "also export, in the format of the file's extension",
		 add_export}};
}

Status RecordExports::check(const std::string &recording) const
{
	for (const Export &wanted : exports_) {
		for (const char *suffix : {"", ".old", ".partial", ".raw", ".code"}) {
			if (same_file(wanted.path, recording + suffix))
				return fail("%s %s would overwrite the recording's %s%s",
					    wanted.option, wanted.path.c_str(), recording.c_str(),
					    suffix);
		}
		// Standard output is the command's.
		NEE_CHECK(PendingFile::create(wanted.path));
		NEE_CHECK(ExportFile::create(wanted.path));
	}
	return {};
}

std::vector<std::string> RecordExports::paths(const std::string &stamp) const
{
	std::vector<std::string> names;

	for (const Export &wanted : exports_)
		names.push_back(std::string(wanted.path)
					.insert(wanted.format->stem_size(wanted.path), stamp));
	return names;
}

Status RecordExports::write(const std::string &recording, const std::string &stamp) const
{
	const std::vector<std::string> names = paths(stamp);
	Progress progress("perf nee record: exporting");
	ProfileRequest request;

	request.timeline = std::any_of(exports_.begin(), exports_.end(), [](const Export &wanted) {
		return wanted.format->needs_timeline;
	});
	const auto profile = NEE_TRY(read_profile(recording, request, progress));

	for (size_t i = 0; i < names.size(); i++) {
		ExportFile file = NEE_TRY(ExportFile::create(names[i]));

		NEE_CHECK(exports_[i].format->export_to(file, profile));
	}
	return {};
}

} // namespace nee

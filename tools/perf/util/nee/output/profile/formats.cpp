// SPDX-License-Identifier: GPL-2.0
#include "nee/output/profile/formats.hpp"

#include "nee/base/text.hpp"
#include "nee/output/profile/flame_graph.hpp"

namespace nee {
namespace {

const std::vector<ExportFormat> &formats()
{
	static const std::vector<ExportFormat> all = {
		{"html", {".html", ".htm"}, nullptr, draw_html},
		{"svg", {".svg"}, nullptr, draw_svg},
		{"folded", {".folded", ".collapsed"}, write_folded},
		{"folded-lines", {}, write_folded_lines},
		{"pprof", {".pb.gz", ".pprof"}, write_pprof},
		{"firefox", {".json"}, write_firefox, nullptr, true},
	};

	return all;
}

} // namespace

Status ExportFormat::export_to(ExportFile &file, const Profile &profile) const
{
	if (draw)
		draw(flame_graph_of(profile), file);
	else
		NEE_CHECK(write(profile, file));
	return file.commit();
}

size_t ExportFormat::stem_size(std::string_view path) const
{
	for (const std::string_view extension : extensions) {
		if (ends_with(lower_case(path), extension))
			return path.size() - extension.size();
	}
	return path.size();
}

const char *export_format_names()
{
	static const std::string names = [] {
		std::string list;

		for (const ExportFormat &known : formats())
			list += format(list.empty() ? "%s" : "|%s", known.name);
		return list;
	}();

	return names.c_str();
}

Result<const ExportFormat *> find_export_format(std::string_view name, const std::string &path)
{
	std::string extensions;

	for (const ExportFormat &known : formats()) {
		if (name.empty() ? known.stem_size(path) < path.size()
				 : lower_case(trim(name)) == known.name)
			return &known;
		if (!known.extensions.empty())
			extensions.append(" ").append(known.extensions.front());
	}
	if (name.empty())
		return fail("cannot tell the format of '%s', which ends in none of%s", path.c_str(),
			    extensions.c_str());
	return fail("--format takes %s, not '%s'", export_format_names(),
		    std::string(name).c_str());
}

} // namespace nee

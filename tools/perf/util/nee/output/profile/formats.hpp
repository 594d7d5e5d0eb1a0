/* SPDX-License-Identifier: GPL-2.0 */
// The formats to which a recording can be exported. Each is one file of this folder.
#ifndef PERF_NEE_OUTPUT_PROFILE_FORMATS_HPP
#define PERF_NEE_OUTPUT_PROFILE_FORMATS_HPP

#include <string>
#include <string_view>

#include "nee/output/profile/export_file.hpp"
#include "nee/record/profile/profile.hpp"

namespace nee {

struct FlameGraph;

struct ExportFormat {
	const char *name = nullptr;
	std::vector<std::string_view> extensions; // the usual one first
	Status (*write)(const Profile &, ExportFile &) = nullptr;
	void (*draw)(const FlameGraph &, ExportFile &) = nullptr; // a graph has this instead
	bool needs_timeline = false;

	// Commits the file too.
	Status export_to(ExportFile &file, const Profile &profile) const;
	// The length of the path without this format's extension.
	size_t stem_size(std::string_view path) const;
};

// "html|svg|...".
const char *export_format_names();
// The format that is named; or if none is, the one that the path's extension stands for.
Result<const ExportFormat *> find_export_format(std::string_view name, const std::string &path);

Status write_folded(const Profile &profile, ExportFile &file);
Status write_folded_lines(const Profile &profile, ExportFile &file);
Status write_pprof(const Profile &profile, ExportFile &file);
Status write_firefox(const Profile &profile, ExportFile &file);
void draw_html(const FlameGraph &graph, ExportFile &file);
void draw_svg(const FlameGraph &graph, ExportFile &file);

} // namespace nee

#endif

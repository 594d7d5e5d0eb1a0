// SPDX-License-Identifier: GPL-2.0
// Folded stacks, as flamegraph.pl, inferno and speedscope read them: "a;b;c WEIGHT" on a line.
#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/output/profile/formats.hpp"
#include "nee/output/profile/thread_groups.hpp"
#include "nee/record/profile/numbering.hpp"

namespace nee {
namespace {

// The format has no escapes.
std::string as_frame(std::string_view name)
{
	std::string frame = printable(name);

	std::replace(frame.begin(), frame.end(), ';', ':');
	return frame;
}

std::string text_of(const ProfileFunction &function, const ProfileFrame &frame, bool lines)
{
	std::string place;

	if (lines)
		place = source_place(frame.file, frame.line);
	else if (!function.anonymous)
		place = source_place(base_name(function.file), function.first_line);
	return as_frame(place.empty() ? function.name : function.name + " (" + place + ")");
}

void write_stacks(const Profile &profile, ExportFile &file, bool lines)
{
	const std::vector<std::vector<std::string>> groups = thread_groups(profile);
	Numbering<std::string> texts;
	std::vector<uint32_t> text_of_frame;
	std::map<std::vector<uint32_t>, uint64_t> weights;

	for (const ProfileFrame &frame : profile.frames)
		text_of_frame.push_back(
			texts.of(text_of(profile.functions[frame.function], frame, lines)));
	for (const ProfileEvent &event : profile.events) {
		for (const auto &[where, weight] : event.weights) {
			std::vector<uint32_t> path;

			if (profile.events.size() > 1)
				path.push_back(texts.of(as_frame(event.name)));
			for (const std::string &group : groups[where.first])
				path.push_back(texts.of(as_frame(group)));
			for (const ProfileFrame *frame : profile.frames_of(where.second))
				path.push_back(text_of_frame[frame - profile.frames.data()]);
			weights[path] += weight.period;
		}
	}
	for (const auto &[path, weight] : weights) {
		for (const uint32_t &text : path)
			file.text().append(texts.keys()[text]) += &text == &path.back() ? ' ' : ';';
		file.text().append(std::to_string(weight)) += '\n';
		file.spill();
	}
}

} // namespace

Status write_folded(const Profile &profile, ExportFile &file)
{
	write_stacks(profile, file, false);
	return {};
}

Status write_folded_lines(const Profile &profile, ExportFile &file)
{
	write_stacks(profile, file, true);
	return {};
}

} // namespace nee

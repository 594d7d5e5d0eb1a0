// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/object_maps.hpp"

#include <cstdio>

#include "nee/base/text.hpp"
#include "nee/bpf/maps.hpp"
#include "nee/cmd/commands.hpp"

namespace nee {

Result<std::string> object_map_lines(const Target &target, const StatWriter &writer)
{
	std::string lines;
	for (const auto &object : target.bpf) {
		const std::vector<MapContents> maps = NEE_TRY(read_maps(*object));
		writer.write(lines, ObjectMaps{object->path(), maps});
		for (const MapContents &map : maps) {
			if (map.full)
				print_warning(format(
					"%s: map %s is full, so keys may be missing; raise its max_entries",
					object->path().c_str(), map.name.c_str()));
		}
	}
	return lines;
}

Status print_object_maps(const Target &target, const StatWriter &writer)
{
	fputs(NEE_TRY(object_map_lines(target, writer)).c_str(), stderr);
	return {};
}

} // namespace nee

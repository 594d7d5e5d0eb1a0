// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/probe_label.hpp"

#include <bpf/bpf.h>

#include "nee/bpf/assembler.hpp"

namespace nee {
namespace {

constexpr std::string_view MAP_NAME = "nee_probe";
constexpr uint32_t ONLY_KEY = 0;
constexpr size_t MAX_MAPS = 256;

} // namespace

ProbeLabel::ProbeLabel(const std::string &event)
{
	Result<Fd> map = create_bpf_map(BPF_MAP_TYPE_ARRAY, MAP_NAME.data(), sizeof(ONLY_KEY),
					event.size(), 1);
	if (map && !bpf_map_update_elem(map->get(), &ONLY_KEY, event.data(), BPF_ANY))
		map_ = std::move(*map);
}

void ProbeLabel::put_on(int program) const
{
	if (map_)
		bpf_prog_bind_map(program, map_.get(), nullptr);
}

std::vector<std::string> probe_labels_of(const Fd &program)
{
	std::vector<uint32_t> ids(MAX_MAPS);
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	info.nr_map_ids = ids.size();
	info.map_ids = reinterpret_cast<uintptr_t>(ids.data());
	if (bpf_obj_get_info_by_fd(program.get(), &info, &size))
		return {};
	ids.resize(std::min<size_t>(info.nr_map_ids, ids.size()));

	std::vector<std::string> labels;
	for (const uint32_t id : ids) {
		const Fd map(bpf_map_get_fd_by_id(id));
		bpf_map_info shape = {};
		size = sizeof(shape);
		if (bpf_obj_get_info_by_fd(map.get(), &shape, &size) || shape.name != MAP_NAME ||
		    shape.type != BPF_MAP_TYPE_ARRAY)
			continue;
		std::string label(shape.value_size, '\0');
		if (!bpf_map_lookup_elem(map.get(), &ONLY_KEY, label.data()))
			labels.push_back(std::move(label));
	}
	return labels;
}

} // namespace nee

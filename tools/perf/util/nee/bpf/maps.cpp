// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/maps.hpp"

#include <algorithm>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cerrno>
#include <unordered_set>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint32_t SHORT_ARRAY = 16;

bool is_array(uint32_t type)
{
	return type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

bool can_fill(uint32_t type)
{
	return type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_PERCPU_HASH ||
	       type == BPF_MAP_TYPE_LPM_TRIE;
}

bool is_per_cpu(uint32_t type)
{
	return type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
	       type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

bool holds_results(const bpf_map *map)
{
	const uint32_t type = bpf_map__type(map);
	return (is_array(type) || can_fill(type) || is_per_cpu(type) ||
		type == BPF_MAP_TYPE_LRU_HASH) &&
	       bpf_map__fd(map) >= 0 &&
	       !(bpf_map__map_flags(map) & (BPF_F_RDONLY_PROG | BPF_F_WRONLY)) &&
	       !starts_with(bpf_map__name(map), "__bpf_usdt_");
}

bool is_zero(std::string_view bytes)
{
	return bytes.find_first_not_of('\0') == bytes.npos;
}

bool has_greater_value(const MapEntry &left, const MapEntry &right)
{
	if (left.value.type.kind == ValueType::Kind::Signed)
		return int64_t(left.value.number) > int64_t(right.value.number);
	return left.value.number > right.value.number;
}

Result<MapContents> read_map(const btf *types, const BpfMap &declared)
{
	const bpf_map *map = declared.handle;
	const uint32_t type = bpf_map__type(map), capacity = bpf_map__max_entries(map);
	const bool sparse = is_array(type) && capacity > SHORT_ARRAY;
	MapContents contents{declared.name, {}};
	const Status read = for_each_entry(bpf_map__fd(map), [&](auto key, const auto &values) {
		if (!sparse || !std::all_of(values.begin(), values.end(), is_zero))
			contents.entries.push_back(
				{decode_value(types, declared.key_type, {key}),
				 decode_value(types, declared.value_type, values)});
	});
	if (!read)
		return fail("%s: %s", contents.name.c_str(), read.error().message.c_str());

	if (!is_array(type))
		std::stable_sort(contents.entries.begin(), contents.entries.end(),
				 has_greater_value);
	contents.full = can_fill(type) && contents.entries.size() >= capacity;
	return contents;
}

} // namespace

Status for_each_entry(int map, const EntryVisitor &visit)
{
	bpf_map_info info = {};
	uint32_t size = sizeof(info);
	if (bpf_obj_get_info_by_fd(map, &info, &size))
		return fail_errno("cannot read a BPF map");
	const int copies = is_per_cpu(info.type) ? libbpf_num_possible_cpus() : 1;
	if (copies <= 0)
		return fail("cannot tell how many CPUs there can be");

	const size_t stride = (info.value_size + 7UL) / 8 * 8;
	std::string key(info.key_size, 0), buffer(stride * copies, 0);
	std::vector<std::string_view> values;
	for (size_t at = 0; at < buffer.size(); at += stride)
		values.emplace_back(&buffer[at], info.value_size);

	// The kernel starts again whenever a program has deleted the latest key.
	std::unordered_set<std::string> seen;
	for (uint64_t step = 0; step < 4ULL * info.max_entries; step++) {
		if (bpf_map_get_next_key(map, step ? key.data() : nullptr, key.data()))
			return errno == ENOENT ? Status() : fail_errno("cannot read a BPF map");
		if (!is_array(info.type) && !seen.insert(key).second)
			continue;
		if (!bpf_map_lookup_elem(map, key.data(), buffer.data()))
			visit(key, values);
		else if (errno != ENOENT)
			return fail_errno("cannot read a BPF map");
	}
	return fail("a BPF map changes faster than it can be read");
}

Result<std::vector<MapContents>> read_maps(const BpfObject &object)
{
	std::vector<MapContents> maps;
	for (const BpfMap &map : object.maps()) {
		if (!holds_results(map.handle))
			continue;
		MapContents contents = NEE_TRY(read_map(bpf_object__btf(object.handle()), map));
		if (!bpf_map__is_internal(map.handle) || !map.value_type) {
			maps.push_back(std::move(contents));
			continue;
		}
		for (const TypedValue &variable : contents.entries.at(0).value.parts)
			maps.push_back({variable.name, {{std::nullopt, variable}}});
	}
	return maps;
}

} // namespace nee

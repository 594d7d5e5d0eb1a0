// SPDX-License-Identifier: GPL-2.0
/*
 * libbpf would reuse a pinned map too, but it pins any that it has to create, and a map
 * that is pinned outlives the tool. So the pin is opened here, and libbpf never sees its path.
 */
#include "nee/bpf/pinned_maps.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "nee/base/system.hpp"
#include "nee/bpf/object.hpp"

namespace nee {
namespace {

// libbpf writes such an array's programs into it even if it is reused. They would replace the
// tail calls of whoever pinned it, and stay there.
bool lists_own_programs(const bpf_object *object, const bpf_map *map)
{
	const btf *types = bpf_object__btf(object);
	const int variable = btf__find_by_name_kind(types, bpf_map__name(map), BTF_KIND_VAR);
	if (bpf_map__type(map) != BPF_MAP_TYPE_PROG_ARRAY || variable < 0)
		return false;
	const btf_type *declared = btf__type_by_id(types, btf__resolve_type(types, variable));
	for (int index = 0; declared && index < btf_vlen(declared); index++) {
		if (!strcmp(btf__name_by_offset(types, btf_members(declared)[index].name_off),
			    "values"))
			return true;
	}
	return false;
}

Status check_same_shape(const bpf_map *map, const Fd &pinned)
{
	bpf_map_info info = {};
	uint32_t size = sizeof(info);
	if (bpf_obj_get_info_by_fd(pinned.get(), &info, &size))
		return fail_errno("cannot describe it");

	// Ring buffers and arrays of perf events may leave their size to libbpf.
	const uint32_t entries = bpf_map__max_entries(map);
	const bool any_size = !entries || info.type == BPF_MAP_TYPE_RINGBUF;
	const struct {
		const char *name;
		uint32_t pinned, declared;
	} properties[] = {{"type", info.type, bpf_map__type(map)},
			  {"key size", info.key_size, bpf_map__key_size(map)},
			  {"value size", info.value_size, bpf_map__value_size(map)},
			  {"max_entries", info.max_entries, any_size ? info.max_entries : entries}};
	for (const auto &property : properties) {
		if (property.pinned != property.declared)
			return fail("its %s is %u, and the object declares %u", property.name,
				    property.pinned, property.declared);
	}
	return {};
}

// False if nothing is pinned there.
Result<bool> adopt(bpf_map *map, const std::string &path)
{
	const Fd pinned(bpf_obj_get(path.c_str()));
	if (!pinned && errno == ENOENT)
		return false;
	if (!pinned)
		return Error{bpf_failure_text(errno), errno};
	NEE_CHECK(check_same_shape(map, pinned));
	if (bpf_map__reuse_fd(map, pinned.get()))
		return fail_errno("cannot reuse it");
	return true;
}

} // namespace

Result<std::set<const bpf_map *>> adopt_pinned_maps(bpf_object *object)
{
	std::set<const bpf_map *> shared;
	bpf_map *map;
	bpf_object__for_each_map(map, object)
	{
		const std::string path = bpf_map__pin_path(map) ?: "";
		bpf_map__set_pin_path(map, nullptr);
		if (path.empty() || lists_own_programs(object, map))
			continue;
		const Result<bool> adopted = adopt(map, path);
		if (!adopted)
			return fail("cannot use the map pinned at %s: %s", path.c_str(),
				    adopted.error().message.c_str());
		if (*adopted)
			shared.insert(map);
	}
	return shared;
}

} // namespace nee

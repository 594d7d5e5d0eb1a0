// SPDX-License-Identifier: GPL-2.0
/*
 * The compiler puts a struct in BTF only if a map or a variable has it. Programs that want their
 * records' type there, as for bpf2go or a libbpf skeleton, declare a variable that they never use.
 * Those with records too large for the stack build them in a per-CPU array.
 */
#include "nee/bpf/buffers/record_types.hpp"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <set>

namespace nee {
namespace {

std::vector<uint32_t> global_variables(const BpfObject &object, const btf *types)
{
	std::vector<uint32_t> variables;
	for (const BpfMap &map : object.maps()) {
		const btf_type *section = btf__type_by_id(types, map.value_type);
		if (!section || !btf_is_datasec(section))
			continue;
		for (int index = 0; index < btf_vlen(section); index++)
			variables.push_back(btf_var_secinfos(section)[index].type);
	}
	return variables;
}

std::vector<uint32_t> scratch_values(const BpfObject &object)
{
	std::vector<uint32_t> values;
	for (const BpfMap &map : object.maps()) {
		if (bpf_map__type(map.handle) == BPF_MAP_TYPE_PERCPU_ARRAY &&
		    bpf_map__max_entries(map.handle) == 1)
			values.push_back(map.value_type);
	}
	return values;
}

} // namespace

uint32_t record_type(const BpfObject &object, const BpfMap &buffer, size_t least, size_t most)
{
	const btf *types = bpf_object__btf(object.handle());
	if (!types)
		return 0;
	// A perf buffer is often declared with the type of its slots, which hold descriptors.
	const btf_type *declared =
		btf__type_by_id(types, btf__resolve_type(types, buffer.value_type));
	if (declared &&
	    (btf_is_composite(declared) || bpf_map__type(buffer.handle) == BPF_MAP_TYPE_RINGBUF))
		return buffer.value_type;

	for (const auto &candidates : {global_variables(object, types), scratch_values(object)}) {
		std::set<uint32_t> fitting;
		for (const uint32_t candidate : candidates) {
			int id = btf__resolve_type(types, candidate);
			const btf_type *type = btf__type_by_id(types, id);
			if (type && btf_is_ptr(type)) {
				id = btf__resolve_type(types, type->type);
				type = btf__type_by_id(types, id);
			}
			if (type && btf_is_struct(type) && type->size >= least &&
			    type->size <= most)
				fitting.insert(id);
		}
		if (!fitting.empty())
			return fitting.size() == 1 ? *fitting.begin() : 0;
	}
	return 0;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * bpf_usdt_arg() can read only a register, or resident memory that one points to.
 * So the probe works out each argument, wherever it is, and the program is told
 * that it is in a "register" that lies past the real ones.
 */
#include "nee/bpf/usdt_spec.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "nee/bpf/hit_context.hpp"

namespace nee {
namespace {

// The layout of the map that <bpf/usdt.bpf.h> compiles into an object.
struct UsdtSpec {
	struct {
		uint64_t constant;
		uint32_t place;
		int16_t register_offset;
		uint8_t is_signed;
		uint8_t shift;
	} arguments[MAX_USDT_ARGUMENTS];
	uint64_t cookie;
	int16_t count;
};

constexpr uint32_t IN_REGISTER = 1;

} // namespace

Status describe_usdt_arguments(const BpfObject &object, uint32_t cookie, size_t count)
{
	const bpf_map *map = bpf_object__find_map_by_name(object.handle(), "__bpf_usdt_specs");
	if (!map)
		return {};
	if (bpf_map__value_size(map) != sizeof(UsdtSpec))
		return fail("%s was built with an unknown version of usdt.bpf.h",
			    object.path().c_str());

	UsdtSpec spec = {};
	spec.count = int16_t(count);
	for (size_t index = 0; index < count; index++)
		spec.arguments[index] = {0, IN_REGISTER, int16_t(hit_value_at(index)), 0, 0};
	if (bpf_map_update_elem(bpf_map__fd(map), &cookie, &spec, BPF_ANY))
		return fail_errno("%s: cannot describe the USDT arguments", object.path().c_str());
	return {};
}

} // namespace nee

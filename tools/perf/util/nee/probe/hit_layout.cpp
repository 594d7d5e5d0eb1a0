// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/hit_layout.hpp"

#include <cstring>

namespace nee {

bool decode_hit(const HitLayouts &layouts, std::string_view raw, DecodedHit &hit)
{
	lwfp_hit header;
	if (raw.size() < sizeof(header))
		return false;
	memcpy(&header, raw.data(), sizeof(header));
	if (header.cookie - 1 >= layouts.size() || header.nr > LWFP_MAX_VALUES ||
	    raw.size() < sizeof(header) + header.nr * sizeof(uint64_t))
		return false;

	hit.layout = &layouts[header.cookie - 1];
	hit.values.clear();
	uint32_t next = hit.layout->first;
	for (const Field &field : hit.layout->fields) {
		Value &value = hit.values.emplace_back();
		if (!field.problem.empty())
			continue;
		if (next >= header.nr)
			return false;
		memcpy(&value.number, &raw[sizeof(header) + next * sizeof(uint64_t)],
		       sizeof(uint64_t));
		value.known = !(header.faults >> next++ & 1);
		if (!hit.layout->why_unknown.empty())
			value.why_unknown = hit.layout->why_unknown[hit.values.size() - 1];
		if (value.known && has_bytes(field.type))
			value.bytes =
				raw.substr(std::min<size_t>(uint32_t(value.number), raw.size()),
					   value.number >> 32);
	}
	return true;
}

} // namespace nee

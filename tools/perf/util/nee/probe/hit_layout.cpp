// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/hit_layout.hpp"

#include <algorithm>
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
	const auto take = [&, faults = header.faults](const ValueType &type) {
		TaggedValue::Part part{};
		memcpy(&part.number, &raw[sizeof(lwfp_hit) + next * sizeof(uint64_t)],
		       sizeof(uint64_t));
		part.known = !(faults >> next++ & 1);
		if (part.known && has_bytes(type))
			part.bytes = raw.substr(std::min<size_t>(uint32_t(part.number), raw.size()),
						part.number >> 32);
		return part;
	};
	for (const Field &field : hit.layout->fields) {
		Value &value = hit.values.emplace_back();
		if (!field.problem.empty())
			continue;
		if (next + std::max<size_t>(field.parts.size(), 1) > header.nr)
			return false;
		if (field.tagged) {
			std::vector<TaggedValue::Part> parts;
			std::transform(field.parts.begin(), field.parts.end(),
				       std::back_inserter(parts), take);
			value.tagged = field.tagged->decode(parts);
			value.known = value.tagged.has_value();
			continue;
		}
		const TaggedValue::Part part = take(field.type);
		value.known = part.known;
		if (!hit.layout->why_unknown.empty())
			value.why_unknown = hit.layout->why_unknown[hit.values.size() - 1];
		value.number = part.number;
		value.bytes = part.bytes;
	}
	return true;
}

} // namespace nee

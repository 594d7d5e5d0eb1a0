// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/hit_layout.hpp"

#include <cstring>

namespace nee {
namespace {

bool has_bytes(const ValueType &type)
{
	return type.kind == ValueType::Kind::String || type.kind == ValueType::Kind::Bytes;
}

lwfp_filter_insn emitter_of(const ValueType &type)
{
	if (!has_bytes(type))
		return {LWFP_OP_EMIT, 0, 0};
	return {type.kind == ValueType::Kind::String ? LWFP_OP_EMIT_STRING : LWFP_OP_EMIT_BYTES, 0,
		type.size};
}

} // namespace

void emit_operands(Operands &operands, Expression &program)
{
	size_t values = 0, size = sizeof(lwfp_hit);
	for (Operand &operand : operands) {
		if (!operand.problem.empty())
			continue;
		const size_t needed =
			sizeof(uint64_t) + (has_bytes(operand.type) ? operand.type.size : 0);
		if (values == LWFP_MAX_VALUES || size + needed > LWFP_MAX_HIT_SIZE ||
		    program.size() + operand.code.size() >= LWFP_FILTER_MAX_INSNS) {
			operand.problem = "too many values";
			continue;
		}
		values++;
		size += needed;
		program.insert(program.end(), operand.code.begin(), operand.code.end());
		program.push_back(emitter_of(operand.type));
	}
}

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
		if (value.known && has_bytes(field.type))
			value.bytes =
				raw.substr(std::min<size_t>(uint32_t(value.number), raw.size()),
					   value.number >> 32);
	}
	return true;
}

} // namespace nee

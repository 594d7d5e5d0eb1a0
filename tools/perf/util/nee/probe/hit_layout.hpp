/* SPDX-License-Identifier: GPL-2.0 */
/* How to turn the raw data of a sample back into the values that its site was asked for. */
#ifndef PERF_NEE_PROBE_HIT_LAYOUT_HPP
#define PERF_NEE_PROBE_HIT_LAYOUT_HPP

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "nee/expr/statements.hpp"
#include "nee/expr/tagged_value.hpp"
#include "nee/probe/function_table.hpp"
#include "nee/probe/locators/locator.hpp"

namespace nee {

// A site, and the values that its hits carry.
struct HitLayout {
	std::string symbol; // empty for a probe by address
	uint64_t symbol_address = 0;
	uint64_t address = 0;
	SiteRole role;
	std::vector<Field> fields;
	uint32_t first = 0; // the first field's index in a hit; those before are for BPF programs
	// For each field, why a hit may lack it. Empty if that can only be a fault.
	std::vector<const char *> why_unknown = {};
	// These two are for EventSpec::by_function.
	size_t function = NO_FUNCTION;
	std::vector<size_t> sharers = {}; // other functions, of which each hit is a call as well
	uint64_t call_owner = 0;	  // as CallEnd::function
};

// A site's cookie is its index plus one. Elements never move.
using HitLayouts = std::deque<HitLayout>;

struct Value {
	bool known = false; // its field has no problem, and its memory could be read
	uint64_t number = 0;
	std::string_view bytes; // String and Bytes
	const char *why_unknown = "fault";
	// For a tagged field, this stands in place of the number and the bytes.
	std::optional<TaggedValue::Decoded> tagged = {};
};

struct DecodedHit {
	const HitLayout *layout = nullptr;
	std::vector<Value> values; // one for each field
};

// `raw` is a struct lwfp_hit, which the values point into. False if it is malformed.
bool decode_hit(const HitLayouts &layouts, std::string_view raw, DecodedHit &hit);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* How a value that was read at a hit is written, in a trace, in a key and in a recording. */
#ifndef PERF_NEE_MEASURE_VALUES_HPP
#define PERF_NEE_MEASURE_VALUES_HPP

#include <string>

#include "nee/base/json.hpp"
#include "nee/probe/hit_layout.hpp"

namespace nee {

// Whether it is a string that filled the room it had, and so may be longer.
bool is_truncated(const ValueType &type, const Value &value);

// As in C, and safe for a terminal. A truncated string is followed by "...", and an unknown
// value is the reason for that, in parentheses.
std::string value_text(const Field &field, const Value &value);

// A JSON number, unless it is Hex, a string, a Bool, a Float that is not finite, or unknown (null).
void write_value(Json &json, const ValueType &type, const Value &value);

// With 0x.
std::string hex_text(uint64_t number);

} // namespace nee

#endif

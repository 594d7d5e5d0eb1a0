/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_VALUES_HPP
#define PERF_NEE_OUTPUT_VALUES_HPP

#include <string>

#include "nee/probe/hit_layout.hpp"

namespace nee {

// As in C, and safe for a terminal. A string that may have been cut short is followed
// by "...", and an unknown value is "(fault)", or its field's problem in parentheses.
std::string value_text(const Field &field, const Value &value);

// A number, unless it is Hex, a string, a Bool, a Float that is not finite, or unknown (null).
std::string value_json(const Field &field, const Value &value);

// With 0x.
std::string hex_text(uint64_t number);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_VALUES_HPP
#define PERF_NEE_OUTPUT_VALUES_HPP

#include "nee/measure/values.hpp"

namespace nee {

inline std::string value_json(const Field &field, const Value &value)
{
	std::string text;
	Json json(text);
	write_value(json, field.type, value);
	return text;
}

} // namespace nee

#endif

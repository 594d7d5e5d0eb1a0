/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_JSON_HPP
#define PERF_NEE_OUTPUT_JSON_HPP

#include <string>
#include <string_view>

namespace nee {

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

inline std::string json_or_null(std::string_view text)
{
	return text.empty() ? "null" : json_string(text);
}

} // namespace nee

#endif

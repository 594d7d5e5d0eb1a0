/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_NAMES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_NAMES_HPP

#include <string>
#include <string_view>
#include <vector>

namespace nee {

// From "a/Hot", "a.Hot".
std::string java_class_name(std::string_view internal);
// From a descriptor such as "(I[J)V", as the source spells them: "int", "long[]" and "void".
std::vector<std::string> java_parameter_types(std::string_view descriptor);
std::string java_result_type(std::string_view descriptor);
// From "a/Hot", "hot" and "(I[J)V", "void a.Hot.hot(int, long[])", as in HotSpot's perf map.
std::string java_method_name(std::string_view holder, std::string_view name,
			     std::string_view descriptor);

} // namespace nee

#endif

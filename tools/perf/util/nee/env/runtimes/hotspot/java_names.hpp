/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_NAMES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_JAVA_NAMES_HPP

#include <string>
#include <string_view>

namespace nee {

// From "a/Hot", "hot" and "(I[J)V", "void a.Hot.hot(int, long[])", as in HotSpot's perf map.
std::string java_method_name(std::string_view holder, std::string_view name,
			     std::string_view descriptor);

} // namespace nee

#endif

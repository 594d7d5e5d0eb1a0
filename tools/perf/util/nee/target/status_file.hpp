/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_STATUS_FILE_HPP
#define PERF_NEE_TARGET_STATUS_FILE_HPP

#include "nee/base/text.hpp"

namespace nee {

// The last number on a line of /proc/PID/status.
inline uint64_t status_number(std::string_view status, std::string_view key)
{
	while (!status.empty()) {
		if (std::string_view line = take_line(status); consume(line, key))
			return parse_number(line.substr(line.find_last_of(" \t") + 1)).value_or(0);
	}
	return 0;
}

} // namespace nee

#endif

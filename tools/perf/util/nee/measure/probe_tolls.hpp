/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_PROBE_TOLLS_HPP
#define PERF_NEE_MEASURE_PROBE_TOLLS_HPP

#include <functional>
#include <string>

#include "nee/probe/session.hpp"

namespace nee {

// While the session runs, warns once if hits that trap take much of the target's time.
void watch_probe_tolls(Session &session, const Target &target,
		       std::function<void(const std::string &)> warn);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_LWFP_LWFP_WATCH_HPP
#define PERF_NEE_BACKEND_LWFP_LWFP_WATCH_HPP

#include <memory>

#include "nee/backend/watch.hpp"

namespace nee {

// `pmu` is LWFP's event type.
Result<std::unique_ptr<Watch>> watch_by_lwfp(uint32_t pmu, const WatchOptions &options);

} // namespace nee

#endif

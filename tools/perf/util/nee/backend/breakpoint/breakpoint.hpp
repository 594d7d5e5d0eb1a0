/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_BREAKPOINT_BREAKPOINT_HPP
#define PERF_NEE_BACKEND_BREAKPOINT_BREAKPOINT_HPP

#include "nee/backend/backend.hpp"
#include "nee/backend/diagnosis.hpp"

namespace nee {

Result<std::unique_ptr<Backend>> open_breakpoint();
Ability diagnose_breakpoint();

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_LWFP_LWFP_HPP
#define PERF_NEE_BACKEND_LWFP_LWFP_HPP

#include "nee/backend/backend.hpp"
#include "nee/backend/diagnosis.hpp"

namespace nee {

// Fails, saying why, on a kernel without LWFP.
Result<std::unique_ptr<Backend>> open_lwfp();
Ability diagnose_lwfp();

} // namespace nee

#endif

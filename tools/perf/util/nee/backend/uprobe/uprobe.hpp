/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_UPROBE_UPROBE_HPP
#define PERF_NEE_BACKEND_UPROBE_UPROBE_HPP

#include "nee/backend/backend.hpp"
#include "nee/backend/diagnosis.hpp"

namespace nee {

Result<std::unique_ptr<Backend>> open_uprobe();
Ability diagnose_uprobe();

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
// What says where a jump may be written in a unit of code.
#ifndef PERF_NEE_PROBE_LOCATORS_SITE_WINDOWS_HPP
#define PERF_NEE_PROBE_LOCATORS_SITE_WINDOWS_HPP

#include "nee/env/process_code.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {

std::shared_ptr<const WindowFinder> windows_in(const ProcessCode &code, const CodeUnit &unit,
					       const std::vector<uint64_t> &sites);
// Null unless a known unit holds the address.
std::shared_ptr<const WindowFinder> windows_at(const ProcessCode &code, uint64_t address);

} // namespace nee

#endif

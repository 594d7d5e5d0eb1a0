/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_FILTER_H
#define PERF_NEE_PROBE_FILTER_H

#include <linux/lwfp.h>
#include <string_view>
#include <vector>

#include "nee/result.h"

namespace nee {

using Filter = std::vector<lwfp_filter_insn>;

// Compiles a C expression over registers. An error says where it is.
Result<Filter> compile_filter(std::string_view text);

} // namespace nee

#endif

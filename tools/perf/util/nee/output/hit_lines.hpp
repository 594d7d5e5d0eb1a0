/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_HIT_LINES_HPP
#define PERF_NEE_OUTPUT_HIT_LINES_HPP

#include <string>

#include "nee/measure/hit_stream.hpp"
#include "nee/probe/hit_layout.hpp"

namespace nee {

// Each appends one line of perf nee trace. `decoded` has no layout unless the source is a probe.
void append_hit_text(std::string &lines, const HitSource &source, const Hit &hit,
		     const DecodedHit &decoded);
void append_hit_json(std::string &lines, const HitSource &source, const Hit &hit,
		     const DecodedHit &decoded);

} // namespace nee

#endif

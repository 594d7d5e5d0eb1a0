/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_SHARED_CODE_HPP
#define PERF_NEE_BACKEND_SHARED_CODE_HPP

#include <algorithm>

#include "nee/target/process.hpp"

namespace nee {

// Whether the code can change through another mapping: it is shared, or the process writes its
// file through a second view, as some JITs do. A breakpoint would cut this view off from that one.
inline bool is_shared_code(const Process &process, const Mapping &mapping)
{
	const auto writes_it = [&](const Mapping &other) {
		return other.shared && other.writable && other.same_file(mapping);
	};
	const std::vector<Mapping> &all = process.mappings();
	return mapping.shared || (mapping.inode && std::any_of(all.begin(), all.end(), writes_it));
}

} // namespace nee

#endif

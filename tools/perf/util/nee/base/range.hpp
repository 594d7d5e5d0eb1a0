/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_RANGE_HPP
#define PERF_NEE_BASE_RANGE_HPP

#include <cstdint>

namespace nee {

// The addresses from start up to, and not including, end.
struct Range {
	uint64_t start = 0;
	uint64_t end = 0;

	uint64_t size() const { return end - start; }
	bool holds(uint64_t address) const { return address >= start && address < end; }
	bool overlaps(const Range &other) const { return start < other.end && other.start < end; }
};

} // namespace nee

#endif

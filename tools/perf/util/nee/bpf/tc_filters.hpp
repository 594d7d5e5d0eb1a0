/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_TC_FILTERS_HPP
#define PERF_NEE_BPF_TC_FILTERS_HPP

#include <cstdint>
#include <vector>

namespace nee {

struct TcFilter {
	uint32_t program;
	int interface;
	const char *side; // "ingress" or "egress"
};

// The BPF filters on the qdiscs of this network namespace, as "tc filter add ... bpf" makes them.
std::vector<TcFilter> tc_filters();

} // namespace nee

#endif

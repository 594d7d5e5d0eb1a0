/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_SAMPLE_OUTLET_HPP
#define PERF_NEE_BACKEND_SAMPLE_OUTLET_HPP

#include <linux/perf_event.h>
#include <map>
#include <unordered_set>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// Lets any number of perf events, opened at any time, write to a reader's rings as if they
// were one: their samples have one layout, and the reader knows them by their ids.
class SampleOutlet {
public:
	// For each CPU, an event that has a ring. It must stay open while sites are being armed.
	using Rings = std::map<int, int>;

	// `model` says what a sample holds, and on which clock.
	SampleOutlet(const perf_event_attr &model, Rings rings)
		: model_(model), rings_(std::move(rings))
	{
	}

	// The event, changed to sample as the model does.
	perf_event_attr sampling(perf_event_attr attr) const;
	uint64_t period() const { return model_.sample_period; }
	std::vector<int> cpus() const;

	Status connect(const Fd &event, int cpu);
	// Of every event that has ever been connected.
	const std::unordered_set<uint64_t> &ids() const { return ids_; }

private:
	perf_event_attr model_;
	Rings rings_;
	std::unordered_set<uint64_t> ids_;
};

} // namespace nee

#endif

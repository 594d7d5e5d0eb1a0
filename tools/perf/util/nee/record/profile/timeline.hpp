/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PROFILE_TIMELINE_HPP
#define PERF_NEE_RECORD_PROFILE_TIMELINE_HPP

#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "nee/base/result.hpp"

namespace nee {

// Each sample of a profile, by event and thread. All but the latest few are in a temporary file.
class Timeline {
public:
	using Track = std::pair<uint32_t, uint32_t>; // an event and a thread

	struct Sample {
		uint64_t time = 0;
		uint64_t period = 0;
		uint64_t stack = 0;
	};

	void add(const Track &track, const Sample &sample);
	// In the order in which they were added. Fails if they could not all be kept.
	Status for_each(const Track &track, const std::function<void(const Sample &)> &visit) const;

private:
	struct Samples {
		std::vector<off_t> blocks; // in the file
		std::vector<Sample> latest;
	};

	Status store(Samples &samples);

	std::map<Track, Samples> tracks_;
	std::unique_ptr<FILE, int (*)(FILE *)> file_{nullptr, fclose};
	Status stored_;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sample is read some time after it was taken. If the code that it points to was unloaded in
 * between, other code may be in its place. This says since when a method or a blob that has just
 * been read is known to have been there; no earlier sample is given its name.
 *
 * What is on a stack can be freed only by a collection that starts later. So whatever is read has
 * been there since the last one started. Collections are frequent and seldom unload anything, so
 * there are two more signs of age: a method's loader was seen before, or a blob is not among the
 * latest to have been compiled.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_LIFETIMES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_LIFETIMES_HPP

#include <unordered_map>

#include "nee/env/runtimes/hotspot/hotspot_cache.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"

namespace nee {

// Times are by CLOCK_MONOTONIC. It needs the layout's details.
class Lifetimes {
public:
	// The layout must outlive it.
	explicit Lifetimes(const HotspotLayout &layout) : layout_(layout) {}

	// Call it often. Returns the time at which the latest collection was noticed.
	uint64_t poll(const Process &process);
	uint64_t since(const Process &process, const JavaMethod &method);
	uint64_t since(const Process &process, const HotspotBlob &blob);

private:
	// A new loader can have an old one's address, so it is known by a class that it has.
	struct Loader {
		uint64_t klass = 0;
		std::string name;
		uint64_t since = 0;
	};

	bool is_same(const Process &process, uint64_t newest_class, const Loader &loader) const;

	const HotspotLayout &layout_;
	std::optional<uint32_t> collections_;
	uint64_t collected_ = 0;
	std::unordered_map<uint64_t, Loader> loaders_; // by address
	std::map<uint64_t, uint64_t>
		compiled_; // since when each id that was then the highest is known
};

} // namespace nee

#endif

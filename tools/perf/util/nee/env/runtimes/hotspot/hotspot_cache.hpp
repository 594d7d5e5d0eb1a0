/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CACHE_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_CACHE_HPP

#include <unordered_map>
#include <vector>

#include "nee/env/runtimes/hotspot/hotspot_layout.hpp"

namespace nee {

constexpr const char *UNKNOWN_CODE = "[unknown Java code]";

// A compiled method, or a stub such as the interpreter. The range is its code.
struct HotspotBlob : Range {
	uint64_t block;		 // what holds it
	uint64_t id;		 // tells it from others that have been there
	uint64_t method;	 // zero for a stub
	uint64_t entry;		 // the verified entry; zero if calls do not enter, or no longer
	uint64_t loop_entry = 0; // if it takes over an interpreted call in a loop
};

// Reads HotSpot's code cache, which may be changing meanwhile.
class HotspotCache {
public:
	explicit HotspotCache(const HotspotLayout &layout) : layout_(layout) {}

	// Call it before the rest.
	void reload(const Process &process);
	// Empty until the JVM has made it.
	Range extent() const { return extent_; }

	// It can miss blobs that lie after one that is being freed.
	std::vector<HotspotBlob> blobs(const Process &process);
	std::optional<HotspotBlob> blob_in(const Process &process, uint64_t block);
	std::optional<HotspotBlob> blob_holding(const Process &process, uint64_t address);
	std::string name_of(const Process &process, const HotspotBlob &blob);

private:
	struct Heap : Range {
		uint64_t segment_map;
		unsigned segment_shift;
	};

	// With room to read the last field as a word.
	uint64_t header_bytes() const
	{
		return layout_.block_header_bytes + layout_.nmethod_bytes + sizeof(uint64_t);
	}
	std::optional<HotspotBlob> parse(const Process &process, uint64_t block,
					 std::string_view header);
	const std::string &label_at(const Process &process, uint64_t address);

	HotspotLayout layout_;
	std::vector<Heap> heaps_;
	Range extent_;
	std::unordered_map<uint64_t, std::string> labels_;
};

} // namespace nee

#endif

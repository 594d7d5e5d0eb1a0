/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_UNIT_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_UNIT_HPP

#include "nee/env/runtimes/hotspot/hotspot_cache.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"

namespace nee {

struct HotspotSource : CodeSource {
	static constexpr std::string_view KIND = "hotspot";

	HotspotLayout layout;
};

// Where the interpreter's calls of a method are probed. Each is zero if there was no room.
struct InterpreterSites {
	uint64_t entry = 0;
	uint64_t exit = 0;
	uint64_t unwind = 0;	       // the exit with an exception
	std::vector<uint64_t> methods; // whose calls count there
};

// A stub, one compiled version of a method, or a method as the interpreter runs it.
struct HotspotUnit : CodeUnit {
	HotspotBlob blob{}; // unless it is interpreted
	// These two are set only if it is.
	std::shared_ptr<const JavaMethod> java;
	std::shared_ptr<const InterpreterSites> sites;

	uint64_t method() const { return java ? java->address : blob.method; }
	const HotspotLayout &layout() const
	{
		return static_cast<const HotspotSource &>(*source).layout;
	}

	// Null if the function is from a perf map or a jitdump.
	static const HotspotUnit *of(const CodeUnit &function)
	{
		return function.source->kind == HotspotSource::KIND
			       ? static_cast<const HotspotUnit *>(&function)
			       : nullptr;
	}
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_CODE_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_CODE_HPP

#include <map>
#include <set>

#include "nee/env/process_code.hpp"
#include "nee/env/runtimes/v8/v8_heap.hpp"

namespace nee {

// All the code of Sparkplug, Maglev and TurboFan that the heap holds, alive or not.
std::vector<V8Code> javascript_code(const Process &process, const V8Heap &heap);

// The compiled functions of a node that lists none, for probes. Its source is "v8-heap".
std::unique_ptr<Environment> follow_v8_heap(std::shared_ptr<const RuntimeSetup> setup);
bool is_from_v8_heap(const CodeUnit &function);

// Which functions V8 has inlined into which. Get it with ProcessCode::cached().
class V8Inliners {
public:
	explicit V8Inliners(const ProcessCode &) {}

	// The names of those that hold a copy of a function, which is given by its V8Name::text.
	std::set<std::string> of(const ProcessCode &code, std::string_view function);

private:
	std::map<std::string, std::set<std::string>, std::less<>> callers_;
	uint64_t next_scan_ = 0;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_FUNCTIONS_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_FUNCTIONS_HPP

#include <map>
#include <memory>
#include <tuple>

#include "nee/env/runtimes/v8/v8_heap.hpp"

namespace nee {

// V8 numbers scripts as it loads them. Each worker starts anew, so the source's length goes too.
using V8Script = std::pair<int32_t, uint32_t>;

// A function of the program, whatever its tier.
struct V8Function {
	std::string text; // as in V8's map: "hot /srv/app.js:7:13"
	V8Script script;

	// As V8's map has it for that code; or if that is null, for its bytecode.
	std::string name_in(const V8Code *code) const;
	// Its name; or if it has none, its file's base name and its line.
	std::string short_name() const;
};

using V8FunctionRef = std::shared_ptr<const V8Function>;

// Names functions from the heap, and remembers them for as long as they stay in place.
class V8Functions {
public:
	// Null if it cannot be read whole.
	V8FunctionRef find(const V8Heap &heap, const V8Object &shared);
	V8FunctionRef find(const V8Heap &heap, uint64_t shared);

private:
	using Lines = std::vector<uint32_t>; // where each starts

	std::optional<std::string> describe(const V8Heap &heap, uint64_t scope_info,
					    const V8Object &script);
	const Lines *lines_of(const V8Heap &heap, const V8Object &script);

	// By SharedFunctionInfo, ScopeInfo and script's id.
	std::map<std::tuple<uint64_t, uint64_t, int32_t>, V8FunctionRef> functions_;
	std::map<V8Script, Lines> lines_;
};

// Whether a SharedFunctionInfo is that of a generator or an async function.
bool is_resumable(const V8Layout &layout, const V8Object &shared);

// What optimised code has inlined, and where.
class V8Inlining {
public:
	// Nothing if it cannot be read whole.
	static std::optional<V8Inlining> read(const V8Heap &heap, const V8Code &code,
					      V8Functions &functions);

	// Each once.
	const std::vector<V8FunctionRef> &functions() const { return functions_; }
	// Those at an offset in the code, innermost first, and without the code's own.
	std::vector<V8FunctionRef> at(uint64_t offset) const;

private:
	// One inlined call. Its caller is an earlier one, or negative for the code's own function.
	struct Call {
		V8FunctionRef function;
		int caller;
	};

	std::vector<V8FunctionRef> functions_;
	std::vector<Call> calls_;
	std::map<uint64_t, int> call_from_; // by offset
};

} // namespace nee

#endif

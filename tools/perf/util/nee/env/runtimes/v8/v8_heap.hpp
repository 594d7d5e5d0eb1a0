/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_HEAP_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_HEAP_HPP

#include "nee/env/process_code.hpp"
#include "nee/env/runtimes/v8/v8_names.hpp"

namespace nee {

// Reads V8's objects, whose layout node exports as v8dbg_* constants for debuggers.
// Get it with ProcessCode::cached().
class V8Heap {
public:
	explicit V8Heap(const ProcessCode &code);

	// The file that exports the layout; null if there is none.
	const CodeRef &image() const { return image_; }
	// Whether the layout is one that we can read. The rest needs that.
	bool is_known() const { return known_; }
	// Whether a code object has exactly these instructions, and is of that tier.
	bool holds_code(const Process &process, const Range &instructions, V8Name::Kind tier) const;
	// Whether bytecode, given by its tagged pointer, is a generator's or an async function's.
	bool is_resumable(const Process &process, uint64_t bytecode) const;

private:
	bool has_type(const Process &process, uint64_t object, uint64_t type) const;

	CodeRef image_;
	bool known_ = false;
	// Offsets of fields, and values of enumerations.
	uint64_t map_type_ = 0, bytecode_start_ = 0;
	uint64_t stream_type_ = 0, stream_instructions_ = 0;
	uint64_t code_type_ = 0, code_instructions_ = 0, code_size_ = 0, code_flags_ = 0;
	uint64_t kind_mask_ = 0, baseline_kind_ = 0;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_LAYOUT_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_LAYOUT_HPP

#include <string>

#include "nee/env/environment.hpp"

namespace nee {

class ProcessCode;

// Where V8's objects have their fields. Get it with ProcessCode::cached().
struct V8Layout {
	// What node does not export, and has to be known for each release of V8.
	struct Release {
		uint32_t major, minor;
		uint32_t code_data;	   // bytecode, or else deoptimisation data
		uint32_t code_positions;   // the table of source positions
		uint32_t deoptimised_bit;  // counted from the start of a Code's flags
		uint32_t parameters;	   // of a BytecodeArray, as 16 bits
		uint32_t parameter_unit;   // what each parameter adds to that
		uint32_t scope_flags;	   // of a ScopeInfo, as 32 bits
		uint32_t scope_start_slot; // zero if it follows the function's names
	};

	// The instance types of maps.
	struct Types {
		uint32_t bytecode, code, stream, interpreter_data, shared, shared_wrapper;
		uint32_t scope_info, script, debug_info, number, oddball;
	};

	explicit V8Layout(const ProcessCode &code);
	// V8 must be loaded whole. `exporter` may be null.
	V8Layout(const Process &process, CodeRef exporter);

	// Whether the ELF file exports a layout.
	static bool is_in(const CodeUnit &file);

	// Fails, naming V8's version, unless functions and values can be read.
	Status check() const;

	CodeRef image;			  // the file that exports the layout; null if none does
	std::string version;		  // such as 11.3.244; empty if it is not known
	bool knows_code = false;	  // enough to tell whether a function's code is alive
	const Release *release = nullptr; // null unless all the rest is known too

	Types types{};
	uint32_t map_type = 0, bytecode_start = 0, stream_header = 0;
	uint32_t code_start = 0, code_size = 0, code_flags = 0, kind_mask = 0, baseline_kind = 0;
	uint32_t closure_shared = 0;
	uint32_t shared_scope = 0, shared_script = 0, shared_parameters = 0, shared_flags = 0;
	uint32_t scope_first_slot = 0;
	// Indexes into deoptimisation data.
	uint32_t inlined_count = 0, literals = 0, own_function = 0, inlining_positions = 0;
	uint32_t osr_offset = 0;
	uint32_t undefined_kind = 0;
};

// Whether it is loaded whole, and has read its flags.
bool has_v8_started(const Process &process, const CodeUnit &exporter);

} // namespace nee

#endif

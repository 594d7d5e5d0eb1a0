/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_NAMES_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_NAMES_HPP

#include <optional>
#include <string_view>

namespace nee {

// A name in V8's perf map or jitdump, such as "JS:*'hot /srv/app.js:7:13",
// "JS:collatz-0-liftoff" or "Builtin:ArrayPush". WebAssembly that we have named after its export
// is "JS:step wasm-function[7]-7-liftoff", whose script() is then wasm-function[7].
struct V8Name {
	enum class Kind {
		Interpreted,  // bytecode, or a copy of the interpreter's entry; marked ~
		Baseline,     // Sparkplug's code, marked ^
		Optimised,    // Maglev's, marked +, or TurboFan's, marked *
		WasmBaseline, // Liftoff's
		WasmOptimised,
		Builtin, // in node's own file, and never freed
		Other	 // a regular expression or a stub
	};

	Kind kind{Kind::Other};
	std::string_view text;	   // without the prefix and the tier
	std::string_view function; // the start of that; empty if it is anonymous
	bool is_script = false;	   // the top level of a script, and no function

	// The path or URL of its source; empty if there is none.
	std::string_view script() const;
	bool is_wasm() const { return kind == Kind::WasmBaseline || kind == Kind::WasmOptimised; }
};

// Nothing if V8 did not write it.
std::optional<V8Name> parse_v8_name(std::string_view name);

} // namespace nee

#endif

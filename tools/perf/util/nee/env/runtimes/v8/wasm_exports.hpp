/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_WASM_EXPORTS_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_WASM_EXPORTS_HPP

#include <map>
#include <string>
#include <vector>

#include "nee/target/process.hpp"

namespace nee {

using WasmNames = std::map<uint64_t, std::string>; // by the function's index

// The first name under which each function is exported, as far as the section is well formed.
WasmNames parse_wasm_exports(std::string_view section);

// The export names of the WebAssembly modules in one process.
class WasmExports {
public:
	explicit WasmExports(const Process &process);

	// For the function with that index whose code is at the address. Empty if it has none.
	std::string name_of(const Process &process, uint64_t address, uint64_t index);

private:
	struct Module {
		uint64_t
			holder; // the address of the address of its file's bytes, and of their size
		uint64_t bytes;
		WasmNames names;
	};

	std::vector<Range> variables_; // one of them points to V8's code manager
	uint64_t manager_ = 0;
	int searches_ = 0;
	std::map<uint64_t, Module> modules_; // by the start of a region of their code
};

} // namespace nee

#endif

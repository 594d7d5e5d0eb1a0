/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_KNOWN_RUNTIMES_HPP
#define PERF_NEE_ENV_RUNTIMES_KNOWN_RUNTIMES_HPP

#include "nee/env/runtimes/runtime.hpp"

namespace nee {

const Runtime &v8_runtime();
const Runtime &cpython_runtime();
const Runtime &luajit_runtime();
const Runtime &ruby_runtime();
const Runtime &ruby_hooks_runtime();
const Runtime &php_runtime();
const Runtime &erlang_runtime();
const Runtime &julia_runtime();
const Runtime &wasmtime_runtime();
const Runtime &dotnet_runtime();
const Runtime &hotspot_runtime();

// In the order in which they are asked whether they recognise a name.
inline const auto &known_runtimes()
{
	static const Runtime *const all[] = {
		&v8_runtime(),	       &cpython_runtime(), &luajit_runtime(), &ruby_runtime(),
		&ruby_hooks_runtime(), &php_runtime(),	   &erlang_runtime(), &julia_runtime(),
		&wasmtime_runtime(),   &dotnet_runtime(),  &hotspot_runtime()};
	return all;
}

} // namespace nee

#endif

// SPDX-License-Identifier: GPL-2.0
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

class Wasmtime final : public Runtime {
public:
	bool recognises(std::string_view name) const override { return starts_with(name, "wasm["); }
	std::vector<std::string_view> files() const override { return {"wasmtime", "libwasmtime"}; }
	bool follows_c_abi() const override { return false; }

	std::string how_to_publish() const override
	{
		return "wasmtime names its code only with --profile=perfmap";
	}
};

} // namespace

const Runtime &wasmtime_runtime()
{
	static const Wasmtime runtime;
	return runtime;
}

} // namespace nee

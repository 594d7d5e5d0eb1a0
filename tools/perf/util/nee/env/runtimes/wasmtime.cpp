// SPDX-License-Identifier: GPL-2.0
#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

class Wasmtime final : public Runtime {
public:
	bool recognises(std::string_view name) const override { return starts_with(name, "wasm["); }
	std::vector<std::string_view> files() const override { return {"wasmtime", "libwasmtime"}; }
	bool follows_c_abi() const override { return false; }

	void prepare(Launch &launch) const override
	{
		const std::vector<std::string> &arguments = launch.arguments();
		if (!launch.is({"wasmtime"}) || arguments.size() < 2 ||
		    launch.has_option("--profile"))
			return;
		// Its other subcommands refuse the option. Without one, it runs a module.
		const auto is_module = [](const std::string &word) {
			return ends_with(word, ".wasm") || ends_with(word, ".wat") ||
			       ends_with(word, ".cwasm");
		};
		const bool subcommand = arguments[1] == "run" || arguments[1] == "serve";
		const bool implied = is_module(arguments[1]) ||
				     (starts_with(arguments[1], "-") &&
				      std::any_of(arguments.begin(), arguments.end(), is_module));
		if ((!subcommand && !implied) || !launch.mentions({}, "perfmap"))
			return;
		launch.skip_arguments(subcommand);
		launch.add_option("--profile=perfmap");
		launch.leaves(PERF_MAP_PATH);
	}

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "wasmtime names its code only with --profile=perfmap";
	}

	// A module is never written once it has been published.
	std::shared_ptr<const WindowFinder> windows(const ProcessCode &code,
						    const CodeUnit &function,
						    const std::vector<uint64_t> &) const override
	{
		GeneratedFunction found = generated_function(code, function);
		found.rules.allows = [](const arch::Encoding &, uint64_t) { return true; };
		return windows_in_generated(std::move(found));
	}
};

} // namespace

const Runtime &wasmtime_runtime()
{
	static const Wasmtime runtime;
	return runtime;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/v8/v8_names.hpp"

namespace nee {
namespace {

class V8 final : public Runtime {
public:
	bool recognises(std::string_view name) const override
	{
		return parse_v8_name(name).has_value();
	}

	std::vector<std::string_view> files() const override
	{
		return {"node", "nodejs", "libnode"};
	}

	bool follows_c_abi() const override { return false; }
	bool keeps_frame_pointers(const ProcessCode &) const override { return true; }

	std::string how_to_publish() const override
	{
		return "node names its code only if started with --perf-basic-prof";
	}

	Names plain_names(std::string_view name) const override
	{
		const V8Name parts = *parse_v8_name(name);
		if (parts.function.empty())
			return {};
		return {std::string(parts.text), std::string(parts.function)};
	}

	std::string why_data(std::string_view name) const override
	{
		return "it matches only bytecode, which is data ('" + std::string(name) +
		       "'); V8 compiles a function once it is hot, or at once with node --always-sparkplug";
	}
};

} // namespace

const Runtime &v8_runtime()
{
	static const V8 runtime;
	return runtime;
}

} // namespace nee

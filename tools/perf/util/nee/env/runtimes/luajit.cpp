// SPDX-License-Identifier: GPL-2.0
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

class Luajit final : public Runtime {
public:
	bool recognises(std::string_view name) const override
	{
		return starts_with(name, "TRACE_");
	}
	std::vector<std::string_view> files() const override { return {"luajit", "libluajit"}; }
	bool follows_c_abi() const override { return false; }

	std::string how_to_publish() const override
	{
		return "LuaJIT names its traces only if built with -DLUAJIT_USE_PERFTOOLS, or run with the -jperfmap module from the examples";
	}

	// From "TRACE_1::app.lua:7".
	Names plain_names(std::string_view name) const override
	{
		return {std::string(name.substr(0, name.find(':')))};
	}
};

} // namespace

const Runtime &luajit_runtime()
{
	static const Luajit runtime;
	return runtime;
}

} // namespace nee

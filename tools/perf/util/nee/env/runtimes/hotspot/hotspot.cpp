// SPDX-License-Identifier: GPL-2.0
#include "nee/base/text.hpp"
#include "nee/env/runtimes/hotspot/hotspot_code.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;

class Hotspot final : public Runtime {
public:
	// "int org.demo.Hot.hot(int, int)"
	bool recognises(std::string_view name) const override
	{
		const std::string_view head = name.substr(0, name.find('('));
		const size_t space = head.find(' ');
		return ends_with(name, ")") && space != NOWHERE &&
		       head.find('.', space) != NOWHERE && !contains(head, "::");
	}

	std::vector<std::string_view> files() const override { return {"libjvm"}; }
	bool follows_c_abi() const override { return false; }

	std::unique_ptr<Environment>
	follow(std::shared_ptr<const RuntimeSetup> setup) const override
	{
		return follow_hotspot(std::move(setup));
	}

	std::string how_to_publish() const override
	{
		return "this JVM names its code only when you run jcmd PID Compiler.perfmap";
	}

	Names plain_names(std::string_view name) const override
	{
		name.remove_prefix(name.find(' ') + 1);
		const std::string_view method = name.substr(0, name.find('('));
		const size_t dot = method.rfind('.');
		const size_t type = dot ? method.rfind('.', dot - 1) + 1 : 0;
		return {std::string(name), std::string(name.substr(type)), std::string(method),
			std::string(method.substr(type))};
	}
};

} // namespace

const Runtime &hotspot_runtime()
{
	static const Hotspot runtime;
	return runtime;
}

} // namespace nee

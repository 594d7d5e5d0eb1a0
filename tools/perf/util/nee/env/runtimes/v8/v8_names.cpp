// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/v8/v8_names.hpp"

#include "nee/base/text.hpp"

namespace nee {
namespace {

using Kind = V8Name::Kind;

constexpr size_t NOWHERE = std::string_view::npos;

Kind take_tier(std::string_view &name)
{
	if (consume(name, "^"))
		return Kind::Baseline;
	// Code that is specialised to a context has a ' after its tier from node 24.
	for (const char *mark : {"*", "+"}) {
		if (consume(name, mark)) {
			consume(name, "'");
			return Kind::Optimised;
		}
	}
	consume(name, "~");
	return Kind::Interpreted;
}

V8Name function_name(std::string_view name)
{
	for (const std::string_view tier : {"-liftoff", "-turbofan"}) {
		if (!ends_with(name, tier))
			continue;
		name.remove_suffix(tier.size());
		name = name.substr(0, name.rfind('-'));
		return {tier == "-liftoff" ? Kind::WasmBaseline : Kind::WasmOptimised, name,
			name.substr(0, name.rfind(" wasm-function["))};
	}
	const auto kind = take_tier(name);
	size_t end = name.find(' ');
	const bool accessor = starts_with(name, "get ") || starts_with(name, "set ");
	if (accessor && name.find(' ', end + 1) != NOWHERE)
		end = name.find(' ', end + 1);
	return {kind, name, name.substr(0, end)};
}

} // namespace

std::string_view V8Name::script() const
{
	std::string_view place = trim(text.substr(function.size()));
	place = place.substr(0, place.rfind(':'));
	return place.substr(0, place.rfind(':'));
}

std::optional<V8Name> parse_v8_name(std::string_view name)
{
	if (consume(name, "JS:") || consume(name, "LazyCompile:") || consume(name, "Function:"))
		return function_name(name);
	if (consume(name, "Builtin:"))
		return V8Name{Kind::Builtin, name, name};
	if (consume(name, "BytecodeHandler:"))
		return V8Name{Kind::Builtin, name, {}};
	if ((consume(name, "Eval:") || consume(name, "Script:")) && !starts_with(name, ":")) {
		const auto kind = take_tier(name);
		return V8Name{kind, name, {}, true};
	}
	for (const char *prefix : {"RegExp:", "RegExp.", "Handler:", "Stub:"}) {
		if (consume(name, prefix) && !starts_with(name, ":"))
			return V8Name{Kind::Other, name, {}};
	}
	return std::nullopt;
}

} // namespace nee

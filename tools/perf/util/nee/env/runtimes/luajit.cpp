// SPDX-License-Identifier: GPL-2.0
/*
 * LuaJIT compiles traces, not functions: a hot path, with all that it calls.
 */
#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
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

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "LuaJIT names its traces only if built with -DLUAJIT_USE_PERFTOOLS, or run with the -jperfmap module from the examples";
	}

	Caveats caveats(const ProcessCode &, const CodeUnit &, bool) const override
	{
		return {{"entries of a trace; LuaJIT also interprets calls and inlines them", {}}};
	}

	// A flush frees every trace, and others come to the same memory. Each trace stores
	// its own number in the VM's state, by an instruction that ends in that number.
	Result<bool> is_alive(const ProcessCode &code, const CodeUnit &trace) const override
	{
		constexpr uint64_t MAX_HEAD_BYTES = 4096;
		std::string_view name = trace.name;
		consume(name, "TRACE_");
		const auto number = parse_number(name.substr(0, name.find(':')));
		if (!number || trace.held)
			return true;
		const std::string head = code.process().read(
			{trace.start, std::min(trace.end, trace.start + MAX_HEAD_BYTES)});
		for (size_t at = 0; at < head.size(); at++) {
			if (value_in<uint32_t>(head, at) == number)
				return true;
		}
		return false;
	}

	// LuaJIT decodes a trace's exits to link them, and would skip one that held a breakpoint.
	Result<Exits> exits(const ProcessCode &, const CodeUnit &) const override
	{
		return fail(
			"a trace is no call, and LuaJIT patches its exits, so they are left alone");
	}

	// From "TRACE_1::app.lua:7".
	Names plain_names(std::string_view name) const override
	{
		return {std::string(name.substr(0, name.find(':')))};
	}

	// A trace has no function, only the line where it starts.
	FunctionLabel label(std::string_view name) const override
	{
		const size_t start = name.find("::"), colon = name.rfind(':');
		if (start == name.npos || colon <= start + 1)
			return {std::string(name)};
		return {"trace", std::string(name.substr(start + 2, colon - start - 2)),
			unsigned(parse_number(name.substr(colon + 1)).value_or(0))};
	}
};

} // namespace

const Runtime &luajit_runtime()
{
	static const Luajit runtime;
	return runtime;
}

} // namespace nee

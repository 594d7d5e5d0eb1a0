// SPDX-License-Identifier: GPL-2.0
/*
 * PHP's JIT, which compiles whole functions or, by default, traces.
 */
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"

namespace nee {
namespace {

// Sets a directive, unless the command line does. Returns whether it did.
bool define(Launch &launch, const std::string &name, const std::string &value)
{
	if (launch.has_option(name) || launch.has_option("-d" + name))
		return false;
	launch.add_option("-d" + name + "=" + value);
	return true;
}

class Php final : public Runtime {
public:
	// "JIT$Cart::total", "TRACE-5$Cart::total$3", or a stub such as "JIT$$new_array"
	bool recognises(std::string_view name) const override
	{
		return starts_with(name, "JIT$") ||
		       (starts_with(name, "TRACE-") && contains(name, "$"));
	}

	std::vector<std::string_view> files() const override
	{
		return {"php", "libphp", "opcache"};
	}

	bool follows_c_abi() const override { return false; }

	void prepare(Launch &launch) const override
	{
		if (!launch.is({"php", "php-cgi", "php-fpm"}))
			return;
		define(launch, "opcache.enable_cli", "1");
		define(launch, "opcache.jit_buffer_size", "64M");
		if (define(launch, "opcache.jit", "function"))
			launch.note_effect("the JIT is on, which is usually faster");
		if (define(launch, "opcache.jit_debug", "16"))
			launch.leaves(PERF_MAP_PATH);
	}

	std::string how_to_publish() const override
	{
		return "PHP names its functions only with opcache.jit=function and opcache.jit_debug=16";
	}

	Caveats caveats(const ProcessCode &, const CodeUnit &function, bool) const override
	{
		if (starts_with(function.name, "TRACE-"))
			return {{"entries of a trace; PHP also interprets calls and inlines them",
				 {}}};
		if (starts_with(function.name, "JIT$$"))
			return {};
		return {{"PHP may interpret calls, or enter past the arguments' checks", {}}};
	}

	// A trace is named after the function in which it starts, but is no entry of it.
	Names plain_names(std::string_view name) const override
	{
		if (!consume(name, "JIT$"))
			name = name.substr(0, name.find('$'));
		return {std::string(name), std::string(name.substr(name.rfind('\\') + 1))};
	}

	Result<Exits> exits(const ProcessCode &, const CodeUnit &) const override
	{
		return fail(
			"PHP's code leaves by jumps both to call and to return, so its exits are not known");
	}
};

} // namespace

const Runtime &php_runtime()
{
	static const Php runtime;
	return runtime;
}

} // namespace nee

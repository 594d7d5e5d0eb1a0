// SPDX-License-Identifier: GPL-2.0
/*
 * PHP's JIT, which compiles whole functions or, by default, traces.
 */
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/php_settings.hpp"

namespace nee {
namespace {

// PHP refuses to start its JIT beside these, and says so on the program's output.
bool excludes_jit(const PhpSettings &settings)
{
	for (const char *extension : {"xdebug", "pcov", "uopz", "blackfire", "ioncube", "xhprof"}) {
		if (settings.loads(extension))
			return true;
	}
	return false;
}

void add_directives(Launch &launch, const PhpSettings &settings)
{
	// Distributions turn the JIT off in their files, so only the command line can insist on
	// that.
	const auto set = [&](const std::string &name, const char *value) {
		if (!settings.on_command_line(name))
			launch.add_option("-d" + name + "=" + value);
		return !settings.on_command_line(name);
	};
	const auto turn_on = [&](const std::string &name, const char *value) {
		return !settings.is_on(name) && set(name, value);
	};
	// With the cache, a program must still see the files that it changes, and no others.
	if (launch.is({"php"}) && turn_on("opcache.enable_cli", "1")) {
		set("opcache.revalidate_freq", "0");
		if (settings.is_on("opcache.preload"))
			set("opcache.preload", "");
	}
	turn_on("opcache.jit_buffer_size", "64M");
	// The tracing JIT has no entries of functions to probe.
	if (launch.probes() ? set("opcache.jit", "function") : turn_on("opcache.jit", "function"))
		launch.note_effect(
			"the JIT compiles whole functions, which is usually faster than none");
	if (turn_on("opcache.jit_debug", "16"))
		launch.leaves(PERF_MAP_PATH);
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
		if (const PhpSettings settings(launch); !excludes_jit(settings))
			add_directives(launch, settings);
	}

	std::string how_to_publish(const ProcessCode &code) const override
	{
		if (code.cached<LaunchSettings>().has_option("-dopcache.jit_debug"))
			return "PHP names only what its JIT has compiled, which takes PHP 8, the opcache extension, and a file that is over two seconds old";
		return "PHP names its functions only if started with opcache.enable_cli=1, opcache.jit=function, an opcache.jit_buffer_size and opcache.jit_debug=16, and without Xdebug";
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

	// A trace is shown as the function in which it starts.
	FunctionLabel label(std::string_view name) const override
	{
		if (consume(name, "JIT$"))
			return {std::string(name)};
		name.remove_prefix(name.find('$') + 1);
		return {std::string(name.substr(0, name.rfind('$')))};
	}

	// The frames that start a script have buffers for paths, and no frame pointers.
	uint32_t stack_bytes() const override { return 24 << 10; }

	bool may_be_started_by(std::string_view path, std::string_view head) const override
	{
		return is_file_named(path, "php") || is_script_for(head, "php");
	}

	// The interpreter goes from one instruction's handler to the next, and the JIT's code is
	// such a handler. A call of a PHP function is a jump too, so its caller is not on the
	// stack.
	uint64_t interpreters_jump(const ElfImage &elf) const override
	{
		constexpr std::string_view DISPATCH = "\x41\xff\x27"; // jmp *(%r15)
		for (const Symbol &symbol : elf.symbols()) {
			const size_t at = symbol.name == "execute_ex"
						  ? elf.bytes_at({symbol.address,
								  symbol.address + symbol.size})
							    .find(DISPATCH)
						  : DISPATCH.npos;
			if (at != DISPATCH.npos)
				return symbol.address + at;
		}
		return 0;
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

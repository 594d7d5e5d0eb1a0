// SPDX-License-Identifier: GPL-2.0
/*
 * PHP's JIT, which compiles whole functions or, by default, traces.
 */
#include "nee/arch/x86_64/encoding.hpp"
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
	// The tracing JIT has no entries of functions to probe. 1203 is "function" without the call
	// graph, by which a caller would enter past the checks of types that it knows.
	if (launch.probes() ? set("opcache.jit", "1203") : turn_on("opcache.jit", "function"))
		launch.note_effect(
			"the JIT compiles whole functions, which is usually faster than none");
	if (turn_on("opcache.jit_debug", "16"))
		launch.leaves(PERF_MAP_PATH);
}

// A call skips the receipt of the arguments that it passes, unless the function declares types.
// Each receipt starts by comparing their number, and then fills in a default or branches to an
// error. Returns the offset past those, up to the first check of a type.
uint64_t past_arguments(std::string_view code)
{
	using Kind = arch::Encoding::Kind;
	constexpr std::string_view COMPARE_NUMBER = "\x41\x83\x7e\x2c"; // cmpl $N,0x2c(%r14)
	constexpr uint8_t ABOVE_OR_EQUAL = 0x3, GREATER_OR_EQUAL = 0xd, R15 = 15;
	const auto rest = [&](uint64_t at) { return code.substr(std::min(at, code.size())); };
	const auto jumps_to_next = [](const arch::Encoding &instruction) {
		return instruction.kind == Kind::Jump && !instruction.immediate;
	};

	for (uint64_t at = 0; at < code.size();) {
		const arch::Encoding first = arch::encoding_of(rest(at));
		const arch::Encoding second = arch::encoding_of(rest(at + first.size));
		const uint8_t condition = second.opcode & 0xf;
		const bool compares =
			starts_with(rest(at), COMPARE_NUMBER) && second.kind == Kind::Branch;
		// PHP before 8.4 ends a receipt with a jump, and may first set its instruction
		// pointer.
		const bool ends =
			at && (first.reg == R15 || first.rm == R15) && jumps_to_next(second);

		if (compares && (condition == ABOVE_OR_EQUAL || condition == GREATER_OR_EQUAL)) {
			if (second.immediate < 0)
				return at;
			at = second.target(at + first.size);
		} else if (compares || ends) {
			at += first.size + second.size;
		} else if (first.kind == Kind::Landing || (at && jumps_to_next(first))) {
			at += first.size;
		} else {
			return at;
		}
	}
	return 0;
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

	Caveats caveats(const ProcessCode &code, const CodeUnit &function, bool) const override
	{
		if (starts_with(function.name, "TRACE-"))
			return {{"entries of a trace; PHP also interprets calls and inlines them",
				 {}}};
		if (starts_with(function.name, "JIT$$"))
			return {};
		if (code.cached<LaunchSettings>().has_option("-dopcache.jit=1203"))
			return {{"PHP may fold away calls that return a constant", {}}};
		return {{"PHP may interpret calls, or enter past the arguments' checks", {}}};
	}

	Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const override
	{
		const bool is_function =
			starts_with(function.name, "JIT$") && !starts_with(function.name, "JIT$$");
		return CallEntry{function.start +
				 (is_function ? past_arguments(code.process().read(function)) : 0)};
	}

	// A trace is named after the function in which it starts, but is no entry of it.
	Names plain_names(std::string_view name) const override
	{
		if (!consume(name, "JIT$"))
			name = name.substr(0, name.find('$'));
		return {std::string(name), std::string(name.substr(name.rfind('\\') + 1)),
			std::string(name.substr(name.find_last_of("\\:") + 1))};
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

// SPDX-License-Identifier: GPL-2.0
/*
 * Erlang's BeamAsm. It compiles each module whole as it loads it, inlines nothing and
 * has no interpreter, so every call of a function, a tail call too, enters its code.
 */
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"

namespace nee {
namespace {

class Erlang final : public Runtime {
public:
	// "$shop:score/1", or shared code such as "$global::apply_fun_shared". OTP 25's jitdump
	// leaves out the dollar.
	bool recognises(std::string_view name) const override
	{
		if (starts_with(name, "$"))
			return contains(name, ":") && (contains(name, "/") || contains(name, "::"));
		const size_t slash = name.rfind('/');
		std::string_view arity = name.substr(slash + 1);
		return slash != name.npos && name.find(':') < slash && !contains(name, " ") &&
		       parse_number(arity.substr(0, arity.find("-CodeInfoPrologue")));
	}

	std::vector<std::string_view> files() const override { return {"beam"}; }
	bool follows_c_abi() const override { return false; }
	bool has_own_gdb_format() const override { return true; }
	bool lists_code_before_use() const override { return true; }

	void prepare(Launch &launch) const override
	{
		// erl has turned +JPperf into -JPperf by now. An emulator without the JIT refuses
		// it.
		if (base_name(launch.path()) != "beam.smp" || launch.has_option("-JPperf") ||
		    !launch.mentions({}, "/perf-%i.map"))
			return;
		// Its jitdump has source lines, but its writer cannot be held for a probe. Frame
		// pointers come with the map, and from OTP 27 also by themselves.
		const bool stacks = launch.wishes().stacks;
		const bool apart = stacks && launch.mentions({}, "no_fp");
		const bool dump = launch.wishes().samples && !launch.probes();
		launch.add_option("-JPperf", !dump ? "map" : stacks && !apart ? "true" : "dump");
		if (apart)
			launch.add_option("-JPperf", "fp");
		launch.leaves(JITDUMP_PATH);
		launch.leaves(PERF_MAP_PATH);
	}

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "Erlang names its code only with +JPperf map";
	}

	// These lie among the functions, and no call enters them.
	void review(const Process &, CodeUnit &function, ListingHistory &) const override
	{
		for (const char *suffix : {"-CodeInfoPrologue", "::codeHeader", "::codeFooter"})
			function.callable &= !ends_with(function.name, suffix);
	}

	Names plain_names(std::string_view name) const override
	{
		consume(name, "$");
		if (contains(name, "::"))
			return {std::string(name)};
		const std::string_view local = name.substr(name.find(':') + 1);
		return {std::string(name), std::string(name.substr(0, name.rfind('/'))),
			std::string(local), std::string(local.substr(0, local.rfind('/')))};
	}

	// A function that is preempted leaves through its prologue.
	FunctionLabel label(std::string_view name) const override
	{
		consume(name, "$");
		return {std::string(name.substr(0, name.find("-CodeInfoPrologue")))};
	}

	// Its loops are recursive, so the kernel's 127 frames are often too few.
	uint32_t stack_bytes() const override { return 32 << 10; }

	bool may_be_started_by(std::string_view path, std::string_view head) const override
	{
		for (const char *program : {"beam", "erl", "erlc", "escript", "dialyzer", "ct_run",
					    "elixir", "elixirc", "iex"}) {
			if (is_file_named(path, program))
				return true;
		}
		return is_script_for(head, "escript") || is_script_for(head, "elixir");
	}

	Result<Exits> exits(const ProcessCode &, const CodeUnit &) const override
	{
		return fail(
			"Erlang's processes change threads and move their stacks, so calls cannot be paired");
	}
};

} // namespace

const Runtime &erlang_runtime()
{
	static const Erlang runtime;
	return runtime;
}

} // namespace nee

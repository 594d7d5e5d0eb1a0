// SPDX-License-Identifier: GPL-2.0
/*
 * Ruby's YJIT compiles one basic block at a time, as it is first reached, and lists
 * each under its method's name. A method's first block is where its calls enter. If
 * a block ends in a jump to the next one compiled, that one is written over the jump.
 *
 * That serves a profile, and a rough count when attached. ruby_hooks.cpp makes the
 * counts of a launched Ruby exact.
 */
#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/ruby_hooks.hpp"

namespace nee {
namespace {

// What a count needs, and what may be wrong with it otherwise.
constexpr struct CountingOption {
	std::string word() const { return format("%s=%s", name, value); }

	const char *name, *value, *otherwise;
} COUNTING_OPTIONS[] = {
	{"--yjit-call-threshold", "1", "YJIT interprets the first calls"},
	{"--yjit-max-versions", "1", "YJIT may compile an entry for other types"},
	// Each instruction then has code, so the jump into a leading loop is a block of its own.
	{"--yjit-stats", "quiet", "if it starts with a loop, each turn counts"},
};

// Whether the user has turned YJIT off, or chosen another JIT, which excludes it.
bool excludes_yjit(const Launch &launch)
{
	for (const std::string_view word : launch.options({"RUBYOPT"})) {
		if (word == "--yjit-disable" || starts_with(word, "--zjit") ||
		    starts_with(word, "--rjit") ||
		    (starts_with(word, "--enable") && contains(word, "jit") &&
		     !contains(word, "yjit")) ||
		    (starts_with(word, "--disable") &&
		     (contains(word, "jit") || contains(word, "all"))))
			return true;
	}
	return !launch.variable("RUBY_ZJIT_ENABLE").empty();
}

// With --yjit-perf, YJIT prints a line on the program's standard output as it starts. So it is
// left off at first, and this starts it while that output goes nowhere.
constexpr std::string_view QUIET_START = R"(lambda do
  File.unlink(__FILE__) rescue nil
  out = IO.for_fd(1, "w", autoclose: false)
  saved = out.dup
  File.open(File::NULL, "w") { |null| out.reopen(null) }
  RubyVM::YJIT.enable
  out.reopen(saved)
  saved.close
rescue SystemCallError
end.call
)";

void publish_names(Launch &launch)
{
	// A Ruby before 3.3, or built without YJIT, refuses the option or warns of it.
	if (excludes_yjit(launch) || launch.has_option("--yjit-perf", {"RUBYOPT"}) ||
	    !launch.mentions("libruby", "--yjit-perf"))
		return;
	const Result<std::string> script = launch.provide_file("rb", QUIET_START);
	if (!script)
		return;
	if (!launch.has_option("--yjit", {"RUBYOPT"}) &&
	    launch.variable("RUBY_YJIT_ENABLE").empty())
		launch.note_effect("YJIT is on, which is usually faster");
	launch.add_option("--yjit-perf");
	launch.add_option("--yjit-disable");
	launch.add_option("-r" + *script);
	launch.leaves(PERF_MAP_PATH);
}

class Ruby final : public Runtime {
public:
	// "[JIT] total@shop.rb:4", or "[JIT] block in total@shop.rb:5"
	bool recognises(std::string_view name) const override
	{
		return starts_with(name, "[JIT] ");
	}
	std::vector<std::string_view> files() const override { return {"ruby", "libruby"}; }
	bool follows_c_abi() const override { return false; }
	bool compiles_in_pieces() const override { return true; }
	bool overwrites_last_jump() const override { return true; }

	void prepare(Launch &launch) const override
	{
		if (!launch.is({"ruby"}))
			return;
		if (launch.probes())
			hook_ruby_methods(launch);
		if (launch.wishes().samples)
			publish_names(launch);
	}

	std::string how_to_publish(const ProcessCode &code) const override
	{
		if (has_ruby_hooks(code.process()))
			return "Ruby has loaded no such method, unless it is in C or was made without def";
		if (code.cached<LaunchSettings>().has_option("--yjit-perf", {"RUBYOPT"}))
			return "Ruby names only what YJIT has compiled, and that is nothing so far";
		for (const CodeRef &image : code.images()) {
			if (contains(base_name(image->source->path), "ruby") &&
			    holds_text(*image->source->elf, "--yjit-perf"))
				return "Ruby names its methods only if started with --yjit-perf, or launched under perf nee";
		}
		return "this Ruby cannot name its methods, but for a probe that launches it; 3.3 and later can, if built with YJIT";
	}

	// A first block that is only a jump is replaced whole by the second.
	void review(const Process &process, CodeUnit &block, ListingHistory &history) const override
	{
		const CodeUnit *last = history.last.get();
		const bool replaces_entry = last && last->callable && last->start == block.start &&
					    last->name == block.name;
		block.callable = (history.noted.insert(block.name).second || replaces_entry) &&
				 !has_ruby_hooks(process);
	}

	Caveats caveats(const ProcessCode &code, const CodeUnit &, bool) const override
	{
		Caveats caveats{
			{"YJIT may inline it, recompile it, or enter past optional arguments",
			 "for an exact count, launch ruby under perf nee"}};
		const auto given = code.cached<LaunchSettings>().options({"RUBYOPT"});
		for (const CountingOption &option : COUNTING_OPTIONS) {
			if (!std::count(given.begin(), given.end(), option.word()))
				caveats.push_back(
					{option.otherwise,
					 "for a closer count pass ruby " + option.word()});
		}
		return caveats;
	}

	Names plain_names(std::string_view name) const override
	{
		consume(name, "[JIT] ");
		const size_t at = name.find('@');
		if (at == name.npos)
			return {std::string(name)};
		const std::string method(name.substr(0, at));
		const std::string placed =
			method + "@" + std::string(base_name(name.substr(at + 1)));
		return {std::string(name), placed, placed.substr(0, placed.rfind(':')), method};
	}

	FunctionLabel label(std::string_view name) const override
	{
		FunctionLabel label{plain_names(name).back()};
		const size_t at = name.find('@'), colon = name.rfind(':');
		if (at < colon && colon != name.npos) {
			label.file = name.substr(at + 1, colon - at - 1);
			label.first_line = parse_number(name.substr(colon + 1)).value_or(0);
		}
		return label;
	}

	// YJIT frees code only if it is told to, and then reuses it for code that it does not list.
	Result<bool> is_alive(const ProcessCode &code, const CodeUnit &block) const override
	{
		if (!block.held &&
		    code.cached<LaunchSettings>().has_option("--yjit-code-gc", {"RUBYOPT"}))
			return fail(
				"with --yjit-code-gc, Ruby may have freed it; launch it under perf nee");
		return true;
	}

	// Each block that C calls takes several large frames, which have no frame pointers.
	uint32_t stack_bytes() const override { return 32 << 10; }

	bool may_be_started_by(std::string_view path, std::string_view head) const override
	{
		return is_file_named(path, "ruby") || is_script_for(head, "ruby");
	}

	Result<Exits> exits(const ProcessCode &, const CodeUnit &) const override
	{
		return fail("YJIT compiles a method in pieces, so its exits are not known");
	}
};

} // namespace

const Runtime &ruby_runtime()
{
	static const Ruby runtime;
	return runtime;
}

} // namespace nee

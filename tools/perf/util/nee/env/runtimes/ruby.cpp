// SPDX-License-Identifier: GPL-2.0
/*
 * Ruby's YJIT compiles one basic block at a time, as it is first reached, and lists
 * each under its method's name. A method's first block is where its calls enter. If
 * a block ends in a jump to the next one compiled, that one is written over the jump.
 */
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch_settings.hpp"

namespace nee {
namespace {

class Ruby final : public Runtime {
public:
	// "[JIT] total@shop.rb:4", or "[JIT] block in total@shop.rb:5"
	bool recognises(std::string_view name) const override
	{
		return starts_with(name, "[JIT] ");
	}
	std::vector<std::string_view> files() const override { return {"ruby", "libruby"}; }
	bool follows_c_abi() const override { return false; }
	bool overwrites_last_jump() const override { return true; }

	std::string how_to_publish() const override
	{
		return "Ruby 3.3 and later name their code only with --yjit-perf";
	}

	// A first block that is only a jump is replaced whole by the second.
	void review(CodeUnit &block, ListingHistory &history) const override
	{
		const CodeUnit *last = history.last.get();
		const bool replaces_entry = last && last->callable && last->start == block.start &&
					    last->name == block.name;
		block.callable = history.noted.insert(block.name).second || replaces_entry;
	}

	Caveats caveats(const ProcessCode &, const CodeUnit &, bool) const override
	{
		return {{"YJIT interprets the first calls, and may compile other entries", {}}};
	}

	Names plain_names(std::string_view name) const override
	{
		consume(name, "[JIT] ");
		return {std::string(name), std::string(name.substr(0, name.find('@')))};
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

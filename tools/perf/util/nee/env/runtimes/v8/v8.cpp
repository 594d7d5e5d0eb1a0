// SPDX-License-Identifier: GPL-2.0
/*
 * V8, as node embeds it. JavaScript is interpreted, and then compiled by Sparkplug,
 * Maglev and TurboFan in turn; WebAssembly is compiled by Liftoff and then TurboFan.
 * Each tier is a function of its own in the map. A call is counted in the tier that
 * builds its frame, so it counts once even if another tier passed it on.
 */
#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/v8/v8_flags.hpp"
#include "nee/env/runtimes/v8/v8_heap.hpp"
#include "nee/env/runtimes/v8/v8_names.hpp"
#include "nee/env/runtimes/v8/v8_prologue.hpp"
#include "nee/env/runtimes/v8/v8_windows.hpp"

namespace nee {
namespace {

using Kind = V8Name::Kind;

// Collects the causes that V8's flags leave open, and the flags that would close them.
class FlagCheck {
public:
	explicit FlagCheck(const ProcessCode &code)
		: process_(code.process()), flags_(code.cached<V8Flags>())
	{
	}

	bool is_on(const char *flag) const { return flags_.is_on(process_, flag); }
	// Before node 20, the flag that turns TurboFan off is --no-opt.
	bool uses_turbofan() const { return is_on(flags_.has("turbofan") ? "turbofan" : "opt"); }

	void require(const char *flag, const char *cause)
	{
		if (!is_on(flag))
			add(std::string(" --") + flag, cause);
	}

	void forbid(const char *flag, const char *cause)
	{
		if (is_on(flag))
			add(std::string(" --no-") + flag, cause);
	}

	Caveats result() &&
	{
		for (Caveat &caveat : caveats_)
			caveat.advice = "for an exact count pass node" + missing_;
		return std::move(caveats_);
	}

private:
	void add(const std::string &option, const char *cause)
	{
		missing_ += option;
		if (caveats_.empty() || caveats_.back().cause != cause)
			caveats_.push_back({cause, {}});
	}

	const Process &process_;
	const V8Flags &flags_;
	Caveats caveats_;
	std::string missing_;
};

void check_javascript(FlagCheck &check)
{
	constexpr const char *INLINES = "V8 may inline it";
	check.require("always-sparkplug", "V8 may interpret calls");
	if (check.uses_turbofan())
		check.forbid("turbo-inlining", INLINES);
	if (check.is_on("maglev"))
		check.forbid("maglev-inlining", INLINES);
}

void check_wasm(FlagCheck &check, Kind tier, bool has_gc_types)
{
	constexpr const char *INLINES = "V8 may inline it";
	const bool tiers_up = check.is_on("wasm-tier-up") || check.is_on("wasm-dynamic-tiering");
	if (tier == Kind::WasmBaseline && tiers_up)
		check.forbid("liftoff", "V8 runs its second tier before it lists it");
	if (tier == Kind::WasmOptimised || tiers_up) {
		check.forbid("wasm-inlining", INLINES);
		check.forbid("experimental-wasm-inlining", INLINES);
	}
	// TurboFan copies small functions on garbage-collected types into JavaScript.
	if (has_gc_types && check.uses_turbofan())
		check.forbid("turbo-inline-js-wasm-calls", INLINES);
}

class V8 final : public Runtime {
public:
	bool recognises(std::string_view name) const override
	{
		return parse_v8_name(name).has_value();
	}

	std::vector<std::string_view> files() const override
	{
		return {"node", "nodejs", "libnode"};
	}

	// It allows for the header of the ELF file that perf inject would make.
	uint64_t jitdump_line_bias() const override { return 0x40; }
	bool follows_c_abi() const override { return false; }
	bool keeps_frame_pointers(const ProcessCode &, const CodeUnit &) const override
	{
		return true;
	}

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "node names its code only if started with --perf-basic-prof";
	}

	Names plain_names(std::string_view name) const override
	{
		const V8Name parts = *parse_v8_name(name);
		if (parts.function.empty())
			return {};
		return {std::string(parts.text), std::string(parts.function)};
	}

	FunctionLabel label(std::string_view name) const override
	{
		const V8Name parts = *parse_v8_name(name);
		if (parts.kind == V8Name::Kind::Builtin || parts.kind == V8Name::Kind::Other)
			return {std::string(name)};
		std::string_view place = trim(parts.text.substr(parts.function.size()));
		consume(place, parts.script());
		consume(place, ":");

		FunctionLabel label{std::string(parts.is_script ? "(top level)" : parts.function),
				    std::string(parts.script())};
		label.first_line = parse_number(place.substr(0, place.find(':'))).value_or(0);
		label.interpreted = parts.kind == V8Name::Kind::Interpreted;
		return label;
	}

	// With --always-sparkplug, a script's top level is compiled as soon as it is listed.
	// If it is not, the script came as bytecode, from a code cache or node's snapshot.
	void review(const Process &, CodeUnit &function, ListingHistory &history) const override
	{
		const V8Name name = *parse_v8_name(function.name);
		if (name.is_script) {
			history.pending = name.text;
			history.noted.erase(std::string(name.script()));
		}
		if (name.kind != Kind::Baseline)
			return;
		const std::string script(name.script());
		if (std::exchange(history.pending, {}) == name.text)
			history.noted.insert(script);
		function.interpreted_first = !history.noted.count(script);
	}

	Caveats caveats(const ProcessCode &code, const CodeUnit &function, bool) const override
	{
		const V8Name name = *parse_v8_name(function.name);
		if (name.kind == Kind::Builtin || name.kind == Kind::Other)
			return {};
		const V8Flags &flags = code.cached<V8Flags>();
		if (!flags.found())
			return {{"V8 may interpret or inline it", {}}};

		FlagCheck check(code);
		check.require("perf-basic-prof", "node buffers its jitdump");
		if (name.is_wasm())
			check_wasm(check, name.kind,
				   !flags.has("experimental-wasm-js-inlining") &&
					   flags.has("turbofan"));
		else
			check_javascript(check);
		auto caveats = std::move(check).result();
		if (caveats.empty() && !name.is_wasm() &&
		    (function.interpreted_first || name.kind == Kind::Interpreted))
			caveats.push_back(
				{"V8 interprets a script that it loads from a cache", {}});

		const V8Heap &heap = code.cached<V8Heap>();
		const auto prologue = name.kind == Kind::Baseline && heap.is_known()
					      ? baseline_prologue(code.process(), function)
					      : std::nullopt;
		if (prologue && heap.is_resumable(code.process(), prologue->bytecode))
			caveats.push_back(
				{"each resumption after a yield or await counts too", {}});
		return caveats;
	}

	Result<bool> is_alive(const ProcessCode &code, const CodeUnit &function) const override
	{
		const V8Name name = *parse_v8_name(function.name);
		if (name.kind == Kind::Builtin)
			return true;
		// Its memory is reused only after its whole module has been unmapped.
		if (name.is_wasm())
			return function.held || starts_like_wasm(code.process(), function);
		const V8Heap &heap = code.cached<V8Heap>();
		if (heap.is_known() && !heap.holds_code(code.process(), function, name.kind))
			return false;
		if (!heap.is_known() && !function.held)
			return fail(
				"V8 may have freed it, and this build exports no layout by which to tell; launch it under perf nee");
		if (code.cached<V8Flags>().is_on(code.process(), "compact-code-space"))
			return fail(
				"V8 may move it, and a breakpoint with it; pass node --no-compact-code-space");
		return true;
	}

	Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const override
	{
		const auto kind = parse_v8_name(function.name)->kind;
		if (kind == Kind::Optimised)
			return CallEntry{optimised_entry(code.process(), function)};
		if (kind != Kind::Baseline)
			return CallEntry{function.start};
		const auto prologue = baseline_prologue(code.process(), function);
		if (!prologue)
			return fail("it does not start as Sparkplug's code does");
		// The return address is above the saved frame pointer.
		return CallEntry{prologue->end,
				 {{LWFP_OP_REG, 0, arch::FRAME_POINTER},
				  {LWFP_OP_CONST, 0, sizeof(uint64_t)},
				  {LWFP_OP_ADD, 0, 0}}};
	}

	Result<Exits> exits(const ProcessCode &code, const CodeUnit &function) const override
	{
		if (parse_v8_name(function.name)->kind == Kind::Baseline) {
			if (auto jumps = baseline_exits(code.process(), function); !jumps.empty())
				return Exits{std::move(jumps), {}};
		}
		return Runtime::exits(code, function);
	}

	std::string why_data(std::string_view name) const override
	{
		return "it matches only bytecode, which is data ('" + std::string(name) +
		       "'); V8 compiles a function once it is hot, or at once with node --always-sparkplug";
	}

	std::shared_ptr<const WindowFinder> windows(const ProcessCode &code,
						    const CodeUnit &function,
						    const std::vector<uint64_t> &) const override
	{
		return v8_windows(code, function);
	}
};

} // namespace

const Runtime &v8_runtime()
{
	static const V8 runtime;
	return runtime;
}

} // namespace nee

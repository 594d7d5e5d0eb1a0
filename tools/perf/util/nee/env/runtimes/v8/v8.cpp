// SPDX-License-Identifier: GPL-2.0
/*
 * V8, as node embeds it. JavaScript is interpreted, and then compiled by Sparkplug,
 * Maglev and TurboFan in turn; WebAssembly is compiled by Liftoff and then TurboFan.
 * Each tier is a function of its own in the map. A call is counted in the tier that
 * builds its frame, so it counts once even if another tier passed it on.
 */
#include <algorithm>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/v8/v8_calls.hpp"
#include "nee/env/runtimes/v8/v8_code.hpp"
#include "nee/env/runtimes/v8/v8_flags.hpp"
#include "nee/env/runtimes/v8/v8_frames.hpp"
#include "nee/env/runtimes/v8/v8_heap.hpp"
#include "nee/env/runtimes/v8/v8_launch.hpp"
#include "nee/env/runtimes/v8/v8_names.hpp"
#include "nee/env/runtimes/v8/v8_prologue.hpp"
#include "nee/env/runtimes/v8/v8_windows.hpp"
#include "nee/env/runtimes/v8/wasm_exports.hpp"

namespace nee {
namespace {

using Kind = V8Name::Kind;

constexpr const char *INLINES = "V8 may inline it";
// Enough for 99 in 100 of the TypeScript compiler's stacks.
constexpr uint32_t STACK_BYTES = 32 << 10;
constexpr size_t MAX_NAMED_CALLERS = 4;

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

	void forbid(const char *flag, const std::string &cause)
	{
		if (is_on(flag))
			add(std::string(" --no-") + flag, cause);
	}

	Caveats result() &&
	{
		for (Caveat &caveat : caveats_)
			caveat.advice =
				"for an exact count, launch it under perf nee, or restart node with" +
				missing_;
		return std::move(caveats_);
	}

private:
	void add(const std::string &option, const std::string &cause)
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

std::string inlining_cause(const ProcessCode &code, const V8Name &name)
{
	const std::set<std::string> callers = code.cached<V8Inliners>().of(code, name.text);
	std::string cause = INLINES;
	size_t named = 0;
	for (const std::string &caller : callers) {
		if (named == MAX_NAMED_CALLERS)
			return cause + format(" and %zu more", callers.size() - named);
		cause += (named++ ? ", " : ", as it has in ") + caller;
	}
	return cause;
}

void check_javascript(FlagCheck &check, const ProcessCode &code, const V8Name &name)
{
	const bool turbofan = check.uses_turbofan() && check.is_on("turbo-inlining");
	const bool maglev = check.is_on("maglev") && check.is_on("maglev-inlining");
	const std::string cause = turbofan || maglev ? inlining_cause(code, name) : "";

	check.require("always-sparkplug", "V8 may interpret calls");
	if (turbofan)
		check.forbid("turbo-inlining", cause);
	if (maglev)
		check.forbid("maglev-inlining", cause);
}

void check_wasm(FlagCheck &check, Kind tier, bool has_gc_types)
{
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

// V8 lists a function that the module does not name as JS:wasm-function[7]-7-liftoff.
void name_by_export(const Process &process, CodeUnit &function, ListingHistory &history)
{
	constexpr std::string_view PREFIX = "JS:", NAMELESS = "wasm-function[";
	std::string_view rest = function.name;
	if (!consume(rest, PREFIX) || !consume(rest, NAMELESS))
		return;
	const size_t end = rest.find(']');
	const auto index = parse_number(rest.substr(0, end));
	if (!index || end == std::string_view::npos)
		return;
	if (!history.own)
		history.own = std::make_shared<WasmExports>(process);
	const std::string name = static_cast<WasmExports *>(history.own.get())
					 ->name_of(process, function.start, *index);
	if (!name.empty())
		function.name.insert(PREFIX.size(), name + " ");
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

	Operands parameters(const ProcessCode &code, const CodeUnit &function,
			    uint64_t site) const override
	{
		return v8_parameters(code, function, site);
	}

	Operands result(const ProcessCode &code, const CodeUnit &function, uint64_t) const override
	{
		return v8_result(code, function);
	}

	std::shared_ptr<FrameReader> read_frames(const CodeRef &image) const override
	{
		return read_v8_frames(image);
	}

	uint32_t stack_bytes() const override { return STACK_BYTES; }

	bool may_be_started_by(std::string_view path, std::string_view head) const override
	{
		return is_file_named(path, "node") || is_file_named(path, "nodejs") ||
		       (starts_with(head, "#!") &&
			(contains(head, "node") || contains(head, "npm ") ||
			 contains(head, "npx ")));
	}

	bool keeps_frame_pointers(const ProcessCode &, const CodeUnit &) const override
	{
		return true;
	}

	std::unique_ptr<Environment>
	follow(const std::shared_ptr<const RuntimeSetup> &setup) const override
	{
		return follow_v8_heap(setup);
	}

	void prepare(Launch &launch) const override { prepare_node(launch); }

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "a function that V8 has only interpreted cannot be probed; launch node under perf nee, or restart it with --perf-basic-prof --always-sparkplug";
	}

	Names plain_names(std::string_view name) const override
	{
		const V8Name parts = *parse_v8_name(name);
		// An anonymous function is known by its place, which all its tiers share.
		if (parts.function.empty())
			return parts.is_script || !starts_with(parts.text, " ")
				       ? Names()
				       : Names{std::string(trim(parts.text))};
		// An export answers to its number too, as it would without that name.
		if (parts.is_wasm() && !parts.script().empty())
			return {std::string(parts.script()), std::string(parts.function)};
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
	void review(const Process &process, CodeUnit &function,
		    ListingHistory &history) const override
	{
		name_by_export(process, function, history);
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
		check.require("perf-basic-prof", check.is_on("perf-prof")
							 ? "node buffers its jitdump"
							 : "node does not list its new code");
		if (name.is_wasm())
			check_wasm(check, name.kind,
				   !flags.has("experimental-wasm-js-inlining") &&
					   flags.has("turbofan"));
		else
			check_javascript(check, code, name);
		auto caveats = std::move(check).result();
		if (caveats.empty() && !name.is_wasm() &&
		    (function.interpreted_first || name.kind == Kind::Interpreted))
			caveats.push_back(
				{"V8 interprets a script that it loads from a cache", {}});

		if (is_resumable(code, function) && is_new_call(code, function).empty())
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
		const V8Layout &layout = code.cached<V8Layout>();
		if (!layout.knows_code && !function.held)
			return fail("V8 may have freed it, and %s; launch it under perf nee",
				    layout.check().error().message.c_str());
		if (!layout.knows_code)
			return true;
		const auto found = V8Heap(code.process(), layout).code_at(function.start);
		return found && found->end == function.end &&
		       found->tier == (name.kind == Kind::Interpreted ? Kind::Other : name.kind);
	}

	bool may_move(const ProcessCode &code, const CodeUnit &function) const override
	{
		const V8Name name = *parse_v8_name(function.name);
		const V8Flags &flags = code.cached<V8Flags>();
		return name.kind != Kind::Builtin && !name.is_wasm() &&
		       (flags.found() ? flags.is_on(code.process(), "compact-code-space")
				      : is_from_v8_heap(function));
	}

	Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const override
	{
		const auto kind = parse_v8_name(function.name)->kind;
		if (is_for_loop(code, function))
			return CallEntry();
		CallEntry entry{function.start};
		if (kind == Kind::Optimised)
			entry.address = optimised_entry(code.process(), function);
		if (kind == Kind::Baseline) {
			const auto prologue = baseline_prologue(code.process(), function);
			if (!prologue)
				return fail("it does not start as Sparkplug's code does");
			// The return address is above the saved frame pointer.
			entry = {prologue->end,
				 {{LWFP_OP_REG, 0, arch::FRAME_POINTER},
				  {LWFP_OP_CONST, 0, sizeof(uint64_t)},
				  {LWFP_OP_ADD, 0, 0}}};
		}
		if (suspends(code, function))
			entry.condition = is_new_call(code, function);
		return entry;
	}

	bool suspends(const ProcessCode &code, const CodeUnit &function) const override
	{
		return is_resumable(code, function);
	}

	Result<Exits> exits(const ProcessCode &code, const CodeUnit &function) const override
	{
		const auto kind = parse_v8_name(function.name)->kind;
		if (kind == Kind::Baseline) {
			if (auto jumps = baseline_exits(code.process(), function); !jumps.empty())
				return Exits{std::move(jumps), {}};
		}
		auto exits = NEE_TRY(Runtime::exits(code, function));
		// JavaScript has no tail calls. Such a jump passes on a call that has not begun.
		const auto passes_on = [](const Exit &exit) {
			return exit.kind == Exit::Kind::TailCall;
		};
		if (kind == Kind::Optimised)
			exits.list.erase(
				std::remove_if(exits.list.begin(), exits.list.end(), passes_on),
				exits.list.end());
		return exits;
	}

	std::string why_returns_are_missed(const CodeUnit &function) const override
	{
		return parse_v8_name(function.name)->kind == Kind::Optimised
			       ? "a call that V8 deoptimises returns from its interpreter"
			       : "";
	}

	// A call can move to optimised code in a loop. The text has the function's place in its
	// file.
	uint64_t call_owner(const CodeUnit &function) const override
	{
		constexpr uint64_t NO_USER_ADDRESS = 1ULL << 63;
		const V8Name name = *parse_v8_name(function.name);
		return name.kind == Kind::Baseline || name.kind == Kind::Optimised
			       ? std::hash<std::string_view>()(name.text) | NO_USER_ADDRESS
			       : 0;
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

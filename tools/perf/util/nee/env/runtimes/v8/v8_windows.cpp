// SPDX-License-Identifier: GPL-2.0
/*
 * What V8 does to code that it has published, on x86-64:
 *
 * - The collector reads and rewrites pointers to objects, which are 64-bit constants (32-bit if
 *   pointers are compressed, which node's are not), and calls of other code on the heap. From
 *   node 24 it also reads the 32-bit handles by which optimised code calls functions. It
 *   passes over calls of builtins. Deoptimisation changes return addresses, and no instruction.
 * - A fault in WebAssembly is a trap, which is found by its address. JavaScript never faults.
 * - An exception goes to a handler that only a table names. In Sparkplug's code that follows a
 *   jump. The optimisers may merge it with any block in which the frame stands.
 * - The interpreter enters Sparkplug's code at the head of a loop, which a jump also names. With
 *   --deopt-to-baseline, which was the default before node 20, it can do so at any bytecode.
 */
#include "nee/env/runtimes/v8/v8_windows.hpp"

#include "nee/env/runtimes/v8/v8_flags.hpp"
#include "nee/env/runtimes/v8/v8_names.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

using arch::Encoding;
using Tier = V8Name::Kind;

// Sparkplug's first bytecode often loads a constant, and then there is room only after that.
constexpr unsigned MOST_SKIPPED = 6;

bool is_movable(const Encoding &instruction, uint64_t target, const Range &function, Tier tier)
{
	if (instruction.immediate_size == sizeof(uint64_t) || instruction.is_rip_relative() ||
	    instruction.kind == Encoding::Kind::Nop)
		return false;
	if (tier != Tier::Optimised)
		return true;
	// Only optimised JavaScript goes straight to other code on the heap, and never by a jcc.
	if (instruction.relative)
		return function.holds(target) || instruction.kind == Encoding::Kind::Branch;
	return instruction.immediate_size < sizeof(uint32_t) || instruction.shapes_frame();
}

bool is_outside_frame(const Encoding &before, const Encoding &after, bool calls)
{
	return !calls || before.shapes_frame() || after.kind == Encoding::Kind::Return;
}

} // namespace

std::shared_ptr<const WindowFinder> v8_windows(const ProcessCode &code, const CodeUnit &function)
{
	const V8Name name = *parse_v8_name(function.name);
	const V8Flags &flags = code.cached<V8Flags>();
	const auto is_on = [&](const char *flag) { return flags.is_on(code.process(), flag); };
	if (name.kind == Tier::Builtin || name.kind == Tier::Other)
		return no_windows("V8 copies its builtins, and patches its regular expressions");
	if (!flags.found())
		return no_windows("V8's flags cannot be read, so it may move its code");
	if (!name.is_wasm() && is_on("compact-code-space"))
		return no_windows("V8 may move it; pass node --no-compact-code-space");

	GeneratedFunction found = generated_function(code, function);
	found.rules.allows = [range = Range(function),
			      tier = name.kind](const Encoding &instruction, uint64_t address) {
		return is_movable(instruction, instruction.target(address), range, tier);
	};
	found.rules.never_faults = !name.is_wasm();
	// Workers share WebAssembly, which is installed first and listed afterwards.
	found.unrun &= !name.is_wasm();
	const bool anywhere = name.kind == Tier::Baseline && is_on("deopt-to-baseline");
	found.joins = [anywhere](const Encoding &, const Encoding &, bool) { return !anywhere; };
	if (name.kind == Tier::Optimised || name.is_wasm())
		found.joins = is_outside_frame;
	if (name.kind == Tier::Baseline) {
		found.rules.moves_calls = true;
		found.rules.most_skipped = MOST_SKIPPED;
	}
	return windows_in_generated(std::move(found));
}

} // namespace nee

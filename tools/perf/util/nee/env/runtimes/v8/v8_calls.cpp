// SPDX-License-Identifier: GPL-2.0
/*
 * A caller pushes the arguments from last to first and then `this`, and gives undefined for each
 * parameter that it has no argument for. new.target is in %rdx, and the result in %rax. A
 * resumption looks like a call, but has its generator in the place of new.target.
 */
#include "nee/env/runtimes/v8/v8_calls.hpp"

#include "nee/arch/x86_64/registers.hpp"
#include "nee/env/runtimes/v8/v8_functions.hpp"
#include "nee/env/runtimes/v8/v8_prologue.hpp"
#include "nee/env/runtimes/v8/v8_values.hpp"
#include "nee/expr/statements.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint8_t NEW_TARGET = arch::ARGUMENT_REGISTERS[2];

// All of a process's heaps share them.
struct SharedRoots {
	explicit SharedRoots(const ProcessCode &) {}

	std::shared_ptr<const V8Roots> roots;
};

// Nothing unless it is JavaScript, and the layout is recognised.
std::optional<V8Code> code_of(const V8Heap &heap, const CodeUnit &function)
{
	const auto found = heap.layout().release ? heap.code_at(function.start) : std::nullopt;
	return found && found->tier != V8Name::Kind::Other ? found : std::nullopt;
}

std::shared_ptr<const V8Roots> roots_for(const ProcessCode &code, const CodeUnit &function)
{
	const V8Heap heap(code.process(), code.cached<V8Layout>());
	const auto found = code_of(heap, function);
	std::shared_ptr<const V8Roots> &roots = code.cached<SharedRoots>().roots;
	if (found && (!roots || !roots->types.count(found->object.field(0))))
		roots = std::make_shared<V8Roots>(heap.roots(*found));
	return found && roots->constants.count("undefined") ? roots : nullptr;
}

// With `this`. Zero if it is not known.
uint64_t count_parameters(const V8Heap &heap, const V8Code &code)
{
	const V8Layout &layout = heap.layout();
	if (code.tier == V8Name::Kind::Baseline)
		return uint16_t(heap.field(heap.bytecode_of(code), layout.release->parameters)) /
		       layout.release->parameter_unit;
	return uint16_t(heap.field(heap.shared_of(code), layout.shared_parameters));
}

} // namespace

bool is_for_loop(const ProcessCode &code, const CodeUnit &function)
{
	const V8Heap heap(code.process(), code.cached<V8Layout>());
	const auto found = code_of(heap, function);
	return found && heap.is_for_loop(*found);
}

bool is_resumable(const ProcessCode &code, const CodeUnit &function)
{
	const V8Layout &layout = code.cached<V8Layout>();
	const V8Heap heap(code.process(), layout);
	const auto found = layout.knows_code ? heap.code_at(function.start) : std::nullopt;
	if (found && found->tier == V8Name::Kind::Baseline) {
		const auto prologue = baseline_prologue(code.process(), function);
		return prologue && heap.is_resumable(prologue->bytecode);
	}
	const auto shared = found && found->tier == V8Name::Kind::Optimised && layout.release
				    ? heap.object(heap.shared_of(*found), layout.types.shared)
				    : std::nullopt;
	return shared && is_resumable(layout, *shared);
}

Expression is_new_call(const ProcessCode &code, const CodeUnit &function)
{
	const auto roots = roots_for(code, function);
	if (!roots)
		return {};
	return {{LWFP_OP_REG, 0, NEW_TARGET},
		{LWFP_OP_CONST, 0, roots->constants.at("undefined")},
		{LWFP_OP_EQ, 0, 0}};
}

Operands v8_parameters(const ProcessCode &code, const CodeUnit &function, uint64_t site)
{
	const V8Heap heap(code.process(), code.cached<V8Layout>());
	const auto found = code_of(heap, function);
	const auto roots = roots_for(code, function);
	if (!found || !roots)
		return {};
	// Sparkplug's code is probed once it has its frame, and other code before that.
	const bool framed = found->tier == V8Name::Kind::Baseline && site != function.start;
	const Expression base{{LWFP_OP_REG, 0, framed ? arch::FRAME_POINTER : arch::STACK_POINTER}};
	const uint64_t count = std::min<uint64_t>(count_parameters(heap, *found), LWFP_MAX_VALUES);
	Operands parameters;

	for (uint64_t position = 1; position < count; position++) {
		Expression word = load_word(base, (framed + 1 + position) * WORD);
		word.back().reserved = ALWAYS_READABLE;
		parameters.push_back(
			v8_value("arg" + std::to_string(position), word, roots, heap.layout()));
	}
	return parameters;
}

Operands v8_result(const ProcessCode &code, const CodeUnit &function)
{
	const auto roots = roots_for(code, function);
	if (!roots)
		return {};
	return {v8_value("retval", {{LWFP_OP_REG, 0, arch::RESULT_REGISTERS[0]}}, roots,
			 code.cached<V8Layout>())};
}

} // namespace nee

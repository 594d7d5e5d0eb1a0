// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/v8/v8_prologue.hpp"

#include <algorithm>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/env/read_values.hpp"
#include "nee/image/flow/function_body.hpp"

namespace nee {
namespace {

constexpr uint64_t MAX_PROLOGUE_BYTES = 160;
constexpr uint64_t MAX_BUILTIN_DISTANCE = 4 << 20;

// Decodes from the start while `visit` returns true. Returns whether it got to the end.
bool sweep(const Process &process, const Range &code,
	   const std::function<bool(const Step &)> &visit)
{
	const auto map =
		map_generated_code([&](const Range &range) { return process.read(range); });
	Decoder decoder{};
	const FunctionBody body(*map, decoder, code);
	return body.is_whole() && body.sweep(code, visit);
}

Range start_of(const Range &function, uint64_t bytes)
{
	return {function.start, std::min(function.end, function.start + bytes)};
}

bool pushes_frame_pointer(const Step &step)
{
	return step.kind == Step::Kind::Push && step.first.kind == Place::Kind::Register &&
	       step.first.base == arch::FRAME_POINTER;
}

// Builtins lie together, or are reached through one table.
bool are_neighbours(const Place &one, const Place &other)
{
	return (one.kind == Place::Kind::Constant || one.kind == Place::Kind::Memory) &&
	       one.kind == other.kind && one.base == other.base && one.index == NO_REGISTER &&
	       other.index == NO_REGISTER &&
	       one.value - other.value + MAX_BUILTIN_DISTANCE < 2 * MAX_BUILTIN_DISTANCE;
}

// A switch, or the resumption of a generator, jumps through a table of addresses that follows it.
uint64_t end_of_table(const Process &process, const Range &function, uint64_t after_jump)
{
	uint64_t end = (after_jump + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
	while (end < function.end && function.holds(word_at(process, end)))
		end += sizeof(uint64_t);
	return end;
}

} // namespace

std::optional<BaselinePrologue> baseline_prologue(const Process &process, const Range &function)
{
	BaselinePrologue prologue{};
	sweep(process, start_of(function, MAX_PROLOGUE_BYTES), [&](const Step &step) {
		if (step.kind == Step::Kind::Call)
			prologue.end = step.end();
		else if (!prologue.bytecode && step.second.kind == Place::Kind::Constant &&
			 step.first.size == sizeof(uint64_t))
			prologue.bytecode = step.second.value;
		return step.kind == Step::Kind::Move || step.kind == Step::Kind::Other;
	});
	return prologue.end ? std::optional(prologue) : std::nullopt;
}

uint64_t optimised_entry(const Process &process, const Range &function)
{
	uint64_t entry = function.start;
	sweep(process, start_of(function, MAX_PROLOGUE_BYTES), [&](const Step &step) {
		if (pushes_frame_pointer(step))
			entry = step.address;
		return step.kind != Step::Kind::Push && step.kind != Step::Kind::Return &&
		       step.kind != Step::Kind::Breakpoint && step.kind != Step::Kind::Trap;
	});
	return entry;
}

// No frame is seen to go, so the proof that this is code is that all of it fits the shape.
std::vector<Exit> baseline_exits(const Process &process, const Range &function)
{
	if (function.size() > MAX_FUNCTION_BYTES)
		return {};
	const auto map =
		map_generated_code([&](const Range &range) { return process.read(range); });
	Decoder decoder{};
	const FunctionBody body(*map, decoder, function);
	std::optional<Place> builtin;
	std::vector<Exit> exits;

	for (uint64_t next = function.start; next < function.end;) {
		const auto step = body.is_whole() ? body.decode(next) : std::nullopt;
		if (!step || step->kind == Step::Kind::Return)
			return {};
		next = step->end();
		if (!builtin && step->kind == Step::Kind::Call)
			builtin = step->first;
		if (step->kind != Step::Kind::Jump && step->kind != Step::Kind::Branch)
			continue;
		if (step->is_direct() && function.holds(step->first.value)) {
			if (step->first.value == function.start)
				return {};
		} else if (step->first.kind == Place::Kind::Memory &&
			   step->first.index != NO_REGISTER) {
			next = end_of_table(process, function, next);
		} else if (builtin && step->kind == Step::Kind::Jump &&
			   are_neighbours(step->first, *builtin)) {
			exits.push_back(
				{step->address, Exit::Kind::Return, StackLevel::Deeper, {}});
		} else {
			return {};
		}
	}
	return exits;
}

// Most functions build a frame. One that needs none calls nothing, and returns.
bool starts_like_wasm(const Process &process, const Range &function)
{
	bool fits = false;
	sweep(process, start_of(function, MAX_FUNCTION_BYTES), [&](const Step &step) {
		const bool first = step.address == function.start;
		if (step.kind == Step::Kind::Call) {
			// Liftoff may load the function's index, and have a builtin build the
			// frame.
			fits = step.address - function.start <= MAX_INSTRUCTION_BYTES;
			return false;
		}
		fits = pushes_frame_pointer(step) || step.kind == Step::Kind::Return;
		return !fits && step.kind != Step::Kind::Implausible &&
		       step.kind != Step::Kind::Breakpoint && step.kind != Step::Kind::Push &&
		       !(first &&
			 (step.kind == Step::Kind::Jump || step.kind == Step::Kind::Padding));
	});
	return fits;
}

} // namespace nee

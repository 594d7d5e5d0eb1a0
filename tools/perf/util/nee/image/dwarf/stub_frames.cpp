// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/stub_frames.hpp"

#include <asm/perf_regs.h>

namespace nee {
namespace {

constexpr uint64_t MAX_STUB_DISTANCE = 4 << 20;

// Stubs lie together, or are reached through one table.
bool are_neighbours(const Place &one, const Place &other)
{
	return (one.kind == Place::Kind::Constant || one.kind == Place::Kind::Memory) &&
	       one.kind == other.kind && one.base == other.base && one.index == NO_REGISTER &&
	       other.index == NO_REGISTER &&
	       one.value - other.value + MAX_STUB_DISTANCE < 2 * MAX_STUB_DISTANCE;
}

} // namespace

// No frame is seen to go, so the proof that this is code is that all of it fits the shape.
std::vector<Exit> exits_through_stubs(const FunctionBody &body)
{
	std::optional<Place> prologue;
	std::vector<Exit> exits;
	bool uses_frame = false;
	const bool fits = body.is_whole() && body.sweep(body, [&](const Step &step) {
		if (!prologue) {
			if (step.kind == Step::Kind::Call)
				prologue = step.first;
			return prologue ||
			       ((step.kind == Step::Kind::Move || step.kind == Step::Kind::Other) &&
				!(step.written >> PERF_REG_X86_SP & 1));
		}
		uses_frame |= step.second.kind == Place::Kind::Memory &&
			      step.second.base == PERF_REG_X86_BP;
		if (step.kind != Step::Kind::Jump && step.kind != Step::Kind::Branch)
			return step.kind != Step::Kind::Return;
		if (step.is_direct() && body.holds(step.first.value))
			return step.first.value != body.start;
		exits.push_back({step.address, Exit::Kind::Return, StackLevel::Deeper, {}});
		return step.kind == Step::Kind::Jump && are_neighbours(step.first, *prologue);
	});
	return fits && uses_frame ? exits : std::vector<Exit>();
}

} // namespace nee

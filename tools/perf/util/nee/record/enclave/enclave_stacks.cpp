// SPDX-License-Identifier: GPL-2.0
/*
 * A runtime handles an exception in two steps. The first copies the SSA frame's registers to
 * the stack and points the frame at a handler, which then runs as ordinary code. No unwind rule
 * tells of that copy. At best the handler's return address is the interrupted instruction.
 */
#include "nee/record/enclave/enclave_stacks.hpp"

#include "nee/arch/x86_64/enclave_abi.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD_BYTES = 8;
// How far above a frame its saved registers can be: if it has their address, and if not.
constexpr uint64_t NEAR_BYTES = 128, FAR_BYTES = 1024;
constexpr int MAX_PIECES = 16;

const StackDump &dump_holding(const EnclaveFrame &state, uint64_t address)
{
	for (const StackDump &dump : state.other_stacks) {
		if (address - dump.address < dump.bytes.size())
			return dump;
	}
	return state.stack;
}

// The first registers above the frame's stack pointer that `fits` takes.
template <typename Predicate>
std::optional<Frame> saved_above(const EnclaveFrame &state, const Frame &frame, uint64_t reach,
				 const Predicate &fits)
{
	const StackDump &dump = dump_holding(state, frame.sp());
	arch::SavedRegisters saved;

	for (uint64_t at = frame.sp(); at < frame.sp() + reach && dump.read(at, saved);
	     at += WORD_BYTES) {
		if (!arch::are_user_flags(saved.flags))
			continue;
		const Frame interrupted{saved.registers()};

		// Registers that lead back down this stack have been restored already.
		if (interrupted.sp() - dump.address > at - dump.address && fits(interrupted))
			return interrupted;
	}
	return std::nullopt;
}

// Where to go on from. The frames that it replaces are taken off the piece.
std::optional<Frame> next_start(const EnclaveFrame &state, UnwoundStack &piece,
				const Unwinder::Locator &locate)
{
	std::vector<Frame> &frames = piece.frames;
	const Frame last = frames.back();

	for (size_t index = 1; index < frames.size(); index++) {
		const auto is_same = [&](const Frame &saved) {
			return saved.ip() == frames[index].ip();
		};

		if (frames[index].interrupted)
			continue;
		if (const auto saved = saved_above(state, frames[index], NEAR_BYTES, is_same)) {
			frames.resize(index);
			return saved;
		}
	}
	if (&dump_holding(state, last.sp()) != &dump_holding(state, frames.front().sp())) {
		frames.pop_back();
		return last;
	}
	return saved_above(state, last, FAR_BYTES, [&](const Frame &saved) {
		uint64_t word;

		return locate(saved.ip()) && dump_holding(state, saved.sp()).read(saved.sp(), word);
	});
}

} // namespace

UnwoundStack unwind_in_enclave(Unwinder &unwinder, const EnclaveFrame &state,
			       const Unwinder::Locator &locate)
{
	UnwoundStack whole;
	std::optional<Frame> start = state.frame;

	for (int count = 0; start && count < MAX_PIECES; count++) {
		UnwoundStack piece =
			unwinder.unwind(*start, dump_holding(state, start->sp()), locate);

		start = next_start(state, piece, locate);
		whole.frames.insert(whole.frames.end(), piece.frames.begin(), piece.frames.end());
		whole.end = piece.end;
	}
	return whole;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclave_threads.hpp"

#include <algorithm>
#include <cstring>
#include <unistd.h>

namespace nee {
namespace {

constexpr uint64_t TCS_SSA_OFFSET = 16;
constexpr uint64_t MAX_ENCLAVE_BYTES = 1ULL << 47;
constexpr uint64_t MAX_FRAME_PAGES = 64;

std::string with_stack(lwfp_enclave_state frame, const std::string &stack)
{
	frame.size = sizeof(frame);
	frame.stack_len = stack.size();
	return std::string(reinterpret_cast<const char *>(&frame), sizeof(frame)) + stack;
}

std::string other_stack(uint64_t sp, const std::string &stack)
{
	lwfp_enclave_state frame = {};

	frame.frame = LWFP_OTHER_STACK;
	frame.regs[arch::STACK_POINTER] = sp;
	return with_stack(frame, stack);
}

} // namespace

Range Tcs::fields_at(uint64_t address)
{
	return {address + TCS_SSA_OFFSET, address + TCS_SSA_OFFSET + sizeof(Tcs)};
}

std::optional<Tcs> Tcs::parse(std::string_view fields)
{
	Tcs tcs{};

	if (fields.size() != sizeof(tcs))
		return std::nullopt;
	memcpy(&tcs, fields.data(), sizeof(tcs));
	if (tcs.ssa_offset % PAGE_BYTES || !tcs.frames || tcs.frames_in_use > tcs.frames)
		return std::nullopt;
	return tcs;
}

std::vector<uint64_t> Tcs::possible_bases(uint64_t address) const
{
	std::vector<uint64_t> bases;

	for (uint64_t size = 2 * PAGE_BYTES; size <= MAX_ENCLAVE_BYTES; size *= 2) {
		if (size > std::max(ssa_offset, entry_offset) &&
		    (bases.empty() || bases.back() != (address & -size)))
			bases.push_back(address & -size);
	}
	return bases;
}

// A page at a time, since the driver drops all of a read that runs into a page that it refuses.
std::string SsaReader::read(const Range &range) const
{
	std::string bytes(range.size(), '\0');
	size_t done = 0;

	while (done < bytes.size()) {
		const uint64_t address = range.start + done;
		const size_t part =
			std::min(bytes.size() - done, PAGE_BYTES - address % PAGE_BYTES);

		if (pread(memory_.get(), &bytes[done], part, address) != ssize_t(part))
			break;
		done += part;
	}
	bytes.resize(done);
	return bytes;
}

// Empty if the layout is wrong. It is right if the innermost frame holds the host's
// present sp and bp, since that is where the exit took them from.
std::vector<SsaReader::Saved> SsaReader::read_frames(const Tcs &tcs, const Layout &layout,
						     const uint64_t *host_regs) const
{
	std::vector<Saved> frames;

	for (uint64_t count = tcs.frames_in_use; count; count--) {
		const uint64_t end = layout.base + tcs.ssa_offset + count * layout.frame_size;
		const std::string bytes = read({end - sizeof(Saved), end});

		if (bytes.size() != sizeof(Saved))
			return {};
		memcpy(&frames.emplace_back(), bytes.data(), bytes.size());
		if (frames[0].host_sp != host_regs[arch::STACK_POINTER] ||
		    frames[0].host_bp != host_regs[arch::FRAME_POINTER] ||
		    !frames.back().is_plausible())
			return {};
	}
	return frames;
}

// Neither the base nor the size of a frame can be read back, so each is tried in turn.
std::vector<SsaReader::Saved> SsaReader::find_frames(const Tcs &tcs, const uint64_t *host_regs)
{
	const uint64_t address = host_regs[arch::TCS_REGISTER];

	if (const auto known = layouts_.find(address); known != layouts_.end()) {
		if (auto frames = read_frames(tcs, known->second, host_regs); !frames.empty())
			return frames;
	}
	for (const uint64_t base : tcs.possible_bases(address)) {
		for (uint64_t pages = 1; pages <= MAX_FRAME_PAGES; pages++) {
			const Layout layout{base, pages * PAGE_BYTES};

			if (auto frames = read_frames(tcs, layout, host_regs); !frames.empty()) {
				layouts_[address] = layout;
				return frames;
			}
		}
	}
	return {};
}

std::optional<SsaReader::State> SsaReader::read_state(const uint64_t *host_regs,
						      uint64_t most_stack)
{
	const uint64_t address = host_regs[arch::TCS_REGISTER];
	const std::optional<Tcs> tcs = Tcs::parse(read(Tcs::fields_at(address)));

	if (!tcs || !tcs->frames_in_use || tcs->frames_in_use > LWFP_MAX_ENCLAVE_FRAMES)
		return std::nullopt;
	const std::vector<Saved> frames = find_frames(*tcs, host_regs);
	if (frames.empty())
		return std::nullopt;

	State state{layouts_[address].base, {}};
	uint32_t number = frames.size();

	for (const Saved &saved : frames) {
		lwfp_enclave_state frame = {};
		const arch::RegisterValues registers = saved.registers();
		static_assert(sizeof(frame.regs) == sizeof(registers));
		memcpy(frame.regs, registers.data(), sizeof(frame.regs));
		std::vector<Range> copied;
		std::vector<uint64_t> starts = {frame.regs[arch::STACK_POINTER]};
		std::string own;

		for (size_t next = 0;
		     next < starts.size() && copied.size() <= LWFP_MAX_OTHER_STACKS; next++) {
			const uint64_t sp = starts[next];
			const auto holds_it = [&](const Range &range) { return range.holds(sp); };

			if (std::any_of(copied.begin(), copied.end(), holds_it))
				continue;
			// Nothing records a stack's top, but above it runtimes put the thread's
			// data (fs or gs), its SSA or an unreadable page. Any of those that lies
			// below sp gives a difference that wraps round, and so sets no limit.
			const uint64_t size = std::min({most_stack, frames[0].fs_base - sp,
							frames[0].gs_base - sp,
							state.base + tcs->ssa_offset - sp});
			const std::string stack = read({sp, sp + size});

			if (stack.empty())
				continue;
			copied.push_back({sp, sp + stack.size()});
			for (const uint64_t other : arch::saved_stack_pointers(stack))
				starts.push_back(other);
			if (next)
				state.frames += other_stack(sp, stack);
			else
				own = stack;
		}
		frame.base = state.base;
		frame.frame = --number;
		state.frames += with_stack(frame, own);
	}
	return state;
}

} // namespace nee

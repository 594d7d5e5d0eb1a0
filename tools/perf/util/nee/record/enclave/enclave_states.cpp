// SPDX-License-Identifier: GPL-2.0
#include "nee/record/enclave/enclave_states.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <linux/lwfp.h>

#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave_threads.hpp"

namespace nee {
namespace {

// A sample's raw data is not aligned.
lwfp_enclave_state header_of(std::string_view bytes)
{
	lwfp_enclave_state state;

	memcpy(&state, bytes.data(), sizeof(state));
	return state;
}

// A frame's other stacks come before it.
class FrameList {
public:
	// Returns how many of the bytes it has taken.
	size_t add(std::string_view bytes)
	{
		const lwfp_enclave_state state = header_of(bytes);
		const size_t header = std::min<size_t>(state.size, bytes.size());
		uint64_t regs[std::size(state.regs)];

		std::copy_n(state.regs, std::size(regs), regs);
		const StackDump stack{regs[arch::STACK_POINTER],
				      bytes.substr(header, state.stack_len)};

		if (state.frame == LWFP_OTHER_STACK)
			others_.push_back(stack);
		else
			frames.push_back({Frame::from_perf_registers(regs), stack,
					  std::exchange(others_, {})});
		return sizeof(state) + stack.bytes.size();
	}

	std::vector<EnclaveFrame> frames;

private:
	std::vector<StackDump> others_;
};

} // namespace

void EnclaveStates::note(const nee_ring_record &record)
{
	Ring &ring = rings_[record.ring];

	if (record.kind == NEE_RING_TOTAL_LOSS) {
		ring.losses_in_all += record.lost;
		return;
	}
	if (record.kind == NEE_RING_LOSS) {
		ring.losses_told += record.lost;
		gaps_.push_back({ring.last_time, record.time});
	} else if (record.kind == NEE_RING_STATE && record.size >= sizeof(lwfp_enclave_state)) {
		threads_[record.tid].push_back(
			{record.time, record.ip, {record.bytes, record.size}});
		if (header_of({record.bytes, record.size}).status != -ENOENT)
			exit_pointers_.insert(record.ip);
	}
	ring.last_time = record.time;
}

void EnclaveStates::finish_index()
{
	indexed_ = true;
	for (auto &[tid, states] : threads_)
		std::stable_sort(states.begin(), states.end(),
				 [](const State &a, const State &b) { return a.time < b.time; });
	// A ring tells of a loss with its next record, so it may never have done.
	for (const auto &[index, ring] : rings_) {
		if (ring.losses_in_all > ring.losses_told)
			gaps_.push_back({ring.last_time, UINT64_MAX});
	}
	std::sort(gaps_.begin(), gaps_.end(),
		  [](const Range &a, const Range &b) { return a.start < b.start; });
	for (const Range &gap : std::exchange(gaps_, {})) {
		if (gaps_.empty() || gap.start > gaps_.back().end)
			gaps_.push_back(gap);
		gaps_.back().end = std::max(gaps_.back().end, gap.end);
	}
}

bool EnclaveStates::lost_within(uint64_t start, uint64_t end) const
{
	const auto next = std::partition_point(gaps_.begin(), gaps_.end(),
					       [&](const Range &gap) { return gap.end <= start; });

	return next != gaps_.end() && next->start < end;
}

// The kernel's frames, or an event other than time, would have nothing to do with the stop's.
std::vector<EnclaveFrame> EnclaveStates::frames_of_stop(nee_sample &sample)
{
	if (!sample.in_user_mode || !sample.measures_time)
		return {};

	FrameList list;
	for (std::string_view rest = stops_.substitute(sample); !rest.empty();)
		rest.remove_prefix(list.add(rest));
	unjoined_ += list.frames.empty();
	return list.frames;
}

std::vector<EnclaveFrame> EnclaveStates::frames_of(nee_sample &sample)
{
	// The host's stack is unwound from where its other registers were taken.
	if (sample.in_user_mode && is_precise_enclave_exit(sample.user_regs) &&
	    exit_pointers_.count(sample.user_regs[arch::EXIT_POINTER_REGISTER])) {
		std::copy_n(sample.user_regs, at_exit_.size(), at_exit_.begin());
		at_exit_[arch::INSTRUCTION_POINTER] = at_exit_[arch::EXIT_POINTER_REGISTER];
		sample.user_regs = at_exit_.data();
	}
	if (!is_at_enclave_exit(sample.user_regs))
		return {};
	if (!indexed_)
		return stops_.loaded() ? frames_of_stop(sample) : std::vector<EnclaveFrame>();

	const std::vector<State> &states = threads_[sample.tid];
	const auto is_last = [](const State &state) { return !header_of(state.bytes).frame; };
	// A sample can also fall among the frames, while the kernel reads them.
	auto first = std::partition_point(states.begin(), states.end(), [&](const State &state) {
		return state.time < sample.time;
	});
	const auto last = std::find_if(first, states.end(), is_last);

	while (first != states.begin() && !is_last(first[-1]))
		--first;
	if (last == states.end() ||
	    last->exit_pointer != sample.user_regs[arch::INSTRUCTION_POINTER] ||
	    lost_within(std::min(sample.time, first->time), last->time)) {
		// A system call that returns 3 can look the same, in the kernel and just after it.
		unjoined_ += sample.in_user_mode &&
			     (exit_pointers_.count(sample.user_regs[arch::INSTRUCTION_POINTER]) ||
			      (exit_pointers_.empty() && !gaps_.empty()));
		return {};
	}
	if (const int status = header_of(last->bytes).status) {
		unjoined_ += status != -EPERM && status != -ENOENT;
		return {};
	}

	FrameList list;
	for (; first <= last; ++first)
		list.add(first->bytes);
	return list.frames;
}

std::vector<std::string> EnclaveStates::warnings() const
{
	std::vector<std::string> lines;

	if (unjoined_)
		lines.push_back(format("%" PRIu64
				       " samples in an enclave have only the host's stack, because "
				       "the enclave's side was lost or could not be read",
				       unjoined_));
	if (const auto sparse = stops_.warning())
		lines.push_back(*sparse);
	return lines;
}

} // namespace nee

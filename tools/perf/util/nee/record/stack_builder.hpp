/* SPDX-License-Identifier: GPL-2.0 */
// Makes the user part of each sample's stack, from three sources in turn:
//
//  1. The dump of the top of the stack is unwound, as far as it reaches.
//  2. The kernel has followed frame pointers through the whole stack, up to a limit on depth.
//     Its chain takes over at the frame where the dump ends.
//  3. The rest may be known from an earlier sample of the thread; see EarlierStacks.
//
// A runtime's FrameReader has the first say in step 1, and before step 3 it puts its inlined and
// interpreted functions in the place of the machine's frames.
//
// A stack that still lacks its root ends in a frame named [truncated]. An enclave's frames
// come before those of its host, and have such a frame after them if their own dump ran out.
#ifndef PERF_NEE_RECORD_STACK_BUILDER_HPP
#define PERF_NEE_RECORD_STACK_BUILDER_HPP

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "nee/image/dwarf/frame_table.hpp"
#include "nee/record/earlier_stacks.hpp"
#include "nee/record/enclave/enclave_states.hpp"
#include "nee/record/frame_readers.hpp"
#include "nee/record/recorded_code.hpp"
#include "nee/record/shown_frames.hpp"

namespace nee {

struct StackTotals {
	uint64_t stacks = 0;
	uint64_t joined = 0;	// completed from an earlier sample
	uint64_t truncated = 0; // and those that could not be
	size_t deepest = 0;	// in frames
};

class StackBuilder {
public:
	StackBuilder(RecordedCode &code, const FrameReaders &readers, ShownFrames &shown,
		     uint64_t enclave_stack_bytes)
		: code_(code), readers_(readers), shown_(shown),
		  enclave_stack_bytes_(enclave_stack_bytes)
	{
	}

	// At these, the kernel may have put the caller in its chain without a frame record.
	void add_sites_with_callers(const std::vector<uint64_t> &addresses);
	void on_task(const nee_task &task);
	// Replaces the user part of the sample's callchain. Each address is that of the
	// instruction, which for a caller is one before the return address.
	void build(const nee_sample &sample, const std::vector<EnclaveFrame> &in_enclave,
		   std::vector<uint64_t> &chain);
	// The address under which a sample in user mode is to be listed.
	uint64_t shown_ip(const nee_sample &sample);
	const StackTotals &totals() const { return totals_; }

private:
	// What .eh_frame says of an instruction.
	struct Rule {
		CallerRule caller = CallerRule::Unknown;
		bool starts_thread = false; // it is in the C library's caller of main or a thread
	};

	struct FileRules {
		explicit FileRules(const ElfImage &elf) : table(elf) {}

		FrameTable table;
		std::unordered_map<uint64_t, Rule> known;
	};

	// The kernel's walk of the frame pointers.
	struct PointerChain {
		uint64_t ip = 0;
		std::vector<uint64_t> returns; // one from each frame record
		bool at_limit = false;	       // the kernel stopped, and not the chain
	};

	std::optional<Rule> rule_at(pid_t pid, uint64_t address);
	PointerChain pointer_chain(const nee_sample &sample, const uint64_t *user_part,
				   size_t size) const;
	bool unwind(const nee_sample &sample, const PointerChain &pointers);
	bool follow(const nee_sample &sample, const PointerChain &pointers, size_t next);
	void share_thread_start(pid_t pid, bool unwound);
	void describe(const Frame &frame, const KnownFrame &known, std::vector<KnownFrame> &shown);
	void describe_frames();
	uint64_t name(pid_t pid, uint64_t address);
	bool append_enclave_part(const nee_sample &sample, const std::vector<EnclaveFrame> &states,
				 std::vector<uint64_t> &chain);

	RecordedCode &code_;
	const FrameReaders &readers_;
	ShownFrames &shown_;
	uint64_t enclave_stack_bytes_;
	Unwinder unwinder_;
	EarlierStacks earlier_;
	std::set<uint64_t> sites_with_callers_;
	std::unordered_map<const ElfImage *, FileRules> rules_;
	// For each process, the callers of the frames that start its threads.
	std::unordered_map<pid_t, std::map<uint64_t, std::vector<KnownFrame>>> thread_starts_;
	StackTotals totals_;

	// The current sample
	SampledStack stack_;
	FrameReader *reader_ = nullptr;
	std::vector<KnownFrame> frames_; // innermost first
	std::vector<Frame> unwound_;	 // the registers of the first of those
	// If so, an earlier stack could give it callers that have since been replaced.
	bool ends_in_unseen_code_ = false;
	std::vector<ShownFrame> described_;
};

} // namespace nee

#endif

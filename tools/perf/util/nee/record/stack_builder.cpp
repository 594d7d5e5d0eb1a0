// SPDX-License-Identifier: GPL-2.0
#include "nee/record/stack_builder.hpp"

#include <algorithm>
#include <linux/perf_event.h>

#include "nee/arch/x86_64/frame_layout.hpp"
#include "nee/record/enclave/enclave_stacks.hpp"

namespace nee {
namespace {

using End = UnwoundStack::End;

// As in _start, __libc_start_main and __libc_start_call_main.
constexpr size_t MAX_THREAD_START_FRAMES = 3;

bool holds_c_library(const ElfImage &elf)
{
	return std::any_of(elf.symbols().begin(), elf.symbols().end(),
			   [](const Symbol &symbol) { return symbol.name == "__libc_start_main"; });
}

// A frame of which nothing is known but the address of its instruction.
Frame frame_at(uint64_t address, bool interrupted)
{
	Frame frame{{}, interrupted};

	frame.registers[arch::INSTRUCTION_POINTER] = address + !interrupted;
	return frame;
}

// Where the kernel's chain goes on from the frames that were unwound.
struct Handover {
	size_t next = 0;	// the first of its return addresses that they lack
	uint64_t frame_pointer; // the frame record that this came from
	bool agrees = true;	// up to there, the chain is what the dump has
};

Handover find_handover(const UnwoundStack &unwound, const StackDump &dump,
		       const std::vector<uint64_t> &returns)
{
	Handover handover{0, unwound.frames.front().fp()};
	arch::FrameRecord record;

	while (handover.agrees && handover.frame_pointer < unwound.frames.back().sp() &&
	       handover.next < returns.size() && dump.read(handover.frame_pointer, record)) {
		handover.agrees = record.return_address == returns[handover.next++];
		handover.frame_pointer = record.callers_frame_pointer;
	}
	return handover;
}

} // namespace

void StackBuilder::add_sites_with_callers(const std::vector<uint64_t> &addresses)
{
	sites_with_callers_.insert(addresses.begin(), addresses.end());
}

void StackBuilder::on_task(const nee_task &task)
{
	if (task.change == NEE_TASK_FOUND)
		return;
	earlier_.forget(task.tid);
	if (task.tid == task.pid)
		thread_starts_.erase(task.pid);
}

// Nothing if there is no code at the address.
std::optional<StackBuilder::Rule> StackBuilder::rule_at(pid_t pid, uint64_t address)
{
	const std::optional<CodePlace> place = code_.locate(pid, address);

	if (!place || !place->elf)
		return place ? std::optional(Rule()) : std::nullopt;
	FileRules &file = rules_.try_emplace(place->elf.get(), *place->elf).first->second;
	const auto [entry, added] = file.known.try_emplace(address - place->bias);
	auto &[linked, rule] = *entry;

	if (added) {
		rule.caller = file.table.caller_rule_at(linked);
		// Those functions are local, so a stripped library has no names for them.
		rule.starts_thread = rule.caller == CallerRule::Other &&
				     file.table.never_returns(linked) &&
				     holds_c_library(*place->elf);
	}
	return rule;
}

StackBuilder::PointerChain StackBuilder::pointer_chain(const nee_sample &sample,
						       const uint64_t *user_part, size_t size) const
{
	if (!size)
		return {};
	PointerChain pointers{
		user_part[0], {user_part + 1, user_part + size}, sample.chain_is_full};
	const StackDump dump{0, {sample.stack, sample.stack_size}};
	uint64_t top;

	if (size > 1 && sites_with_callers_.count(pointers.ip) && dump.read(0, top) &&
	    top == user_part[1])
		pointers.returns.erase(pointers.returns.begin());
	return pointers;
}

// Appends callers from the kernel's chain. Returns whether they reach the root.
//
// The chain skips the caller of any function that keeps no frame pointer. That is the nature
// of -g, but a stack that is to be exact stops at such a function.
bool StackBuilder::follow(const nee_sample &sample, const PointerChain &pointers, size_t next)
{
	std::optional<Rule> rule = rule_at(sample.pid, frames_.back().address);
	size_t frames_in_code = frames_.size();

	for (;; next++) {
		if (rule && (rule->starts_thread || rule->caller == CallerRule::Outermost))
			return true;
		if (reader_ && !reader_->may_keep_frame_pointer(frames_.back().address)) {
			rule.reset();
			break;
		}
		const bool linked = rule && (rule->caller == CallerRule::FramePointer ||
					     rule->caller == CallerRule::Unknown);

		if (next == pointers.returns.size() || (!linked && sample.needs_unwinding))
			break;
		const uint64_t return_address = pointers.returns[next];

		rule = rule_at(sample.pid, return_address - 1);
		// A signal handler returns to the first byte of a trampoline that made no call.
		frames_.push_back({return_address - !(rule && rule->caller == CallerRule::Signal)});
		if (rule)
			frames_in_code = frames_.size();
	}
	frames_.resize(frames_in_code);
	// Without rules, as in Go, the end of the chain is all that marks the root.
	return rule && rule->caller == CallerRule::Unknown && !pointers.at_limit &&
	       !pointers.returns.empty();
}

// Sets frames_ from the dump and the kernel's chain. Returns whether they reach the root.
bool StackBuilder::unwind(const nee_sample &sample, const PointerChain &pointers)
{
	using Step = FrameReader::Step;
	const Frame &innermost = stack_.innermost;
	const StackDump &dump = stack_.dump;
	const auto locate = [&](uint64_t address) { return code_.locate(sample.pid, address); };
	const auto runtimes_step = [&](Frame &frame, std::optional<End> &end) {
		const auto step = reader_ ? reader_->step(stack_, frame) : Step::Declined;

		if (step != Step::Declined && step != Step::Done)
			end = step == Step::Root	? End::Root
			      : step == Step::OutOfDump ? End::OutOfDump
							: End::Lost;
		ends_in_unseen_code_ = step == Step::Unseen;
		return step != Step::Declined;
	};
	UnwoundStack unwound = unwinder_.unwind(innermost, dump, locate, runtimes_step);
	const Frame last = unwound.frames.back();
	const auto handover = find_handover(unwound, dump, pointers.returns);
	// With a precise event, the registers are from a little before the kernel's walk.
	const bool agrees = handover.agrees && (handover.next || pointers.ip == innermost.ip());

	frames_ = KnownFrame::of(unwound.frames, dump);
	unwound_ = std::move(unwound.frames);
	if (unwound.end == End::Root) {
		share_thread_start(sample.pid, true);
		return true;
	}
	if (!sample.needs_unwinding) {
		if (!agrees && pointers.ip) {
			frames_ = {{pointers.ip}};
			unwound_.clear();
		}
		return follow(sample, pointers, agrees ? handover.next : 0);
	}
	// Go's rules do not say where it saves the frame pointer, so last.fp() may be stale.
	const std::optional<Rule> rule = rule_at(sample.pid, last.address());
	const bool passed =
		rule && rule->caller == CallerRule::Unknown && handover.frame_pointer >= last.sp();
	// The callers may be on another stack, at any address, as when Erlang has called C.
	const bool joins = passed || handover.frame_pointer == last.fp();
	const bool whole = unwound.end == End::OutOfDump && agrees && joins
				   ? follow(sample, pointers, handover.next)
				   : rule && rule->starts_thread;

	if (whole)
		share_thread_start(sample.pid, false);
	return whole;
}

// Frame pointers end at the function that starts a thread, a frame or two from the root. It
// always has the same callers, so a stack that was unwound to the root gives them to the rest.
void StackBuilder::share_thread_start(pid_t pid, bool unwound)
{
	auto &starts = thread_starts_[pid];

	if (unwound) {
		for (size_t i = frames_.size() - std::min(frames_.size(), MAX_THREAD_START_FRAMES);
		     i < frames_.size(); i++)
			starts.try_emplace(frames_[i].address, frames_.begin() + i + 1,
					   frames_.end());
	} else if (const auto callers = starts.find(frames_.back().address);
		   callers != starts.end()) {
		for (const KnownFrame &caller : callers->second)
			frames_.push_back({caller.address});
	}
}

// The first frame that stands for `known` takes its digest, which is how EarlierStacks finds it.
void StackBuilder::describe(const Frame &frame, const KnownFrame &known,
			    std::vector<KnownFrame> &shown)
{
	uint64_t digest = known.digest;

	described_.clear();
	if (!reader_->describe(stack_, frame, described_))
		return shown.push_back(known);
	for (const auto &[function, line] : described_)
		shown.push_back({function ? shown_.address_of(*function, line) : known.address,
				 known.sp, std::exchange(digest, 0)});
}

void StackBuilder::describe_frames()
{
	std::vector<KnownFrame> shown;

	shown.reserve(2 * frames_.size());
	for (size_t i = 0; i < frames_.size(); i++)
		describe(i < unwound_.size() ? unwound_[i] : frame_at(frames_[i].address, !i),
			 frames_[i], shown);
	if (!shown.empty())
		frames_ = std::move(shown);
}

// As RecordedCode::name().
uint64_t StackBuilder::name(pid_t pid, uint64_t address)
{
	if (!ShownFrames::ADDRESSES.holds(address))
		return code_.name(pid, address);
	code_.show(pid, ShownFrames::ADDRESSES, 0, shown_.file());
	return address;
}

uint64_t StackBuilder::shown_ip(const nee_sample &sample)
{
	std::vector<KnownFrame> shown;

	reader_ = readers_.find(sample.pid, sample.time);
	if (reader_) {
		stack_ = sampled_stack(sample);
		// With a precise event, the registers are from a little later.
		describe(stack_.innermost.ip() == sample.ip ? stack_.innermost
							    : frame_at(sample.ip, true),
			 {sample.ip}, shown);
	}
	return name(sample.pid, shown.empty() ? sample.ip : shown.front().address);
}

// Returns whether no frames are missing from it.
bool StackBuilder::append_enclave_part(const nee_sample &sample,
				       const std::vector<EnclaveFrame> &states,
				       std::vector<uint64_t> &chain)
{
	// Some runtimes link their outermost frame to the host's, which is not to come twice.
	const auto locate = [&](uint64_t address) {
		std::optional<CodePlace> place = code_.in_enclave(sample.pid, address)
							 ? code_.locate(sample.pid, address)
							 : std::nullopt;

		// Small runtimes have no unwind tables, and a probe is where there is no frame yet.
		if (place && place->elf &&
		    rule_at(sample.pid, address)->caller == CallerRule::Unknown) {
			const Symbol *function =
				place->elf->function_holding(address - place->bias);

			place->function_entry =
				function && function->address == address - place->bias;
		}
		return place;
	};
	bool whole = true;

	for (const EnclaveFrame &state : states) {
		const StackDump &dump = state.stack;
		const UnwoundStack unwound = unwind_in_enclave(unwinder_, state, locate);
		const std::optional<Rule> last =
			rule_at(sample.pid, unwound.frames.back().address());

		for (const Frame &frame : unwound.frames)
			chain.push_back(frame.address());
		// The entry point has no rules, and its frame pointer leads to the host's stack.
		if (unwound.end == End::OutOfDump && dump.bytes.size() >= enclave_stack_bytes_ &&
		    last && last->caller != CallerRule::Unknown) {
			chain.push_back(code_.truncation_marker(sample.pid));
			whole = false;
		}
	}
	// A probe's sample has the enclave's address even if the rest was lost.
	if (states.empty() && sample.in_user_mode && code_.in_enclave(sample.pid, sample.ip))
		chain.push_back(sample.ip);
	return whole;
}

void StackBuilder::build(const nee_sample &sample, const std::vector<EnclaveFrame> &in_enclave,
			 std::vector<uint64_t> &chain)
{
	const size_t start =
		std::find(chain.begin(), chain.end(), PERF_CONTEXT_USER) - chain.begin();
	const size_t size = chain.size() - std::min(chain.size(), start + 1);
	const PointerChain pointers =
		pointer_chain(sample, chain.data() + chain.size() - size, size);
	bool whole;

	stack_ = sampled_stack(sample);
	reader_ = readers_.find(sample.pid, sample.time);
	unwound_.clear();
	ends_in_unseen_code_ = false;
	if (sample.user_regs && sample.stack &&
	    (size || sample.needs_unwinding || sample.chain_is_full)) {
		whole = unwind(sample, pointers);
	} else if (size || (sample.needs_unwinding && sample.in_user_mode)) {
		frames_ = {{size ? pointers.ip : sample.ip}};
		whole = follow(sample, pointers, 0);
	} else {
		return;
	}
	if (reader_)
		describe_frames();
	if (sample.needs_unwinding && whole) {
		earlier_.remember(sample.tid, frames_);
	} else if (sample.needs_unwinding && !ends_in_unseen_code_) {
		whole = earlier_.complete(sample.tid, frames_);
		totals_.joined += whole;
	}
	if (frames_.size() > Unwinder::MAX_FRAMES) {
		frames_.resize(Unwinder::MAX_FRAMES);
		whole = false;
	}

	chain.resize(start);
	chain.push_back(PERF_CONTEXT_USER);
	const bool enclave_is_whole = append_enclave_part(sample, in_enclave, chain);

	for (const KnownFrame &frame : frames_)
		chain.push_back(name(sample.pid, frame.address));
	if (!whole)
		chain.push_back(code_.truncation_marker(sample.pid));
	totals_.stacks++;
	totals_.truncated += !whole || !enclave_is_whole;
	totals_.deepest = std::max(totals_.deepest, frames_.size());
}

} // namespace nee

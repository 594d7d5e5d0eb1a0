// SPDX-License-Identifier: GPL-2.0
#include "nee/record/perf_data.hpp"

#include <algorithm>
#include <cerrno>
#include <linux/perf_event.h>
#include <map>

#include "nee/bridge/rewrite.h"
#include "nee/image/dwarf/unwind.hpp"
#include "nee/record/enclave_states.hpp"
#include "nee/record/recorded_arguments.hpp"
#include "nee/record/recorded_code.hpp"

namespace nee {
namespace {

class SampleEditor {
public:
	SampleEditor(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store)
		: code_(log, rewrite, store), bpf_code_([rewrite](const nee_bpf_symbol &symbol) {
			  nee_rewrite_add_bpf_symbol(rewrite, &symbol);
		  })
	{
	}

	static SampleEditor &of(void *context) { return *static_cast<SampleEditor *>(context); }
	RecordedCode &code() { return code_; }
	BpfCode &bpf_code() { return bpf_code_; }
	BpfProfile &bpf_profile() { return bpf_profile_; }
	EnclaveStates &states() { return states_; }
	const RecordedArguments &arguments() const { return arguments_; }

	void add_probe(int event, const RecordedProbe &probe)
	{
		layouts_[event] = &probe.layouts;
		entry_uprobes_.insert(probe.entry_uprobes.begin(), probe.entry_uprobes.end());
	}

	void edit(nee_sample &sample)
	{
		const std::vector<EnclaveFrame> inside = states_.frames_of(sample);

		bpf_profile_.add(sample, bpf_code_);
		name_arguments(sample);
		code_.advance_to(sample.time);
		if (sample.in_user_mode && !inside.empty())
			sample.ip = inside.front().frame.address();
		if (sample.in_user_mode)
			code_.name(sample.pid, sample.ip);
		if (!sample.chain)
			return;
		chain_.assign(sample.chain, sample.chain + sample.chain_size);
		if (sample.needs_unwinding)
			append_user_part(sample);
		else
			complete_user_part(sample);
		insert_enclave_part(sample, inside);
		sample.chain = chain_.data();
		sample.chain_size = chain_.size();
	}

private:
	static StackDump stack_of(const nee_sample &sample, const Frame &frame)
	{
		return {frame.registers[Frame::SP], {sample.stack, sample.stack_size}};
	}

	void name_arguments(nee_sample &sample)
	{
		const auto probe = layouts_.find(sample.event);

		if (probe == layouts_.end() || !sample.raw)
			return;
		const std::string_view named =
			arguments_.convert(*probe->second, {sample.raw, sample.raw_size});

		sample.raw = named.data();
		sample.raw_size = named.size();
	}

	void append_user_part(const nee_sample &sample)
	{
		if (sample.user_regs) {
			auto frame = Frame::from_perf_registers(sample.user_regs);

			chain_.push_back(PERF_CONTEXT_USER);
			unwinder_.unwind(
				frame, stack_of(sample, frame),
				[&](uint64_t address) { return code_.locate(sample.pid, address); },
				chain_);
		} else if (sample.in_user_mode) {
			chain_.insert(chain_.end(), {PERF_CONTEXT_USER, sample.ip});
		}
	}

	void complete_user_part(const nee_sample &sample)
	{
		size_t first = std::find(chain_.begin(), chain_.end(), PERF_CONTEXT_USER) -
			       chain_.begin() + 1;

		if (first < chain_.size() && sample.user_regs && sample.stack_size) {
			const auto caller = skipped_caller(sample);
			const bool found = entry_uprobes_.count(sample.ip) &&
					   first + 1 < chain_.size() && caller == chain_[first + 1];

			if (caller && !found)
				chain_.insert(chain_.begin() + first + 1, *caller);
		}
		for (size_t i = first; i < chain_.size(); i++)
			code_.name(sample.pid, chain_[i]);
	}

	void insert_enclave_part(const nee_sample &sample, const std::vector<EnclaveFrame> &inside)
	{
		// Some runtimes link their outermost frame to the host's, which the chain has
		// already.
		const auto locate = [&](uint64_t address) {
			return code_.in_enclave(sample.pid, address)
				       ? code_.locate(sample.pid, address)
				       : std::nullopt;
		};
		std::vector<uint64_t> part;

		for (const auto &[frame, stack] : inside)
			unwinder_.unwind(frame, stack, locate, part);
		// A probe's sample has the enclave's address even if the rest was lost.
		if (part.empty() && sample.in_user_mode && code_.in_enclave(sample.pid, sample.ip))
			part.push_back(sample.ip);

		const auto user = std::find(chain_.begin(), chain_.end(), PERF_CONTEXT_USER);
		if (user != chain_.end())
			chain_.insert(user + 1, part.begin(), part.end());
	}

	// Until a function sets up its frame, the frame pointer is still its
	// caller's, and the kernel's walk goes straight to the caller's caller.
	std::optional<uint64_t> skipped_caller(const nee_sample &sample)
	{
		auto frame = Frame::from_perf_registers(sample.user_regs);
		auto place = code_.locate(sample.pid, frame.address());
		auto caller = unwinder_.caller_of(frame, stack_of(sample, frame),
						  place.value_or(CodePlace()));

		if (!caller || caller->registers[Frame::BP] != frame.registers[Frame::BP])
			return std::nullopt;
		return caller->registers[Frame::IP];
	}

	RecordedCode code_;
	BpfCode bpf_code_;
	BpfProfile bpf_profile_;
	EnclaveStates states_;
	std::map<int, const HitLayouts *> layouts_; // by event
	RecordedArguments arguments_;
	Unwinder unwinder_;
	std::set<uint64_t> entry_uprobes_;
	std::vector<uint64_t> chain_;
};

constexpr nee_rewrite_ops EDITOR_OPS = {
	[](void *editor, const nee_mapping *mapping) {
		SampleEditor::of(editor).code().on_mapping(*mapping);
	},
	[](void *editor, const nee_task *task) { SampleEditor::of(editor).code().on_task(*task); },
	[](void *editor, nee_sample *sample) { SampleEditor::of(editor).edit(*sample); },
	[](void *editor, const nee_bpf_symbol *symbol) {
		SampleEditor::of(editor).bpf_code().on_symbol(*symbol);
	},
	[](void *editor, uint32_t tid, uint32_t program) {
		SampleEditor::of(editor).bpf_code().on_load(tid, program);
	},
};

Status check(int result)
{
	if (!result)
		return {};
	errno = -result;
	return fail_errno("cannot finish the recording");
}

} // namespace

Result<FinishedRecording> finish_recording(const FinishOptions &options, const CodeLog &log)
{
	std::unique_ptr<nee_rewrite, decltype(&nee_rewrite_close)> rewrite(
		nee_rewrite_open(options.input.c_str(), options.output.c_str()), nee_rewrite_close);

	NEE_CHECK(check(rewrite ? 0 : -errno));
	CodeStore store(options.code_folder);
	SampleEditor editor(log, rewrite.get(), store);
	nee_rewrite_totals totals;
	uint64_t lost_elsewhere = 0;

	for (const RecordedProbe &probe : options.probes) {
		const int event = nee_rewrite_rename_event(rewrite.get(), probe.stand_in.c_str(),
							   probe.name.c_str());

		NEE_CHECK(check(std::min(event, 0)));
		editor.add_probe(event, probe);
		lost_elsewhere += probe.lost;
	}
	if (options.enclave_states) {
		const auto note = [](void *states, const nee_ring_record *record) {
			static_cast<EnclaveStates *>(states)->note(*record);
		};

		NEE_CHECK(check(nee_rewrite_scan_states(rewrite.get(), note, &editor.states())));
		editor.states().finish_index();
	}
	if (options.enclave_stops >= 0)
		NEE_CHECK(editor.states().load_stops(options.enclave_stops));
	NEE_CHECK(check(nee_rewrite_records(rewrite.get(), &EDITOR_OPS, &editor, &totals)));
	editor.bpf_profile().set_programs(editor.bpf_code().programs());
	FinishedRecording finished = {totals.samples, std::max(totals.lost, lost_elsewhere),
				      store.finish(), std::move(editor.bpf_profile())};

	for (const auto &more : {editor.states().warnings(), editor.arguments().warnings()})
		finished.warnings.insert(finished.warnings.end(), more.begin(), more.end());
	NEE_CHECK(check(nee_rewrite_header(rewrite.get(), options.fill_build_id_cache)));
	return finished;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/output/perf_data.h"

#include <algorithm>
#include <cerrno>
#include <linux/perf_event.h>

#include "nee/bridge/rewrite.h"
#include "nee/image/unwind.h"
#include "nee/output/recorded_code.h"

namespace nee {
namespace {

class SampleEditor {
public:
	SampleEditor(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store)
		: code_(log, rewrite, store)
	{
	}

	static SampleEditor &of(void *context) { return *static_cast<SampleEditor *>(context); }
	RecordedCode &code() { return code_; }

	void edit(nee_sample &sample)
	{
		code_.advance_to(sample.time);
		if (sample.in_user_mode)
			code_.name(sample.pid, sample.ip);
		if (!sample.chain)
			return;
		chain_.assign(sample.chain, sample.chain + sample.chain_size);
		if (sample.needs_unwinding)
			append_user_part(sample);
		else
			complete_user_part(sample);
		sample.chain = chain_.data();
		sample.chain_size = chain_.size();
	}

private:
	static StackDump stack_of(const nee_sample &sample, const Frame &frame)
	{
		return {frame.registers[Frame::SP], {sample.stack, sample.stack_size}};
	}

	void append_user_part(const nee_sample &sample)
	{
		if (sample.user_regs) {
			Frame frame = Frame::from_perf_registers(sample.user_regs);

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

		if (first < chain_.size() && sample.user_regs) {
			if (auto caller = skipped_caller(sample))
				chain_.insert(chain_.begin() + first + 1, *caller);
		}
		for (size_t i = first; i < chain_.size(); i++)
			code_.name(sample.pid, chain_[i]);
	}

	// Until a function sets up its frame, the frame pointer is still its
	// caller's, and the kernel's walk goes straight to the caller's caller.
	std::optional<uint64_t> skipped_caller(const nee_sample &sample)
	{
		Frame frame = Frame::from_perf_registers(sample.user_regs);
		auto place = code_.locate(sample.pid, frame.address());
		auto caller = unwinder_.caller_of(frame, stack_of(sample, frame),
						  place.value_or(CodePlace()));

		if (!caller || caller->registers[Frame::BP] != frame.registers[Frame::BP])
			return std::nullopt;
		return caller->registers[Frame::IP];
	}

	RecordedCode code_;
	Unwinder unwinder_;
	std::vector<uint64_t> chain_;
};

constexpr nee_rewrite_ops EDITOR_OPS = {
	[](void *editor, const nee_mapping *mapping) {
		SampleEditor::of(editor).code().on_mapping(*mapping);
	},
	[](void *editor, const nee_task *task) { SampleEditor::of(editor).code().on_task(*task); },
	[](void *editor, nee_sample *sample) { SampleEditor::of(editor).edit(*sample); },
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
	for (const auto &[from, to] : options.event_names)
		NEE_CHECK(check(nee_rewrite_rename_event(rewrite.get(), from.c_str(), to.c_str())));

	CodeStore store(options.code_folder);
	SampleEditor editor(log, rewrite.get(), store);
	nee_rewrite_totals totals;

	NEE_CHECK(check(nee_rewrite_records(rewrite.get(), &EDITOR_OPS, &editor, &totals)));
	FinishedRecording finished = {totals.samples, totals.lost, store.finish()};

	NEE_CHECK(check(nee_rewrite_header(rewrite.get(), options.fill_build_id_cache)));
	return finished;
}

} // namespace nee

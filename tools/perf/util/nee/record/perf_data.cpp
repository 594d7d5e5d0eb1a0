// SPDX-License-Identifier: GPL-2.0
// Finishes a recording. bridge/rewrite.c copies perf record's file in order of time, and shows
// each record to a SampleEditor. That keeps track of what code each process holds, and gives
// each sample its arguments by name and a plain callchain.
#include "nee/record/perf_data.hpp"

#include <algorithm>
#include <cerrno>
#include <map>

#include "nee/bridge/rewrite.h"
#include "nee/record/enclave/enclave_states.hpp"
#include "nee/record/recorded_arguments.hpp"
#include "nee/record/recorded_code.hpp"
#include "nee/record/series/live_tasks.hpp"

namespace nee {
namespace {

class SampleEditor {
public:
	SampleEditor(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store,
		     RecordedFiles &files, const FinishOptions &options, Progress &progress)
		: code_(log, rewrite, store, files),
		  bpf_code_([rewrite](const nee_bpf_symbol &symbol) {
			  nee_rewrite_add_bpf_symbol(rewrite, &symbol);
		  }),
		  shown_(store),
		  stacks_(code_, options.readers, shown_, options.enclave_stack_bytes),
		  rewrite_(rewrite), hits_(options.hits), progress_(progress)
	{
		if (options.tasks)
			tasks_.emplace();
	}

	static SampleEditor &of(void *context) { return *static_cast<SampleEditor *>(context); }
	RecordedCode &code() { return code_; }
	ShownFrames &shown() { return shown_; }
	StackBuilder &stacks() { return stacks_; }
	std::optional<LiveTasks> &tasks() { return tasks_; }
	BpfCode &bpf_code() { return bpf_code_; }
	BpfProfile &bpf_profile() { return bpf_profile_; }
	EnclaveStates &states() { return states_; }
	const RecordedArguments &arguments() const { return arguments_; }

	void add_probe(int event, const RecordedProbe &probe)
	{
		probe_events_.push_back(event);
		layouts_[event] = &probe.layouts;
		stacks_.add_sites_with_callers(probe.sites_with_callers);
	}

	int add_hits_before(uint64_t time)
	{
		int error = 0;
		const Status taken =
			hits_.take_before(time, [&](size_t probe, const DirectHit &hit) {
				nee_sample sample = sample_of(hit, hit_chain_);

				sample.event = probe_events_[probe];
				if (!error)
					error = nee_rewrite_add_sample(rewrite_, &sample, hit.cpu);
			});

		return taken ? error : -EIO;
	}

	void edit(nee_sample &sample)
	{
		const std::vector<EnclaveFrame> inside = states_.frames_of(sample);

		// perf record's file has next to nothing if all the samples are in the other.
		progress_.update(hits_.bytes() ? double(hits_.bytes_taken()) / hits_.bytes()
					       : sample.progress);
		bpf_profile_.add(sample, bpf_code_);
		name_arguments(sample);
		code_.advance_to(sample.time);
		// A precise sample has an address in the enclave already.
		if (sample.in_user_mode && !inside.empty() &&
		    sample.ip == sample.user_regs[arch::INSTRUCTION_POINTER])
			sample.ip = inside.front().frame.address();
		if (sample.chain) {
			chain_.assign(sample.chain, sample.chain + sample.chain_size);
			stacks_.build(sample, inside, chain_);
			sample.chain = chain_.data();
			sample.chain_size = chain_.size();
		}
		if (sample.in_user_mode)
			sample.ip = stacks_.shown_ip(sample);
	}

private:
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

	RecordedCode code_;
	BpfCode bpf_code_;
	BpfProfile bpf_profile_;
	EnclaveStates states_;
	std::map<int, const HitLayouts *> layouts_; // by event
	RecordedArguments arguments_;
	ShownFrames shown_;
	StackBuilder stacks_;
	std::optional<LiveTasks> tasks_;
	nee_rewrite *rewrite_;
	HitFile &hits_;
	std::vector<int> probe_events_;
	Progress &progress_;
	std::vector<uint64_t> chain_, hit_chain_;
};

constexpr nee_rewrite_ops EDITOR_OPS = {
	[](void *editor, const nee_mapping *mapping) {
		SampleEditor::of(editor).code().on_mapping(*mapping);
		if (auto &tasks = SampleEditor::of(editor).tasks())
			tasks->on_mapping(*mapping);
	},
	[](void *editor, const nee_task *task) {
		SampleEditor::of(editor).code().on_task(*task);
		SampleEditor::of(editor).stacks().on_task(*task);
		if (auto &tasks = SampleEditor::of(editor).tasks())
			tasks->on_task(*task);
	},
	[](void *editor, nee_sample *sample) { SampleEditor::of(editor).edit(*sample); },
	[](void *editor, const nee_bpf_symbol *symbol) {
		SampleEditor::of(editor).bpf_code().on_symbol(*symbol);
	},
	[](void *editor, uint32_t tid, uint32_t program) {
		SampleEditor::of(editor).bpf_code().on_load(tid, program);
	},
	[](void *editor, uint64_t time) { return SampleEditor::of(editor).add_hits_before(time); },
};

Status check(int result)
{
	if (!result)
		return {};
	errno = -result;
	return fail_errno("cannot finish the recording");
}

std::vector<nee_alias> aliases_of(const std::vector<RecordedProbe> &probes)
{
	std::vector<nee_alias> aliases;

	for (const RecordedProbe &probe : probes) {
		for (const uint64_t id : probe.ids)
			aliases.push_back({id, probe.stand_in.c_str()});
	}
	return aliases;
}

} // namespace

Status make_readable(const std::string &input, const std::vector<RecordedProbe> &probes)
{
	const std::vector<nee_alias> aliases = aliases_of(probes);

	return check(nee_relabel_file(input.c_str(), aliases.data(), aliases.size()));
}

Result<FinishedRecording> finish_recording(const FinishOptions &options, const CodeLog &log,
					   Progress &progress)
{
	std::unique_ptr<nee_rewrite, decltype(&nee_rewrite_close)> rewrite(
		nee_rewrite_open(options.input.c_str(), options.output.c_str()), nee_rewrite_close);

	NEE_CHECK(check(rewrite ? 0 : -errno));
	const std::vector<nee_alias> aliases = aliases_of(options.probes);

	NEE_CHECK(check(nee_rewrite_add_aliases(rewrite.get(), aliases.data(), aliases.size())));
	CodeStore store(options.code_folder);
	RecordedFiles files(log, options.started);
	SampleEditor editor(log, rewrite.get(), store, files, options, progress);
	nee_rewrite_totals totals;
	uint64_t lost_elsewhere = 0, lost_hits = 0;

	for (const RecordedProbe &probe : options.probes) {
		const int event = nee_rewrite_rename_event(rewrite.get(), probe.stand_in.c_str(),
							   probe.name.c_str());

		NEE_CHECK(check(std::min(event, 0)));
		editor.add_probe(event, probe);
		lost_elsewhere += probe.lost;
		lost_hits += probe.lost_hits;
	}
	options.hits.rewind();
	if (options.enclave_states) {
		const auto note = [](void *states, const nee_ring_record *record) {
			static_cast<EnclaveStates *>(states)->note(*record);
		};

		NEE_CHECK(check(nee_rewrite_scan_states(rewrite.get(), note, &editor.states())));
		editor.states().finish_index();
	}
	if (options.enclave_stops >= 0)
		NEE_CHECK(editor.states().load_stops(options.enclave_stops, options.first_stop));
	if (options.tasks)
		nee_rewrite_continue(rewrite.get(), options.tasks->data(), options.tasks->size());
	NEE_CHECK(check(nee_rewrite_records(rewrite.get(), &EDITOR_OPS, &editor, &totals)));
	if (options.tasks)
		*options.tasks = editor.tasks()->records();
	editor.bpf_profile().set_programs(editor.bpf_code().programs());
	editor.shown().finish();
	FinishedRecording finished = {
		totals.samples, std::max(totals.lost, lost_elsewhere) + lost_hits, store.finish(),
		std::move(editor.bpf_profile()), editor.stacks().totals()};

	for (const auto &more :
	     {files.warnings(), editor.states().warnings(), editor.arguments().warnings()})
		finished.warnings.insert(finished.warnings.end(), more.begin(), more.end());
	NEE_CHECK(check(nee_rewrite_header(rewrite.get(), options.fill_build_id_cache)));
	return finished;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/record_bpf.hpp"

#include <algorithm>
#include <cstdio>
#include <linux/bpf.h>
#include <linux/perf_event.h>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"

namespace nee {
namespace {

// A prime, so as not to keep step with the tick or any other timer.
constexpr const char *KERNEL_FREQUENCY = "997";
constexpr std::string_view KERNEL_CYCLES = "cycles:k";

bool can_sample_cycles()
{
	perf_event_attr attr = {};
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_HARDWARE;
	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	attr.sample_period = NS_PER_SECOND;
	attr.disabled = attr.exclude_kernel = 1;
	return open_perf_event(attr, 0) || errno == EACCES || errno == EPERM;
}

// Whether a default -F is harmless to the event. It would thin out a tracepoint's samples.
bool takes_frequency(const EventSpec &event)
{
	const std::string name = event.text.substr(0, event.text.find(':'));
	return event.probe || name == "cycles" || name == "cpu-clock" || name == "task-clock";
}

// Replaces cycles:k where it cannot be sampled. Returns whether any event samples only the kernel.
bool fall_back_to_clock(std::vector<EventSpec> &events)
{
	bool kernel_only = false;
	for (EventSpec &event : events) {
		if (starts_with(event.text, KERNEL_CYCLES) && !can_sample_cycles()) {
			print_warning("this machine cannot sample " + event.text +
				      ", so cpu-clock:k is sampled, which misses code that runs "
				      "with interrupts off");
			event.text = "cpu-clock:k";
		}
		kernel_only |=
			starts_with(event.text, KERNEL_CYCLES) || event.text == "cpu-clock:k";
	}
	return kernel_only;
}

void warn_of_hidden_names()
{
	const struct {
		const char *name, *hiding_values, *effect, *remedy;
	} settings[] = {
		{"kernel.kptr_restrict", "2",
		 "hides the names of helpers and of the BPF programs that are loaded already", "1"},
		{"net.core.bpf_jit_enable", "0",
		 "leaves new BPF programs to the interpreter, where they have no names", "1"},
		{"net.core.bpf_jit_kallsyms", "0",
		 "hides the names of the BPF trampolines that exist already", "1"},
		{"net.core.bpf_jit_harden", "12",
		 "hides the names of the BPF trampolines that exist already", "0"},
	};
	for (const auto &setting : settings) {
		std::string path = format("/proc/sys/%s", setting.name);
		std::replace(path.begin(), path.end(), '.', '/');
		const Result<std::string> text = read_file(path);
		const std::string value(text ? trim(*text) : "");
		if (!value.empty() && contains(setting.hiding_values, value))
			print_warning(format("%s is %s, which %s; try sysctl %s=%s", setting.name,
					     value.c_str(), setting.effect, setting.name,
					     setting.remedy));
	}
}

} // namespace

Result<BpfRecording> BpfRecording::prepare(const std::string &programs, RunOptions &run,
					   SamplingOptions &sampling)
{
	BpfRecording recording;
	std::vector<EventSpec> &events = run.events;
	Target &target = run.target;
	bool any_loaded = false;
	const auto see = [&](const LoadedProgram &program) {
		any_loaded = true;
		recording.choice_.takes(program);
	};

	recording.asked_for_ = !programs.empty();
	if (recording.asked_for_) {
		recording.choice_ = NEE_TRY(ProgramChoice::parse(programs));
		NEE_CHECK(for_each_loaded_program(see));
		NEE_CHECK(recording.choice_.check_all_found(target.launched() || target.wait));
		if (events.empty()) {
			events = NEE_TRY(parse_event_list(KERNEL_CYCLES));
			// Programs run, and are loaded, in any process.
			target.system_wide |= !target.pid && target.images.empty();
		}
	}
	if (sampling.call_graph.empty() &&
	    (recording.asked_for_ || (events.empty() && !target.bpf.empty())))
		sampling.call_graph = "fp";
	const bool bpf = recording.asked_for_ || !target.bpf.empty();
	if (!fall_back_to_clock(events) && !target.system_wide && !bpf)
		return recording;

	if (sampling.frequency.empty() && !sampling.period &&
	    std::all_of(events.begin(), events.end(), takes_frequency))
		sampling.frequency = KERNEL_FREQUENCY;
	if (bpf || (for_each_loaded_program(see) && any_loaded))
		warn_of_hidden_names();
	return recording;
}

Status BpfRecording::summarize(const BpfProfile &profile)
{
	std::vector<bool> chosen;
	for (const RecordedProgram &program : profile.programs())
		chosen.push_back(
			choice_.takes(program.id, program.name) ||
			choice_.takes(program.id, program.name.substr(0, BPF_OBJ_NAME_LEN - 1)));
	std::vector<size_t> shown = profile.sampled();
	shown.erase(std::remove_if(shown.begin(), shown.end(),
				   [&](size_t index) { return !chosen[index]; }),
		    shown.end());

	if (!shown.empty()) {
		const Result<std::string> kallsyms = read_file("/proc/kallsyms");
		fputs(profile.text(shown, kallsyms ? *kallsyms : "").c_str(), stderr);
	}
	NEE_CHECK(choice_.check_all_found());
	if (shown.empty() && asked_for_)
		print_warning("no sample of CPU time fell in the BPF programs; "
			      "perf nee stat --bpf-prog tells whether they run");
	return {};
}

} // namespace nee

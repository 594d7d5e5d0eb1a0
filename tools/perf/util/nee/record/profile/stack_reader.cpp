// SPDX-License-Identifier: GPL-2.0
#include "nee/record/profile/stack_reader.hpp"

#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <unistd.h>
#include <unordered_map>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/record/profile/frame_namer.hpp"

namespace nee {
namespace {

bool is_event(std::string_view name, std::string_view wanted)
{
	return wanted.empty() || name == wanted ||
	       (consume(name, wanted) && consume(name, ":") &&
		name.find_first_not_of("ukhpPGHI") == std::string_view::npos);
}

class StackReader {
public:
	StackReader(const ProfileRequest &request, Progress &progress)
		: request_(request), progress_(progress)
	{
		if (request.timeline)
			profile_.timeline.emplace();
	}

	void take(const nee_stack_sample &sample)
	{
		const std::optional<uint32_t> event = event_of(sample);

		progress_.update(sample.progress);
		if (!event)
			return;
		const uint32_t thread = thread_of(sample), stack = stack_of(sample);
		const Weight weight{1, sample.period};

		profile_.events[*event].total += weight;
		profile_.events[*event].weights[{thread, stack}] += weight;
		if (!profile_.first_time || sample.time < profile_.first_time)
			profile_.first_time = sample.time;
		profile_.last_time = std::max(profile_.last_time, sample.time);
		if (profile_.timeline)
			profile_.timeline->add({*event, thread},
					       {sample.time, sample.period, stack});
	}

	void take(const nee_recording &recording)
	{
		for (size_t i = 0; i < recording.argument_count; i++)
			profile_.command_line.append(i ? " " : "")
				.append(i ? recording.arguments[i]
					  : base_name(*recording.arguments));
		profile_.host = recording.host ? recording.host : "";
		profile_.lost = recording.lost;
		if (recording.date_offset)
			profile_.start_date = profile_.first_time + recording.date_offset;
		if (recording.lost)
			profile_.warnings.push_back(
				format("the recording lost %" PRIu64 " samples", recording.lost));
	}

	Result<Profile> finish(const std::string &path)
	{
		if (profile_.events.empty() && !unwanted_.empty())
			return fail("%s has no samples of %s, only of %s", path.c_str(),
				    request_.event.c_str(), unwanted_.c_str());
		namer_.fill(profile_);
		return std::move(profile_);
	}

private:
	// Nothing if it is not wanted.
	std::optional<uint32_t> event_of(const nee_stack_sample &sample)
	{
		const auto [event, added] = events_.try_emplace(sample.event);

		if (added && is_event(sample.event, request_.event)) {
			event->second = profile_.events.size();
			profile_.events.push_back({sample.event, sample.is_clock});
		} else if (added) {
			unwanted_ += format(unwanted_.empty() ? "%s" : ", %s", sample.event);
		}
		return event->second;
	}

	uint32_t thread_of(const nee_stack_sample &sample)
	{
		std::vector<ProfileThread> &threads = profile_.threads;
		std::vector<uint32_t> &candidates = threads_[sample.tid];

		for (const uint32_t known : candidates) {
			if (threads[known].pid == sample.pid &&
			    threads[known].name == sample.thread &&
			    threads[known].command == sample.command)
				return known;
		}
		threads.push_back({sample.pid, sample.tid, sample.command, sample.thread});
		return candidates.emplace_back(threads.size() - 1);
	}

	uint32_t stack_of(const nee_stack_sample &sample)
	{
		uint32_t stack = NO_CALLER;

		for (size_t i = sample.depth; i--;) {
			for (const uint32_t frame : namer_.frames_at(sample.frames[i])) {
				const auto [callee, added] = callees_.try_emplace(
					uint64_t(stack) << 32 | frame, profile_.stacks.size());

				if (added)
					profile_.stacks.push_back({stack, frame});
				stack = callee->second;
			}
		}
		return stack;
	}

	const ProfileRequest &request_;
	Progress &progress_;
	Profile profile_;
	FrameNamer namer_;
	std::string unwanted_; // the names of the other events
	std::unordered_map<const void *, std::optional<uint32_t>> events_; // by perf's name
	std::unordered_map<uint32_t, std::vector<uint32_t>> threads_;	   // by tid
	std::unordered_map<uint64_t, uint32_t> callees_; // stacks, by caller and frame
};

} // namespace

bool is_recording(const std::string &path)
{
	const Result<Fd> file = open_regular(path);

	return file && nee_has_perf_magic(file->get());
}

Result<Profile> read_profile(const std::string &recording, const ProfileRequest &request,
			     Progress &progress)
{
	const Fd file = NEE_TRY(open_regular(recording));

	if (const char *fault = nee_fault_of_recording(file.get()))
		return fail("%s %s", recording.c_str(), fault);

	StackReader reader(request, progress);
	constexpr nee_stack_ops OPS = {
		[](void *context, const nee_stack_sample *sample) {
			static_cast<StackReader *>(context)->take(*sample);
		},
		[](void *context, const nee_recording *facts) {
			static_cast<StackReader *>(context)->take(*facts);
		},
	};
	// To perf, "-" would be standard input.
	const int error = -nee_read_stacks(real_path(recording).c_str(), &OPS, &reader);

	if (error == ENOMEM)
		return fail("%s is damaged, or too large for memory", recording.c_str());
	if (error)
		return fail("%s is damaged: perf cannot parse it", recording.c_str());
	return reader.finish(recording);
}

} // namespace nee

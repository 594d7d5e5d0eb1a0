// SPDX-License-Identifier: GPL-2.0
#include "nee/record/stack_reader.hpp"

#include <cerrno>
#include <map>
#include <tuple>
#include <unordered_map>

#include "nee/bridge/stacks.h"
#include "nee/image/plain_names.hpp"
#include "nee/image/source_frames.hpp"

namespace nee {
namespace {

class StackReader {
public:
	using Visitor = std::function<void(const StackSample &)>;

	StackReader(Progress &progress, const Visitor &visit) : progress_(progress), visit_(visit)
	{
	}

	void take(const nee_stack_sample &read)
	{
		StackSample sample = {read.event, read.command, read.pid, read.tid,
				      read.time,  read.period,	{}};

		for (size_t i = 0; i < read.depth; i++) {
			const Functions &functions = functions_at(read.frames[i]);

			sample.stack.insert(sample.stack.end(), functions.begin(), functions.end());
		}
		visit_(sample);
		progress_.update(read.progress);
	}

private:
	using Functions = std::vector<const StackFunction *>;

	// Innermost first, and last the one whose symbol has the address.
	const Functions &functions_at(const nee_stack_frame &frame)
	{
		const char *name = frame.function ? frame.function : "[unknown]";
		Functions &functions = addresses_[frame.file][frame.address];

		// An address is reused when a BPF program is unloaded.
		if (!functions.empty() && functions.back()->name == name)
			return functions;
		functions.clear();
		SourceFrames *source = frame.function && frame.file && !frame.in_kernel
					       ? sources_.find(frame.debug_file)
					       : nullptr;

		if (source) {
			for (const SourceFrame &call :
			     source->at(frame.address, SourceFrames::Lines::Omit)) {
				if (call.inlined)
					functions.push_back(
						intern(demangle(call.inlined), frame, true));
			}
		}
		functions.push_back(intern(name, frame, false));
		return functions;
	}

	const StackFunction *intern(const std::string &name, const nee_stack_frame &frame,
				    bool inlined)
	{
		const std::string file = frame.file ? frame.file : "";
		const StackFunction first{functions_.size(), name, file, inlined, frame.in_kernel};

		return &functions_.try_emplace({name, file, inlined, frame.in_kernel}, first)
				.first->second;
	}

	Progress &progress_;
	const Visitor &visit_;
	SourceFiles sources_;
	std::map<std::tuple<std::string, std::string, bool, bool>, StackFunction> functions_;
	// By where perf keeps the file's name, and then by address.
	std::unordered_map<const void *, std::unordered_map<uint64_t, Functions>> addresses_;
};

} // namespace

Status read_stacks(const std::string &recording, Progress &progress,
		   const std::function<void(const StackSample &)> &visit)
{
	StackReader reader(progress, visit);
	const auto take = [](void *context, const nee_stack_sample *sample) {
		static_cast<StackReader *>(context)->take(*sample);
	};

	errno = -nee_read_stacks(recording.c_str(), take, &reader);
	if (errno)
		return fail_errno("cannot read %s", recording.c_str());
	return {};
}

} // namespace nee

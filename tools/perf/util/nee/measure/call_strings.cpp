// SPDX-License-Identifier: GPL-2.0
/*
 * The strings come apart from the hits, with a time just before theirs. So a hit's strings are
 * the last that its thread sent before it. Calls that a filter has dropped send strings too.
 */
#include "nee/measure/call_strings.hpp"

#include <algorithm>
#include <cstring>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "nee/base/text.hpp"
#include "nee/bpf/string_capture.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/measure/tracepoint.hpp"

namespace nee {
namespace {

// The longest that a thread is expected to be held up between its strings and its hit.
constexpr uint64_t KEEP_NS = NS_PER_SECOND;
// The stream keeps a hit for longer than the first anyway. Its rings fill while it waits.
constexpr uint64_t WAIT_FROM_NS = 20 * NS_PER_MS, WAIT_UNTIL_NS = 500 * NS_PER_MS;
constexpr size_t COMMON_PID_AT = 4;

// After a successful exec, the string's address means something else.
Result<std::vector<StringCapture::SecondTry>> second_tries(std::string_view entry)
{
	std::vector<StringCapture::SecondTry> tries;
	consume(entry, "sys_enter_");
	if (entry == "execveat")
		return tries;
	if (entry == "execve") {
		const Tracepoint exec = NEE_TRY(find_tracepoint("sched:sched_process_exec"));
		const Operand *copy = find_operand(exec.fields, "filename");
		if (!copy)
			return tries;
		tries.push_back({exec.id, copy->code});
	}
	tries.push_back({NEE_TRY(find_tracepoint("syscalls:sys_exit_" + std::string(entry))).id});
	return tries;
}

} // namespace

CallStrings::CallStrings() = default;
CallStrings::~CallStrings() = default;

Result<std::unique_ptr<CallStrings>> CallStrings::open(const Target &target, const Session &session,
						       const std::vector<HitSource> &sources)
{
	std::unique_ptr<CallStrings> self(new CallStrings);
	std::map<uint64_t, StringCapture::Call> calls;
	for (const HitSource &source : sources) {
		std::vector<CallString> &arguments = self->arguments_.emplace_back();
		std::vector<uint32_t> offsets;
		for (const tep_format_field *field = source.format ? source.format->format.fields
								   : nullptr;
		     field; field = field->next) {
			if (!is_user_string(*field))
				continue;
			offsets.push_back(field->offset);
			arguments.push_back({field->offset,
					     {ValueType::Kind::String, MAX_CAPTURED_BYTES, {}},
					     {}});
		}
		if (offsets.empty())
			continue;
		const uint64_t id = source.perf_event->attr.config;
		// With two strings, a filter may need the one that was resident as well.
		const bool only_late = source.late_filter && offsets.size() == 1 &&
				       (!calls.count(id) || calls[id].only_late);
		calls[id] = {id, offsets, NEE_TRY(second_tries(source.format->name)), only_late};
	}
	if (calls.empty())
		return std::unique_ptr<CallStrings>();

	std::optional<FollowedTasks> tasks;
	if (session.pid())
		tasks = NEE_TRY(follow_tasks(target, session));
	const auto keep = [&kept = *self](const CapturedString &string) {
		kept.calls_[string.tid][string.time].strings[int(string.offset)] = string.text;
		if (string.postponed)
			kept.postponed_.emplace(string.time, string.tid, string.offset);
		else
			kept.postponed_.erase({string.time, string.tid, string.offset});
	};
	self->capture_ = NEE_TRY(StringCapture::open(std::move(tasks), keep));
	for (const auto &[id, call] : calls)
		NEE_CHECK(self->capture_->add(call));
	return self;
}

void CallStrings::poll()
{
	polled_ = monotonic_ns();
	capture_->poll();
}

const std::vector<CallString> *CallStrings::of(const Hit &hit)
{
	std::vector<CallString> &arguments = arguments_[hit.source];
	if (arguments.empty())
		return nullptr;
	for (CallString &argument : arguments)
		argument.value = {};
	if (hit.time >= polled_ || !postponed_.empty())
		poll();

	pid_t tid;
	memcpy(&tid, &hit.raw[COMMON_PID_AT], sizeof(tid));
	std::map<uint64_t, Call> &calls = calls_[tid];
	const auto later = calls.upper_bound(hit.time);
	if (later == calls.begin())
		return &arguments;
	Call &call = calls.erase(calls.begin(), std::prev(later))->second;
	// If this hit's own strings were lost, these are those of an earlier call.
	if (std::count(call.sources.begin(), call.sources.end(), hit.source))
		return &arguments;
	call.sources.push_back(hit.source);
	for (CallString &argument : arguments) {
		if (const std::optional<std::string> &text = call.strings[argument.offset]) {
			argument.value.known = true;
			argument.value.bytes = *text;
		}
	}
	return &arguments;
}

bool CallStrings::are_awaited()
{
	poll();
	const auto oldest_is_older = [&](uint64_t age) {
		return !postponed_.empty() && std::get<0>(*postponed_.begin()) + age < polled_;
	};
	while (oldest_is_older(WAIT_UNTIL_NS))
		postponed_.erase(postponed_.begin());
	return oldest_is_older(WAIT_FROM_NS);
}

void CallStrings::advance(uint64_t time)
{
	for (auto thread = calls_.begin(); thread != calls_.end();) {
		std::map<uint64_t, Call> &calls = thread->second;
		calls.erase(calls.begin(), calls.lower_bound(time - std::min(time, KEEP_NS)));
		thread = calls.empty() ? calls_.erase(thread) : std::next(thread);
	}
}

uint64_t CallStrings::lost() const
{
	return capture_->lost();
}

} // namespace nee

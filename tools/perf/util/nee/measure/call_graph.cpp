// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/call_graph.hpp"

#include "nee/arch/x86_64/jump_condition.hpp"

namespace nee {
namespace {

using Ending = CallRow::Ending;

// A call that has run for so long is shown without waiting for its end.
constexpr uint64_t LONG_CALL_NS = 200 * NS_PER_MS;
constexpr size_t MOST_ABANDONED_KEPT = 1 << 16;

// The stack pointer, and at an entry the result of the filter if there is one.
size_t hidden_values(const HitSource &source, const HitLayout &site)
{
	return 1 + (site.role.entry && !source.event->spec().filter.empty());
}

uint64_t time_between(uint64_t start, uint64_t end)
{
	return end - std::min(start, end);
}

} // namespace

ShownValues::ShownValues(const DecodedHit &hit, size_t hidden)
{
	if (!hit.layout)
		return;
	fields = hit.layout->fields.data() + hidden;
	values = hit.values.data() + hidden;
	count = hit.values.size() - hidden;
}

size_t CallGraph::Stack::depth() const
{
	if (calls.empty())
		return 0;
	return calls.back().depth + (calls.back().chosen && !calls.back().entry.empty());
}

CallGraph::Stack &CallGraph::stack_of(const Hit &hit, uint64_t position)
{
	const uint64_t goroutine = goroutine_at(position);
	Stack &stack = stacks_[{goroutine ? hit.pid : hit.tid, goroutine}];
	stack.pid = hit.pid;
	stack.tid = hit.tid;
	stack.goroutine = goroutine;
	stack.comm = hit.comm;
	now_ = hit.time;
	return stack;
}

// Two events that match one function would show each call as abandoned, and then again.
bool CallGraph::is_duplicate(const HitSource &source, const HitLayout &site)
{
	return owners_.try_emplace(site.symbol, &source).first->second != &source;
}

bool CallGraph::is_shown(const Call &call) const
{
	return call.chosen && call.depth < limits_.depth;
}

CallRow CallGraph::row_of(const Stack &stack, const Call &call, bool with_entry)
{
	const Event &event = *call.source->event;
	CallRow row{stack, *call.source, call.site->symbol,
		    event.functions().name_of(call.site->function), call.depth};
	if (with_entry && decode_hit(event.layouts(), call.entry, entry_)) {
		row.start_time = call.time;
		row.arguments = ShownValues(entry_, hidden_values(*call.source, *call.site));
	}
	return row;
}

void CallGraph::start_calls(Stack &stack, size_t count)
{
	for (; stack.started < count; stack.started++) {
		const Call &call = stack.calls[stack.started];
		if (!is_shown(call) || call.entry.empty())
			continue;
		CallRow row = row_of(stack, call, true);
		row.starts = true;
		write_(row);
	}
}

// Ends all but the outermost `kept` calls. They ended at some time before `now`.
void CallGraph::abandon(Stack &stack, size_t kept, Ending how, uint64_t now)
{
	for (; stack.calls.size() > kept; stack.calls.pop_back()) {
		Call &call = stack.calls.back();
		const size_t outer = stack.calls.size() - 1;
		const bool started = stack.started > outer;
		if (is_shown(call) && !call.entry.empty() &&
		    (started || time_between(call.time, now) >= limits_.least_ns)) {
			start_calls(stack, outer);
			CallRow row = row_of(stack, call, true);
			row.starts = !started;
			row.ending = how;
			row.end_time = how == Ending::Unfinished ? now : stack.last_hit;
			write_(row);
		}
		stack.started = std::min(stack.started, outer);
		if (abandoned_.size() >= MOST_ABANDONED_KEPT)
			abandoned_.clear();
		const std::pair key(stack.pid, call.position);
		abandoned_.insert_or_assign(key, std::move(call));
	}
}

void CallGraph::enter(Stack &stack, Call call)
{
	size_t kept = stack.calls.size();
	while (kept && stack.calls[kept - 1].position <= call.position)
		kept--;
	const bool goes_on = kept < stack.calls.size() && stack.calls[kept].looping &&
			     stack.calls[kept].position == call.position;
	abandon(stack, kept + goes_on, Ending::Abandoned, call.time);
	if (goes_on) {
		stack.calls.back().looping = false;
		return;
	}
	abandoned_.erase({stack.pid, call.position});
	call.depth = stack.depth();
	stack.calls.push_back(std::move(call));
}

// Abandons the calls below the one that the exit is in, and returns whether that was found.
// If the exit's stack pointer is not the entry's, the nearest call in that direction is taken.
bool CallGraph::unwind_to(Stack &stack, const Call &exit)
{
	const std::vector<Call> &calls = stack.calls;
	const auto matches = [&](size_t index) {
		return index < calls.size() && calls[index].source == exit.source &&
		       calls[index].site->function == exit.site->function;
	};
	size_t above = calls.size();
	while (above && calls[above - 1].position <= exit.position)
		above--;

	const StackLevel level = exit.site->role.level;
	const bool found_below = matches(above) && (level == StackLevel::Shallower ||
						    calls[above].position == exit.position);
	abandon(stack, above + found_below, Ending::Abandoned, exit.time);
	return found_below || (level == StackLevel::Deeper && matches(above - 1));
}

void CallGraph::leave(Stack &stack, const Call &exit, const Hit &hit, const ShownValues &result)
{
	const bool nested = unwind_to(stack, exit);
	const size_t outer = stack.calls.size() - nested;
	const bool started = nested && stack.started > outer;
	auto call = exit;
	if (nested) {
		call = std::move(stack.calls.back());
		stack.calls.pop_back();
		stack.started = std::min(stack.started, outer);
	} else if (auto resumed = abandoned_.extract({stack.pid, exit.position});
		   resumed && resumed.mapped().source == exit.source &&
		   resumed.mapped().site->function == exit.site->function) {
		call = std::move(resumed.mapped());
	}
	call.depth = stack.depth();

	const bool timed = !call.entry.empty();
	const ProbeTime probes = hit.tolls.since(call.spent, call.tid == hit.tid);
	const uint64_t duration =
		time_between(timed ? call.time + probes.ns : complete_since_, hit.time);
	if (!is_shown(call) || (!started && duration < limits_.least_ns))
		return;
	start_calls(stack, outer);
	CallRow row = row_of(stack, call, nested);
	row.starts = nested && timed && !started;
	row.ending = exit.site->role.tail_call ? Ending::TailCall : Ending::Return;
	row.end_time = hit.time;
	if (timed) {
		row.duration_ns = duration;
		row.doubt = probes.doubt(double(duration));
	}
	if (row.ending == Ending::Return)
		row.result = result;
	write_(row);
}

void CallGraph::add(const HitSource &source, const Hit &hit, const DecodedHit &decoded)
{
	const HitLayout &site = *decoded.layout;
	if (is_duplicate(source, site))
		return;
	const uint64_t position = decoded.values[0].number;
	const Call here{&source, &site, position, hit.time, hit.tid, hit.tolls.so_far, {}, 0, true};
	Stack &stack = stack_of(hit, position);

	if (site.role.entry) {
		auto call = here;
		call.entry = hit.raw;
		if (hidden_values(source, site) > 1) {
			call.chosen = decoded.values[1].known && decoded.values[1].number;
			undecided_[&source] += !decoded.values[1].known;
		}
		enter(stack, std::move(call));
	}
	if (site.role.loop) {
		// The rest of a call whose start was not seen must not pass for a whole one.
		if (!unwind_to(stack, here))
			enter(stack, here);
		stack.calls.back().looping = true;
	}
	if (site.role.exit)
		leave(stack, here, hit, site.role.entry ? ShownValues() : ShownValues(decoded, 1));
	stack.last_hit = hit.time;
}

std::optional<size_t> CallGraph::place(const Hit &hit)
{
	Stack &stack = stack_of(hit, 0);
	stack.last_hit = hit.time;
	if (stack.depth() >= limits_.depth)
		return std::nullopt;
	start_calls(stack, stack.calls.size());
	return stack.depth();
}

void CallGraph::advance(uint64_t time)
{
	const uint64_t long_ns = std::max(LONG_CALL_NS, limits_.least_ns);
	for (auto at = stacks_.begin(); at != stacks_.end();) {
		Stack &stack = at->second;
		while (stack.started < stack.calls.size() &&
		       time_between(stack.calls[stack.started].time, time) >= long_ns)
			start_calls(stack, stack.started + 1);
		at = stack.calls.empty() ? stacks_.erase(at) : std::next(at);
	}
	now_ = std::max(now_, time);
}

void CallGraph::end_thread(pid_t tid)
{
	if (auto ended = stacks_.extract({tid, 0}))
		abandon(ended.mapped(), 0, Ending::Abandoned, now_);
}

void CallGraph::end_all(Ending ending)
{
	for (auto &[key, stack] : stacks_)
		abandon(stack, 0, ending, now_);
	abandoned_.clear();
	complete_since_ = now_;
}

} // namespace nee

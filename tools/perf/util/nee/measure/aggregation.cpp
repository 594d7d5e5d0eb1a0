// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/aggregation.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/expr/filter.hpp"
#include "nee/expr/scanner.hpp"

namespace nee {
namespace {

struct CallEnds {
	std::string entry;
	std::string exit;
};

std::optional<CallEnds> system_call_of(std::string_view name)
{
	for (const std::string system : {"syscalls:sys_", "raw_syscalls:sys_"}) {
		if (consume(name, system + "enter") || consume(name, system + "exit"))
			return CallEnds{system + "enter" + std::string(name),
					system + "exit" + std::string(name)};
	}
	return std::nullopt;
}

bool may_not_return(std::string_view entry)
{
	return entry == "raw_syscalls:sys_enter" || starts_with(entry, "syscalls:sys_enter_exit") ||
	       starts_with(entry, "syscalls:sys_enter_execve");
}

// The kernel applies its own filters only after programs have run.
Result<Expression> compile_for(const Tracepoint &tracepoint, const std::string &filter)
{
	if (filter.empty())
		return Expression();
	Result<Expression> code = compile_filter(filter, tracepoint.fields);
	if (code && std::any_of(code->begin(), code->end(), [](const lwfp_filter_insn &insn) {
		    return insn.op == LWFP_OP_REG;
	    }))
		code = fail("a tracepoint has no registers; a field of such a name is $NAME");
	if (!code)
		return fail("%s: %s", tracepoint.name.c_str(), code.error().message.c_str());
	return code;
}

Result<FollowedTasks> follow(const Target &target, pid_t pid)
{
	if (!target.inherit)
		return FollowedTasks::open(pid, target.launched(), std::nullopt);
	const Tracepoint forks = NEE_TRY(find_tracepoint("sched:sched_process_fork"));
	const Operand *child = find_operand(forks.fields, "child_pid");
	if (!child)
		return fail("%s has no child_pid", forks.name.c_str());
	return FollowedTasks::open(pid, target.launched(), {{forks.id, child->code}});
}

} // namespace

Result<Aggregation> Aggregation::plan(const std::vector<EventSpec> &events,
				      const std::vector<std::string> &key, bool latency,
				      uint32_t capacity)
{
	Aggregation all;
	all.key_ = key;
	all.latency_ = latency;
	for (const EventSpec &event : events) {
		if (event.enclave)
			all.others_.push_back(event);
		else
			NEE_CHECK(event.probe ? all.add_probe(event) : all.add_perf_events(event));
	}
	if (latency && std::none_of(all.events_.begin(), all.events_.end(),
				    [](const AggregatedEvent &event) { return event.exit; }))
		return fail(
			"--latency needs a function or a system call, as in -e syscalls:sys_enter_read");
	if (all.events_.empty())
		return fail("--by needs a probe or a tracepoint; give one with -e");
	if (all.events_.size() > MAX_AGGREGATED_EVENTS)
		return fail("--by and --latency take at most %zu events", MAX_AGGREGATED_EVENTS);

	all.aggregator_ = NEE_TRY(Aggregator::create(all.sources_, capacity, latency));
	for (size_t index = 0; index < all.events_.size(); index++) {
		AggregatedEvent &event = all.events_[index];
		if (event.entry)
			continue;
		event.programs.push_back(
			NEE_TRY(all.aggregator_->counting_program(index, BPF_PROG_TYPE_KPROBE)));
		all.probes_[event.probe].programs.push_back({event.programs.back().get(), 0});
		event.probe += all.others_.size();
	}
	return all;
}

Status Aggregation::add_probe(EventSpec event)
{
	if (latency_)
		return fail("%s: a probe takes --by or --latency, not both", event.text.c_str());
	const GroupKey key = NEE_TRY(GroupKey::for_probe(key_, event));
	sources_.push_back({key.sources(), {}});
	events_.push_back({event.text, key, std::nullopt, std::nullopt, probes_.size()});
	probes_.push_back(std::move(event));
	return {};
}

Status Aggregation::add_perf_events(const EventSpec &event)
{
	const std::vector<PerfEvent> all = NEE_TRY(expand_perf_events(event.text));
	const auto takes = [&](const PerfEvent &each) {
		return each.tracepoint && (!key_.empty() || system_call_of(each.tracepoint->name));
	};
	// Whole, so that groups stay groups.
	if (std::none_of(all.begin(), all.end(), takes)) {
		others_.push_back(event);
		return {};
	}
	for (const PerfEvent &each : all) {
		if (takes(each))
			NEE_CHECK(add_tracepoint(each, event.filter));
		else
			others_.push_back({each.name, std::nullopt, event.filter});
	}
	return {};
}

Status Aggregation::add_tracepoint(const PerfEvent &event, const std::string &filter)
{
	Tracepoint entry = *event.tracepoint;
	std::optional<Tracepoint> exit;
	if (const auto call = latency_ ? system_call_of(entry.name) : std::nullopt) {
		entry = NEE_TRY(find_tracepoint(call->entry));
		exit = NEE_TRY(find_tracepoint(call->exit));
	}

	const GroupKey key =
		NEE_TRY(GroupKey::for_tracepoint(key_, entry, exit ? &*exit : nullptr));
	sources_.push_back({key.sources(), NEE_TRY(compile_for(*event.tracepoint, filter)),
			    entry.id != event.tracepoint->id});
	events_.push_back({event.name, key, std::move(entry), std::move(exit)});
	return {};
}

std::vector<EventSpec> Aggregation::session_events() const
{
	std::vector<EventSpec> events = others_;
	events.insert(events.end(), probes_.begin(), probes_.end());
	return events;
}

Status Aggregation::attach(const Target &target, pid_t pid)
{
	if (pid && events_.size() > probes_.size())
		aggregator_->restrict_to(NEE_TRY(follow(target, pid)));
	for (size_t index = 0; index < events_.size(); index++) {
		const Status attached = events_[index].entry ? attach_tracepoint(index) : Status();
		if (!attached)
			return fail("%s: %s", events_[index].name.c_str(),
				    attached.error().message.c_str());
	}
	return {};
}

Status Aggregation::attach_tracepoint(size_t index)
{
	AggregatedEvent &event = events_[index];
	const auto put = [&](Result<Fd> program, const Tracepoint &place) -> Status {
		event.programs.push_back(NEE_TRY(std::move(program)));
		links_.push_back(NEE_TRY(attach_to_tracepoint(event.programs.back(), place.id)));
		return {};
	};
	if (!event.exit)
		return put(aggregator_->counting_program(index, BPF_PROG_TYPE_TRACEPOINT),
			   *event.entry);

	if (may_not_return(event.entry->name))
		links_.push_back(NEE_TRY(attach_program(
			NEE_TRY(aggregator_->forgetting_program(index)), "sched_process_exit")));
	NEE_CHECK(put(aggregator_->exit_program(index), *event.exit));
	return put(aggregator_->entry_program(index), *event.entry);
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/bpf_probes.hpp"

#include <algorithm>
#include <tuple>

#include "nee/bpf/object.hpp"
#include "nee/bpf/usdt_spec.hpp"
#include "nee/probe/hit_layout.hpp"
#include "nee/probe/scope.hpp"

namespace nee {
namespace {

struct Placed {
	std::shared_ptr<const BpfObject> object;
	const BpfProgram *program;
	uint32_t number; // in its object
	EventSpec event;
};

Result<std::vector<Placed>> programs_on_probes(const Target &target)
{
	std::vector<Placed> found;
	for (const auto &object : target.bpf) {
		uint32_t number = 0;
		for (const BpfProgram &program : object->programs()) {
			if (program.hook != BpfProgram::Hook::Probe)
				continue;
			Result<std::vector<EventSpec>> events = parse_event_list(program.target);
			if (events && events->size() != 1)
				events = fail("its section must name one probe");
			if (!events)
				return fail("%s: program %s: %s", object->path().c_str(),
					    program.name.c_str(), events.error().message.c_str());
			found.push_back({object, &program, number++, events->front()});
		}
	}
	return found;
}

bool same_probe(const EventSpec &left, const EventSpec &right)
{
	const auto parts = [](const ProbeSpec &spec) {
		return std::tie(spec.name, spec.image, spec.offset, spec.address, spec.at_return,
				spec.usdt);
	};
	return left.probe && right.probe && parts(*left.probe) == parts(*right.probe);
}

// Gives a USDT probe's programs its arguments, as numbers. All of its sites share
// one description, so those that have fewer arguments are given zeros.
class UsdtArguments {
public:
	UsdtArguments(const ProbeSpec &probe, std::vector<Placed> programs)
		: programs_(std::move(programs))
	{
		if (probe.name.find_first_of("*?[") != std::string::npos)
			width_ = MAX_USDT_ARGUMENTS;
	}

	Result<Operands> operator()(const Scope &scope, const Operands &)
	{
		Operands values = scope.site.operands;
		const size_t count = std::min(values.size(), MAX_USDT_ARGUMENTS);
		width_ = width_.value_or(count);
		if (count > *width_)
			return fail("it has more arguments than another site of that name");
		if (!described_ || count > *described_) {
			for (const Placed &placed : programs_)
				NEE_CHECK(describe_usdt_arguments(*placed.object, placed.number,
								  count));
			described_ = count;
		}

		values.resize(*width_);
		for (Operand &value : values) {
			if (value.code.empty() || value.type.kind == ValueType::Kind::Bytes)
				value = {{}, {{LWFP_OP_CONST, 0, 0}}};
			value.type = {};
		}
		return values;
	}

private:
	std::vector<Placed> programs_;
	std::optional<size_t> width_;
	std::optional<size_t> described_;
};

// What --by or --latency does with a probe's hits would not allow for dropping some.
bool takes_programs(const EventSpec &event)
{
	return event.programs.empty() && !event.tallied && event.detail != Detail::Calls;
}

} // namespace

Result<std::vector<EventSpec>> probes_of_programs(const Target &target)
{
	std::vector<EventSpec> events;
	for (const Placed &placed : NEE_TRY(programs_on_probes(target))) {
		if (std::none_of(events.begin(), events.end(), [&](const EventSpec &event) {
			    return same_probe(event, placed.event);
		    }))
			events.push_back(placed.event);
	}
	return events;
}

Result<std::vector<EventSpec>> with_programs(const Target &target, std::vector<EventSpec> events)
{
	const std::vector<Placed> all = NEE_TRY(programs_on_probes(target));
	for (EventSpec &wanted : NEE_TRY(probes_of_programs(target))) {
		// Only the first, so that a program runs once a hit.
		auto event = std::find_if(events.begin(), events.end(), [&](const EventSpec &each) {
			return same_probe(each, wanted) && takes_programs(each);
		});
		wanted.listed = false;
		if (event == events.end())
			event = events.insert(event, wanted);

		std::vector<Placed> programs;
		std::copy_if(
			all.begin(), all.end(), std::back_inserter(programs),
			[&](const Placed &placed) { return same_probe(placed.event, wanted); });
		for (const Placed &placed : programs)
			event->programs.push_back(
				{placed.program->fd, placed.number, placed.program->code});
		if (wanted.probe->usdt)
			event->program_values = UsdtArguments(*wanted.probe, std::move(programs));
		else if (!event->fetch.empty())
			event->program_values = [](const Scope &, const Operands &fetched) {
				return fetched;
			};
	}
	return events;
}

Result<uint32_t> emit_values(const EventSpec &event, const Scope &scope, const Operands &fetched,
			     Operands &shown, Expression &program)
{
	Operands all;
	if (event.program_values)
		all = NEE_TRY(event.program_values(scope, fetched));
	for (Operand &value : all) {
		value.tagged = nullptr;
		if (!value.problem.empty())
			value = {{}, {{LWFP_OP_CONST, 0, UINT64_MAX}, {LWFP_OP_LOAD, 0, 1}}};
	}

	const auto count = std::ptrdiff_t(all.size());
	all.insert(all.end(), shown.begin(), shown.end());
	emit_operands(all, program);
	if (std::any_of(all.begin(), all.begin() + count,
			[](const Operand &value) { return !value.problem.empty(); }))
		return fail("its values and its filter are too much for one hit");
	shown.assign(all.begin() + count, all.end());
	return uint32_t(count);
}

} // namespace nee

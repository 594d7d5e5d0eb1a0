// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/tracepoint.hpp"

extern "C" {
#include <traceevent/event-parse.h>
}

#include "nee/base/text.hpp"
#include "nee/bpf/expression.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/measure/perf_events.hpp"
#include "nee/probe/session.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

// tracefs gives every argument of a system call as an unsigned word, so go by its C type.
void correct_argument(std::string_view declared, ValueType &type)
{
	consume(declared, "const ");
	if (declared == "int" || declared == "pid_t")
		type = {Kind::Signed, sizeof(int), {}};
	else if (declared == "unsigned int" || declared == "unsigned")
		type = {Kind::Unsigned, sizeof(int), {}};
	else if (declared == "long" || declared == "off_t" || declared == "loff_t")
		type.kind = Kind::Signed;
}

// Nothing for a field that is neither a number nor a string.
std::optional<Operand> operand_of(const tep_format_field &field, bool system_call)
{
	Operand operand{};
	operand.name = field.name;
	const auto then = [&](lwfp_op op, uint64_t immediate = 0) {
		operand.code.push_back({op, 0, immediate});
	};
	operand.code = {RECORD_ADDRESS};
	then(LWFP_OP_CONST, field.offset);
	then(LWFP_OP_ADD);

	if (field.flags & TEP_FIELD_IS_ARRAY) {
		if (!(field.flags & TEP_FIELD_IS_STRING) || !contains(field.type, "char") ||
		    contains(field.type, "unsigned") || contains(field.type, "__rel_loc"))
			return std::nullopt;
		operand.type = {Kind::String, uint32_t(field.size), {}};
		if (field.flags & TEP_FIELD_IS_DYNAMIC) {
			then(LWFP_OP_LOAD, sizeof(uint16_t));
			operand.code.insert(operand.code.begin(), RECORD_ADDRESS);
			then(LWFP_OP_ADD);
			operand.type.size = UINT16_MAX;
		}
		return operand;
	}
	if (field.size > 8 || __builtin_popcount(field.size) != 1)
		return std::nullopt;

	ValueType &type = operand.type;
	type = {field.flags & TEP_FIELD_IS_POINTER  ? Kind::Hex
		: field.flags & TEP_FIELD_IS_SIGNED ? Kind::Signed
						    : Kind::Unsigned,
		uint32_t(field.size),
		{}};
	if (system_call)
		correct_argument(field.type, type);
	then(LWFP_OP_LOAD, type.size);
	if (type.kind == Kind::Signed && type.size < 8)
		then(LWFP_OP_SEXT, type.size * 8UL);
	if (std::string_view(field.type) == "const char *")
		type = {Kind::String, UINT16_MAX, {}};
	return operand;
}

Tracepoint tracepoint_of(const tep_event &layout, uint64_t id)
{
	Tracepoint tracepoint{format("%s:%s", layout.system, layout.name), id, {}};
	for (const tep_format_field *field = layout.format.fields; field; field = field->next) {
		if (auto operand = operand_of(*field, starts_with(layout.name, "sys_enter_")))
			tracepoint.fields.push_back(std::move(*operand));
	}
	return tracepoint;
}

} // namespace

Result<std::vector<PerfEvent>> expand_perf_events(const std::string &text)
{
	std::vector<PerfEvent> events;
	for (const TargetEventRef &parsed : NEE_TRY(parse_perf_events(text, {}))) {
		PerfEvent &event = events.emplace_back();
		event.name = parsed->name;
		if (parsed->format)
			event.tracepoint = tracepoint_of(*parsed->format, parsed->attr.config);
	}
	return events;
}

Result<Tracepoint> find_tracepoint(const std::string &name)
{
	const Result<std::vector<PerfEvent>> events = expand_perf_events(name);
	if (!events || !events->front().tracepoint)
		return fail("this kernel lacks the tracepoint %s", name.c_str());
	return *events->front().tracepoint;
}

Result<FollowedTasks> follow_tasks(const Target &target, const Session &session)
{
	const pid_t pid = session.pid();
	if (!target.inherit)
		return FollowedTasks::open(pid, target.launched(), std::nullopt);
	const Tracepoint forks = NEE_TRY(find_tracepoint("sched:sched_process_fork"));
	const Operand *child = find_operand(forks.fields, "child_pid");
	if (!child)
		return fail("%s has no child_pid", forks.name.c_str());
	return FollowedTasks::open(pid, target.launched(),
				   {{forks.id, child->code, [&] { return session.processes(); }}});
}

bool is_user_string(const tep_format_field &field)
{
	const std::string_view call = field.event->name, name = field.name, type = field.type;
	if (!starts_with(call, "sys_enter_"))
		return false;
	if (type == "char *")
		return call == "sys_enter_mount" || call == "sys_enter_umount";
	// The others are data, which have a length and no NUL.
	return type == "const char *" && name != "buf" && !ends_with(name, "msg_ptr");
}

} // namespace nee

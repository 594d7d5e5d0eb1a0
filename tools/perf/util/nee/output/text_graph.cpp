// SPDX-License-Identifier: GPL-2.0
#include "nee/output/text_graph.hpp"

#include "nee/base/text.hpp"
#include "nee/measure/values.hpp"
#include "nee/output/columns.hpp"

namespace nee {
namespace {

using Ending = CallRow::Ending;

constexpr size_t COMM_WIDTH = 15, ID_WIDTH = 7, DURATION_WIDTH = 9;
// Past this, the depth is given as a number, or a deep recursion would print its square.
constexpr size_t MOST_INDENTS = 40;

void start_line(std::string &out, std::string_view owner, pid_t tid, const std::string &duration,
		size_t depth)
{
	append_padded(out, printable(owner), COMM_WIDTH);
	append_padded(out += ' ', std::to_string(tid), ID_WIDTH);
	append_padded(out += ' ', duration, DURATION_WIDTH);
	out.append(" | ").append(2 * std::min(depth, MOST_INDENTS), ' ');
	if (depth > MOST_INDENTS)
		out += "[" + std::to_string(depth) + "] ";
}

void write_values(std::string &out, const ShownValues &shown)
{
	for (size_t index = 0; index < shown.count; index++) {
		out.append(index ? ", " : "").append(printable(shown.fields[index].name)) += '=';
		out += value_text(shown.fields[index], shown.values[index]);
	}
}

void write_result(std::string &out, const ShownValues &result)
{
	if (result.count == 1) {
		out.append(" = ").append(value_text(result.fields[0], result.values[0]));
	} else if (result.count) {
		write_values(out += " = {", result);
		out += '}';
	}
}

const char *remark_on(const CallRow &row)
{
	switch (row.ending) {
	case Ending::Abandoned:
		return "left without returning";
	case Ending::Lost:
		return "hits were lost";
	case Ending::Unfinished:
		return "still running";
	default:
		break;
	}
	if (!row.start_time)
		return row.duration_ns ? "resumed" : "its start was not seen";
	return row.ending == Ending::TailCall ? "up to a tail call" : nullptr;
}

} // namespace

void write_call_line(std::string &out, const CallRow &row)
{
	const Strand &strand = row.strand;
	start_line(out, strand.goroutine ? "go " + hex_text(strand.goroutine) : strand.comm,
		   strand.tid,
		   row.duration_ns ? (row.doubt ? "~" : "") + duration_text(*row.duration_ns) : "",
		   row.depth);
	if (row.starts) {
		// An overload's name has its parameters' types.
		out.append(printable(row.name)).append(ends_with(row.name, ")") ? " (" : "(");
		write_values(out, row.arguments);
		out += ')';
	}
	if (row.ending == Ending::None) {
		out += " {\n";
		return;
	}

	if (!row.starts)
		out += '}';
	write_result(out, row.result);
	if (row.starts || row.result.count)
		out += ';';
	std::string comment = row.starts ? "" : printable(row.name);
	if (const char *remark = remark_on(row))
		comment.append(comment.empty() ? "" : ": ").append(remark);
	if (!comment.empty())
		out.append(" /* ").append(comment).append(" */");
	out += '\n';
}

void start_graph_line(std::string &out, const Hit &hit, size_t depth)
{
	start_line(out, hit.comm, hit.tid, {}, depth);
}

} // namespace nee

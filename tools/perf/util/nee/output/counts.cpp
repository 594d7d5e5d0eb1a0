// SPDX-License-Identifier: GPL-2.0
#include "nee/output/counts.hpp"

#include <cinttypes>
#include <cmath>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/output/json.hpp"

namespace nee {
namespace {

struct Line {
	const CountRow &row;
	std::string time; // of an interval
	bool repeated;

	std::string value(int decimals) const
	{
		if (row.state == CountRow::State::NotSupported)
			return "<not supported>";
		if (row.state == CountRow::State::NotCounted)
			return "<not counted>";
		return format("%.*f", decimals, row.value.mean());
	}

	std::string value() const { return value(row.fractional ? 2 : 0); }

	double percent_running() const
	{
		const double enabled = row.enabled.mean();
		return enabled > 0 ? 100 * row.running.mean() / enabled : 100;
	}
};

std::string csv_line(const Line &line, const std::string &separator)
{
	std::vector<std::string> fields = {line.value(), line.row.unit, inert_text(line.row.event)};
	if (!line.time.empty())
		fields.insert(fields.begin(), line.time);
	if (line.repeated)
		fields.push_back(format("%.2f%%", line.row.value.relative_error()));
	fields.push_back(format("%.0f", line.row.running.mean()));
	fields.push_back(format("%.2f", line.percent_running()));

	std::string text;
	for (const std::string &field : fields)
		text += csv_field(field, separator) + separator;
	// The metric and its unit stay empty.
	text += separator;
	for (const CountRow::Extra &extra : line.row.extras)
		text += separator + csv_field(extra.csv, separator);
	return text + "\n";
}

std::string json_line(const Line &line)
{
	std::string text = "{";
	const auto member = [&](const char *key, const std::string &value) {
		text += format("\"%s\" : %s, ", key, value.c_str());
	};
	if (!line.time.empty())
		member("interval", std::string(trim(line.time)));
	member("counter-value", json_string(line.value(6)));
	member("unit", json_string(line.row.unit));
	member("event", json_string(line.row.event));
	if (line.repeated)
		member("variance", format("%.2f", line.row.value.relative_error()));
	member("event-runtime", format("%.0f", line.row.running.mean()));
	member("pcnt-running", format("%.2f", line.percent_running()));
	text += R"("metric-value" : "0.000000", "metric-unit" : "")";
	for (const CountRow::Extra &extra : line.row.extras)
		text += ", " + json_string(extra.key) + " : " + extra.json;
	return text + "}\n";
}

std::string text_line(const Line &line)
{
	std::string text = line.time + (line.time.empty() ? "" : " ");
	text += format("%18s %-4s %-32s", line.value().c_str(), line.row.unit.c_str(),
		       printable(line.row.event).c_str());
	if (line.repeated && line.row.state == CountRow::State::Counted)
		text += format("  ( +-%6.2f%% )", line.row.value.relative_error());
	if (line.row.running.mean() != line.row.enabled.mean())
		text += format("  (%.2f%%)", line.percent_running());
	return text.substr(0, text.find_last_not_of(' ') + 1) + "\n" + line.row.details;
}

std::string lines(const CountFormat &style, const std::vector<CountRow> &rows,
		  const std::string &time, bool repeated)
{
	std::string text;
	for (const CountRow &row : rows) {
		const Line line{row, time, repeated};
		if (style.json)
			text += json_line(line);
		else
			text += style.separator.empty() ? text_line(line)
							: csv_line(line, style.separator);
	}
	return text;
}

} // namespace

std::string csv_field(const std::string &text, const std::string &separator)
{
	if (!contains(text, separator) && text.find_first_of("\"\r\n") == std::string::npos)
		return text;
	std::string quoted = "\"";
	for (const char letter : text)
		quoted.append(letter == '"' ? 2 : 1, letter);
	return quoted + '"';
}

std::string inert_text(std::string_view text)
{
	const bool formula = trim(text).find_first_of("=+-@") == 0;
	return (formula ? "'" : "") + printable(text);
}

void Average::add(double value)
{
	const double step = value - mean_;
	mean_ += step / double(++count_);
	squares_ += step * (value - mean_);
}

double Average::standard_error() const
{
	return count_ < 2 ? 0 : std::sqrt(squares_ / double(count_ - 1) / double(count_));
}

double Average::relative_error() const
{
	return mean_ > 0 ? 100 * standard_error() / mean_ : 0;
}

void CountRow::add_number(const std::string &key, std::optional<uint64_t> number)
{
	const std::string digits = number ? std::to_string(*number) : "";
	extras.push_back({key, number ? digits : "null", digits});
}

std::string CountFormat::totals(const std::string &subject, const std::vector<CountRow> &rows,
				const Average &seconds, uint64_t runs) const
{
	std::string body = lines(*this, rows, "", runs > 1);
	if (json || !separator.empty())
		return body;

	std::string title = "\n Performance counter stats for " + printable(subject);
	std::string elapsed = format("%18.9f seconds time elapsed", seconds.mean());
	if (runs > 1) {
		title += format(" (%" PRIu64 " runs)", runs);
		elapsed =
			format("%18.6f +- %.6f seconds time elapsed  ( +-%6.2f%% )", seconds.mean(),
			       seconds.standard_error(), seconds.relative_error());
	}
	return title + ":\n\n" + body + "\n" + elapsed + "\n\n";
}

std::string CountFormat::interval_heading() const
{
	return json || !separator.empty() ? ""
					  : format("#%15s %18s unit events\n", "time", "counts");
}

std::string CountFormat::interval(uint64_t time_ns, const std::vector<CountRow> &rows) const
{
	return lines(
		*this, rows,
		format("%6" PRIu64 ".%09" PRIu64, time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND),
		false);
}

} // namespace nee

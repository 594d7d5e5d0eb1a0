// SPDX-License-Identifier: GPL-2.0
/* The columns of perf stat -x, and ours after them. */
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/bpf/maps.hpp"
#include "nee/output/columns.hpp"
#include "nee/output/writer.hpp"

namespace nee {
namespace {

// For a field that is no number: printable, and no formula to a spreadsheet.
std::string inert_text(std::string_view text)
{
	const bool formula = trim(text).find_first_of("=+-@") == 0;
	return (formula ? "'" : "") + printable(text);
}

class CsvLine final : public ExtraColumns {
public:
	CsvLine(std::string &out, const std::string &separator) : out_(out), separator_(separator)
	{
	}

	// Quoted as in RFC 4180, if it needs to be.
	void add(const std::string &field)
	{
		if (fields_++)
			out_ += separator_;
		if (!contains(field, separator_) &&
		    field.find_first_of("\"\r\n") == std::string::npos) {
			out_ += field;
			return;
		}
		out_ += '"';
		for (const char letter : field)
			out_.append(letter == '"' ? 2 : 1, letter);
		out_ += '"';
	}

	void end() { out_ += '\n'; }

	void key(const std::vector<KeyValue> &parts) override
	{
		for (const KeyValue &part : parts) {
			if (part.known && part.type.kind == ValueType::Kind::String)
				add(inert_text(part.bytes) + (is_truncated(part) ? "..." : ""));
			else
				add(part.known ? key_text(part) : "");
		}
	}

	void flag(const char *name, bool set) override { add(set ? name : ""); }

	void number(const char *, std::optional<uint64_t> number) override
	{
		add(number ? std::to_string(*number) : "");
	}

	void decimal(const char *, double number, int decimals) override
	{
		add(format("%.*f", decimals, number));
	}

	void text(const char *, const std::string &text) override { add(text); }

	void histogram(const char *, const std::vector<DurationBucket> &buckets) override
	{
		std::string pairs;
		for (const DurationBucket &bucket : buckets)
			pairs += format("%s%" PRIu64 ":%" PRIu64, pairs.empty() ? "" : " ",
					bucket.least_ns, bucket.count);
		add(pairs);
	}

private:
	std::string &out_;
	const std::string &separator_;
	size_t fields_ = 0;
};

class CsvWriter final : public StatWriter {
public:
	explicit CsvWriter(std::string separator) : separator_(std::move(separator)) {}

	void write(std::string &out, const Report &report) const override
	{
		for (const CountRow *row : rows_of(report))
			write_count(out, report, *row);
	}

	void write(std::string &out, const ObjectMaps &object) const override
	{
		for (const MapContents &map : object.maps) {
			for (const auto &[key, value] : map.entries)
				write_scalars(out,
					      map.name + (key ? "[" + typed_text(*key) + "]" : ""),
					      value);
		}
	}

private:
	void write_count(std::string &out, const Report &report, const CountRow &row) const
	{
		CsvLine line(out, separator_);
		if (report.is_interval)
			line.add(interval_text(report));
		line.add(count_text(row));
		line.add(row.unit);
		line.add(inert_text(row.event));
		if (report.repeated())
			line.add(format("%.2f%%", row.value.relative_error()));
		line.add(format("%.0f", row.running.mean()));
		line.add(format("%.2f", percent_running(row)));
		// perf's metric, and its unit.
		line.add("");
		line.add(row.is_inexact() ? "inexact" : "");
		add_extra_columns(line, report, row);
		line.end();
	}

	// A line for each number or string in a map's value, with MAP[KEY].MEMBER as the event.
	void write_scalars(std::string &out, const std::string &path, const TypedValue &value) const
	{
		const bool record = value.shape == TypedValue::Shape::Record;
		for (size_t index = 0; index < value.parts.size(); index++) {
			const TypedValue &part = value.parts[index];
			write_scalars(out,
				      path + (record ? "." + part.name : format("[%zu]", index)),
				      part);
		}
		if (value.shape != TypedValue::Shape::Scalar)
			return;

		CsvLine line(out, separator_);
		const bool is_text = value.type.kind == ValueType::Kind::String;
		line.add(is_text ? inert_text(value.text) : typed_text(value));
		line.add("");
		line.add(inert_text(path));
		// The two times, the metric and its unit.
		for (int column = 0; column < 4; column++)
			line.add("");
		line.end();
	}

	std::string separator_;
};

} // namespace

std::unique_ptr<StatWriter> csv_writer(std::string separator)
{
	return std::make_unique<CsvWriter>(std::move(separator));
}

} // namespace nee

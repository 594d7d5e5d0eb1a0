// SPDX-License-Identifier: GPL-2.0
/* One JSON object a line. The rows of stat have the keys of perf stat --json, and its spacing. */
#include <algorithm>

#include "nee/base/json.hpp"
#include "nee/base/text.hpp"
#include "nee/bpf/maps.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/image/symbol_origin.hpp"
#include "nee/measure/call_graph.hpp"
#include "nee/measure/values.hpp"
#include "nee/output/columns.hpp"
#include "nee/output/tracepoints.hpp"
#include "nee/output/writer.hpp"
#include "nee/probe/abilities.hpp"
#include "nee/probe/catalogue.hpp"

namespace nee {
namespace {

// An object that is closed, and ends its line, when it goes out of scope.
class Line : public Json {
public:
	explicit Line(std::string &out, Colon spacing = Colon::Tight)
		: Json(out, spacing), out_(out)
	{
		begin_object();
	}
	Line(const Line &) = delete;
	Line &operator=(const Line &) = delete;
	~Line()
	{
		end_object();
		out_ += '\n';
	}

private:
	std::string &out_;
};

void write_mark(Json &json, const std::string &why)
{
	json.member("exact", why.empty());
	if (!why.empty())
		json.member("why", why);
}

// The names of the strings that were cut, if there are any.
void write_truncated(Json &json, const std::vector<std::string> &names)
{
	if (!names.empty())
		json.key("truncated").array(names);
}

// As members of the object that is open.
void write_values(Json &json, const ShownValues &shown, std::vector<std::string> &truncated)
{
	for (size_t index = 0; index < shown.count; index++) {
		const Field &field = shown.fields[index];
		write_value(json.key(field.name), field.type, shown.values[index]);
		if (is_truncated(field.type, shown.values[index]))
			truncated.push_back(field.name);
	}
}

// An argument must not hide a member that the row has anyway.
std::string member_name(const KeyValue &part)
{
	constexpr std::string_view TAKEN[] = {
		"interval",   "unit",	       "event",	     "variance",  "exact",     "why",
		"truncated",  "map_full",      "histogram",  "p50_ns",	  "p90_ns",    "p99_ns",
		"max_ns",     "mean_ns",       "tail_calls", "abandoned", "unmatched", "lost_hits",
		"unfinished", "probe_cost_ns", "total_ns"};
	return (std::count(std::begin(TAKEN), std::end(TAKEN), part.name) ? "args." : "") +
	       part.name;
}

class JsonColumns final : public ExtraColumns {
public:
	explicit JsonColumns(Json &json) : json_(json) {}

	void key(const std::vector<KeyValue> &parts) override
	{
		std::vector<std::string> truncated;
		for (const KeyValue &part : parts) {
			write_value(json_.key(member_name(part)), part.type,
				    {part.known, part.number, part.bytes});
			if (is_truncated(part))
				truncated.push_back(member_name(part));
		}
		write_truncated(json_, truncated);
	}

	void flag(const char *name, bool set) override { json_.member(name, set); }

	void number(const char *name, std::optional<uint64_t> number) override
	{
		json_.member(name, number);
	}

	void decimal(const char *name, double number, int decimals) override
	{
		json_.member(name, Json::Fixed{number, decimals});
	}

	void text(const char *name, const std::string &text) override
	{
		json_.member(name, Json::OrNull{text});
	}

	void histogram(const char *name, const std::vector<DurationBucket> &buckets) override
	{
		json_.key(name).begin_array();
		for (const auto &[least_ns, most_ns, count] : buckets) {
			json_.begin_object().member("min_ns", least_ns).member("max_ns", most_ns);
			json_.member("count", count).end_object();
		}
		json_.end_array();
	}

private:
	Json &json_;
};

void write_count(std::string &out, const Report &report, const CountRow &row)
{
	Line line(out, Json::Colon::Spaced);
	if (report.is_interval)
		line.member("interval", Json::Digits{trim(interval_text(report))});
	line.member("counter-value", count_text(row, 6));
	line.member("unit", row.unit).member("event", row.event);
	if (report.repeated())
		line.member("variance", Json::Fixed{row.value.relative_error(), 2});
	line.member("event-runtime", Json::Fixed{row.running.mean(), 0});
	line.member("pcnt-running", Json::Fixed{percent_running(row), 2});
	line.member("metric-value", "0.000000").member("metric-unit", "");
	JsonColumns columns(line);
	add_extra_columns(columns, report, row);
	if (row.inexact)
		write_mark(line, *row.inexact);
}

void write_typed(Json &json, const TypedValue &value)
{
	if (value.shape == TypedValue::Shape::Scalar)
		return write_value(json, value.type, {true, value.number, value.text});

	const bool record = value.shape == TypedValue::Shape::Record;
	record ? json.begin_object() : json.begin_array();
	for (const TypedValue &part : value.parts)
		write_typed(record ? json.key(part.name) : json, part);
	record ? json.end_object() : json.end_array();
}

void write_origin(Json &json, const CodeSource &source)
{
	json.member("environment", source.kind).member("image", source.path);
}

// The name of the symbol's function as a programmer would type it.
std::string typed_name(const Symbol &symbol, const CodeSource &source)
{
	std::vector<std::string> names;
	if (!source.elf)
		names = generated_plain_names(symbol.name);
	else if (const SymbolOrigin origin = origin_of(symbol.name); origin.takes_calls())
		names = plain_names(origin.function);
	return names.empty() ? versioned_name(symbol) : names.back();
}

class JsonWriter final : public Writer {
public:
	void write(std::string &out, const Report &report) const override
	{
		for (const CountRow *row : rows_of(report))
			write_count(out, report, *row);
	}

	void write(std::string &out, const ObjectMaps &object) const override
	{
		for (const MapContents &map : object.maps) {
			for (const auto &[key, value] : map.entries) {
				Line line(out, Json::Colon::Spaced);
				line.member("map", map.name).key("key");
				if (key)
					write_typed(line, *key);
				else
					line.value(nullptr);
				write_typed(line.key("value"), value);
			}
		}
	}

	void write(std::string &out, const HitRow &row) const override
	{
		const auto &[source, hit, decoded, depth, strings, record] = row;
		const HitLayout *layout = decoded.layout;
		Line line(out);
		line.member("time", hit.time).member("comm", hit.comm);
		line.member("pid", hit.pid).member("tid", hit.tid);
		line.member("event", source.name).member("ip", Json::Hex{hit.ip});
		line.member("symbol", Json::OrNull{layout ? layout->symbol : std::string_view()});
		if (depth)
			line.member("depth", *depth);

		std::vector<std::string> truncated;
		line.key("args").begin_object();
		if (source.format)
			write_tracepoint_fields(line, row, truncated);
		for (size_t index = 0; record && index < record->parts.size(); index++)
			write_typed(line.key(record->parts[index].name), record->parts[index]);
		write_values(line, ShownValues(decoded), truncated);
		write_truncated(line.end_object(), truncated);
	}

	// A call is one object, once it has ended.
	void write(std::string &out, const CallRow &row) const override
	{
		if (row.ending == CallRow::Ending::None)
			return;
		const Strand &strand = row.strand;
		Line line(out);
		line.member("time", row.start_time).member("end_time", row.end_time);
		line.member("comm", strand.comm)
			.member("pid", strand.pid)
			.member("tid", strand.tid);
		if (strand.goroutine)
			line.member("goroutine", Json::Hex{strand.goroutine});
		line.member("event", row.source.name).member("symbol", row.symbol);
		line.member("function", row.name).member("depth", row.depth);
		line.member("ended_by", ending_name(row)).member("duration_ns", row.duration_ns);

		std::vector<std::string> truncated;
		write_values(line.key("args").begin_object(), row.arguments, truncated);
		write_values(line.end_object().key("result").begin_object(), row.result, truncated);
		write_truncated(line.end_object(), truncated);
		if (row.doubt)
			write_mark(line, row.doubt);
	}

	void write(std::string &out, const InexactEvent &mark) const override
	{
		Line line(out);
		write_mark(line.member("event", mark.event), mark.why);
	}

	// The image, and then each of its names.
	void write(std::string &out, const ImageListing &image) const override
	{
		const CodeSource &source = *image.source;
		write_image(out, source, image.range);
		for (const Symbol &symbol : image.symbols) {
			Line line(out);
			write_origin(line.member("type", "name"), source);
			line.member("address", Json::Hex{symbol.address})
				.member("size", symbol.size);
			line.member("symbol", versioned_name(symbol));
			line.member("name", typed_name(symbol, source));
		}
	}

	void write(std::string &out, const EnclaveListing &listing) const override
	{
		const Enclave &enclave = listing.enclave;
		Line line(out);
		line.member("type", "enclave").member("base", Json::Hex{enclave.start});
		line.member("size", enclave.size());
		line.member("threads",
			    enclave.threads ? std::optional(enclave.threads) : std::nullopt);
		line.member("mode", enclave.mode_name()).key("images").array(listing.images);
	}

	void write(std::string &out, const UsdtListing &image) const override
	{
		for (const UsdtSite &site : image.sites) {
			Line line(out);
			write_origin(line, *image.source);
			line.member("provider", site.provider).member("name", site.name);
			line.member("address", Json::Hex{site.address});
			line.member("semaphore", site.semaphore
							 ? std::optional(Json::Hex{site.semaphore})
							 : std::nullopt);
			line.member("semaphore_count", site.semaphore_count)
				.key("args")
				.begin_array();
			for (const auto &[field, operand] : site.arguments) {
				line.begin_object().member("name", field.name);
				line.member("type", Json::OrNull{field.type.name});
				line.member("operand", operand);
				line.member("problem", Json::OrNull{field.problem}).end_object();
			}
			line.end_array();
		}
	}

	void write(std::string &out, const ProgramListing &listing) const override
	{
		const LoadedProgram &program = listing.program;
		Line line(out);
		line.member("id", program.id).member("name", program.name);
		line.member("type", program.type).member("tag", program.tag);
		line.member("verifier_steps", program.verifier_steps);
		line.member("translated_bytes", program.translated_bytes);
		line.member("jit_bytes", program.jit_bytes);
		line.key("attach_points").array(listing.attach_points);
	}

	void write(std::string &out, const Ability &ability) const override
	{
		Line line(out);
		line.member("name", ability.name).member("available", ability.obstacle.empty());
		line.member("purpose", ability.purpose)
			.member("why", Json::OrNull{ability.obstacle});
		line.member("fix", Json::OrNull{ability.remedy});
	}

private:
	static void write_image(std::string &out, const CodeSource &source, Range range)
	{
		const ElfImage *debug = source.elf ? source.elf->debug_file() : nullptr;
		Line line(out);
		write_origin(line.member("type", "image"), source);
		line.member("start", Json::Hex{range.start}).member("end", Json::Hex{range.end});
		line.member("build_id", Json::OrNull{source.elf ? source.elf->build_id_hex() : ""});
		line.member("debug_file", Json::OrNull{debug ? debug->path() : ""});
	}
};

} // namespace

const Writer &json_writer()
{
	static const JsonWriter WRITER;
	return WRITER;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * A timeline in Perfetto's format: a sequence of TracePackets, which stays readable wherever it
 * is cut between two. A call is a slice on its thread's track, and any other hit is an instant.
 * The field numbers are those of Perfetto's protos/perfetto/trace/perfetto_trace.proto.
 */
#include <cstring>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "nee/base/text.hpp"
#include "nee/measure/call_graph.hpp"
#include "nee/measure/values.hpp"
#include "nee/output/columns.hpp"
#include "nee/output/tracepoints.hpp"
#include "nee/output/writer.hpp"

namespace nee {
namespace {

using Message = protozero::pbf_writer;
using Tag = protozero::pbf_tag_type;

constexpr Tag TRACE_PACKET = 1;
namespace packet {
constexpr Tag TIMESTAMP = 8, SEQUENCE_ID = 10, TRACK_EVENT = 11, TRACK_DESCRIPTOR = 60;
}
namespace track {
constexpr Tag UUID = 1, NAME = 2, PROCESS = 3, THREAD = 4, PARENT_UUID = 5;
// In a process's or a thread's descriptor.
constexpr Tag PID = 1, TID = 2, THREAD_NAME = 5, PROCESS_NAME = 6;
} // namespace track
namespace event {
constexpr Tag ANNOTATION = 4, TYPE = 9, TRACK_UUID = 11, CATEGORY = 22, NAME = 23;
constexpr int32_t SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3;
} // namespace event
namespace annotation {
constexpr Tag BOOL = 2, UINT = 3, INT = 4, DOUBLE = 5, STRING = 6, POINTER = 7, NAME = 10;
}

class Packet : public Message {
public:
	explicit Packet(Message &trace) : Message(trace, TRACE_PACKET)
	{
		add_uint32(packet::SEQUENCE_ID, 1);
	}
};

class Annotation : public Message {
public:
	Annotation(Message &owner, std::string_view name) : Message(owner, event::ANNOTATION)
	{
		add_string(annotation::NAME, printable(name));
	}
};

double real_of(const ValueType &type, uint64_t bits)
{
	float narrow;
	double wide;
	memcpy(&narrow, &bits, sizeof(narrow));
	memcpy(&wide, &bits, sizeof(wide));
	return type.size == sizeof(narrow) ? narrow : wide;
}

// A string from the target need not be UTF-8, as the format requires, until it is printable().
void add_value(Message &out, const Field &field, const Value &value)
{
	using Kind = ValueType::Kind;
	const auto kind = field.type.kind;
	if (!value.known || kind == Kind::Char || (value.tagged && value.tagged->is_nil))
		out.add_string(annotation::STRING, value_text(field, value));
	else if (const auto &tagged = value.tagged)
		add_value(out, {{}, tagged->type, {}},
			  {true, tagged->number, tagged->text + (tagged->truncated ? "..." : "")});
	else if (has_bytes(field.type))
		out.add_string(annotation::STRING,
			       printable(value.bytes) +
				       (is_truncated(field.type, value) ? "..." : ""));
	else if (kind == Kind::Bool)
		out.add_bool(annotation::BOOL, value.number);
	else if (kind == Kind::Signed)
		out.add_int64(annotation::INT, int64_t(value.number));
	else if (kind == Kind::Float)
		out.add_double(annotation::DOUBLE, real_of(field.type, value.number));
	else
		out.add_uint64(kind == Kind::Hex ? annotation::POINTER : annotation::UINT,
			       value.number);
}

void add_values(Message &owner, const ShownValues &shown)
{
	for (size_t index = 0; index < shown.count; index++) {
		Annotation one(owner, shown.fields[index].name);
		add_value(one, shown.fields[index], shown.values[index]);
	}
}

// These names have a space, so that no argument can have them.
void add_ending(Message &owner, const CallRow &row)
{
	add_values(owner, row.result);
	if (row.duration_ns)
		Annotation(owner, row.doubt ? "rough ns without probes" : "ns without probes")
			.add_uint64(annotation::UINT, *row.duration_ns);
	if (row.ending != CallRow::Ending::Return)
		Annotation(owner, "ended by").add_string(annotation::STRING, ending_name(row));
}

class PerfettoWriter final : public TraceWriter {
public:
	void write(std::string &out, const HitRow &row) const override
	{
		const Hit &hit = row.hit;
		const HitLayout *layout = row.decoded.layout;
		write_event(out, {hit.pid, hit.tid, 0, std::string(hit.comm)}, hit.time,
			    event::INSTANT, [&](Message &instant) {
				    add_name(instant, row.source,
					     layout && !layout->symbol.empty() ? place_of(*layout)
									       : row.source.name);
				    add_values(instant, ShownValues(row.decoded));
				    if (row.source.format)
					    Annotation(instant, "fields")
						    .add_string(annotation::STRING,
								tracepoint_text(row));
				    if (row.record)
					    Annotation(instant, "fields")
						    .add_string(annotation::STRING,
								typed_text(*row.record));
			    });
	}

	void write(std::string &out, const CallRow &row) const override
	{
		if (row.starts)
			write_event(out, row.strand, *row.start_time, event::SLICE_BEGIN,
				    [&](Message &begin) {
					    add_name(begin, row.source, row.name);
					    add_values(begin, row.arguments);
				    });
		if (row.ending == CallRow::Ending::None)
			return;
		// An exit with no slice of its own would end another call's.
		write_event(out, row.strand, row.end_time,
			    row.start_time ? event::SLICE_END : event::INSTANT, [&](Message &end) {
				    if (!row.start_time)
					    add_name(end, row.source,
						     "end of " + std::string(row.name));
				    add_ending(end, row);
			    });
	}

private:
	struct Track {
		uint64_t uuid;
		std::string name;
	};

	static void add_name(Message &owner, const HitSource &source, std::string_view name)
	{
		owner.add_string(event::CATEGORY, printable(source.name));
		owner.add_string(event::NAME, printable(name));
	}

	template <typename Fill>
	void write_event(std::string &out, const Strand &strand, uint64_t time, int32_t type,
			 const Fill &fill) const
	{
		Message trace(out);
		const uint64_t uuid = track_of(trace, strand);
		Packet packet(trace);
		packet.add_uint64(packet::TIMESTAMP, time);
		Message content(packet, packet::TRACK_EVENT);
		content.add_enum(event::TYPE, type);
		content.add_uint64(event::TRACK_UUID, uuid);
		fill(content);
	}

	// Describes the track if it is new, or has a new name. A process's own has the id zero.
	template <typename Fill>
	uint64_t describe(Message &trace, pid_t pid, uint64_t id, const std::string &name,
			  const Fill &fill) const
	{
		const auto [at, is_new] =
			tracks_.try_emplace({pid, id}, Track{tracks_.size() + 1, {}});
		Track &known = at->second;
		if (!is_new && (known.name == name || name.empty()))
			return known.uuid;
		known.name = name;
		Packet packet(trace);
		Message descriptor(packet, packet::TRACK_DESCRIPTOR);
		descriptor.add_uint64(track::UUID, known.uuid);
		fill(descriptor);
		return known.uuid;
	}

	uint64_t track_of(Message &trace, const Strand &strand) const
	{
		const std::string process_name = strand.tid == strand.pid ? strand.comm : "";
		const uint64_t process =
			describe(trace, strand.pid, 0, process_name, [&](Message &owner) {
				Message details(owner, track::PROCESS);
				details.add_int32(track::PID, strand.pid);
				if (!process_name.empty())
					details.add_string(track::PROCESS_NAME,
							   printable(process_name));
			});
		if (strand.goroutine)
			return describe(
				trace, strand.pid, strand.goroutine, {}, [&](Message &owner) {
					owner.add_uint64(track::PARENT_UUID, process);
					owner.add_string(track::NAME,
							 "goroutine " + hex_text(strand.goroutine));
				});
		return describe(trace, strand.pid, strand.tid, strand.comm, [&](Message &owner) {
			Message details(owner, track::THREAD);
			details.add_int32(track::PID, strand.pid);
			details.add_int32(track::TID, strand.tid);
			details.add_string(track::THREAD_NAME, printable(strand.comm));
		});
	}

	mutable std::map<std::pair<pid_t, uint64_t>, Track> tracks_; // those described so far
};

} // namespace

std::unique_ptr<TraceWriter> perfetto_writer()
{
	return std::make_unique<PerfettoWriter>();
}

} // namespace nee

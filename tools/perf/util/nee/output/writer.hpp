/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A format is a class that appends typed rows to a string, in whole lines. Where the string goes
 * is the caller's business. Each format is one file here.
 */
#ifndef PERF_NEE_OUTPUT_WRITER_HPP
#define PERF_NEE_OUTPUT_WRITER_HPP

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace nee {

struct Ability;
struct CallRow;
struct CallString;
struct DecodedHit;
struct EnclaveListing;
struct Hit;
struct HitSource;
struct ImageListing;
struct LoadedProgram;
struct MapContents;
struct Report;
struct TypedValue;
struct UsdtListing;

// One line of perf nee trace.
struct HitRow {
	const HitSource &source;
	const Hit &hit;
	const DecodedHit &decoded;	  // has no layout unless the source is a probe
	std::optional<size_t> depth = {}; // if it stands among nested calls
	const std::vector<CallString> *strings = nullptr; // of a system call
	const TypedValue *record = nullptr; // if it is a BPF program's record, and no hit
};

// The inexact mark of an event, where no row of its own can carry the cause.
struct InexactEvent {
	std::string event;
	std::string why;
};

// What the maps and variables of one object of --bpf hold.
struct ObjectMaps {
	const std::string &path;
	const std::vector<MapContents> &maps;
};

// One line of perf nee list --bpf-prog.
struct ProgramListing {
	const LoadedProgram &program;
	const std::set<std::string> &attach_points;
};

// The rows of perf nee stat, which fit in perf stat's columns.
class StatWriter {
public:
	virtual ~StatWriter() = default;

	virtual void write(std::string &out, const Report &report) const = 0;
	virtual void write(std::string &out, const ObjectMaps &object) const = 0;
};

// The rows of perf nee trace.
class TraceWriter {
public:
	virtual ~TraceWriter() = default;

	virtual void write(std::string &out, const HitRow &row) const = 0;
	virtual void write(std::string &out, const CallRow &row) const = 0;
};

// The rows of every subcommand.
class Writer : public StatWriter, public TraceWriter {
public:
	using StatWriter::write;
	using TraceWriter::write;
	virtual void write(std::string &out, const InexactEvent &mark) const = 0;
	virtual void write(std::string &out, const ImageListing &image) const = 0;
	virtual void write(std::string &out, const EnclaveListing &listing) const = 0;
	virtual void write(std::string &out, const UsdtListing &image) const = 0;
	virtual void write(std::string &out, const ProgramListing &listing) const = 0;
	virtual void write(std::string &out, const Ability &ability) const = 0;
};

const Writer &text_writer();
const Writer &json_writer(); // one object a line
std::unique_ptr<StatWriter> csv_writer(std::string separator);
// For one file, of packets and not of lines.
std::unique_ptr<TraceWriter> perfetto_writer();

} // namespace nee

#endif

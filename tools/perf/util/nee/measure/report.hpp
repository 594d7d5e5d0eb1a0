/* SPDX-License-Identifier: GPL-2.0 */
/* The rows of perf nee stat: measurements fill them in, and a writer gives them a format. */
#ifndef PERF_NEE_MEASURE_REPORT_HPP
#define PERF_NEE_MEASURE_REPORT_HPP

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nee/base/histogram.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// The mean of repeated measurements, and how far it can be trusted.
class Average {
public:
	Average() = default;
	explicit Average(double value) { add(value); }

	void add(double value);
	uint64_t count() const { return count_; }
	double mean() const { return mean_; }
	double standard_error() const;
	double relative_error() const; // in percent

private:
	uint64_t count_ = 0;
	double mean_ = 0;
	double squares_ = 0;
};

// One part of a key of --by.
struct KeyValue {
	std::string name; // as typed
	ValueType type;
	bool known = false;
	uint64_t number = 0;
	std::string bytes; // the string, or the number, without the zeros at its end
	bool is_function = false;
};

// The part for `--by symbol`.
KeyValue function_key(std::string typed, std::string function);

// Which of an event's hits a row is about.
struct Group {
	// In the order of rows.
	enum class Kind {
		Key,
		NoKey, // the event had no hit, or none whose key was seen
		NoRoom // all the keys that came after the limit was reached
	};

	Kind kind{Kind::NoKey};
	std::vector<KeyValue> key; // all unknown, unless the kind is Key
};

// What became of a function's calls, besides their durations.
struct CallFigures {
	uint64_t tail_calls = 0; // these four are as in CallTally
	uint64_t abandoned = 0;
	uint64_t unfinished = 0;
	uint64_t unmatched = 0;
	std::optional<uint64_t> lost_hits;     // of the whole event; known once the run has ended
	std::optional<uint64_t> probe_cost_ns; // what was taken off each call, on average
};

// The runs of a loaded BPF program.
struct ProgramFigures {
	uint32_t id = 0;
	std::optional<uint64_t> mean_ns; // if it ran
	double cpu_percent = 0;
	std::optional<uint64_t> p50_ns; // if runs were timed one by one
	std::optional<uint64_t> p99_ns;
	uint64_t skipped = 0;
	std::string note;
};

// What is measured of a BPF program that does nothing. The last two are zero with no percentiles.
struct ProgramFloor {
	uint64_t mean_ns = 0;
	uint64_t p50_ns = 0;
	uint64_t timer_ns = 0;
};

// The count of one event, or of one key of it, and whatever else was measured of those hits.
struct CountRow {
	enum class State {
		Counted,
		NotCounted,
		NotSupported
	};

	CountRow() = default;
	// A count that was enabled, and running, for the whole of `span_ns`.
	CountRow(std::string name, uint64_t count, uint64_t span_ns);

	// Adds a cause to `inexact`, unless it is empty.
	void mark_inexact(const std::string &cause);
	// The same for "3 hits were lost" or "1 hit was lost", unless the count is zero.
	void mark_inexact(uint64_t count, const char *noun, const char *fate);
	bool is_inexact() const { return inexact && !inexact->empty(); }
	bool is_by_function() const;
	// Of all its calls; with -r, in one run.
	double total_ns() const { return durations ? durations->mean() * value.mean() : 0; }

	std::string event;
	std::string unit;
	bool fractional = false;
	State state{State::Counted};
	Average value;
	Average enabled; // nanoseconds
	Average running;
	// Why the figures may be wrong; empty if they are exact. A plain count of one of perf's
	// own events has none, and is printed as perf stat prints it.
	std::optional<std::string> inexact;

	std::optional<Group> group;
	std::optional<Histogram> durations; // nanoseconds
	std::optional<CallFigures> calls;
	std::optional<ProgramFigures> program;
};

// The rows of one event; there is at least one.
using EventRows = std::vector<CountRow>;

// Puts the greatest count first, or for timed functions the greatest total. Rows without a key
// come last.
void sort_rows(EventRows &rows);

// All the rows of one interval, of one run, or of several runs together.
struct Report {
	std::string subject;	  // what a heading calls the target
	uint64_t span_ns = 0;	  // the time that the rows cover
	uint64_t end_ns = 0;	  // the time since the run began
	bool is_interval = false; // of -I
	bool is_first = true;	  // of its run
	Average seconds;	  // how long each run took; its count is the number of runs
	std::vector<EventRows> events;
	std::optional<ProgramFloor> program_floor; // if the rows are of BPF programs

	bool repeated() const { return seconds.count() > 1; }
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/* What the formats have in common: perf stat's columns, the ones that we add, and names. */
#ifndef PERF_NEE_OUTPUT_COLUMNS_HPP
#define PERF_NEE_OUTPUT_COLUMNS_HPP

#include <array>
#include <optional>
#include <string>

#include "nee/measure/report.hpp"

namespace nee {

struct CallRow;
struct HitLayout;
struct Symbol;
struct TypedValue;

// The number, or "<not counted>" or "<not supported>".
std::string count_text(const CountRow &row, int decimals);
std::string count_text(const CountRow &row);
double percent_running(const CountRow &row);
// The end of an interval, in seconds and padded, as perf stat -I prints it.
std::string interval_text(const Report &report);

// The rows of all events.
std::vector<const CountRow *> rows_of(const Report &report);

// A power of two that has some durations.
struct DurationBucket {
	uint64_t least_ns, most_ns, count;
};

// Receives the columns that follow perf's own. CSV and JSON have the same, in the same order.
class ExtraColumns {
public:
	virtual ~ExtraColumns() = default;

	virtual void key(const std::vector<KeyValue> &parts) = 0;
	virtual void flag(const char *name, bool set) = 0;
	virtual void number(const char *name, std::optional<uint64_t> number) = 0;
	virtual void decimal(const char *name, double number, int decimals) = 0;
	virtual void text(const char *name, const std::string &text) = 0;
	virtual void histogram(const char *name, const std::vector<DurationBucket> &buckets) = 0;
};

void add_extra_columns(ExtraColumns &columns, const Report &report, const CountRow &row);

struct DurationFigure {
	const char *name;
	uint64_t ns;
};

// p50, p90, p99, max and mean.
std::array<DurationFigure, 5> figures_of(const Histogram &durations);
// The bounds of an element of Log2Counts.
uint64_t least_in(size_t log2);
uint64_t most_in(size_t log2);
// To three digits, with a unit: "812 ns", "1.25 ms".
std::string duration_text(uint64_t ns);

std::string key_text(const KeyValue &part);
bool is_truncated(const KeyValue &part);
// Each part of the row's key, if it has one, after two spaces. It is not yet safe for a terminal.
std::string key_label(const CountRow &row);
// A map's key or value as in C, such as {pid=7, comm="sh"}.
std::string typed_text(const TypedValue &value);
// Aligns text to the right. printf would take most of the time of a trace's line.
void append_padded(std::string &out, const std::string &text, size_t width, char pad = ' ');
// SYMBOL+OFFSET, safe for a terminal.
std::string place_of(const HitLayout &layout);
// One word for how a call ended.
const char *ending_name(const CallRow &row);
// NAME, or NAME@VERSION.
std::string versioned_name(const Symbol &symbol);

} // namespace nee

#endif

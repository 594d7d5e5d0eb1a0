/* SPDX-License-Identifier: GPL-2.0 */
/* What the formats have in common: perf stat's columns, the ones that we add, and names. */
#ifndef PERF_NEE_OUTPUT_COLUMNS_HPP
#define PERF_NEE_OUTPUT_COLUMNS_HPP

#include <array>
#include <optional>
#include <string>

#include "nee/measure/report.hpp"

namespace nee {

struct Symbol;
struct TypedValue;

// The number, or "<not counted>" or "<not supported>".
std::string count_text(const CountRow &row, int decimals);
std::string count_text(const CountRow &row);
double percent_running(const CountRow &row);
// The end of an interval, in seconds and padded, as perf stat -I prints it.
std::string interval_text(const Report &report);

// Receives the columns that follow perf's own. CSV and JSON have the same, in the same order.
class ExtraColumns {
public:
	virtual ~ExtraColumns() = default;

	virtual void key(const std::vector<KeyValue> &parts) = 0;
	virtual void flag(const char *name, bool set) = 0;
	virtual void number(const char *name, std::optional<uint64_t> number) = 0;
	virtual void decimal(const char *name, double number, int decimals) = 0;
	virtual void text(const char *name, const std::string &text) = 0;
	virtual void histogram(const char *name, const Log2Counts &counts) = 0;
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
// A map's key or value as in C, such as {pid=7, comm="sh"}.
std::string typed_text(const TypedValue &value);
// NAME, or NAME@VERSION.
std::string versioned_name(const Symbol &symbol);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_COUNTS_HPP
#define PERF_NEE_OUTPUT_COUNTS_HPP

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nee {

// The mean of repeated measurements, and how far it can be trusted.
class Average {
public:
	void add(double value);
	double mean() const { return mean_; }
	double standard_error() const;
	double relative_error() const; // in percent

private:
	uint64_t count_ = 0;
	double mean_ = 0;
	double squares_ = 0;
};

struct CountRow {
	enum class State {
		Counted,
		NotCounted,
		NotSupported
	};

	// A column, or a key, that follows perf's own.
	struct Extra {
		std::string key;
		std::string json; // a JSON value
		std::string csv;  // not quoted yet
	};

	std::string event;
	std::string unit;
	bool fractional = false;
	State state{State::Counted};
	Average value;
	Average enabled; // nanoseconds
	Average running;
	std::vector<Extra> extras;
	std::string details; // lines that follow it in text

	// An extra; without a number, it is null or empty.
	void add_number(const std::string &key, std::optional<uint64_t> number);
};

// Quoted as in RFC 4180, if it needs to be.
std::string csv_field(const std::string &text, const std::string &separator);
// For a field that is no number: printable, and no formula to a spreadsheet.
std::string inert_text(std::string_view text);

// Lays out counts with the columns and keys of perf stat.
struct CountFormat {
	std::string separator; // CSV, unless it is empty
	bool json = false;

	std::string totals(const std::string &subject, const std::vector<CountRow> &rows,
			   const Average &seconds, uint64_t runs) const;
	std::string interval_heading() const;
	std::string interval(uint64_t time_ns, const std::vector<CountRow> &rows) const;
};

} // namespace nee

#endif

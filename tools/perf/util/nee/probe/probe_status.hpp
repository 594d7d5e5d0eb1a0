/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What has become of one probe in all processes: what it matched, what could not be armed, and
 * each reason why its count may not be the number of calls. Sites reports to it, and the
 * session turns it into the row's mark, warnings and errors.
 *
 * A `function` is the number of the one that is concerned, for a probe that has a row for each.
 */
#ifndef PERF_NEE_PROBE_PROBE_STATUS_HPP
#define PERF_NEE_PROBE_PROBE_STATUS_HPP

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/env/environment.hpp"
#include "nee/probe/event.hpp"

namespace nee {

class ProbeStatus {
public:
	// A function has been armed at so many sites; with no unit, an address has.
	void note_armed(const CodeUnit *unit, std::string_view symbol, size_t sites,
			size_t function = NO_FUNCTION);
	// A name fits, and is not code.
	void note_data(const CodeUnit &unit, std::string_view symbol);
	void note_refusal(const std::string &place, const Error &error,
			  size_t function = NO_FUNCTION);
	// A site's code could run, from `since` until now, before it was armed.
	void note_late(uint64_t since, size_t function = NO_FUNCTION);
	// Each is kept once, and only the first few are.
	void mark_inexact(const std::string &cause, size_t function = NO_FUNCTION);
	// The same for a cause that is over, and so does not bear on later intervals.
	void mark_gap(const std::string &cause, size_t function = NO_FUNCTION);
	// For a cause that bears on the function's own row, and not on the probe's total.
	void mark_function(const std::string &cause, size_t function);
	void warn(const std::string &warning) { warnings_.add(warning); }

	bool armed() const { return whole_.armed; }
	const std::optional<Error> &first_refusal() const { return whole_.refusal; }
	// The first name that note_data() was given, and its file; or empty.
	const std::pair<std::string, std::string> &data_match() const { return data_match_; }

	// Empty if the count is exact.
	std::string inexact(const SetReport &report) const;
	// As in Event.
	Marks take_marks(const SetReport &report);
	std::vector<std::string> warnings(const SetReport &report) const;
	// A line for each function that was armed.
	std::vector<std::string> matches() const;

private:
	struct FirstFew {
		void add(const std::string &line);
		void append_to(std::vector<std::string> &all) const;

		std::vector<std::string> lines;
		bool more = false;
	};

	struct Causes {
		std::string text(const std::vector<std::string> &others = {}) const;
		// The same, after which the gaps are forgotten.
		std::string take(const std::vector<std::string> &others = {});

		bool armed = false;
		std::optional<Error> refusal; // the first
		uint64_t refused = 0;
		uint64_t late = 0;
		uint64_t longest_gap = 0;
		FirstFew lasting, gaps;
	};

	Causes &causes_of(size_t function);
	std::vector<std::string> causes_in(const SetReport &report) const;

	std::map<std::pair<std::string, std::string>, size_t> matches_; // sites by file and symbol
	bool more_matches_ = false;
	std::pair<std::string, std::string> data_match_;
	// Each cause is in the first, and in one of the others.
	Causes whole_, shared_;
	std::map<size_t, Causes> functions_;
	uint64_t unreadable_taken_ = 0;
	FirstFew warnings_;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What has become of one probe in all processes: what it matched, what could not be armed, and
 * each reason why its count may not be the number of calls. Sites reports to it, and the
 * session turns it into the row's mark, warnings and errors.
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

namespace nee {

class ProbeStatus {
public:
	// A function has been armed at so many sites; with no unit, an address has.
	void note_armed(const CodeUnit *unit, std::string_view symbol, size_t sites);
	// A name fits, and is not code.
	void note_data(const CodeUnit &unit, std::string_view symbol);
	void note_refusal(const std::string &place, const Error &error);
	// A site's code could run, from `since` until now, before it was armed.
	void note_late(uint64_t since);
	// Each is kept once, and only the first few are.
	void mark_inexact(const std::string &cause) { causes_.add(cause); }
	void warn(const std::string &warning) { warnings_.add(warning); }

	bool armed() const { return armed_; }
	const std::optional<Error> &first_refusal() const { return refusal_; }
	// The first name that note_data() was given, and its file; or empty.
	const std::pair<std::string, std::string> &data_match() const { return data_match_; }

	// Empty if the count is exact.
	std::string inexact(const SetReport &report) const;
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

	bool armed_ = false;
	std::map<std::pair<std::string, std::string>, size_t> matches_; // sites by file and symbol
	bool more_matches_ = false;
	std::pair<std::string, std::string> data_match_;
	std::optional<Error> refusal_;
	uint64_t refused_ = 0;
	uint64_t late_ = 0;
	uint64_t longest_gap_ = 0;
	FirstFew causes_, warnings_;
};

} // namespace nee

#endif

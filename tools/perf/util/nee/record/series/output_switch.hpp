/* SPDX-License-Identifier: GPL-2.0 */
// --switch-output. On SIGUSR2, perf record completes its file and starts another between two
// passes over its rings, so no sample falls between them. It opens each by one name, which is in a
// private folder; the file is taken from there at once, and is a PendingFile from then on.
#ifndef PERF_NEE_RECORD_SERIES_OUTPUT_SWITCH_HPP
#define PERF_NEE_RECORD_SERIES_OUTPUT_SWITCH_HPP

#include <optional>
#include <string>

#include "nee/base/pending_file.hpp"

namespace nee {

// When to switch, besides on SIGUSR2. Zero for never.
struct SwitchRule {
	uint64_t ns = 0;
	uint64_t bytes = 0; // of perf record's own file

	// "signal", a time such as 30s, or a size such as 100M, as perf record takes them.
	static Result<SwitchRule> parse(std::string_view text);
};

// From now on, SIGUSR2 asks for a switch, and does not end the tool.
void accept_switch_signal();

class OutputSwitch {
public:
	OutputSwitch(SwitchRule rule, std::string output) : rule_(rule), output_(std::move(output))
	{
	}
	OutputSwitch(const OutputSwitch &) = delete;
	OutputSwitch &operator=(const OutputSwitch &) = delete;
	~OutputSwitch();

	// Returns the path to give perf record.
	Result<std::string> prepare();
	// The oldest file that perf record has started and that has not been taken. Once there is
	// one, the file before it is complete.
	std::optional<PendingFile> take_new_file();
	// Whether to ask for a switch now. It says so once for each file.
	bool is_due(const PendingFile &current, uint64_t bytes_beside);
	bool is_awaited() const { return asked_; }

private:
	SwitchRule rule_;
	std::string output_;
	std::string folder_;
	uint64_t due_ = 0;
	bool asked_ = false;
};

} // namespace nee

#endif

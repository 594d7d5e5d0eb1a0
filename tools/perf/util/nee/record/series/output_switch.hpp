/* SPDX-License-Identifier: GPL-2.0 */
// --switch-output. On SIGUSR2, perf record completes its file and starts another between two
// passes over its rings, so no sample falls between them. It opens each by one path, which is that
// of a descriptor of its own. The tool sends it the next PendingFile over a socket, and a signal
// handler puts that in the descriptor's place. So no file has a name that SIGKILL could leave.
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

	// Returns the path to give perf record.
	Result<std::string> prepare(const PendingFile &first);
	// Call it in the child that runs perf record.
	void enter_recorder() const;
	// Call it before each SIGUSR2 to perf record, which ignores any other.
	Status send_next_file();
	// That file, once perf record has started it. The one before it is then complete.
	std::optional<PendingFile> take_new_file();
	// Whether to ask for a switch now.
	bool is_due(const PendingFile &current, uint64_t bytes_beside);
	bool is_awaited() const { return next_.has_value(); }

private:
	SwitchRule rule_;
	std::string output_;
	int slot_ = -1; // the descriptor that perf record's path names
	Fd sender_, receiver_;
	std::optional<PendingFile> next_;
	uint64_t due_ = 0;
};

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_PROGRESS_HPP
#define PERF_NEE_BASE_PROGRESS_HPP

#include <string>

namespace nee {

// A line on standard error that shows how far a long step has got, and is erased when the
// step ends. It shows only on a terminal.
class Progress {
public:
	explicit Progress(std::string step);
	Progress(const Progress &) = delete;
	Progress &operator=(const Progress &) = delete;
	~Progress();

	// `share` goes from 0 to 1.
	void update(double share);

private:
	std::string step_;
	bool on_terminal_;
	int percent_ = -1;
};

} // namespace nee

#endif

// SPDX-License-Identifier: GPL-2.0
#include "nee/base/progress.hpp"

#include <algorithm>
#include <cstdio>
#include <unistd.h>

namespace nee {

Progress::Progress(std::string step) : step_(std::move(step)), on_terminal_(isatty(STDERR_FILENO))
{
	update(0);
}

Progress::~Progress()
{
	if (on_terminal_)
		fputs("\r\033[K", stderr);
}

void Progress::update(double share)
{
	const int percent = std::clamp(share, 0.0, 1.0) * 100;

	if (!on_terminal_ || percent <= percent_)
		return;
	percent_ = percent;
	fprintf(stderr, "\r[ %s: %d%% ]", step_.c_str(), percent);
}

} // namespace nee

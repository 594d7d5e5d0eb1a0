// SPDX-License-Identifier: GPL-2.0
#include "nee/record/signals.hpp"

#include <cerrno>
#include <csignal>
#include <string_view>
#include <unistd.h>

namespace nee {

// With SIG_IGN, one that is waiting for the session would be discarded.
void outlast_signals()
{
	for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ})
		signal(number, [](int) {});
}

void announce_finishing()
{
	signal(SIGINT, [](int) {
		constexpr std::string_view NOTICE = "[ perf nee record: finishing the file ]\n";
		const int saved = errno;
		[[maybe_unused]] const ssize_t written =
			write(STDERR_FILENO, NOTICE.data(), NOTICE.size());

		errno = saved;
	});
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/record/signals.hpp"

#include <cerrno>
#include <csignal>
#include <string_view>
#include <unistd.h>

namespace nee {
namespace {

volatile sig_atomic_t termination_waits;

} // namespace

// An empty handler, since SIG_IGN would discard a signal that is pending for the session.
void outlast_signals()
{
	for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ})
		signal(number, [](int) {});
}

void announce_finishing()
{
	signal(SIGTERM, [](int) { termination_waits = true; });
	signal(SIGINT, [](int) {
		constexpr std::string_view NOTICE = "[ perf nee record: finishing the file ]\n";
		const int saved = errno;
		[[maybe_unused]] const ssize_t written =
			write(STDERR_FILENO, NOTICE.data(), NOTICE.size());

		errno = saved;
	});
}

void yield_to_signals()
{
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	if (termination_waits)
		raise(SIGTERM);
}

} // namespace nee

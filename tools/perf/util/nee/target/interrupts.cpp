// SPDX-License-Identifier: GPL-2.0
#include "nee/target/interrupts.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

namespace nee {

Status Interrupts::open()
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	// nohup asks for a hang-up to mean nothing.
	struct sigaction hang_up;
	if (sigaction(SIGHUP, nullptr, &hang_up) || hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);

	fd_.reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
	if (!fd_)
		return fail_errno("signalfd");
	sigprocmask(SIG_BLOCK, &signals, &blocked_before_);
	return {};
}

void Interrupts::close()
{
	if (fd_)
		sigprocmask(SIG_SETMASK, &blocked_before_, nullptr);
	fd_.reset();
}

std::optional<Interrupt> Interrupts::take() const
{
	signalfd_siginfo signal;
	if (read(fd(), &signal, sizeof(signal)) != sizeof(signal))
		return std::nullopt;
	return Interrupt{int(signal.ssi_signo), signal.ssi_code == SI_KERNEL};
}

} // namespace nee

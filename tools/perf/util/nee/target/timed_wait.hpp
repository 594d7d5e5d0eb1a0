/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stop makes epoll_wait fail, and the kernel forgets how much of its timeout was left. If the
 * call were just repeated, an event loop's timers would fire late, or never while stops kept
 * coming. The scheduler knows when the thread last ran, and so how long it has waited.
 */
#ifndef PERF_NEE_TARGET_TIMED_WAIT_HPP
#define PERF_NEE_TARGET_TIMED_WAIT_HPP

#include <cstdint>
#include <optional>
#include <sys/types.h>
#include <sys/user.h>

namespace nee {

class TimedWait {
public:
	// Before the thread is interrupted. Unset unless it sleeps in such a call.
	static std::optional<TimedWait> of(pid_t tid);
	// Once it has stopped: takes the time that it has waited off the timeout.
	void shorten(user_regs_struct &registers) const;

private:
	struct Schedule {
		uint64_t last_ran_ns = 0; // by the clock of its CPU, which leaves out stolen time
		uint64_t migrations = 0;
		uint64_t sleeps = 0;
	};

	static std::optional<Schedule> read_schedule(pid_t tid);
	static uint64_t clock_of(int cpu);

	pid_t tid_ = 0;
	int cpu_ = 0;
	Schedule before_;
};

// Unset if the thread is running. Only its system call, ip and sp are known.
std::optional<user_regs_struct> sleeping_registers(pid_t tid);

} // namespace nee

#endif

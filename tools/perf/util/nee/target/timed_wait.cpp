// SPDX-License-Identifier: GPL-2.0
#include "nee/target/timed_wait.hpp"

#include <algorithm>
#include <sched.h>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/target/process.hpp"

namespace nee {

// The file has the call's number, its arguments if it is in a call, sp and ip.
std::optional<user_regs_struct> sleeping_registers(pid_t tid)
{
	const Result<std::string> text = read_file(format("/proc/%d/syscall", tid));
	std::vector<uint64_t> words;
	for (std::string_view rest = text ? trim(*text) : ""; !rest.empty();)
		words.push_back(parse_number(take_word(rest)).value_or(-1ULL));
	if (words.size() < 3)
		return std::nullopt;
	std::array<uint64_t, 6> arguments = {};
	std::copy_n(words.begin() + 1, std::min(words.size() - 3, arguments.size()),
		    arguments.begin());
	return arch::registers_in_call(words.front(), arguments, words.back(),
				       words[words.size() - 2]);
}

std::optional<TimedWait::Schedule> TimedWait::read_schedule(pid_t tid)
{
	const Result<std::string> text = read_file(format("/proc/%d/sched", tid));
	Schedule schedule{};
	for (std::string_view rest = text ? std::string_view(*text) : ""; !rest.empty();) {
		std::string_view line = take_line(rest);
		const std::string_view key = take_word(line);
		// A time is in milliseconds, with six decimals.
		std::string digits(trim(line.substr(line.find(':') + 1)));
		digits.erase(std::remove(digits.begin(), digits.end(), '.'), digits.end());
		if (uint64_t *field = key == "se.exec_start"	       ? &schedule.last_ran_ns
				      : key == "se.nr_migrations"      ? &schedule.migrations
				      : key == "nr_voluntary_switches" ? &schedule.sleeps
								       : nullptr)
			*field = parse_number(digits).value_or(0);
	}
	return schedule.last_ran_ns ? std::optional(schedule) : std::nullopt;
}

// Only a thread that runs on the CPU shows its clock. Zero if we may not.
uint64_t TimedWait::clock_of(int cpu)
{
	cpu_set_t before, only;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_getaffinity(0, sizeof(before), &before) ||
	    sched_setaffinity(0, sizeof(only), &only))
		return 0;
	timespec ignored;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ignored); // brings the scheduler up to date
	const std::optional<Schedule> own = read_schedule(gettid());
	sched_setaffinity(0, sizeof(before), &before);
	return own ? own->last_ran_ns : 0;
}

std::optional<TimedWait> TimedWait::of(pid_t tid)
{
	constexpr int STAT_CPU = 36; // counted from the state

	const std::optional<user_regs_struct> registers = sleeping_registers(tid);
	if (!registers || arch::timeout_ms(*registers) <= 0)
		return std::nullopt;
	const std::optional<Schedule> schedule = read_schedule(tid);
	const Result<std::string> stat = read_file(format("/proc/%d/task/%d/stat", tid, tid));
	if (!schedule || !stat)
		return std::nullopt;
	std::string_view fields = std::string_view(*stat).substr(stat->rfind(')') + 1);
	for (int field = 0; field < STAT_CPU; field++)
		take_word(fields);

	TimedWait wait;
	wait.tid_ = tid;
	wait.cpu_ = int(parse_number(take_word(fields)).value_or(0));
	wait.before_ = *schedule;
	return wait;
}

void TimedWait::shorten(user_regs_struct &registers) const
{
	const std::optional<Schedule> after = read_schedule(tid_);
	const int timeout = arch::timeout_ms(registers);
	char code[8] = {};
	read_memory(tid_, arch::instruction_pointer(registers), code, sizeof(code));
	// The stop is one more sleep. After any other, this may be another wait.
	if (!after || after->sleeps != before_.sleeps + 1 || timeout <= 0 ||
	    !arch::ends_system_call_wrapper({code, sizeof(code)}))
		return;
	const uint64_t now =
		after->migrations == before_.migrations ? after->last_ran_ns : clock_of(cpu_);
	const uint64_t waited_ms = (now - std::min(now, before_.last_ran_ns)) / NS_PER_MS;
	arch::set_timeout_ms(registers, timeout - int(std::min<uint64_t>(waited_ms, timeout)));
}

} // namespace nee

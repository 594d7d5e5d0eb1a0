/* SPDX-License-Identifier: GPL-2.0 */
/* What perf nee doctor's checks have in common, the back ends' own among them. */
#ifndef PERF_NEE_BACKEND_DIAGNOSIS_HPP
#define PERF_NEE_BACKEND_DIAGNOSIS_HPP

#include <cstdint>
#include <linux/perf_event.h>
#include <optional>
#include <string>
#include <sys/types.h>

namespace nee {

struct Diagnosis {
	std::string obstacle; // empty if it can be done
	std::string remedy;   // the one step that removes the obstacle
};

// Something that this user can or cannot do on this machine.
struct Ability : Diagnosis {
	Ability(const char *its_name, const char *its_purpose, Diagnosis found)
		: Diagnosis(std::move(found)), name(its_name), purpose(its_purpose)
	{
	}

	const char *name;
	const char *purpose;
};

// The highest kernel.perf_event_paranoid that allows each kind of event.
constexpr int OWN_EVENTS_LEVEL = 2, KERNEL_EVENTS_LEVEL = 1, SYSTEM_EVENTS_LEVEL = 0;

// Of kernel.NAME; zero if it cannot be read.
int sysctl_value(const char *name);
std::optional<uint32_t> pmu_type(const char *name);
bool is_denial(int code);

Diagnosis kernel_lacks(const char *what, const char *option);
Diagnosis event_denied(int level);

// It is disabled, and for user mode alone.
perf_event_attr user_event(uint32_t type, uint64_t config);
// Opens it on this thread, or with a negative `pid` on this CPU. `absent` is for a refusal
// that is not about permission.
Diagnosis try_event(const perf_event_attr &attr, int level, const Diagnosis &absent, pid_t pid = 0);
Diagnosis try_cpu_clock(int level);

} // namespace nee

#endif

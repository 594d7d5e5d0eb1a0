/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A seccomp filter can kill a thread for a system call that the tool has it make. So no call is
 * made unless the filters are known to allow it: because they can be read, which takes
 * CAP_SYS_ADMIN, or because they are the tool's own, as in a container, and can be tried.
 */
#ifndef PERF_NEE_TARGET_SECCOMP_HPP
#define PERF_NEE_TARGET_SECCOMP_HPP

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <sys/types.h>
#include <vector>

#include "nee/base/result.hpp"

namespace nee {

// Classic BPF; perf's own headers hide the kernel's struct sock_filter.
struct FilterInstruction {
	uint16_t code;
	uint8_t if_true, if_false;
	uint32_t constant;
};
using SeccompFilter = std::vector<FilterInstruction>;

struct FilteredCall {
	long number = 0;
	std::array<std::optional<uint64_t>, 6> arguments = {}; // unset for any value
};

// From a struct sock_fprog in a thread's memory. Empty if that cannot be read.
SeccompFilter read_filter(pid_t tid, uint64_t program);
// False too if the verdict depends on something that the call leaves open.
bool filter_allows(const SeccompFilter &filter, const FilteredCall &call);

// What one thread may call.
class SeccompPolicy {
public:
	// Gives a filter by its index, or none if it cannot be read.
	using FilterReader = std::function<SeccompFilter(unsigned index)>;

	static SeccompPolicy of(pid_t tid, const FilterReader &read);
	// Fails, saying why, unless the call is known to be allowed.
	Status check(const FilteredCall &call) const;

private:
	bool known_ = true;
	bool same_as_ours_ = false;
	std::vector<SeccompFilter> filters_;
};

} // namespace nee

#endif

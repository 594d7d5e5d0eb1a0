/* SPDX-License-Identifier: GPL-2.0 */
/* Where a program on an LWFP probe finds the hit, in bytes from its context. */
#ifndef PERF_NEE_BPF_HIT_CONTEXT_HPP
#define PERF_NEE_BPF_HIT_CONTEXT_HPP

#include <cstddef>
#include <linux/lwfp.h>

#include "nee/arch/x86_64/registers.hpp"

namespace nee {

// After struct pt_regs, and the hit's size.
constexpr int HIT_AT = arch::PT_REGS_SIZE + sizeof(__u64);
constexpr int HIT_FAULTS_AT = HIT_AT + offsetof(lwfp_hit, faults);

constexpr int hit_value_at(size_t index)
{
	return int(HIT_AT + sizeof(lwfp_hit) + index * sizeof(__u64));
}

} // namespace nee

#endif

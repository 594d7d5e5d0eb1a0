/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_STUB_CPU_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_STUB_CPU_HPP

#include <cstdint>

namespace nee::arch {

bool has_rdpid();
bool has_lzcnt();
// Whether this CPU and kernel have the instructions to stream and time, and to read %fs's base.
bool stubs_can_time();
bool stubs_can_read_segments();
bool stubs_can_time_in_enclaves();
// The clock that stubs read.
uint64_t read_tsc();

} // namespace nee::arch

#endif

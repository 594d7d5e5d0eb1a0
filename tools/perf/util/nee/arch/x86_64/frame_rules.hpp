/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_FRAME_RULES_HPP
#define PERF_NEE_ARCH_X86_64_FRAME_RULES_HPP

#include <string>
#include <string_view>

namespace nee::arch {

// An .eh_frame, placed as in a jitdump, for a function that only makes a frame, calls through a
// register, and returns. Empty if the code is anything else.
std::string trampoline_eh_frame(std::string_view code);
// The same for a version that .NET enters in the middle of a call. Empty if it is not one.
std::string takeover_eh_frame(std::string_view code);

} // namespace nee::arch

#endif

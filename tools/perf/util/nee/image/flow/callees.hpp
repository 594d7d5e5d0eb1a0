/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_FLOW_CALLEES_HPP
#define PERF_NEE_IMAGE_FLOW_CALLEES_HPP

#include <string_view>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/image/flow/code_map.hpp"

namespace nee {

// The slot that a PLT entry at this address jumps through, if it is one.
std::optional<uint64_t> plt_slot_at(const CodeMap &map, Decoder &decoder, uint64_t address);

// Whom a call calls, directly, through the PLT or through the GOT; empty if unknown.
std::string_view callee_name(const CodeMap &map, Decoder &decoder, const Step &call);

// Whether the name is that of a function of the C or C++ runtime that never returns.
bool never_returns(std::string_view name);

} // namespace nee

#endif

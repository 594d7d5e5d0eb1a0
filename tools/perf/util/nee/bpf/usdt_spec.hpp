/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_USDT_SPEC_HPP
#define PERF_NEE_BPF_USDT_SPEC_HPP

#include "nee/bpf/object.hpp"

namespace nee {

constexpr size_t MAX_USDT_ARGUMENTS = 12;

// Has libbpf's bpf_usdt_arg() take the first `count` values of a hit for the arguments,
// in those programs of the object that are attached with this cookie.
Status describe_usdt_arguments(const BpfObject &object, uint32_t cookie, size_t count);

} // namespace nee

#endif

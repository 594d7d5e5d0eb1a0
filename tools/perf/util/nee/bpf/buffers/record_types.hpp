/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_BUFFERS_RECORD_TYPES_HPP
#define PERF_NEE_BPF_BUFFERS_RECORD_TYPES_HPP

#include "nee/bpf/object.hpp"

namespace nee {

// The BTF type of a ring or perf buffer's records of `least` to `most` bytes; zero if it cannot
// be told. That is the buffer's __type(value, T), or else the one struct of such a size that a
// global variable is or points to, or failing that, that a per-CPU array holds.
uint32_t record_type(const BpfObject &object, const BpfMap &buffer, size_t least, size_t most);

} // namespace nee

#endif

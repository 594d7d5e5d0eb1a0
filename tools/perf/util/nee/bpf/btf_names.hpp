/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_BTF_NAMES_HPP
#define PERF_NEE_BPF_BTF_NAMES_HPP

#include <cstdint>
#include <string>

namespace nee {

// The name of a type or function in a BTF object that the kernel holds: its own, a module's
// or a program's. Empty if it cannot be found.
std::string btf_name(uint32_t btf_object, uint32_t type);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A C extension for Ruby, which gives a method some machine code that its calls pass. It defines
 * two global functions:
 *
 *   __perf_nee_map()                   maps RUBY_STUBS stubs; the first's address, or -errno
 *   __perf_nee_trace(events, address)  a TracePoint whose hook is the stub at that address
 *
 * A stub does nothing. It is entered at its start for a call, and at RUBY_STUB_EXIT for a return,
 * both times with the address of Ruby's control frame as its first argument.
 */
#ifndef PERF_NEE_ARCH_X86_64_PAYLOADS_RUBY_EXTENSION_HPP
#define PERF_NEE_ARCH_X86_64_PAYLOADS_RUBY_EXTENSION_HPP

#include <cstdint>
#include <string>
#include <string_view>

namespace nee::arch {

constexpr uint64_t RUBY_STUBS = 4096, RUBY_STUB_BYTES = 16, RUBY_STUB_EXIT = 8;

// The bytes of NAME.so. The name may have up to 32 bytes.
std::string ruby_extension(std::string_view name);

} // namespace nee::arch

#endif

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_DISPLACE_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_DISPLACE_HPP

#include <cstdint>
#include <string>
#include <string_view>

#include "nee/base/result.hpp"

namespace nee::arch {

// No instruction grows to more than this.
constexpr size_t MAX_DISPLACED_BYTES = 48;

struct Displaced {
	std::string code;
	size_t size = 0;	   // of the original
	bool falls_through = true; // to the code after it
};

// Code for the address `to` that does what the first instruction of `code` does at `from`.
// A call still returns to the instruction after the original. Fails if the instruction
// cannot be moved, or with ERANGE if what it refers to is out of reach from there.
Result<Displaced> displace(std::string_view code, uint64_t from, uint64_t to);

} // namespace nee::arch

#endif

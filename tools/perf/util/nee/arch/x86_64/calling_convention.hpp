/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a call's arguments are at the function's first instruction, and its results at a return
 * instruction: for C and C++ by the System V ABI, for Rust as far as rustc is stable, and for Go by
 * its "internal ABI specification".
 */
#ifndef PERF_NEE_ARCH_X86_64_CALLING_CONVENTION_HPP
#define PERF_NEE_ARCH_X86_64_CALLING_CONVENTION_HPP

#include <optional>
#include <vector>

#include "nee/arch/location.hpp"
#include "nee/arch/shape.hpp"
#include "nee/base/result.hpp"

namespace nee::arch {

// At a function's entry, the caller's stack starts this far above the stack pointer.
constexpr uint64_t RETURN_ADDRESS_BYTES = 8;

enum class Convention : uint8_t {
	Unknown,
	SystemV,
	// It is unspecified. This is the part that rustc has never changed.
	Rust,
	// A function with an unmangled name, which may follow either.
	RustOrSystemV,
	Go,
	// Go's ABI0, for its assembly and before Go 1.17: everything is on the stack.
	GoStack
};

// The Nth of the words that are passed as integers, from 1: in registers, and then on the stack.
Piece argument_word(Convention convention, uint64_t position);

// These two are not for Go. The list ends before the first argument whose place is not certain.
std::vector<Location> argument_locations(Convention convention, const std::optional<Shape> &result,
					 const std::vector<Shape> &parameters);
Result<Location> result_location(Convention convention, const Shape &result);

struct GoCall {
	std::vector<Location> arguments, results;
	// The caller's stack that the call takes, with the room that it leaves to spill arguments.
	uint64_t stack_bytes;
};

// Every shape must be `known`.
GoCall go_call(Convention convention, const std::vector<Shape> &parameters,
	       const std::vector<Shape> &results);
// An object whose scalars are each in one of `registers`, in order.
Location scalars_in(const std::vector<Piece> &registers, const Shape &shape);

} // namespace nee::arch

#endif

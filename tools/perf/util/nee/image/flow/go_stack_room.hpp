/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A goroutine's stack has no guard page, and may end just below the stack pointer. A function
 * that has passed its stack check has a fixed reserve below its frame. Small functions that call
 * nothing have no check, nor have those marked nosplit, and they live off their caller's reserve.
 * As Go's linker does, this follows each chain of such functions to learn how much is left.
 */
#ifndef PERF_NEE_IMAGE_FLOW_GO_STACK_ROOM_HPP
#define PERF_NEE_IMAGE_FLOW_GO_STACK_ROOM_HPP

#include <vector>

#include "nee/image/go_functions.hpp"

namespace nee {

// The stack guard less the 128 bytes that a small frame takes from it, in the release that has
// the least.
constexpr uint32_t GO_STACK_RESERVE = 768;

class GoStackRoom {
public:
	// The image must outlive it.
	explicit GoStackRoom(const ElfImage &elf);

	// The bytes that are free below the stack pointer wherever the function's own check does
	// not apply. Zero if that is unknown, or if the function may run without a goroutine.
	uint32_t without_check(const GoFunction &function) const;

private:
	struct Node {
		uint32_t depth = 0; // how much of the reserve its callers may have used
		uint32_t frame = 0;
		bool calls_indirectly = false;
		std::vector<uint32_t> callees; // empty if it has a check
	};

	void read_unchecked(const GoFunction &function, std::string_view code, Node &node) const;
	void pass_depths_down();

	const GoFunctions &go_;
	std::vector<Node> nodes_;     // one for each of go_.all()
	uint32_t indirect_depth_ = 0; // the most that is used at any call through a pointer
};

} // namespace nee

#endif

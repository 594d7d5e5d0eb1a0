// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/go_stack_room.hpp"

#include <algorithm>
#include <numeric>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

using arch::Encoding;

constexpr uint32_t RETURN_ADDRESS_BYTES = sizeof(uint64_t);
constexpr unsigned MOST_STEPS_TO_CHECK = 4; // a large frame computes its end first

bool has_check(std::string_view code)
{
	for (unsigned step = 0; step < MOST_STEPS_TO_CHECK; step++) {
		const Encoding instruction = arch::encoding_of(code);
		if (instruction.reads_go_stack_guard())
			return true;
		code.remove_prefix(instruction.size);
	}
	return false;
}

// These switch stacks, and run before a thread has a goroutine.
bool is_of_runtime(const GoFunction &function)
{
	return function.assembly || starts_with(function.name, "runtime.");
}

uint32_t capped(uint64_t bytes)
{
	return std::min<uint64_t>(bytes, GO_STACK_RESERVE);
}

} // namespace

GoStackRoom::GoStackRoom(const ElfImage &elf) : go_(*elf.go_functions()), nodes_(go_.all().size())
{
	for (size_t index = 0; index < nodes_.size(); index++) {
		const GoFunction &function = go_.all()[index];
		Node &node = nodes_[index];
		node.depth = is_of_runtime(function) || !go_.uses_registers()
				     ? GO_STACK_RESERVE
				     : RETURN_ADDRESS_BYTES;
		if (const std::string_view code = elf.bytes_at(function); !has_check(code))
			read_unchecked(function, code, node);
	}
	pass_depths_down();
	// The runtime calls into the program only from functions that have a check.
	for (const Node &node : nodes_) {
		if (node.calls_indirectly && node.depth < GO_STACK_RESERVE)
			indirect_depth_ = std::max(indirect_depth_, node.depth + node.frame);
	}
}

void GoStackRoom::read_unchecked(const GoFunction &function, std::string_view code,
				 Node &node) const
{
	for (uint64_t at = 0; at < code.size();) {
		const Encoding instruction = arch::encoding_of(code.substr(at));
		if (!instruction) {
			node.frame = GO_STACK_RESERVE;
			return;
		}
		if (instruction.builds_frame())
			node.frame = capped(uint64_t(node.frame) + effect_of(instruction)->pushed);
		node.calls_indirectly |= instruction.kind == Encoding::Kind::IndirectCall;
		const GoFunction *callee =
			instruction.relative ? go_.holding(instruction.target(function.start + at))
					     : nullptr;
		if (callee && callee != &function)
			node.callees.push_back(callee - go_.all().data());
		at += instruction.size;
	}
}

// Depths only grow, and are capped, so this ends even if the calls form a cycle.
void GoStackRoom::pass_depths_down()
{
	std::vector<uint32_t> pending(nodes_.size());
	std::iota(pending.begin(), pending.end(), 0);
	while (!pending.empty()) {
		const Node &caller = nodes_[pending.back()];
		pending.pop_back();
		const uint32_t depth = capped(caller.depth + caller.frame + RETURN_ADDRESS_BYTES);
		for (const uint32_t callee : caller.callees) {
			if (nodes_[callee].depth >= depth)
				continue;
			nodes_[callee].depth = depth;
			pending.push_back(callee);
		}
	}
}

uint32_t GoStackRoom::without_check(const GoFunction &function) const
{
	const Node &node = nodes_[&function - go_.all().data()];
	return GO_STACK_RESERVE - capped(indirect_depth_ + node.depth + node.frame);
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/interpreter_code.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr uint32_t MAX_BYTES = 4 << 20;
// Once it is complete, the JVM gives back the room that is left but for part of a segment.
constexpr uint32_t MAX_SPARE_BYTES = 1024;
constexpr uint64_t MAX_LEAVE_BYTES = 16;

constexpr std::string_view POP_RETURN = "\x58\x4c\x8d\x74";	   // pop %rax; lea ...,%r14
constexpr std::string_view ENTER = "\x50\x55\x48\x8b\xec";	   // push %rax, %rbp; mov %rsp,%rbp
constexpr std::string_view RESTORE_STACK = "\x41\x5d\x48\x8b\xe3"; // pop %r13; mov %rbx,%rsp
constexpr std::string_view JUMP_BACK = "\x41\xff\xe5";		   // jmp *%r13
constexpr std::string_view LEAVE = "\xc9";

void find_landmarks(Codelet &codelet)
{
	codelet.is_entry = contains(codelet.description, "method entry point");
	if (codelet.is_entry && (codelet.pops_return = codelet.find(POP_RETURN)))
		codelet.pushes_return = codelet.find(ENTER, codelet.pops_return);
	codelet.leaves_by = codelet.find(RESTORE_STACK);
	const uint64_t jump = codelet.leaves_by ? codelet.find(JUMP_BACK, codelet.leaves_by) : 0;

	if (jump)
		codelet.leaving = {
			codelet.start +
				codelet.code.rfind(LEAVE, codelet.leaves_by - codelet.start) + 1,
			jump + JUMP_BACK.size()};
	if (codelet.leaves_by - codelet.leaving.start > MAX_LEAVE_BYTES)
		codelet.leaving = {};
}

} // namespace

uint64_t Codelet::find(std::string_view bytes, uint64_t from) const
{
	const size_t offset = code.find(bytes, from ? from - start : 0);

	return offset == std::string::npos ? 0 : start + offset;
}

std::optional<InterpreterCode> InterpreterCode::read(const Process &process,
						     const HotspotLayout &layout)
{
	const uint64_t queue = word_at(process, layout.interpreter);
	const uint32_t used = word_at(process, queue + layout.queue_end);
	const uint32_t room = word_at(process, queue + layout.queue_limit);

	if (!queue || !used || used > MAX_BYTES || room - used > MAX_SPARE_BYTES)
		return std::nullopt;
	InterpreterCode interpreter;

	interpreter.start = word_at(process, queue + layout.queue_buffer);
	interpreter.end = interpreter.start + used;
	const std::string bytes = process.read(interpreter);

	for (uint64_t offset = 0; offset < bytes.size();) {
		const uint64_t start = interpreter.start + offset;
		const uint32_t size =
			value_in<uint32_t>(bytes, offset + layout.codelet_bytes).value_or(0);
		const uint64_t text =
			value_in<uint64_t>(bytes, offset + layout.codelet_description).value_or(0);

		if (size < sizeof(text) || size > bytes.size() - offset)
			break;
		interpreter.codelets_.push_back({{start, start + size},
						 string_at(process, text),
						 bytes.substr(offset, size)});
		find_landmarks(interpreter.codelets_.back());
		offset += size;
	}
	return interpreter;
}

const Codelet *InterpreterCode::codelet_at(uint64_t address) const
{
	const auto found =
		std::partition_point(codelets_.begin(), codelets_.end(),
				     [&](const Codelet &each) { return each.end <= address; });

	return found != codelets_.end() && found->holds(address) ? &*found : nullptr;
}

const Codelet *InterpreterCode::codelet_for(std::string_view description) const
{
	const auto found =
		std::find_if(codelets_.begin(), codelets_.end(),
			     [&](const Codelet &each) { return each.description == description; });

	return found == codelets_.end() ? nullptr : &*found;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/interpreter_code.hpp"

#include <algorithm>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {
namespace {

constexpr uint32_t MAX_BYTES = 4 << 20;
// Once it is complete, the JVM gives back the room that is left but for part of a segment.
constexpr uint32_t MAX_SPARE_BYTES = 1024;
constexpr uint64_t MAX_LEAVE_BYTES = 16;
constexpr uint64_t HEADER_BYTES = 16, CODE_ALIGNMENT = 32;

constexpr std::string_view POP_RETURN = "\x58\x4c\x8d\x74";	   // pop %rax; lea ...,%r14
constexpr std::string_view ENTER = "\x50\x55\x48\x8b\xec";	   // push %rax, %rbp; mov %rsp,%rbp
constexpr std::string_view RESTORE_STACK = "\x41\x5d\x48\x8b\xe3"; // pop %r13; mov %rbx,%rsp
constexpr std::string_view JUMP_BACK = "\x41\xff\xe5";		   // jmp *%r13
constexpr std::string_view LEAVE = "\xc9";

constexpr std::string_view SAVE_STACK = "\x41\x55"; // push %r13
// Each begins a stretch that every return passes, and that no branch enters later.
constexpr std::string_view EXIT_LANDMARKS[] = {
	"\x41\x8a\x9f",		// mov N(%r15),%bl, for whether to unlock
	"\x48\x8b\x75\xb8",	// mov -0x48(%rbp),%rsi, for the monitors
	"\x48\x8b\x5d\xf8",	// mov -0x8(%rbp),%rbx, for the caller's stack pointer
	"\x4c\x8b\x5d\xf8\xc9", // the same into %r11, and leave, for a native method
};
// A branch over one instruction that adjusts a pointer.
constexpr int64_t MAX_SKIP_BYTES = 7;

void add_sites_from(const Codelet &codelet, uint64_t start, std::vector<uint64_t> &sites)
{
	for (uint64_t next = start; codelet.holds(next);) {
		const arch::Encoding instruction = arch::encoding_of(
			std::string_view(codelet.code).substr(next - codelet.start));

		if (instruction.kind == arch::Encoding::Kind::Branch && instruction.immediate > 0 &&
		    instruction.immediate <= MAX_SKIP_BYTES) {
			start = next = instruction.target(next);
			continue;
		}
		if (instruction.kind != arch::Encoding::Kind::Plain)
			return;
		next += instruction.size;
		if (next - start >= JUMP_BYTES)
			sites.push_back(std::exchange(start, next));
		if (instruction.size == 1 && instruction.opcode == uint8_t(LEAVE.front()))
			return;
	}
}

void find_landmarks(Codelet &codelet)
{
	codelet.first_instruction =
		(codelet.start + HEADER_BYTES + CODE_ALIGNMENT - 1) & -CODE_ALIGNMENT;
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

const Codelet *InterpreterCode::entry_for(const JavaMethod &method) const
{
	const std::string description = format("method entry point (kind = %s%s)",
					       method.is_native() ? "native" : "zerolocals",
					       method.is_synchronized() ? "_synchronized" : "");
	const Codelet *found = codelet_for(description);

	// Later versions also begin it with "native".
	return found ? found : codelet_for("native " + description);
}

const Codelet *InterpreterCode::exit_for(const JavaMethod &method) const
{
	constexpr std::string_view RESULTS = "VJFDL[";
	constexpr const char *RETURNS[] = {"return",  "lreturn", "freturn", "dreturn",
					   "areturn", "areturn", "ireturn"};
	const size_t result = RESULTS.find(method.descriptor[method.descriptor.find(')') + 1]);

	return method.is_native() ? entry_for(method)
				  : codelet_for(RETURNS[std::min(result, RESULTS.size())]);
}

std::vector<uint64_t> entry_sites(const Codelet &entry)
{
	const uint64_t saves = entry.pushes_return + ENTER.size();
	std::vector<uint64_t> sites;

	if (entry.pushes_return && entry.find(SAVE_STACK, saves) == saves)
		add_sites_from(entry, saves + SAVE_STACK.size(), sites);
	return sites;
}

std::vector<uint64_t> exit_sites(const Codelet &exit)
{
	std::vector<uint64_t> sites;

	// Constants and distances may hold the same bytes, so it goes by whole instructions.
	for (uint64_t next = exit.is_entry ? exit.pushes_return : exit.first_instruction;
	     exit.holds(next);) {
		const std::string_view code = std::string_view(exit.code).substr(next - exit.start);
		const arch::Encoding instruction = arch::encoding_of(code);

		// The exception handler's first exit is for a debugger's PopFrame.
		if (!exit.is_entry && starts_with(code, EXIT_LANDMARKS[0]))
			sites.clear();
		for (const std::string_view landmark : EXIT_LANDMARKS) {
			if (starts_with(code, landmark) &&
			    exit.is_entry == ends_with(landmark, LEAVE) &&
			    (sites.empty() || next >= sites.back() + JUMP_BYTES))
				add_sites_from(exit, next, sites);
		}
		if (!instruction)
			break;
		next += instruction.size;
	}
	return sites;
}

const Codelet *InterpreterCode::codelet_for(std::string_view description) const
{
	const auto found =
		std::find_if(codelets_.begin(), codelets_.end(),
			     [&](const Codelet &each) { return each.description == description; });

	return found == codelets_.end() ? nullptr : &*found;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * HotSpot patches compiled methods as they run: the verified entry, the entry barrier, calls,
 * the nops after them, constants, and in C1's code whole instructions. It also resumes them by
 * tables and knows faults by their address. A method's body is therefore left alone, and jumps
 * go only in three sequences that the compilers emit in one piece and nothing touches afterwards:
 *
 *   push %rbp; sub $N,%rsp       or     sub $N,%rsp; mov %rbp,N(%rsp)
 *   cmp N(%r15),%rsp; ja poll; ret      with another test, in a wrapper of native code
 *   jmp STUB                            to leave for a safepoint, or with an exception
 */
#include "nee/env/runtimes/hotspot/hotspot_windows.hpp"

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

using arch::Encoding;
using Kind = Encoding::Kind;

constexpr uint64_t MAX_PROLOGUE_BYTES = 160;
constexpr uint64_t NEAR_BYTES = 2 * MAX_INSTRUCTION_BYTES; // what is read on each side of a site
constexpr uint8_t THREAD_REGISTER = 15;
constexpr uint8_t LONG_BRANCH_BYTES = 6, LOAD_CONSTANT_BYTES = 10;

// The bytes that a jump takes from the start of `code`; zero unless each instruction fits.
size_t covered(std::string_view code, bool (*fits)(const Encoding &))
{
	size_t size = 0;
	while (size < JUMP_BYTES) {
		const Encoding instruction = arch::encoding_of(code.substr(size));
		if (!instruction || !fits(instruction))
			return 0;
		size += instruction.size;
	}
	return size;
}

bool is_in_prologue(const Encoding &instruction)
{
	return instruction.shapes_frame();
}

bool is_in_straight_line(const Encoding &instruction)
{
	return instruction.kind == Kind::Plain;
}

// The instruction of exactly that size with which `code` ends, if it can be read as one.
Encoding last_of(std::string_view code, size_t size)
{
	const Encoding last = size <= code.size()
				      ? arch::encoding_of(code.substr(code.size() - size))
				      : Encoding();
	return last.size == size ? last : Encoding();
}

bool ends_with_poll(std::string_view code)
{
	if (last_of(code, LONG_BRANCH_BYTES).kind != Kind::Branch)
		return false;
	code.remove_suffix(LONG_BRANCH_BYTES);
	for (size_t size = 1; size <= MAX_INSTRUCTION_BYTES; size++) {
		const Encoding test = last_of(code, size);
		const std::optional<arch::Effect> effect = arch::effect_of(test);
		if (effect && effect->changed == 1U << arch::FLAGS_REGISTER &&
		    test.base == THREAD_REGISTER)
			return true;
	}
	return false;
}

// Empty if it has none. `before` and `from` are the code on each side of the site.
Range window_in_method(const CodeUnit &method, uint64_t site, std::string_view before,
		       std::string_view from, uint64_t frame_site)
{
	if (site == frame_site)
		return {site, site + covered(from, is_in_prologue)};
	const Encoding instruction = arch::encoding_of(from);
	if (instruction.kind == Kind::Return && ends_with_poll(before))
		return {site - LONG_BRANCH_BYTES, site + instruction.size};
	// A stub that loads a method and jumps to the interpreter is patched.
	if (instruction.kind == Kind::Jump && instruction.size == JUMP_BYTES &&
	    !method.holds(instruction.target(site)) &&
	    last_of(before, LOAD_CONSTANT_BYTES).immediate_size != sizeof(uint64_t))
		return {site, site + instruction.size};
	return {};
}

} // namespace

CallEntry hotspot_entry(const Process &process, const CodeUnit &method)
{
	const uint64_t entry = method.start + method.entry;
	const std::string code =
		process.read({entry, std::min(method.end, entry + MAX_PROLOGUE_BYTES)});
	uint64_t depth = 0;
	for (std::string_view rest = code;;) {
		const uint64_t offset = code.size() - rest.size();
		if (offset >= JUMP_BYTES && covered(rest, is_in_prologue)) {
			CallEntry found{entry + offset};
			if (depth)
				found.stack_position = {{LWFP_OP_REG, 0, arch::STACK_POINTER},
							{LWFP_OP_CONST, 0, depth},
							{LWFP_OP_ADD, 0, 0}};
			return found;
		}
		// Before the frame come only the check that the class is initialised, and the bang.
		const Encoding instruction = arch::encoding_of(rest);
		if (!instruction || depth || instruction.is_call() ||
		    (!instruction.falls_through() && (instruction.kind != Kind::Jump || !offset)))
			return {entry};
		if (instruction.builds_frame())
			depth = arch::effect_of(instruction)->pushed;
		rest.remove_prefix(instruction.size);
	}
}

std::shared_ptr<const WindowFinder> hotspot_windows(const Process &process, const CodeUnit &method,
						    const std::vector<uint64_t> &sites,
						    bool interpreter)
{
	const uint64_t entry = method.start + method.entry;
	const uint64_t frame_site = interpreter ? 0 : hotspot_entry(process, method).address;
	std::map<uint64_t, Result<JumpWindow>> windows;
	for (const uint64_t site : sites) {
		const uint64_t start = site - NEAR_BYTES;
		const std::string code = process.read({start, site + NEAR_BYTES});
		if (code.size() <= NEAR_BYTES)
			continue;
		const std::string_view before(code.data(), NEAR_BYTES),
			from = std::string_view(code).substr(NEAR_BYTES);
		const auto range =
			interpreter ? Range{site, site + covered(from, is_in_straight_line)}
				    : window_in_method(method, site, before, from, frame_site);
		if (!range.size() ||
		    (!interpreter && range.overlaps({entry, entry + JUMP_BYTES}))) {
			windows.emplace(site, fail("HotSpot may patch or enter the code there"));
			continue;
		}
		JumpWindow window;
		window.start = range.start;
		window.end = range.end;
		window.code = code.substr(range.start - start, range.size());
		window.point = site;
		window.unrun = method.held && !interpreter;
		windows.emplace(site, std::move(window));
	}
	return given_windows(std::move(windows));
}

} // namespace nee

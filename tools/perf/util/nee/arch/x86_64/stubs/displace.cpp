// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/stubs/displace.hpp"

#include <cerrno>
#include <cinttypes>
#include <cstring>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/base/text.hpp"

namespace nee::arch {
namespace {

using Kind = Encoding::Kind;

void append_word(std::string &code, uint32_t word)
{
	code.append(reinterpret_cast<const char *>(&word), sizeof(word));
}

// From the end of an instruction.
Result<int32_t> distance(uint64_t end, uint64_t target)
{
	const int64_t bytes = target - end;
	if (bytes != int32_t(bytes))
		return Error{format("%#" PRIx64 " is out of reach from %#" PRIx64, target, end),
			     ERANGE};
	return int32_t(bytes);
}

// It changes no flag and no other register.
std::string push_of(uint64_t address)
{
	std::string code = "\x68"; // push $low
	append_word(code, uint32_t(address));
	code += "\xc7\x44\x24\x04"; // movl $high, 4(%rsp)
	append_word(code, address >> 32);
	return code;
}

// All of a branch but its distance, which is four bytes.
std::string branch_for(const Encoding &branch, std::string_view original, uint64_t end)
{
	constexpr char JMP = '\xe9';
	if (branch.kind == Kind::Jump)
		return {JMP};
	if (branch.kind == Kind::Call)
		return push_of(end) + JMP;
	if (branch.map || branch.opcode < 0xe0)
		return {'\x0f', char(0x80 | (branch.opcode & 0xf))};
	// loop and jrcxz have no long form: loop 1f; jmp 2f; 1: jmp target; 2:
	return std::string(original.substr(0, branch.size - 1)) + "\x02\xeb\x05" + JMP;
}

} // namespace

Result<Displaced> displace(std::string_view code, uint64_t from, uint64_t to)
{
	const Encoding found = encoding_of(code);
	if (!found || found.kind == Kind::Pinned || (found.is_call() && !found.is_simple_call()) ||
	    found.kind == Kind::Trap || found.kind == Kind::Breakpoint)
		return fail("the instruction at %#" PRIx64 " cannot be moved", from);

	Displaced moved{{}, found.size, found.falls_through() && !found.is_call()};
	if (found.relative) {
		moved.code = branch_for(found, code, from + found.size);
		const uint64_t end = to + moved.code.size() + sizeof(int32_t);
		append_word(moved.code, NEE_TRY(distance(end, found.target(from))));
		return moved;
	}
	moved.code = code.substr(0, found.size);
	if (found.is_call()) {
		moved.code.back() += 0x10; // ModRM's middle field is 2 for call, and 4 for jmp
		moved.code.insert(0, push_of(from + found.size));
	}
	if (found.is_rip_relative()) {
		const int32_t bytes = NEE_TRY(distance(to + found.size, found.target(from)));
		memcpy(&moved.code[found.size - found.immediate_size - sizeof(bytes)], &bytes,
		       sizeof(bytes));
	}
	return moved;
}

} // namespace nee::arch

// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/frame_rules.hpp"

#include <algorithm>
#include <cstdint>
#include <dwarf.h>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/base/text.hpp"

namespace nee::arch {
namespace {

using namespace std::string_literals;

constexpr char WORD = 8;
constexpr char RBP = 6, RSP = 7, RETURN_ADDRESS = 16; // DWARF's numbers

struct Instruction {
	std::string_view bytes;
	std::string rules; // that hold after it
};

std::string word32(uint32_t value)
{
	return {reinterpret_cast<const char *>(&value), sizeof(value)};
}

std::string entry(std::string body)
{
	body.resize((body.size() + 3) & -4, DW_CFA_nop);
	return word32(body.size()) + body;
}

std::string eh_frame(size_t code_size, const std::string &rules)
{
	const std::string common = entry(
		word32(0) + "\1zR\0"s +
		std::string{1, -WORD & 0x7f, RETURN_ADDRESS, 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4,
			    DW_CFA_def_cfa, RSP, WORD, char(DW_CFA_offset | RETURN_ADDRESS), 1});
	const size_t to_common = common.size() + sizeof(uint32_t);
	const size_t to_code = ((code_size + WORD - 1) & -WORD) + to_common + sizeof(uint32_t);

	return common +
	       entry(word32(to_common) + word32(-to_code) + word32(code_size) + '\0' + rules) +
	       word32(0);
}

} // namespace

std::string trampoline_eh_frame(std::string_view code)
{
	static const Instruction known[] = {
		{"\xf3\x0f\x1e\xfa", {}},				 // endbr64
		{"\x48\x83\xec\x08", {DW_CFA_def_cfa_offset, 2 * WORD}}, // sub $8,%rsp
		{"\x48\x83\xc4\x08", {DW_CFA_def_cfa_offset, WORD}},	 // add $8,%rsp
		{"\x55",
		 {DW_CFA_def_cfa_offset, 2 * WORD, char(DW_CFA_offset | RBP), 2}}, // push %rbp
		{"\x48\x89\xe5", {DW_CFA_def_cfa_register, RBP}},		   // mov %rsp,%rbp
		{"\x5d", {DW_CFA_def_cfa, RSP, WORD, char(DW_CFA_restore | RBP)}}, // pop %rbp
		{"\xff\xd1", {}},						   // call *%rcx
	};
	std::string rules;

	for (std::string_view rest = code; !starts_with(rest, "\xc3");) {
		const Instruction *next = std::find_if(
			std::begin(known), std::end(known),
			[&](const Instruction &each) { return consume(rest, each.bytes); });
		if (next == std::end(known))
			return {};
		rules += char(DW_CFA_advance_loc | next->bytes.size()) + next->rules;
	}
	return eh_frame(code.size(), rules);
}

// Its frame goes below that of the version which it takes over from, and has a copy of the frame
// pointer that was saved there, but not of the return address. Nothing gives the size of the old
// frame, so the rule searches for the original of that copy.
std::string takeover_eh_frame(std::string_view code)
{
	constexpr std::string_view COPY{"\x48\x8b\x45\0\x50", 5}; // mov 0(%rbp),%rax; push %rax
	constexpr uint8_t MOV = 0x8b, LEA = 0x8d, ENCODED_RBP = 5;
	constexpr char FROM_RBP = DW_OP_breg0 + RBP, LOOP_BYTES = 11;
	const std::string search{FROM_RBP,
				 WORD,
				 DW_OP_plus_uconst,
				 WORD,
				 DW_OP_dup,
				 DW_OP_deref,
				 FROM_RBP,
				 0,
				 DW_OP_deref,
				 DW_OP_ne,
				 DW_OP_bra,
				 -LOOP_BYTES,
				 -1,
				 DW_OP_plus_uconst,
				 2 * WORD};

	for (size_t at = COPY.size(); starts_with(code, COPY);) {
		const Encoding next = encoding_of(code.substr(at));

		if (next.kind != Encoding::Kind::Plain)
			break;
		at += next.size;
		if (!next.map && (next.opcode == MOV || next.opcode == LEA) &&
		    next.reg == ENCODED_RBP)
			return eh_frame(code.size(), std::string{DW_CFA_def_cfa, RBP, 2 * WORD,
								 char(DW_CFA_offset | RBP), 2,
								 DW_CFA_advance_loc4} +
							     word32(at) +
							     char(DW_CFA_def_cfa_expression) +
							     char(search.size()) + search);
	}
	return {};
}

} // namespace nee::arch

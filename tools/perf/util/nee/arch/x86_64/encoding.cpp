// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/encoding.hpp"

#include <algorithm>
#include <cstring>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"

namespace nee::arch {
namespace {

using Kind = Encoding::Kind;

constexpr uint8_t RBX = 3, RSP = 4, RBP = 5, R12 = 12, R14 = 14;
constexpr uint8_t REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8;

// What follows each opcode, from appendix A of the SDM's second volume:
//
//   .  nothing          b  8 bits          B  ModRM, 8 bits          j  a distance of 8 bits
//   m  ModRM            z  16 or 32 bits   Z  ModRM, 16 or 32 bits   J  a distance of 32 bits
//   w  16 bits          v  up to 64 bits   g  B for test, or else m  p  it is a prefix
//   e  24 bits          o  an address      G  Z for test, or else m  x  no user program has it
constexpr char ONE_BYTE[] = "mmmmbzxxmmmmbzxx"
			    "mmmmbzxxmmmmbzxx"
			    "mmmmbzpxmmmmbzpx"
			    "mmmmbzpxmmmmbzpx"
			    "pppppppppppppppp"
			    "................"
			    "xxxmppppzZbBxxxx"
			    "jjjjjjjjjjjjjjjj"
			    "BZxBmmmmmmmmmmmm"
			    "..........x....."
			    "oooo....bz......"
			    "bbbbbbbbvvvvvvvv"
			    "BBw.xxBZe.xx.bxx"
			    "mmmmxxx.mmmmmmmm"
			    "jjjjxxxxJJxjxxxx"
			    "pxpp..gG..xx..mm";
constexpr char AFTER_0F[] = "mmmmx.xxxxx.xm.B"
			    "mmmmmmmmmmmmmmmm"
			    "xxxxxxxxmmmmmmmm"
			    "x.x..xxxxxxxxxxx"
			    "mmmmmmmmmmmmmmmm"
			    "mmmmmmmmmmmmmmmm"
			    "mmmmmmmmmmmmmmmm"
			    "BBBBmmm.xxxxmmmm"
			    "JJJJJJJJJJJJJJJJ"
			    "mmmmmmmmmmmmmmmm"
			    "...mBmmm..xmBmmm"
			    "mmmmmmmmmmBmmmmm"
			    "mmBmBBBm........"
			    "mmmmmmmmmmmmmmmm"
			    "mmmmmmmmmmmmmmmm"
			    "mmmmmmmmmmmmmmmm";

// The most that a parse reads: prefixes that fill an instruction, and then the longest rest.
constexpr size_t MAX_PARSED_BYTES = 2 * MAX_INSTRUCTION_BYTES + 2;

class Parser {
public:
	explicit Parser(const uint8_t *bytes) : first_(bytes), next_(bytes) {}

	Encoding run()
	{
		take_prefixes();
		const char form = take_opcode();
		if (form == 'x' || form == 'p')
			return {};
		if (form == 'm' || form == 'B' || form == 'Z' || form == 'g' || form == 'G')
			take_operands();
		else
			found_.reg = extended(found_.opcode, REX_B);
		found_.immediate_size = immediate_size(form);
		found_.immediate = take_signed(found_.immediate_size);
		found_.relative = form == 'j' || form == 'J';
		found_.size = next_ - first_;
		found_.kind = found_.vector || found_.map > 1 ? Kind::Plain
			      : found_.map		      ? kind_after_0f()
							      : kind_of_one_byte();
		// AMD and Intel disagree on what this prefix does to a branch.
		if (found_.relative && is_narrow())
			return {};
		if (found_.is_rip_relative() && short_address_)
			found_.kind = Kind::Pinned;
		return found_;
	}

private:
	bool is_narrow() const { return found_.narrow && !found_.wide; }
	uint8_t extended(uint8_t field, uint8_t bit) const
	{
		return (field & 7) | (rex_ & bit ? 8 : 0);
	}

	int64_t take_signed(size_t size)
	{
		if (!size)
			return 0;
		uint64_t value;
		memcpy(&value, next_, sizeof(value));
		next_ += size;
		const unsigned unused = 64 - 8 * size;
		return int64_t(value << unused) >> unused;
	}

	void take_prefixes()
	{
		for (; ONE_BYTE[*next_] == 'p' && next_ < first_ + MAX_INSTRUCTION_BYTES; next_++) {
			const uint8_t prefix = *next_;
			rex_ = (prefix & 0xf0) == 0x40 ? prefix : 0;
			found_.narrow |= prefix == 0x66;
			found_.segment |= prefix == 0x64 || prefix == 0x65;
			short_address_ |= prefix == 0x67;
			repeats_ |= prefix == 0xf3;
		}
		found_.wide = rex_ & REX_W;
	}

	char take_opcode()
	{
		const uint8_t lead = found_.opcode = *next_++;
		if (lead == 0xc5 || lead == 0xc4 || lead == 0x62 || (lead == 0x8f && *next_ & 0x18))
			return take_vector_opcode(lead);
		if (lead != 0x0f)
			return ONE_BYTE[lead];
		found_.map = *next_ == 0x38 ? 2 : *next_ == 0x3a ? 3 : 1;
		next_ += found_.map > 1;
		found_.opcode = *next_++;
		return found_.map == 1 ? AFTER_0F[found_.opcode] : found_.map == 2 ? 'm' : 'B';
	}

	char take_vector_opcode(uint8_t lead)
	{
		const bool two_bytes = lead == 0xc5, evex = lead == 0x62, xop = lead == 0x8f;
		const uint8_t map = two_bytes ? 1 : *next_ & (evex ? 0x0f : 0x1f);
		if (rex_ || found_.narrow || repeats_ || (evex && !(next_[1] & 4)))
			return 'x';
		rex_ = (*next_ ^ 0xff) >> 5 & (two_bytes ? REX_R : REX_R | REX_X | REX_B);
		next_ += two_bytes ? 1 : evex ? 3 : 2;
		found_.vector = true;
		found_.map = map;
		found_.opcode = *next_++;
		if (xop)
			return map == 8 ? 'B' : map == 9 ? 'm' : map == 10 ? 'Z' : 'x';
		if (map == 1)
			return found_.opcode == 0x77		? '.'
			       : AFTER_0F[found_.opcode] == 'B' ? 'B'
								: 'm';
		return map == 3 ? 'B' : map == 2 || (evex && (map == 5 || map == 6)) ? 'm' : 'x';
	}

	void take_operands()
	{
		modrm_ = *next_++;
		const uint8_t mode = modrm_ >> 6;
		found_.reg = extended(modrm_ >> 3, REX_R);
		if (mode == 3) {
			found_.rm = extended(modrm_, REX_B);
			return;
		}
		found_.has_memory = true;
		const bool indexed = (modrm_ & 7) == RSP;
		const uint8_t base = indexed ? *next_++ : modrm_;
		if (indexed && extended(base >> 3, REX_X) != RSP)
			found_.index = extended(base >> 3, REX_X);
		const bool baseless = !mode && (base & 7) == RBP;
		found_.base = !baseless ? extended(base, REX_B)
			      : indexed ? Encoding::NONE
					: Encoding::RIP;
		found_.displacement_size = mode == 1 ? 1 : mode == 2 || baseless ? 4 : 0;
		found_.displacement = int32_t(take_signed(found_.displacement_size));
	}

	uint8_t immediate_size(char form) const
	{
		const uint8_t full = is_narrow() ? 2 : 4;
		const bool is_test = (found_.reg & 7) < 2;
		switch (form) {
		case 'b':
		case 'B':
		case 'j':
			return 1;
		case 'w':
			return 2;
		case 'e':
			return 3;
		case 'J':
			return 4;
		case 'z':
		case 'Z':
			return full;
		case 'v':
			return found_.wide ? 8 : full;
		case 'o':
			return short_address_ ? 4 : 8;
		case 'g':
			return is_test;
		case 'G':
			return is_test ? full : 0;
		default:
			return 0;
		}
	}

	Kind kind_of_one_byte()
	{
		switch (found_.opcode) {
		case 0x00: // what zeroes decode to
			return modrm_ || rex_ ? Kind::Plain : Kind::Invalid;
		case 0x90:
			return repeats_ || rex_ & REX_B ? Kind::Plain : Kind::Nop;
		case 0xc2:
		case 0xc3:
			return Kind::Return;
		case 0xc7: // xbegin
			found_.relative = modrm_ == 0xf8;
			return found_.relative ? Kind::Pinned : Kind::Plain;
		case 0xcc:
			return Kind::Breakpoint;
		case 0x9d: // popf, which may start single steps
		case 0xcd:
			return Kind::Pinned;
		case 0xe8:
			return Kind::Call;
		case 0xe9:
		case 0xeb:
			return Kind::Jump;
		case 0xf4:
			return Kind::Trap;
		case 0xff: {
			constexpr Kind KINDS[] = {Kind::Plain,	      Kind::Plain,
						  Kind::IndirectCall, Kind::Invalid,
						  Kind::IndirectJump, Kind::Invalid,
						  Kind::Plain,	      Kind::Invalid};
			return KINDS[found_.reg & 7];
		}
		default:
			return found_.relative ? Kind::Branch : Kind::Plain;
		}
	}

	Kind kind_after_0f() const
	{
		switch (found_.opcode) {
		case 0x00: // these two groups have enclu, xend, and others that the kernel emulates
		case 0x01:
		case 0x05:
		case 0x34:
			return Kind::Pinned;
		case 0x0b:
		case 0xb9:
		case 0xff:
			return Kind::Trap;
		case 0x1e:
			return repeats_ && modrm_ == 0xfa ? Kind::Landing : Kind::Plain;
		case 0x1f:
			return Kind::Nop;
		default:
			return found_.relative ? Kind::Branch : Kind::Plain;
		}
	}

	const uint8_t *const first_;
	const uint8_t *next_;
	Encoding found_;
	uint8_t rex_ = 0, modrm_ = 0;
	bool short_address_ = false, repeats_ = false;
};

bool is_legacy(const Encoding &instruction, uint8_t map)
{
	return !instruction.vector && instruction.map == map;
}

bool is_push(const Encoding &instruction)
{
	return is_legacy(instruction, 0) && (instruction.opcode & 0xf8) == 0x50 &&
	       !instruction.narrow;
}

constexpr uint32_t FLAGS = 1U << FLAGS_REGISTER;

std::optional<Effect> sets(uint8_t destination, uint32_t flags)
{
	if (destination == Encoding::NONE || destination == RSP)
		return std::nullopt;
	return Effect{0, 1U << register_by_encoding(destination)->number | flags};
}

bool is_among(uint8_t opcode, std::string_view opcodes)
{
	return opcodes.find(char(opcode)) != opcodes.npos;
}

// One of SSE's that writes a vector register, the flags or memory, and no other register.
bool is_vector_only(const Encoding &instruction)
{
	const uint8_t opcode = instruction.opcode;
	return is_legacy(instruction, 1) && !is_among(opcode, "\x2c\x2d\xd7") &&
	       ((opcode & 0xf8) == 0x10 || (opcode & 0xf8) == 0x28 ||
		(opcode > 0x50 && opcode < 0x77) || opcode == 0x7f || opcode > 0xd0);
}

bool may_set_stack_pointer(const Encoding &instruction)
{
	const uint8_t opcode = instruction.opcode;
	if (is_legacy(instruction, 1) && (opcode & 0xf6) == 0xa0) // push and pop of %fs and %gs
		return true;
	if (!is_legacy(instruction, 0))
		return instruction.reg == RSP || instruction.rm == RSP;
	// In these, ModRM's middle field chooses the operation.
	const bool is_group =
		is_among(opcode, "\x80\x81\x83\xc0\xc1\xf6\xf7\xfe\xff") || (opcode & 0xf0) == 0xd0;
	return (opcode & 0xf0) == 0x50 || is_among(opcode, "\x68\x6a\x8f\x9c\xc8\xc9") ||
	       (opcode == 0xff && (instruction.reg & 7) == 6) || instruction.rm == RSP ||
	       (instruction.reg == RSP && !is_group);
}

} // namespace

Encoding encoding_of(std::string_view code)
{
	uint8_t padded[MAX_PARSED_BYTES];
	const auto *bytes = reinterpret_cast<const uint8_t *>(code.data());
	if (code.size() < sizeof(padded)) {
		std::fill(std::copy_n(bytes, code.size(), padded), std::end(padded), 0);
		bytes = padded;
	}
	const Encoding found = Parser(bytes).run();
	return found.size <= code.size() && found.size <= MAX_INSTRUCTION_BYTES ? found
										: Encoding();
}

bool Encoding::is_simple_call() const
{
	return kind == Kind::Call || (kind == Kind::IndirectCall && rm != NONE && rm != RSP);
}

bool Encoding::may_hold_address() const
{
	return relative || displacement_size >= 4 || immediate_size >= 4;
}

bool Encoding::may_fault() const
{
	if (is_legacy(*this, 0)) {
		const bool divides = (opcode & 0xfe) == 0xf6 && (reg & 7) >= 6;
		// The string instructions, xlat, and moves with a 64-bit address.
		const bool implied =
			((opcode & 0xf0) == 0xa0 && (opcode & 0xfe) != 0xa8) || opcode == 0xd7;
		if (divides || implied || opcode == 0x8d)
			return opcode != 0x8d;
	}
	if (map == 1 && opcode == 0xf7) // maskmovdqu
		return true;
	if (!has_memory || kind == Kind::Nop)
		return false;
	// In a gather, the index that means none is a vector register.
	const bool gathers =
		vector && map == 2 && ((opcode & 0xfc) == 0x90 || (opcode & 0xfc) == 0xa0);
	return index != NONE || gathers ||
	       !(base == RSP || base == RIP ||
		 (base == NONE && (segment || displacement >= 0x10000)));
}

bool Encoding::builds_frame() const
{
	return is_push(*this) || (is_legacy(*this, 0) && (opcode == 0x81 || opcode == 0x83) &&
				  wide && rm == RSP && (reg & 7) == 5 && immediate > 0);
}

bool Encoding::shapes_frame() const
{
	if (!is_legacy(*this, 0) || kind != Kind::Plain)
		return false;
	switch (opcode) {
	case 0x5d: // pop
		return reg == RBP;
	case 0x6a: // push of a small constant
	case 0xc9: // leave
		return true;
	case 0x89:
	case 0x8b:
		return (reg == RBP && rm == RSP) || (reg == RSP && rm == RBP) ||
		       (opcode == 0x89 && reg == RBP && base == RSP && index == NONE);
	case 0x8d:
		return reg == RSP && base != RIP;
	default:
		return builds_frame();
	}
}

bool Encoding::restores_register() const
{
	return is_legacy(*this, 0) &&
	       (opcode == 0xc9 ||
		((opcode & 0xf8) == 0x58 && (reg == RBX || reg == RBP || reg >= R12)));
}

bool Encoding::reads_go_stack_guard() const
{
	constexpr int32_t GUARD_OFFSET = 16;
	return is_legacy(*this, 0) && opcode == 0x3b && base == R14 && index == NONE &&
	       displacement == GUARD_OFFSET;
}

std::optional<Effect> effect_of(const Encoding &instruction)
{
	const uint8_t opcode = instruction.opcode, reg = instruction.reg, rm = instruction.rm;
	if (instruction.kind == Kind::Nop || instruction.kind == Kind::Landing)
		return Effect();
	if (instruction.builds_frame())
		return is_push(instruction) ? Effect{sizeof(uint64_t), 0}
					    : Effect{uint32_t(instruction.immediate), FLAGS};
	if (instruction.kind != Kind::Plain)
		return std::nullopt;
	if (is_legacy(instruction, 1) && (opcode & 0xf6) == 0xb6) // movzx and movsx
		return sets(reg, 0);
	if (!is_legacy(instruction, 0))
		return std::nullopt;

	const bool with_constant = opcode == 0x80 || opcode == 0x81 || opcode == 0x83;
	const bool compares =
		(opcode >= 0x38 && opcode <= 0x3d) || (with_constant && (reg & 7) == 7);
	const bool tests = (opcode & 0xfe) == 0x84 || (opcode & 0xfe) == 0xa8 ||
			   ((opcode & 0xfe) == 0xf6 && !(reg & 7));
	if (compares || tests)
		return Effect{0, FLAGS};
	if (opcode < 0x38 && (opcode & 5) == 1) // arithmetic on whole registers
		return sets(opcode & 2 ? reg : rm, FLAGS);
	if (opcode == 0x81 || opcode == 0x83 || opcode == 0xc1)
		return sets(rm, FLAGS);
	if (opcode == 0x89 || opcode == 0xc7)
		return sets(rm, 0);
	if (opcode == 0x8b || opcode == 0x8d || opcode == 0x63 || (opcode & 0xf8) == 0xb8)
		return sets(reg, 0);
	return std::nullopt;
}

std::optional<Effect> utmost_effect_of(const Encoding &instruction)
{
	const uint8_t opcode = instruction.opcode;
	// A division or a string instruction can take any time.
	if (instruction.kind != Kind::Plain || (instruction.may_fault() && !instruction.has_memory))
		return std::nullopt;
	if (is_vector_only(instruction)) {
		const bool stores = instruction.has_memory &&
				    is_among(opcode, "\x11\x13\x17\x29\x2b\x7f\xd6\xe7");
		return Effect{0, FLAGS | (stores ? Effect::MEMORY : Effect::VECTORS)};
	}
	const bool sets_memory = (opcode < 0x38 && (opcode & 7) < 2) ||
				 is_among(opcode, "\x80\x81\x83\x88\x89\xc6\xc7");
	if (is_legacy(instruction, 0) && instruction.has_memory && sets_memory)
		return Effect{0, FLAGS | Effect::MEMORY};
	const uint32_t kept = (may_set_stack_pointer(instruction) ? 0 : 1U << STACK_POINTER) |
			      1U << INSTRUCTION_POINTER;
	return Effect{0, ~kept};
}

std::optional<Effect> effect_before(const Encoding &instruction)
{
	const uint8_t opcode = is_legacy(instruction, 0) ? instruction.opcode : 0;
	if ((opcode == 0x81 || opcode == 0x83) && instruction.wide && instruction.rm == RSP &&
	    !(instruction.reg & 7) && instruction.immediate > 0) // add
		return Effect{uint32_t(instruction.immediate), FLAGS};
	const bool pops = (opcode & 0xf8) == 0x58 && !instruction.narrow;
	std::optional<Effect> effect = pops ? sets(instruction.reg, 0) : effect_of(instruction);
	if (!effect || effect->pushed)
		return std::nullopt;
	effect->pushed = pops ? sizeof(uint64_t) : 0;
	return effect;
}

bool is_idle_prefix(uint8_t byte)
{
	return (byte & 0xf0) == 0x40 || byte == 0xf2;
}

bool is_signal_return(std::string_view code)
{
	using namespace std::string_view_literals;
	return starts_with(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv);
}

} // namespace nee::arch

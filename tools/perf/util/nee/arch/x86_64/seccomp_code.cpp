// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/seccomp_code.hpp"

#include <algorithm>
#include <emmintrin.h>
#include <string>
#include <sys/prctl.h>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"

namespace nee::arch {
namespace {

using Kind = Encoding::Kind;

constexpr size_t PIECE_BYTES = 64 << 10, BLOCK = sizeof(__m128i), CONSTANT_BYTES = 4;
constexpr uint8_t PUSH = 0x68, SET = 0xb8, SET_WIDE = 0xc7, SYSCALL = 0x05, RAX = 0;
constexpr unsigned MOST_STEPS = 64, MOST_CALLS = 2;

// Reads through a buffer, since nearly all that is followed is close by.
class Text {
public:
	Text(const TextReader &read, uint64_t size) : read_(read), size_(size) {}

	// At least an instruction, unless the text ends.
	std::string_view at(uint64_t offset)
	{
		if (offset >= size_)
			return {};
		if (offset < start_ || offset + MAX_INSTRUCTION_BYTES > start_ + bytes_.size()) {
			bytes_.resize(MOST_STEPS * MAX_INSTRUCTION_BYTES);
			bytes_.resize(read_(start_ = offset, bytes_.data(), bytes_.size()));
		}
		return std::string_view(bytes_).substr(offset - start_);
	}

private:
	const TextReader &read_;
	const uint64_t size_;
	uint64_t start_ = 0;
	std::string bytes_;
};

// The constants that have been loaded on the way to a system call.
class Constants {
public:
	void note(const Encoding &one)
	{
		const bool sets = (one.opcode & 0xf8) == SET;
		if (one.map || one.vector ||
		    !(sets || one.opcode == SET_WIDE || (one.opcode & 0xfd) == PUSH))
			return;
		seccomp_ |= one.immediate == SYS_SECCOMP;
		prctl_ |= one.immediate == SYS_PRCTL;
		option_ |= one.immediate == PR_SET_SECCOMP || one.immediate == PR_SET_TSC;
		if ((sets ? one.reg : one.rm) == RAX)
			number_ = one.immediate;
	}

	bool confine() const
	{
		return number_ ? *number_ == SYS_SECCOMP || (*number_ == SYS_PRCTL && option_)
			       : seccomp_ || (prctl_ && option_);
	}

private:
	std::optional<int64_t> number_;
	bool seccomp_ = false, prctl_ = false, option_ = false;
};

SeccompUse use_from(Text &text, uint64_t offset)
{
	Constants constants{};
	unsigned calls = 0;
	bool wrapped = false;
	for (unsigned step = 0; step < MOST_STEPS; step++) {
		const std::string_view code = text.at(offset);
		const Encoding one = encoding_of(code);
		if (one.kind == Kind::Pinned && one.map == 1 && one.opcode == SYSCALL) {
			if (!constants.confine())
				break;
			return wrapped ? SeccompUse::ByWrapper : SeccompUse::Bare;
		}
		constants.note(one);
		wrapped |= starts_with(code, SYSCALL_FUNCTION_START) ||
			   (calls == 1 && one.opcode == SET && one.immediate == SYS_PRCTL);
		if (one.kind == Kind::Jump || (one.kind == Kind::Call && calls++ < MOST_CALLS))
			offset = one.target(offset);
		else if (one && one.falls_through() && !one.is_call())
			offset += one.size;
		else
			break;
	}
	return SeccompUse::None;
}

// A bit for each of the 16 places at which one of the four constants may start.
unsigned constants_in(const char *block)
{
	const auto bytes = [block](size_t offset) {
		return _mm_loadu_si128(reinterpret_cast<const __m128i *>(block + offset));
	};
	const auto is = [](__m128i some, long value) {
		return _mm_movemask_epi8(_mm_cmpeq_epi8(some, _mm_set1_epi8(char(value))));
	};
	const __m128i low = bytes(0), next = bytes(1);
	const unsigned small = is(low, SYS_PRCTL) | is(low, PR_SET_SECCOMP) | is(low, PR_SET_TSC);
	return is(_mm_or_si128(bytes(2), bytes(3)), 0) &
	       ((small & is(next, 0)) | (is(low, SYS_SECCOMP) & is(next, SYS_SECCOMP >> 8)));
}

// How many bytes before a constant the instruction starts that loads it; or zero.
size_t opcode_before(const char *constant)
{
	const uint8_t last = constant[-1];
	if ((last & 0xf8) == SET || last == PUSH)
		return 1;
	return uint8_t(constant[-2]) == SET_WIDE && (last & 0xf8) == 0xc0 ? 2 : 0;
}

} // namespace

SeccompUse seccomp_use_in(const TextReader &read, uint64_t size)
{
	constexpr size_t BEFORE = 2;
	Text text(read, size);
	SeccompUse use = SeccompUse::None;
	std::string piece(BEFORE + PIECE_BYTES + CONSTANT_BYTES + BLOCK, '\0');
	for (uint64_t start = 0; start < size; start += PIECE_BYTES) {
		const size_t length =
			read(start, piece.data(), std::min(piece.size(), size - start));
		for (size_t at = BEFORE; at < std::min(length, BEFORE + PIECE_BYTES); at += BLOCK) {
			for (unsigned places = constants_in(&piece[at]); places;
			     places &= places - 1) {
				const size_t place = at + __builtin_ctz(places);
				if (const size_t back = opcode_before(&piece[place]))
					use = std::max(use, use_from(text, start + place - back));
			}
		}
	}
	return use;
}

} // namespace nee::arch

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Says of each byte of some code whether an instruction starts there, whether control can arrive
 * there other than from the instruction before, and whether it is padding. Functions are decoded
 * when a byte in or near them is first asked about. code_survey.cpp describes the method.
 */
#ifndef PERF_NEE_IMAGE_FLOW_CODE_SURVEY_HPP
#define PERF_NEE_IMAGE_FLOW_CODE_SURVEY_HPP

#include <cstdlib>
#include <memory>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/image/flow/code_map.hpp"
#include "nee/image/flow/file_references.hpp"

namespace nee {

// How far a short jump can go, and so how far from a function its neighbours matter.
constexpr uint64_t SHORT_REACH = 128;

class CodeSurvey {
public:
	enum Mark : uint8_t {
		START = 1,   // of an instruction
		ENTERED = 2, // by a branch, a return, the unwinder or anything unknown
		PADDING = 4, // part of a nop or a breakpoint
		CUT = 8,     // the instruction before does not go on to here
		PINNED = 16, // something reads it, patches it, or goes by its address
		TAKEN = 32,  // an instruction nearby uses its address as a value
		SURVEYED = 64
	};

	// The map, which has the functions, must outlive it. `read` gives bytes that last as long.
	using View = std::function<std::string_view(const Range &)>;
	static Result<std::unique_ptr<CodeSurvey>> create(const CodeMap &map, View read,
							  const Range &text, References references);

	// Whether control can come between two instructions only from the first, or in a way that
	// the code shows. `calls` says whether their function has any, and so may have handlers.
	using Joins = std::function<bool(const arch::Encoding &before, const arch::Encoding &after,
					 bool calls)>;
	// Takes a runtime's word for that, unless it is empty, and does not judge by signs.
	void trust(Joins joins) { joins_ = std::move(joins); }

	// Makes the marks in the range final.
	void survey(const Range &range);
	// Outside the text, every byte is pinned.
	uint8_t marks_at(uint64_t address) const
	{
		if (!text_.holds(address))
			return PINNED | ENTERED;
		return marks_[address - text_.start] | (is_referred_to(address) ? ENTERED : 0);
	}
	void mark(const Range &range, uint8_t marks);
	// Whether a pointer or a jump table has the address.
	bool is_listed(uint64_t address) const { return references_.listed.has(address); }

	std::string_view bytes(const Range &range) const { return view_(range); }
	arch::Encoding instruction_at(uint64_t address) const;

private:
	struct Sweep;

	CodeSurvey(const CodeMap &map, View read, const Range &text, References references);
	bool is_referred_to(uint64_t address) const
	{
		return references_.direct.has(address) || references_.listed.has(address);
	}
	void mark(uint64_t address, uint8_t marks)
	{
		if (text_.holds(address))
			marks_[address - text_.start] |= marks;
	}

	void survey_part(const CodePart &part);
	bool sweep_part(const Range &part, Sweep &sweep);
	void note_operands(const arch::Encoding &instruction, uint64_t address, const Range &part,
			   Sweep &sweep);
	uint64_t skip_table(uint64_t table, const Range &part, bool after_cut, Sweep &sweep);
	void enter_unless_joined(const Range &part, const Sweep &sweep);
	bool has_unknown_entries(const CodePart &part, const Sweep &sweep) const;
	void enter_everywhere(const CodePart &part);
	void survey_padding(uint64_t address);
	void survey_unknown(const Range &range);

	const CodeMap &map_;
	const View view_;
	const Range text_;
	const References references_;
	Joins joins_;
	// From calloc(), so that only the pages that are used take memory.
	std::unique_ptr<uint8_t[], decltype(&free)> marks_;
};

} // namespace nee

#endif

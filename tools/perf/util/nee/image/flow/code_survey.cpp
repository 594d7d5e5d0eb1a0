// SPDX-License-Identifier: GPL-2.0
/*
 * References from afar are known beforehand. The rest are found by decoding each function from
 * its first byte to its last: short jumps, return addresses and labels whose address is taken.
 * A function that is not instructions from end to end has data in it, and is pinned as a whole.
 *
 * An indirect jump goes to an address that some pointer or table lists, unless the program
 * computes it. The signs of that are a label whose address is taken, code to which nothing
 * refers, and a jump inside a frame with no table to explain it. In such a function every
 * instruction counts as entered, except where the frame is half built or half taken down, since
 * no jump leaves from such a place.
 */
#include "nee/image/flow/code_survey.hpp"

#include <algorithm>

#include "nee/arch/x86_64/branch_scan.hpp"
#include "nee/arch/x86_64/instructions.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/flow/exits.hpp"

namespace nee {
namespace {

using arch::Encoding;
using Kind = Encoding::Kind;

constexpr uint64_t MAX_PADDING_BYTES = 256;

} // namespace

// What decoding one part has shown.
struct CodeSurvey::Sweep {
	std::vector<uint64_t> targets;	      // of its jumps within itself
	std::vector<uint64_t> after_cuts;     // instructions to which none falls through
	std::vector<uint64_t> indirect_jumps; // but for those through a fixed slot
	std::vector<uint64_t> taken;	      // addresses in the text that it uses as values
	bool calls = false;
};

CodeSurvey::CodeSurvey(const CodeMap &map, View read, const Range &text, References references)
	: map_(map), view_(std::move(read)), text_(text), references_(std::move(references)),
	  marks_(static_cast<uint8_t *>(calloc(text.size() + 1, 1)), free)
{
}

Result<std::unique_ptr<CodeSurvey>> CodeSurvey::create(const CodeMap &map, View read,
						       const Range &text, References references)
{
	std::unique_ptr<CodeSurvey> survey(
		new CodeSurvey(map, std::move(read), text, std::move(references)));
	if (!survey->marks_)
		return fail_errno("its code cannot be surveyed");
	return survey;
}

void CodeSurvey::mark(const Range &range, uint8_t marks)
{
	const uint64_t start = text_.start, end = std::min(range.end, text_.end);
	uint8_t *const all = marks_.get();
	for (uint64_t at = std::max(range.start, start); at < end; at++)
		all[at - start] |= marks;
}

Encoding CodeSurvey::instruction_at(uint64_t address) const
{
	// The text can be in several segments, and a view is of one.
	for (uint64_t end = std::min(address + MAX_INSTRUCTION_BYTES, text_.end); end > address;
	     end--) {
		if (const std::string_view code = view_({address, end}); !code.empty())
			return arch::encoding_of(code);
	}
	return {};
}

void CodeSurvey::survey(const Range &range)
{
	const uint64_t reach = SHORT_REACH + MAX_INSTRUCTION_BYTES;
	const uint64_t start = text_.start, end = std::min(range.end + reach, text_.end);
	const uint8_t *const all = marks_.get();
	for (uint64_t at = std::max(range.start, start + reach) - reach; at < end; at++) {
		if (all[at - start] & SURVEYED)
			continue;
		if (const std::optional<CodePart> part = map_.part_at(at))
			survey_part(*part);
		else
			survey_unknown({at, at + 1});
	}
}

// Any two bytes of it may be a short jump.
void CodeSurvey::survey_unknown(const Range &range)
{
	for (uint64_t at = range.start; at < std::min(range.end, text_.end); at++) {
		if (const auto target = short_jump_target(view_({at, at + 2}), at))
			mark(*target, ENTERED);
	}
	mark(range, SURVEYED);
}

void CodeSurvey::survey_part(const CodePart &part)
{
	Sweep sweep{};
	mark(part.start, ENTERED);
	if (part.size() > MAX_FUNCTION_BYTES || part.start < text_.start || part.end > text_.end ||
	    !sweep_part(part, sweep)) {
		mark(part, PINNED | SURVEYED);
		const uint64_t edge = std::min(part.size(), SHORT_REACH + 1);
		survey_unknown({part.start, part.start + edge});
		survey_unknown({part.end - edge, part.end});
		return;
	}
	for (const uint64_t pad : map_.landing_pads(part.start))
		mark(pad, ENTERED);
	if (joins_)
		enter_unless_joined(part, sweep);
	else if (has_unknown_entries(part, sweep))
		enter_everywhere(part);
	for (const uint64_t address : sweep.after_cuts)
		mark(address, ENTERED);
	mark(part, SURVEYED);
	survey_padding(part.end);
}

bool CodeSurvey::sweep_part(const Range &part, Sweep &sweep)
{
	const std::string_view code = view_(part);
	bool cut = false;
	uint64_t unreached = part.end; // from there on, nothing that was decoded leads to the code
	for (uint64_t at = part.start, end; at < part.end; at = end) {
		if (marks_at(at) & TAKEN && map_.is_generated()) {
			end = skip_table(at, part, cut, sweep);
			cut |= end > at;
			if (end > at)
				continue;
		}
		const Encoding instruction =
			arch::encoding_of(code.substr(std::min(at - part.start, code.size())));
		if (marks_at(at) & ENTERED)
			unreached = part.end;
		// V8 lists a function of WebAssembly with the tables that follow it.
		if (!instruction && joins_ && unreached <= at) {
			mark({unreached, part.end}, PINNED);
			break;
		}
		if (!instruction)
			return false;
		end = at + instruction.size;
		mark(at, START);
		if (instruction.is_padding()) {
			mark({at, end}, PADDING);
			cut &= !(marks_at(at) & ENTERED);
			continue;
		}
		if (cut)
			sweep.after_cuts.push_back(at);
		cut = !instruction.falls_through();
		if (cut)
			unreached = std::min(unreached, end);
		sweep.calls |= instruction.is_call();
		if (cut || instruction.is_call())
			mark(end, cut ? CUT : ENTERED);
		note_operands(instruction, at, part, sweep);
	}
	// glibc jumps over a lock prefix while it has one thread.
	return std::all_of(sweep.targets.begin(), sweep.targets.end(), [&](uint64_t target) {
		return marks_at(target) & START ||
		       (marks_at(target - 1) & START && code[target - 1 - part.start] == '\xf0');
	});
}

void CodeSurvey::note_operands(const Encoding &instruction, uint64_t address, const Range &part,
			       Sweep &sweep)
{
	if (instruction.relative) {
		const uint64_t target = instruction.target(address);
		mark(target, ENTERED);
		if (part.holds(target))
			sweep.targets.push_back(target);
		return;
	}
	if (instruction.kind == Kind::IndirectJump && !instruction.is_rip_relative())
		sweep.indirect_jumps.push_back(address);
	const auto take = [&](uint64_t value) {
		mark(value, ENTERED | TAKEN);
		if (text_.holds(value))
			sweep.taken.push_back(value);
	};
	if (instruction.is_rip_relative())
		take(instruction.target(address));
	if (instruction.may_hold_address() && (map_.is_fixed() || map_.is_generated())) {
		for (const uint64_t value :
		     {instruction.immediate, int64_t(instruction.displacement)}) {
			if (part.holds(value))
				take(value);
		}
	}
}

// Generated code has its jump tables in line, as addresses or as distances. Returns the end.
// Addresses cannot be mistaken for code, so they may also follow a call that never returns.
uint64_t CodeSurvey::skip_table(uint64_t table, const Range &part, bool after_cut, Sweep &sweep)
{
	const auto pointer_at = [&](uint64_t at) {
		return value_at<uint64_t>(view_({at, at + sizeof(uint64_t)}), 0);
	};
	const bool pointers = part.holds(pointer_at(table));
	if (!pointers && !after_cut)
		return table;
	const uint64_t width = pointers ? sizeof(uint64_t) : sizeof(int32_t);
	uint64_t at = table;
	for (; at + width <= part.end && (at == table || !(marks_at(at) & ENTERED)); at += width) {
		const uint64_t target =
			pointers ? pointer_at(at)
				 : table + value_at<int32_t>(view_({at, at + width}), 0);
		if (!part.holds(target) || target == table)
			break;
		mark(target, ENTERED);
		sweep.targets.push_back(target);
	}
	mark({table, at}, PINNED);
	return at;
}

void CodeSurvey::enter_unless_joined(const Range &part, const Sweep &sweep)
{
	const std::string_view code = view_(part);
	Encoding before;
	for (uint64_t at = part.start; at < part.end; at++) {
		if (!(marks_at(at) & START))
			continue;
		const Encoding after = arch::encoding_of(code.substr(at - part.start));
		if (!joins_(before, after, sweep.calls))
			mark(at, ENTERED);
		before = after;
	}
}

bool CodeSurvey::has_unknown_entries(const CodePart &part, const Sweep &sweep) const
{
	// A call or a trap cannot fall into anything else. Go resumes at one after a panic.
	const auto is_orphan = [&](uint64_t address) {
		for (uint64_t at = address; !(marks_at(at) & ENTERED); at--) {
			if (marks_at(at) & CUT) {
				const Encoding instruction = instruction_at(address);
				return !instruction.is_call() && instruction.kind != Kind::Trap;
			}
		}
		return false;
	};
	if (part.is_cold() ||
	    std::any_of(sweep.after_cuts.begin(), sweep.after_cuts.end(), is_orphan))
		return true;
	if (sweep.indirect_jumps.empty())
		return false;

	const auto is_label = [&](uint64_t address) {
		const std::optional<CodePart> holder = map_.part_at(address);
		return holder &&
		       (holder->start != address || address == part.start || holder->is_cold());
	};
	if (std::any_of(sweep.taken.begin(), sweep.taken.end(), is_label))
		return true;
	for (uint64_t at = part.start + 1; at < part.end; at++) {
		if (references_.listed.has(at) && marks_at(at) & START)
			return false;
	}
	return std::any_of(sweep.indirect_jumps.begin(), sweep.indirect_jumps.end(),
			   [&](uint64_t jump) { return map_.frame_at(jump) != FrameState::Gone; });
}

void CodeSurvey::enter_everywhere(const CodePart &part)
{
	const std::string_view code = view_(part);
	const auto at_offset = [&](uint64_t at) { return arch::encoding_of(code.substr(at)); };
	uint64_t prologue = 0; // to the last instruction that builds the frame
	for (uint64_t at = 0; at < part.size() && !part.is_cold();) {
		const Encoding instruction = at_offset(at);
		if ((at && marks_at(part.start + at) & ENTERED) || instruction.relative ||
		    !instruction.falls_through())
			break;
		if (instruction.builds_frame())
			prologue = at;
		at += instruction.size;
	}
	bool in_epilogue = false;
	for (uint64_t at = 0; at < part.size();) {
		const Encoding instruction = at_offset(at);
		if (at > prologue && !in_epilogue)
			mark(part.start + at, ENTERED);
		in_epilogue = instruction.restores_register();
		at += instruction.size;
	}
}

// What follows a part, up to the next.
void CodeSurvey::survey_padding(uint64_t address)
{
	for (uint64_t at = address; at < address + MAX_PADDING_BYTES;) {
		const Encoding instruction = instruction_at(at);
		const uint64_t end = at + instruction.size;
		if (!instruction.is_padding() || map_.part_at(at) ||
		    (instruction.size > 1 && map_.part_at(end - 1)))
			return;
		mark({at, end}, PADDING | SURVEYED);
		at = end;
	}
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * A window starts at the site, at an instruction shortly before it, or just after it, and is
 * grown until a jump fits. Each that is safe has a cost, for the risks and the time that it
 * adds, and the cheapest wins. If five bytes cost too much, the same is tried with two.
 *
 * A uprobe runs its instruction from the file, and goes on at the next one in memory. So an
 * instruction that may get one is left out of the window, or else holds the whole jump. A named
 * one draws the most, then one that begins a statement, and a jump there costs accordingly.
 */
#include "nee/image/flow/window_search.hpp"

#include <algorithm>
#include <utility>

#include "nee/arch/x86_64/instructions.hpp"

namespace nee {
namespace {

using arch::Encoding;
using Kind = Encoding::Kind;

// No window starts further before its site.
constexpr uint64_t MAX_LEAD_BYTES = 24;
constexpr uint64_t MAX_WINDOW_BYTES = 64;
constexpr unsigned MOST_SKIPPED_AT_NEED = 3;
// A prologue's first instruction with room for a jump of its own can be this far in.
constexpr uint64_t MAX_SKIPPED_BYTES = WINDOW_REACH - MAX_INSTRUCTION_BYTES;

// An instruction that is moved costs one.
constexpr unsigned BARE_COST = 4;  // for MEND_COST, where a uprobe needs a bare address
constexpr unsigned LINE_COST = 10; // for FIRST_COST and MEND_COST, at a statement
constexpr unsigned RELAY_COST = 20;
constexpr unsigned FAULT_COST = 40;  // a crash would be reported in the stub
constexpr unsigned FIRST_COST = 100; // another tool's probe there would hide our hits
constexpr unsigned LATE_COST = 180;  // a slow instruction would not be timed
constexpr unsigned CALL_COST = 200;  // its return is mispredicted
constexpr unsigned MEND_COST = 500;  // the jump must be out before a uprobe on it goes
constexpr unsigned NO_ENTRY_COST = 2000;

constexpr uint8_t JUMP_OPCODE = 0xe9, SHORT_JUMP_OPCODE = 0xeb;

struct Choice : Range {
	uint64_t point = 0;
	arch::Effect effect = {};
	uint64_t relay = 0;
	bool keeps_first_byte = false;
	unsigned faults = 0; // how many of the instructions that were skipped may fault
	unsigned cost = 0;
};

class Search {
public:
	Search(CodeSurvey &survey, uint64_t site, const WindowRules &rules,
	       const WindowLimits &limits, const Choice *rival)
		: survey_(survey), site_(site), rules_(rules), limits_(limits), rival_(rival)
	{
	}

	std::optional<Choice> run()
	{
		try_starts(JUMP_BYTES);
		if (!best_ || best_->cost > RELAY_COST)
			try_starts(SHORT_JUMP_BYTES);
		if (!best_)
			try_before_site();
		return best_;
	}

	// What stood in the way of a five-byte jump at the site itself.
	const char *obstacle() const { return obstacle_; }

	bool is_exposed(uint64_t address) const
	{
		return rules_.uprobes_anywhere || draws_uprobes(address);
	}

private:
	bool has(uint64_t address, uint8_t marks) const
	{
		return survey_.marks_at(address) & marks;
	}

	bool refuse(const char *obstacle)
	{
		if (!obstacle_)
			obstacle_ = obstacle;
		return false;
	}

	bool is_taken(const Range &range) const
	{
		if (rival_ && (range.overlaps(*rival_) ||
			       (rival_->relay &&
				range.overlaps({rival_->relay, rival_->relay + JUMP_BYTES}))))
			return true;
		return limits_.is_taken &&
		       limits_.is_taken({range.start + rules_.bias, range.end + rules_.bias});
	}

	bool is_named(uint64_t address) const
	{
		return rules_.uprobes && rules_.uprobes->is_named(address);
	}

	bool draws_uprobes(uint64_t address) const
	{
		return rules_.uprobes && rules_.uprobes->has(address);
	}

	bool crosses_page(uint64_t address, size_t size) const
	{
		return (address + rules_.bias) % PAGE_BYTES + size > PAGE_BYTES;
	}

	bool may_skip_more(const Choice &window, unsigned skipped) const
	{
		if (window.start - site_ >= MAX_SKIPPED_BYTES)
			return false;
		if (rules_.uprobes_anywhere && (!best_ || window.cost < best_->cost))
			return true;
		return skipped < rules_.most_skipped || draws_uprobes(window.start) ||
		       (!best_ && skipped < MOST_SKIPPED_AT_NEED && draws_uprobes(site_));
	}

	void try_starts(size_t jump_bytes)
	{
		try_window({{site_, site_}, site_}, jump_bytes);
		Choice after{{site_, site_}, site_};
		for (unsigned skipped = 0; may_skip_more(after, skipped) && skip(after, skipped);
		     skipped++)
			try_window(after, jump_bytes);
		if (best_ && best_->cost < RELAY_COST)
			return;
		for (uint64_t start = site_;
		     site_ - start < MAX_LEAD_BYTES && !has(start, CodeSurvey::ENTERED);) {
			if (has(--start, CodeSurvey::START))
				try_window({{start, start}, site_}, jump_bytes);
		}
	}

	// Where the site has no room, an epilogue that leads straight to it may have.
	void try_before_site()
	{
		Choice window{{site_, site_}, site_};
		while (!best_ && site_ - window.start < MAX_LEAD_BYTES &&
		       !has(window.start, CodeSurvey::ENTERED | CodeSurvey::PINNED)) {
			do
				window.start--;
			while (!has(window.start, CodeSurvey::START | CodeSurvey::ENTERED));
			const Encoding instruction = survey_.instruction_at(window.start);
			const std::optional<arch::Effect> effect = arch::effect_before(instruction);
			if (window.start <= rules_.entry ||
			    window.start + instruction.size != window.point || !effect ||
			    may_fault(instruction) || effect->changed & limits_.needed ||
			    is_taken({window.start, window.point}))
				return;
			window.end = window.point = window.start;
			window.effect.pushed += effect->pushed;
			window.effect.changed |= effect->changed;
			try_window(window, JUMP_BYTES);
			try_window(window, SHORT_JUMP_BYTES);
		}
	}

	bool may_fault(const Encoding &instruction) const
	{
		return !rules_.never_faults && instruction.may_fault();
	}

	// Moves an empty window past an instruction, which stays in place, if that is harmless.
	// It never passes another window, whose hit would then come before ours.
	bool skip(Choice &window, unsigned skipped) const
	{
		const Encoding instruction = survey_.instruction_at(window.start);
		const bool is_wanted = is_named(site_) || is_named(window.start);
		const bool risks_fault =
			rules_.moves_faults && is_wanted &&
			(window.faults < MOST_SKIPPED_AT_NEED || is_named(window.start));
		std::optional<arch::Effect> effect = arch::effect_of(instruction);
		const bool may_be_slow = !effect || may_fault(instruction);
		if (!effect && is_wanted)
			effect = arch::utmost_effect_of(instruction);
		const uint64_t next = window.start + instruction.size;
		// Elsewhere than at an entry, a push may overwrite a variable in the red zone.
		if (effect && effect->pushed && site_ != rules_.entry && rules_.most_skipped == 1)
			effect->changed |= arch::Effect::MEMORY;
		if (!effect || (may_fault(instruction) && !risks_fault) ||
		    effect->changed & limits_.needed || has(next, CodeSurvey::ENTERED) ||
		    !has(next, CodeSurvey::START) || has(window.start, CodeSurvey::PINNED) ||
		    (skipped && is_taken({window.start, next})))
			return false;
		window.start = window.end = window.point = next;
		window.effect.pushed += effect->pushed;
		window.effect.changed |= effect->changed;
		window.faults += may_fault(instruction);
		window.cost += 1 + (may_be_slow && limits_.timed ? LATE_COST : 0);
		return true;
	}

	// Fits a jump in the first instruction. Returns how long it then is, or zero.
	size_t fit_under_uprobe(Choice &window, size_t jump_bytes)
	{
		const Encoding first = survey_.instruction_at(window.start);
		const auto fits = [&](size_t size) {
			return first.size >= size || !first.falls_through();
		};
		if (!first || !fits(jump_bytes))
			return refuse(
				"a later uprobe on its first instruction would break the jump");
		const uint8_t byte = survey_.bytes({window.start, window.start + 1}).front();
		const bool has_prefix = arch::is_idle_prefix(byte) && fits(jump_bytes + 1);
		window.keeps_first_byte =
			has_prefix ||
			byte == (jump_bytes == JUMP_BYTES ? JUMP_OPCODE : SHORT_JUMP_OPCODE);
		if (!window.keeps_first_byte && first.size > 1)
			window.cost += is_named(window.start)	     ? MEND_COST
				       : draws_uprobes(window.start) ? LINE_COST
								     : BARE_COST;
		return jump_bytes + has_prefix;
	}

	void try_window(Choice window, size_t jump_bytes)
	{
		const bool relayed = jump_bytes == SHORT_JUMP_BYTES;
		if (relayed && !rules_.relays)
			return;
		const size_t size = is_exposed(window.start) ? fit_under_uprobe(window, jump_bytes)
							     : jump_bytes;
		if (!size || !grow(window, size))
			return;
		if (is_named(window.start) || (rules_.spares_first && window.holds(rules_.entry)))
			window.cost += FIRST_COST;
		else if (draws_uprobes(window.start))
			window.cost += LINE_COST;
		if (relayed) {
			window.cost += RELAY_COST;
			if (best_ && window.cost >= best_->cost)
				return;
			window.relay = find_relay(window, window.start + size);
			if (!window.relay)
				return;
		}
		if (!best_ || window.cost < best_->cost)
			window.cost += cost_to_entry(window);
		if (!best_ || window.cost < best_->cost)
			best_ = window;
	}

	// In a tiny function, this window decides which the entry can have.
	unsigned cost_to_entry(const Choice &window) const
	{
		const uint64_t entry = rules_.entry;
		if (site_ == entry || window.holds(entry) ||
		    window.start - entry >= MAX_LEAD_BYTES || is_taken({entry, entry + 1}))
			return 0;
		Search for_entry(survey_, entry, rules_, limits_, &window);
		// The entry's hit can be taken in this window, if that starts just after it.
		Choice after{{entry, entry}, entry};
		const bool shares = rules_.spares_first && for_entry.skip(after, 0) &&
				    after.start == window.start;
		const unsigned to_share = shares ? after.cost - 1 : NO_ENTRY_COST;
		const std::optional<Choice> left = to_share ? for_entry.run() : std::nullopt;
		return left ? std::min(left->cost, to_share) : to_share;
	}

	bool grow(Choice &window, size_t jump_bytes)
	{
		if (crosses_page(window.start, jump_bytes))
			return refuse("a jump there would cross a page");
		bool goes_on = true;
		const uint64_t least_end = window.point + !is_exposed(window.point);
		while (window.end < least_end || window.size() < jump_bytes) {
			if (goes_on) {
				if (!add_instruction(window, goes_on))
					return false;
			} else if (window.end > window.point && is_dead(window.end)) {
				window.end++;
			} else {
				return refuse("other code follows it too closely");
			}
		}
		if (is_taken(window))
			return refuse("another probe is too close");
		if (goes_on)
			add_near_exit(window);
		return true;
	}

	bool add_instruction(Choice &window, bool &goes_on)
	{
		const uint64_t address = window.end;
		const Encoding instruction = survey_.instruction_at(address);
		if (!has(address, CodeSurvey::START))
			return refuse("its function's code ends too soon");
		if (window.size() && rules_.parks_anywhere)
			return refuse("a task may be parked at the next instruction");
		if (window.size() && is_exposed(address))
			return refuse(
				"a later uprobe on the next instruction would break the jump");
		if (window.size() && std::binary_search(rules_.breakpoints.begin(),
							rules_.breakpoints.end(), address))
			return refuse(
				"a debugger's breakpoint after the prologue would break the jump");
		for (uint64_t at = address; at < address + instruction.size; at++) {
			if (has(at, CodeSurvey::PINNED))
				return refuse("its code must stay where it is");
			if (at != window.start && has(at, CodeSurvey::ENTERED))
				return refuse("control can arrive just after it");
		}
		if (!is_movable(instruction, address))
			return refuse("an instruction there cannot be moved");
		if (may_fault(instruction) && !rules_.moves_faults)
			return refuse(
				"an instruction there may fault, and a handler goes by its address");
		window.cost += 1 + (may_fault(instruction) ? FAULT_COST : 0) +
			       (instruction.is_call() ? CALL_COST : 0);
		window.end += instruction.size;
		goes_on = instruction.falls_through();
		return true;
	}

	bool is_movable(const Encoding &instruction, uint64_t address) const
	{
		switch (instruction.kind) {
		case Kind::Invalid:
		case Kind::Breakpoint:
		case Kind::Trap:
		case Kind::Pinned:
			return false;
		case Kind::Call:
		case Kind::IndirectCall:
			if (!instruction.is_simple_call() || !rules_.moves_calls ||
			    limits_.shadow_stack)
				return false;
			break;
		case Kind::Landing: // an indirect branch must still land on one
			if (limits_.shadow_stack)
				return false;
			break;
		default:
			break;
		}
		return !rules_.allows || rules_.allows(instruction, address);
	}

	// An exit that follows within a jump's length might be left with no room of its own.
	void add_near_exit(Choice &window)
	{
		Choice longer = window;
		bool goes_on = true;
		const char *const obstacle = obstacle_;
		while (goes_on && longer.end - window.end < JUMP_BYTES - 1 &&
		       longer.size() < MAX_LEAD_BYTES && add_instruction(longer, goes_on))
			;
		obstacle_ = obstacle;
		if (!goes_on && longer.end - window.end < JUMP_BYTES &&
		    longer.cost - window.cost < FAULT_COST && !is_taken(longer))
			window.end = longer.end;
	}

	// For a byte that follows an instruction which control never passes, or another such byte.
	bool is_dead(uint64_t address) const
	{
		constexpr uint8_t LOOKED_AT =
			CodeSurvey::PADDING | CodeSurvey::ENTERED | CodeSurvey::PINNED;
		return (survey_.marks_at(address) & LOOKED_AT) == CodeSurvey::PADDING;
	}

	// For a short jump that ends at `from`; or zero. The start of the padding is left to the
	// exit before it, if it can be.
	uint64_t find_relay(const Choice &window, uint64_t from)
	{
		const Range reach{std::max(from, SHORT_REACH) - SHORT_REACH, from + SHORT_REACH};
		if (!std::exchange(surveyed_for_relays_, true))
			survey_.survey({std::max(site_, 2 * SHORT_REACH) - 2 * SHORT_REACH,
					site_ + 2 * SHORT_REACH});
		uint64_t crowding = 0;
		for (uint64_t cut = std::max(reach.start, MAX_LEAD_BYTES) - MAX_LEAD_BYTES;
		     cut < reach.end; cut++) {
			if (!has(cut, CodeSurvey::CUT))
				continue;
			uint64_t end = cut;
			while (end < reach.end + JUMP_BYTES - 1 && is_dead(end))
				end++;
			for (; end >= std::max(cut, reach.start) + JUMP_BYTES; end--) {
				const Range relay{end - JUMP_BYTES, end};
				if (relay.overlaps(window) ||
				    crosses_page(relay.start, JUMP_BYTES) || is_taken(relay))
					continue;
				if (relay.start - cut >= JUMP_BYTES - 1)
					return relay.start;
				crowding = relay.start;
				break;
			}
		}
		return crowding;
	}

	CodeSurvey &survey_;
	const uint64_t site_;
	const WindowRules &rules_;
	const WindowLimits &limits_;
	const Choice *const rival_; // a window that is not taken yet, but would be
	std::optional<Choice> best_;
	const char *obstacle_ = nullptr;
	bool surveyed_for_relays_ = false;
};

} // namespace

Result<JumpWindow> search_window(CodeSurvey &survey, uint64_t site, const WindowRules &rules,
				 const WindowLimits &limits)
{
	survey.survey({std::max(site, MAX_LEAD_BYTES) - MAX_LEAD_BYTES,
		       site + WINDOW_REACH + MAX_WINDOW_BYTES});
	if (!(survey.marks_at(site) & CodeSurvey::START))
		return fail("it is not known to be an instruction of a function");
	Search search(survey, site, rules, limits, nullptr);
	const std::optional<Choice> choice = search.run();
	if (!choice)
		return fail("there is no room for a jump: %s", search.obstacle());

	JumpWindow window;
	window.start = choice->start + rules.bias;
	window.end = choice->end + rules.bias;
	window.code = survey.bytes(*choice);
	if (choice->relay) {
		window.relay = choice->relay + rules.bias;
		window.relay_code = survey.bytes({choice->relay, choice->relay + JUMP_BYTES});
	}
	window.exposed = search.is_exposed(choice->start);
	window.keeps_first_byte = choice->keeps_first_byte;
	window.point = choice->point + rules.bias;
	window.pushed = choice->effect.pushed;
	window.changed = choice->effect.changed;
	if (window.code.empty() || (window.relay && window.relay_code.empty()))
		return fail("its code cannot be read");
	return window;
}

} // namespace nee

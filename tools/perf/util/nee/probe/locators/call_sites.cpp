// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/locators/call_sites.hpp"

#include <algorithm>

#include "nee/arch/x86_64/branch_scan.hpp"
#include "nee/arch/x86_64/jump_condition.hpp"
#include "nee/arch/x86_64/registers.hpp"

namespace nee {
namespace {

constexpr lwfp_filter_insn STACK_POINTER{LWFP_OP_REG, 0, arch::STACK_POINTER};

// An empty condition always holds.
void require_too(Expression &condition, const Expression &other)
{
	const bool both = !condition.empty() && !other.empty();
	condition.insert(condition.end(), other.begin(), other.end());
	if (both)
		condition.push_back({LWFP_OP_LAND, 0, 0});
}

// Sets the mark if the jump is taken, and leaves zero.
Expression mark_if(const Expression &taken)
{
	Expression code = taken;
	code.push_back(STACK_POINTER);
	if (!taken.empty())
		code.push_back({LWFP_OP_MUL, 0, 0});
	code.push_back({LWFP_OP_MARK, 0, 0});
	return code;
}

// Whether the call in progress is one of the name's, for a site at either of its ends.
Expression is_own_call(const NamedFunction &function, uint64_t slot, uint64_t site,
		       StackLevel level)
{
	Expression condition;
	if (slot)
		condition = slot_holds(site, slot, function.symbol.address);
	for (const uint64_t address : function.foreign_returns) {
		if (level == StackLevel::Same)
			require_too(condition, does_not_return_to(site, address));
	}
	return condition;
}

// Few functions can, and to know for certain takes a walk.
bool may_reenter(const ElfImage &elf, const NamedFunction &function)
{
	const uint64_t entry = function.symbol.address;
	const auto jumps_to_entry = [&](const Range &part) {
		return may_jump_to(elf.bytes_at(part), part.start, entry);
	};
	return !function.symbol.size || jumps_to_entry(function.range()) ||
	       may_dispatch_to_entry(elf.bytes_at(function.range())) ||
	       std::any_of(function.cold_parts.begin(), function.cold_parts.end(), jumps_to_entry);
}

std::optional<uint64_t> past_go_stack_check(NamedFunctions &file, const NamedFunction &function)
{
	return function.origin.go ? past_stack_check(file.map(), function.range()) : std::nullopt;
}

std::vector<Range> parts_of(const NamedFunction &function)
{
	return function.tail ? std::vector{*function.tail} : std::vector<Range>();
}

// When each jump is taken, by its address.
using Jumps = std::map<uint64_t, Expression>;

// Returns whether there were any.
bool add_loops(const Exits &exits, Jumps &jumps)
{
	const size_t before = jumps.size();
	for (const Exit &exit : exits.list) {
		if (exit.kind == Exit::Kind::Loop)
			jumps[exit.address] = exit.condition;
	}
	return jumps.size() > before;
}

// The entry, which with `unmarks` does not count after a marked jump, and the function's own
// marked jumps. The entry is armed first, so that no mark is set and then left behind.
std::vector<SitePlan> with_marks(SitePlan entry, bool unmarks, Jumps jumps)
{
	Expression condition;
	if (unmarks)
		condition = {STACK_POINTER, {LWFP_OP_UNMARK, 0, 0}, {LWFP_OP_LNOT, 0, 0}};
	if (auto first = jumps.extract(entry.address)) {
		Expression marks = mark_if(first.mapped());
		marks.push_back({LWFP_OP_LNOT, 0, 0});
		require_too(condition, marks);
	}
	require_too(condition, entry.condition);
	entry.condition = std::move(condition);

	std::vector<SitePlan> sites{entry};
	for (const auto &[address, taken] : jumps) {
		entry.address = address;
		entry.condition = mark_if(taken);
		sites.push_back(entry);
	}
	return sites;
}

} // namespace

Plan plan_calls(NamedFunctions &file, const NamedFunction &function, uint64_t slot)
{
	Plan plan{{}, {}, function.inexact};
	SitePlan entry;
	entry.address = function.symbol.address;
	entry.role.entry = true;
	entry.inlined_die = function.inlined_die;

	Jumps jumps{};
	for (const Step &jump : function.handovers)
		jumps[jump.address] = jump_is_taken(jump);
	bool unmarks = function.takes_handovers;
	if (!function.inlined_die && may_reenter(file.elf(), function)) {
		const std::optional<uint64_t> past = past_go_stack_check(file, function);
		entry.address = past.value_or(entry.address);
		const Result<Exits> exits =
			past ? Exits() : find_exits(file.map(), function.range());
		if (exits)
			unmarks |= add_loops(*exits, jumps);
		else if (function.symbol.size)
			plan.inexact.push_back(
				function.name +
				" may loop to its first instruction: " + exits.error().message);
	}
	entry.condition = is_own_call(function, slot, entry.address, StackLevel::Same);
	plan.sites = with_marks(std::move(entry), unmarks, std::move(jumps));
	return plan;
}

Plan plan_generated_calls(const Process &process, const Range &function, SitePlan entry)
{
	Jumps jumps{};
	const auto read = [&](const Range &range) { return process.read(range); };
	if (entry.address == function.start && function.size() <= MAX_FUNCTION_BYTES &&
	    may_jump_to(read(function), function.start, function.start)) {
		if (const Result<Exits> exits = find_exits(*map_generated_code(read), function))
			add_loops(*exits, jumps);
	}
	const bool unmarks = !jumps.empty();
	return {with_marks(std::move(entry), unmarks, std::move(jumps)), {}};
}

Result<Plan> plan_returns(NamedFunctions &file, const NamedFunction &function, uint64_t slot,
			  bool both_ends)
{
	auto exits = NEE_TRY(find_exits(file.map(), function.range(), parts_of(function)));
	for (Exit &exit : exits.list) {
		require_too(exit.condition, is_own_call(function, slot, exit.address, exit.level));
		const auto is_here = [&](const Step &jump) { return jump.address == exit.address; };
		if (std::any_of(function.handovers.begin(), function.handovers.end(), is_here))
			exit.kind = Exit::Kind::Handover;
	}
	std::optional<SitePlan> entry;
	if (both_ends) {
		const std::optional<uint64_t> past = past_go_stack_check(file, function);
		entry.emplace().address = past.value_or(function.symbol.address);
		// The only jump to a Go function's first instruction repeats that check.
		const auto restarts = [](const Exit &exit) {
			return exit.kind == Exit::Kind::Loop;
		};
		if (past)
			exits.list.erase(
				std::remove_if(exits.list.begin(), exits.list.end(), restarts),
				exits.list.end());
		entry->condition = is_own_call(function, slot, entry->address, StackLevel::Same);
	}
	auto plan = NEE_TRY(plan_exits(function.symbol.name, exits, entry));
	plan.inexact.insert(plan.inexact.end(), function.inexact.begin(), function.inexact.end());
	return plan;
}

Result<Plan> plan_exits(std::string_view name, const Exits &exits, std::optional<SitePlan> entry)
{
	Plan plan{};
	bool ends = false;
	for (const Exit &exit : exits.list) {
		const bool goes_on =
			exit.kind == Exit::Kind::Loop || exit.kind == Exit::Kind::Handover;
		ends |= exit.kind != Exit::Kind::Loop;
		if (goes_on && !entry)
			continue;
		SitePlan &site = plan.sites.emplace_back();
		site.address = exit.address;
		site.role = {false, !goes_on, exit.kind == Exit::Kind::TailCall, goes_on,
			     exit.level};
		site.condition = exit.condition;
		site.stack_position = exits.stack_position;
	}
	if (!ends && exits.doubt.empty())
		return fail("it never returns");
	if (!ends)
		return fail("no exit was found: %s", exits.doubt.c_str());
	if (!exits.doubt.empty()) {
		plan.inexact.push_back(std::string(name) + " may have exits that were not found");
		plan.warnings.push_back(plan.inexact.back() + ": " + exits.doubt);
	}
	if (!entry)
		return plan;

	// The entry is armed last, so that a call that is seen to begin is seen to end.
	if (entry->stack_position.empty())
		entry->stack_position = exits.stack_position;
	const auto same =
		std::find_if(plan.sites.begin(), plan.sites.end(),
			     [&](const SitePlan &exit) { return exit.address == entry->address; });
	if (same != plan.sites.end()) {
		entry->role = same->role;
		plan.sites.erase(same);
	}
	entry->role.entry = true;
	plan.sites.push_back(std::move(*entry));
	return plan;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/image/named_functions.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/flow/function_body.hpp"
#include "nee/image/flow/slots.hpp"
#include "nee/image/folded_code.hpp"
#include "nee/image/go_functions.hpp"
#include "nee/image/plain_names.hpp"

namespace nee {
namespace {

using Role = SymbolOrigin::Role;

// Each is a comparison in its site's program.
constexpr size_t MAX_FOREIGN_RETURNS = 12;
// More symbols than this in one family are instances of a generic, and no wrappers.
constexpr size_t MAX_FAMILY = 256;

// For a message.
std::string short_name(std::string_view symbol)
{
	const std::vector<std::string> names = plain_names(symbol);
	return names.empty() ? std::string(symbol) : names.back();
}

// Of the symbols at one address, the one that says the most.
auto merit_of(const NamedFunction &function)
{
	return std::tuple(function.origin.role == Role::Whole, !function.symbol.version.empty(),
			  function.fit, function.symbol.size);
}

uint64_t past_padding(const FunctionBody &body, uint64_t address)
{
	body.sweep({address, body.end}, [&](const Step &step) {
		address = step.address;
		return step.kind == Step::Kind::Padding;
	});
	return address;
}

template <typename Map, typename Predicate>
void erase_where(Map &map, Predicate unwanted)
{
	for (auto item = map.begin(); item != map.end();)
		item = unwanted(item->second) ? map.erase(item) : std::next(item);
}

} // namespace

NamedFunctions::NamedFunctions(const ElfImage &elf, const NamePattern &pattern, Search where,
			       Fit least)
	: elf_(elf), pattern_(pattern), search_(where), least_(least)
{
	for (const Symbol &symbol : elf.symbols())
		match_symbol(symbol);
	keep_closest();
	if (where == Search::Everywhere || (where == Search::FromSymbols && !functions_.empty())) {
		add_inlined_copies();
		add_inlined_go_calls();
		mark_folded();
	}
	if (where != Search::Symbols) {
		add_implementations();
		mark_shared_implementations();
		link_families();
		find_outside_callers();
		join_tails();
		add_vector_clones();
	}
	finish();
}

const CodeMap &NamedFunctions::map()
{
	if (!map_)
		map_ = map_image(elf_);
	return *map_;
}

void NamedFunctions::match_symbol(const Symbol &symbol)
{
	const bool exact = pattern_.is_exactly(symbol);
	// A label may mark a table, so only its own name is trusted to mean code.
	if (!exact &&
	    (symbol.kind == Symbol::Kind::Label || !contains(symbol.name, pattern_.key())))
		return;
	const GoFunction *go =
		elf_.go_functions() ? elf_.go_functions()->holding(symbol.address) : nullptr;
	SymbolOrigin origin = origin_of(symbol.name, go);
	auto fit = exact ? Fit::Exact : pattern_.fit_function(origin.function);
	const bool verbatim = origin.role != Role::Whole &&
			      (exact || (fit == Fit::None && pattern_.covers(symbol.name)));
	if (verbatim) {
		fit = std::max(fit, Fit::Glob);
		origin = {std::string(symbol.name)};
	}
	if (fit == Fit::None || (fit != Fit::Glob && fit < least_))
		return;
	origin.version = symbol.version;
	if (go && go->wrapper && search_ != Search::Symbols)
		origin.role = Role::Thunk;
	NamedFunction found{{std::string(symbol.name), std::move(origin), fit}, symbol, verbatim};

	const auto role = found.origin.role;
	if (symbol.kind == Symbol::Kind::Data) {
		list_.push_back(std::move(found));
	} else if (role == Role::Cold) {
		cold_parts_.emplace(found.origin.function, found.range());
	} else if (role == Role::Vector) {
		vector_clones_.emplace(symbol.address, std::move(found));
	} else if (role <= (search_ == Search::Symbols ? Role::Clone : Role::Tail)) {
		fit_ = std::max(fit_, fit);
		auto &kept = symbol.kind == Symbol::Kind::Indirect ? resolvers_ : functions_;
		const auto [known, is_new] = kept.try_emplace(symbol.address, found);
		const Fit best = std::max(fit, known->second.fit);
		if (!is_new && merit_of(found) > merit_of(known->second))
			known->second = std::move(found);
		known->second.fit = best;
	}
}

// A function's clones fit as Plain, and go with it even if it fits exactly.
void NamedFunctions::keep_closest()
{
	const Fit least = search_ == Search::Symbols ? fit_ : std::min(fit_, Fit::Plain);
	const auto is_looser = [&](const NamedFunction &one) { return one.fit < least; };
	erase_where(functions_, is_looser);
	erase_where(resolvers_, is_looser);
	erase_where(vector_clones_, is_looser);
}

std::map<uint64_t, FittingFunction> NamedFunctions::out_of_line() const
{
	std::map<uint64_t, FittingFunction> found;
	for (const auto &[address, function] : functions_) {
		if (!function.verbatim)
			found.emplace(address, function);
	}
	return found;
}

void NamedFunctions::add_inlined_copies()
{
	const DebugInfo *dwarf = elf_.debug_info();
	if (!dwarf)
		return;
	const Fit least =
		std::max(std::min(fit_, Fit::Plain), pattern_.is_glob() ? Fit::Glob : least_);
	std::vector<InlinedCopy> found =
		find_inlined_copies(*dwarf, pattern_, out_of_line(), least);
	for (const InlinedCopy &copy : found)
		fit_ = std::max(fit_, copy.function.fit);
	keep_closest();
	const bool too_many = found.size() > MAX_INLINED_COPIES;
	const auto is_unwanted = [&](const InlinedCopy &copy) {
		return copy.function.fit < std::min(fit_, Fit::Plain);
	};
	found.erase(std::remove_if(found.begin(), found.end(), is_unwanted), found.end());
	if (found.empty())
		return;

	std::map<std::string, std::set<std::string>> callers; // by function
	std::map<std::string, std::string> causes;
	std::vector<InlinedCopy> kept;
	for (InlinedCopy &copy : found) {
		const std::string name = pattern_.is_glob() ? short_name(copy.function.name) : "";
		const bool first = !causes.count(name);
		if (first)
			causes[name] = (name.empty() ? "" : name + " is ") + "inlined into " +
				       short_name(copy.caller);
		callers[name].insert(copy.caller);
		if (first || !too_many)
			kept.push_back(std::move(copy));
	}
	for (const auto &[name, all] : callers) {
		if (all.size() > 1)
			causes[name] += format(" and %zu more", all.size() - 1);
	}

	// A breakpoint inside an instruction would corrupt the program, whatever DWARF says.
	Decoder decoder{};
	std::optional<FunctionBody> body;
	for (InlinedCopy &copy : kept) {
		const std::optional<CodePart> part = map().part_at(copy.address);
		if (!too_many && part && part->size() <= MAX_FUNCTION_BYTES &&
		    !(body && body->holds(copy.address)))
			body.emplace(map(), decoder, *part);
		NamedFunction &added =
			copies_.emplace_back(NamedFunction{std::move(copy.function)});
		added.symbol = {{}, {}, copy.address, 1, Symbol::Kind::Code};
		added.inlined_die = copy.die;
		added.inexact = {causes[pattern_.is_glob() ? short_name(added.name) : ""]};
		if (too_many)
			added.problem = format("more than %zu inlined copies are too many to probe",
					       MAX_INLINED_COPIES);
		else if (!body || !body->holds(copy.address) || !body->is_boundary(copy.address))
			added.problem =
				"no instruction is known to start where it is inlined into " +
				short_name(copy.caller);
		// The padding before a loop is described as the loop's first instruction is.
		else if (!copy.stated)
			added.symbol.address = past_padding(*body, copy.address);
	}
}

// A stripped Go program says what was inlined into what, but not where that is entered.
void NamedFunctions::add_inlined_go_calls()
{
	const GoFunctions *go = elf_.go_functions();
	if (!go || elf_.debug_info() || !go->inlined_calls())
		return;
	for (const GoInlinedCall &call : *go->inlined_calls()) {
		const auto fit = pattern_.fit_function(call.callee);
		const bool in_own_wrapper =
			call.caller->wrapper && functions_.count(call.caller->start);
		if (fit == Fit::None || fit < std::min(fit_, Fit::Plain) || in_own_wrapper)
			continue;
		NamedFunction &added = copies_.emplace_back(NamedFunction{
			{std::string(call.callee), origin_of(call.callee, true), fit}});
		added.symbol = {call.callee, {}, call.caller->start, 1, Symbol::Kind::Code};
		added.problem =
			"inlined into " + std::string(call.caller->name) + ", with no DWARF";
		return;
	}
}

void NamedFunctions::mark_folded()
{
	if (functions_.empty())
		return;
	const auto is_wanted = [&](std::string_view symbol) {
		return pattern_.fit_function(symbol) >= std::min(fit_, Fit::Plain);
	};
	for (const auto &[address, other] : find_folded(elf_, out_of_line(), is_wanted))
		functions_.at(address).inexact.push_back("shares its code with " +
							 short_name(other));
}

void NamedFunctions::add_implementations()
{
	// The versions that target_clones makes have been found by their names.
	std::set<std::string_view> cloned;
	for (const auto &[address, function] : functions_) {
		if (function.origin.role == Role::Clone)
			cloned.insert(function.origin.function);
	}
	erase_where(resolvers_,
		    [&](const NamedFunction &one) { return cloned.count(one.origin.function); });
	if (resolvers_.empty())
		return;

	std::multimap<uint64_t, Ifunc *> importers; // by slot
	for (const auto &[resolver, named] : resolvers_) {
		Ifunc &ifunc = ifuncs_[resolver];
		const ResolverChoices choices = choices_of(map(), resolver);
		for (const uint64_t slot : choices.imports)
			importers.emplace(slot, &ifunc);
		for (const Range &range : choices.functions) {
			ifunc.implementations.push_back(range.start);
			NamedFunction function = named;
			function.symbol = {named.symbol.name, named.symbol.version, range.start,
					   range.size(), Symbol::Kind::Code};
			function.resolver = resolver;
			functions_.try_emplace(range.start, std::move(function));
		}
	}
	for_each_slot(elf_, [&](const Slot &slot) {
		if (slot.kind == Slot::Kind::Resolved && ifuncs_.count(slot.value))
			ifuncs_[slot.value].slot = slot.address;
		for (auto [next, end] = importers.equal_range(slot.address);
		     slot.is_function && next != end; ++next)
			next->second->foreign = slot.name;
	});
}

// glibc's memcpy and memmove choose the same code.
void NamedFunctions::mark_shared_implementations()
{
	std::map<uint64_t, std::string_view> others;
	for (size_t index = 0; !resolvers_.empty() && index < elf_.symbols().size(); index++) {
		const Symbol &symbol = elf_.symbols()[index];
		if (symbol.kind != Symbol::Kind::Indirect || resolvers_.count(symbol.address))
			continue;
		std::string_view &name = others[symbol.address];
		if (name.empty() || symbol.name.size() < name.size())
			name = symbol.name;
	}
	for (const auto &[resolver, name] : others) {
		for (const Range &range : choices_of(map(), resolver).functions) {
			const auto shared = functions_.find(range.start);
			if (shared != functions_.end() && shared->second.resolver)
				shared->second.inexact.push_back("shares its code with " +
								 short_name(name));
		}
	}
}

void NamedFunctions::link_families()
{
	std::map<std::string, std::vector<NamedFunction *>> families;
	for (auto &[address, function] : functions_) {
		families[function.origin.family()].push_back(&function);
		const auto [first, last] = cold_parts_.equal_range(function.origin.function);
		for (auto part = first; part != last; ++part)
			function.cold_parts.push_back(part->second);
	}
	for (const auto &[name, family] : families) {
		if (family.size() > 1 && family.size() <= MAX_FAMILY)
			link(family);
	}
}

bool NamedFunctions::leads_to(const Transfer &transfer, const NamedFunction &callee)
{
	if (transfer.import.empty())
		return transfer.target == callee.symbol.address;
	if (aliases_.empty()) {
		for (const Symbol &symbol : elf_.symbols()) {
			if (functions_.count(symbol.address))
				aliases_.emplace(symbol.name, symbol.address);
		}
	}
	const auto [first, last] = aliases_.equal_range(transfer.import);
	return std::any_of(first, last, [&](const auto &alias) {
		return alias.second == callee.symbol.address;
	});
}

// A thunk, or one variant of a constructor or destructor, either passes every call on or has the
// body itself, and then calls the others only to recurse. Versions and the head of
// a split function may pass on only some calls, so there each call and jump is accounted for.
void NamedFunctions::link(const std::vector<NamedFunction *> &family)
{
	std::vector<uint64_t> forwarders;
	for (NamedFunction *caller : family) {
		std::optional<std::vector<Transfer>> transfers;
		for (NamedFunction *callee : family) {
			const bool rivals = caller->resolver &&
					    caller->resolver == callee->resolver &&
					    !ifuncs_[caller->resolver].slot;
			if (caller == callee || !(rivals || caller->origin.wraps(callee->origin)))
				continue;
			if (!transfers)
				transfers = transfers_from(map(), caller->range());
			const bool variants = caller->origin.role == Role::Thunk ||
					      caller->origin.function != callee->origin.function;
			for (const Transfer &transfer : *transfers) {
				if (!leads_to(transfer, *callee))
					continue;
				if (variants && callee->origin.role != Role::Tail) {
					// Go's wrappers check the stack first.
					if (transfer.always || caller->origin.go)
						forwarders.push_back(caller->symbol.address);
				} else if (transfer.step.kind == Step::Kind::Call) {
					callee->foreign_returns.push_back(transfer.step.end());
				} else {
					caller->handovers.push_back(transfer.step);
					callee->takes_handovers = true;
				}
			}
		}
	}
	for (const uint64_t address : forwarders)
		functions_.erase(address);
}

std::vector<FarBranch> NamedFunctions::branches_to(const std::vector<uint64_t> &targets) const
{
	std::vector<FarBranch> branches;
	for (const Range &code : targets.empty() ? std::vector<Range>() : elf_.code_ranges()) {
		for (const FarBranch &branch :
		     far_branches_to(elf_.bytes_at(code), code.start, targets))
			branches.push_back(branch);
	}
	return branches;
}

SymbolOrigin NamedFunctions::caller_of(const FarBranch &branch)
{
	const std::optional<CodePart> part = map().part_at(branch.end - 1);
	return origin_of(part && !part->name.empty() ? part->name : "an unnamed function");
}

void NamedFunctions::add_vector_clones()
{
	std::vector<uint64_t> targets;
	for (const auto &[address, clone] : vector_clones_)
		targets.push_back(address);
	if (const std::vector<FarBranch> calls = branches_to(targets); !calls.empty()) {
		NamedFunction &clone =
			copies_.emplace_back(vector_clones_.at(calls.front().target));
		clone.problem = short_name(caller_of(calls.front()).function) +
				" calls its SIMD clone " + clone.name;
	}
}

// An IFUNC's implementation can be called under its own name. A tail that is called from outside
// its function shows that the head was inlined; without DWARF, it is all there is to count.
void NamedFunctions::find_outside_callers()
{
	std::vector<uint64_t> targets;
	for (const auto &[address, function] : functions_) {
		const bool undescribed_tail =
			function.origin.role == Role::Tail &&
			!(elf_.debug_info() && elf_.debug_info()->function_at(address));
		if (function.resolver || undescribed_tail)
			targets.push_back(address);
	}
	for (const FarBranch &branch : branches_to(targets)) {
		NamedFunction &callee = functions_.at(branch.target);
		if (callee.resolver && branch.call)
			callee.foreign_returns.push_back(branch.end);
		const bool loops = !branch.call && callee.range().holds(branch.end - 1);
		if (callee.resolver || loops || callee.called_from_outside)
			continue;
		const SymbolOrigin caller = caller_of(branch);
		callee.called_from_outside = !caller.wraps(callee.origin);
		if (callee.called_from_outside)
			callee.inexact.push_back("partly inlined into " +
						 short_name(caller.function) + ", with no DWARF");
	}
}

// A tail that is not counted belongs to the function that jumps to it, if only one does.
void NamedFunctions::join_tails()
{
	std::map<uint64_t, std::set<NamedFunction *>> heads;
	const auto is_uncounted = [](const NamedFunction &one) {
		return one.origin.role == Role::Tail && !one.called_from_outside;
	};
	for (auto &[address, function] : functions_) {
		std::vector<Step> kept;
		for (const Step &jump : function.handovers) {
			const auto callee = functions_.find(jump.first.value);
			if (callee != functions_.end() && is_uncounted(callee->second))
				heads[callee->first].insert(&function);
			else
				kept.push_back(jump);
		}
		function.handovers = std::move(kept);
	}
	for (const auto &[address, jumping] : heads) {
		const NamedFunction &tail = functions_.at(address);
		if (jumping.size() == 1 && tail.foreign_returns.empty())
			(*jumping.begin())->tail = tail.range();
	}
	erase_where(functions_, is_uncounted);
}

void NamedFunctions::finish()
{
	only_inlined_ = functions_.empty() && resolvers_.empty();
	for (auto *kind : {&functions_, &resolvers_}) {
		for (auto &[address, function] : *kind)
			list_.push_back(std::move(function));
		kind->clear();
	}
	std::move(copies_.begin(), copies_.end(), std::back_inserter(list_));
	copies_.clear();
	for (NamedFunction &function : list_) {
		if (function.inlined_die)
			function.symbol.name = function.name;
		std::vector<uint64_t> &returns = function.foreign_returns;
		std::sort(returns.begin(), returns.end());
		returns.erase(std::unique(returns.begin(), returns.end()), returns.end());
		if (returns.size() > MAX_FOREIGN_RETURNS) {
			returns.resize(MAX_FOREIGN_RETURNS);
			function.inexact.emplace_back("its code is also called under another name");
		}
	}
}

} // namespace nee

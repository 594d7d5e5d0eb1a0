// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/inlined_copies.hpp"

#include <algorithm>
#include <dwarf.h>
#include <set>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/dwarf/function_dies.hpp"
#include "nee/image/dwarf/types.hpp"
#include "nee/image/dwarf/unit_filter.hpp"

namespace nee {
namespace {

constexpr unsigned MAX_DEPTH = 512;

// A line and a column.
using Position = std::pair<uint64_t, uint64_t>;

Position position_in(Dwarf_Die die, unsigned line, unsigned column)
{
	return {number_attribute(die, line).value_or(0), number_attribute(die, column).value_or(0)};
}

Position declared_at(Dwarf_Die function)
{
	return position_in(function, DW_AT_decl_line, DW_AT_decl_column);
}

// libdw's dwarf_decl_file() aborts on a split unit.
const char *file_declaring(Dwarf_Die function)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index;
	Dwarf_Die unit;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_decl_file, &attribute), &index) ||
	    !dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr,
			  nullptr) ||
	    dwarf_getsrcfiles(&unit, &files, nullptr))
		return nullptr;
	return dwarf_filesrc(files, index, nullptr, nullptr);
}

// gcc splits a function, and may inline the tail again. It gives the declaration as that call.
bool is_rejoined_tail(Dwarf_Die copy)
{
	const Position call = position_in(copy, DW_AT_call_line, DW_AT_call_column);
	return (!call.first || (call.second && call == declared_at(copy))) && from_gcc(copy);
}

// _FORTIFY_SOURCE's wrappers have the name of the function that they go on to call.
bool is_artificial_wrapper(Dwarf_Die function, std::string_view name)
{
	return flag_attribute(function, DW_AT_artificial) && !starts_with(name, "_Z") &&
	       !contains(name, "::");
}

// The statements that a unit's line table has, by address.
class Statements {
public:
	explicit Statements(Dwarf_Die unit)
	{
		Dwarf_Lines *lines;
		size_t count = 0;
		if (dwarf_getsrclines(&unit, &lines, &count))
			return;
		for (size_t index = 0; index < count; index++) {
			Dwarf_Line *line = dwarf_onesrcline(lines, index);
			bool begins = false, ends = true;
			Dwarf_Addr address = 0;
			int number = 0, column = 0;
			dwarf_linebeginstatement(line, &begins);
			dwarf_lineendsequence(line, &ends);
			dwarf_lineaddr(line, &address);
			dwarf_lineno(line, &number);
			dwarf_linecol(line, &column);
			const char *file = dwarf_linesrc(line, nullptr, nullptr);
			if (begins && !ends && file)
				rows_.push_back({address, {number, column}, base_name(file)});
		}
	}

	// Where in `holder` a copy of `function` is entered. Empty if that cannot be told.
	std::vector<uint64_t> entries(Dwarf_Die holder, Dwarf_Die function) const
	{
		const Position declared = declared_at(function);
		const char *file = file_declaring(function);
		const auto is_entry = [&](const Row &row) {
			return row.position == declared && (!file || row.file == base_name(file));
		};
		std::vector<uint64_t> found;
		Dwarf_Addr base, start, end;
		for (ptrdiff_t next = 0;
		     declared.second &&
		     (next = dwarf_ranges(&holder, next, &base, &start, &end)) > 0;) {
			auto row = std::partition_point(
				rows_.begin(), rows_.end(),
				[&](const Row &one) { return one.address < start; });
			for (; row != rows_.end() && row->address < end; ++row) {
				if (!is_entry(*row))
					continue;
				// All the statements of a function that a macro made are at one
				// position.
				if (row + 1 != rows_.end() && is_entry(row[1]))
					return {};
				found.push_back(row->address);
			}
		}
		return found;
	}

private:
	struct Row {
		uint64_t address;
		Position position{};
		std::string_view file;
	};

	std::vector<Row> rows_;
};

class Search {
public:
	Search(const NamePattern &pattern, const std::map<uint64_t, FittingFunction> &symbols,
	       Fit least)
		: pattern_(pattern), symbols_(symbols), least_(least),
		  word_(pattern.is_glob() ? pattern.key() : pattern.last_word())
	{
	}

	std::vector<InlinedCopy> run(const DebugInfo &dwarf)
	{
		// An alias, or a version, has another name in DWARF.
		std::set<const Dwarf_CU *> homes;
		for (const auto &[address, function] : symbols_) {
			if (function.fit == Fit::Glob ||
			    function.origin.role == SymbolOrigin::Role::Thunk)
				continue;
			const std::optional<Dwarf_Die> die = dwarf.function_at(address);
			if (die && entry_address_of(*die) == address &&
			    !is_another(*die, function)) {
				fitting_[abstract_instance_of(*die).addr] = function;
				homes.insert(die->cu);
			}
		}
		UnitFilter filter({word_}, pattern_.is_glob());
		for (const Dwarf_Die &unit : dwarf.units()) {
			if (found_.size() > MAX_INLINED_COPIES)
				break;
			if ((homes.count(unit.cu) || filter.may_name(unit)) &&
			    may_have_inlined_copies(unit))
				search_unit(unit);
		}
		return std::move(found_);
	}

private:
	// A function or an inlined copy, while the dies in it are visited.
	struct Caller {
		const FittingFunction *function; // null if the name does not fit it
		bool counted; // its call is, at its own entry or at one further out
	};

	struct Copy {
		Dwarf_Die die;
		const FittingFunction *function; // null unless it is to be counted
	};

	// Folded code has the die of only one of its functions.
	bool is_another(Dwarf_Die die, const FittingFunction &function)
	{
		const char *name = linkage_name_of(die);
		return name && starts_with(name, "_Z") &&
		       origin_of(name).family() != function.origin.family();
	}

	const FittingFunction *fit_of(Dwarf_Die copy)
	{
		Dwarf_Die origin = abstract_instance_of(copy);
		const auto [known, is_new] = fitting_.try_emplace(origin.addr);
		FittingFunction &function = known->second;
		const char *linkage_name = is_new ? linkage_name_of(origin) : nullptr;
		const char *name = is_new && !linkage_name ? dwarf_diename(&origin) : linkage_name;
		// A glob's key can be in the scope, which is dear to find.
		if (name && (contains(name, linkage_name ? pattern_.key() : word_) ||
			     (!linkage_name && pattern_.is_glob()))) {
			function.name = names_.of(origin);
			function.origin = origin_of(function.name, in_go_unit_);
			const auto fit = pattern_.fit_function(function.origin.function);
			if (fit >= least_ && function.origin.takes_calls() &&
			    !is_artificial_wrapper(origin, function.name) &&
			    !flag_attribute(origin, DW_AT_trampoline))
				function.fit = fit;
		}
		return function.fit == Fit::None ? nullptr : &function;
	}

	void search_unit(Dwarf_Die unit)
	{
		in_go_unit_ = dwarf_srclang(&unit) == DW_LANG_Go;
		std::optional<Statements> statements;
		for_each_function(unit, true, [&](Dwarf_Die holder, const std::string &) {
			const uint64_t entry = entry_address_of(holder);
			if (!entry || found_.size() > MAX_INLINED_COPIES)
				return;
			const auto symbol = symbols_.find(entry);
			const bool counted = symbol != symbols_.end();
			std::vector<Copy> copies;
			list_copies(holder, {counted ? &symbol->second : nullptr, counted}, 0,
				    copies);
			if (std::none_of(copies.begin(), copies.end(),
					 [](const Copy &copy) { return copy.function; }))
				return;
			if (!statements && from_gcc(holder))
				statements.emplace(unit);
			add_entries(holder, copies, statements);
		});
	}

	void list_copies(Dwarf_Die parent, Caller outer, unsigned depth, std::vector<Copy> &copies)
	{
		Dwarf_Die die;
		for (int end = depth == MAX_DEPTH || dwarf_child(&parent, &die); !end;
		     end = dwarf_siblingof(&die, &die)) {
			const int tag = dwarf_tag(&die);
			if (tag == DW_TAG_lexical_block)
				list_copies(die, outer, depth + 1, copies);
			if (tag != DW_TAG_inlined_subroutine)
				continue;
			const FittingFunction *function = fit_of(die);
			const bool goes_on =
				function && ((outer.counted &&
					      outer.function->origin.wraps(function->origin)) ||
					     is_rejoined_tail(die));
			// A deleting destructor is counted at the complete one that it runs.
			const bool counts =
				function && !goes_on && !function->origin.is_deleting_destructor();
			copies.push_back({die, counts ? function : nullptr});
			list_copies(die, {function, goes_on || counts}, depth + 1, copies);
		}
	}

	void add_entries(Dwarf_Die holder, const std::vector<Copy> &copies,
			 const std::optional<Statements> &statements)
	{
		// The line table cannot tell apart the copies of what is declared at one position.
		std::map<Position, std::vector<Copy>> alike;
		for (const Copy &copy : copies)
			alike[declared_at(copy.die)].push_back(copy);
		const std::string caller = names_.of(holder);
		for (auto &[position, group] : alike) {
			const Copy &first = group.front();
			const bool all_count =
				std::all_of(group.begin(), group.end(), [&](const Copy &copy) {
					return copy.function && copy.function == first.function;
				});
			std::map<uint64_t, Copy> entries;
			for (const Copy &copy : group) {
				const uint64_t entry =
					copy.function ? entry_address_of(copy.die) : 0;
				if (entry && dwarf_haspc(&holder, entry) > 0)
					entries.try_emplace(entry, copy);
			}
			// A constructor's own entry is at that position too.
			const bool by_lines =
				statements && all_count && declared_at(holder) != position;
			for (const uint64_t entry :
			     by_lines ? statements->entries(holder, group.front().die)
				      : std::vector<uint64_t>())
				entries.try_emplace(entry, nearest(group, entry));
			for (const auto &[address, copy] : entries)
				found_.push_back({*copy.function, address, copy.die.addr, caller,
						  statements.has_value()});
		}
	}

	static const Copy &nearest(std::vector<Copy> &group, uint64_t address)
	{
		for (Copy &copy : group) {
			if (dwarf_haspc(&copy.die, address) > 0)
				return copy;
		}
		return group.front();
	}

	const NamePattern &pattern_;
	const std::map<uint64_t, FittingFunction> &symbols_;
	const Fit least_;
	bool in_go_unit_ = false;
	const std::string word_; // is in the name of each die that fits, or of a scope around it
	FunctionNames names_;
	std::unordered_map<const void *, FittingFunction> fitting_; // by abstract instance
	std::vector<InlinedCopy> found_;
};

} // namespace

std::vector<InlinedCopy> find_inlined_copies(const DebugInfo &dwarf, const NamePattern &pattern,
					     const std::map<uint64_t, FittingFunction> &symbols,
					     Fit least)
{
	return Search(pattern, symbols, least).run(dwarf);
}

} // namespace nee

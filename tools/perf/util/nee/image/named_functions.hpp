/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Everything in one file that takes calls of the functions that a name fits: their symbols,
 * clones and thunks, the implementations of IFUNCs, and inlined copies. Where one of those passes
 * a call on to another, this says how to count it once. Addresses are as linked.
 */
#ifndef PERF_NEE_IMAGE_NAMED_FUNCTIONS_HPP
#define PERF_NEE_IMAGE_NAMED_FUNCTIONS_HPP

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nee/arch/x86_64/branch_scan.hpp"
#include "nee/image/dwarf/inlined_copies.hpp"
#include "nee/image/flow/entries.hpp"

namespace nee {

// A function or an inlined copy. It can also be data that has the name, or an IFUNC's
// resolver, which stands for any implementation that is not listed beside it.
struct NamedFunction : FittingFunction {
	Symbol symbol{};
	bool verbatim = false; // a clone or a part that was asked for by its own symbol
	const void *inlined_die = nullptr;
	uint64_t resolver = 0; // of the IFUNC that may choose it

	std::vector<Range> cold_parts = {};
	std::optional<Range> tail = {}; // the outlined rest of it, if it jumps there
	// Its jumps to another of the functions, at which its call goes on and no new one starts.
	std::vector<Step> handovers = {};
	bool takes_handovers = false;
	bool called_from_outside = false; // for a tail: by code other than its function's
	// A call that will return to one of these is not a new call of the name.
	std::vector<uint64_t> foreign_returns = {};

	std::vector<std::string> inexact = {}; // why its hits may not be its calls
	std::string problem = {};	       // why it cannot be probed

	Range range() const { return {symbol.address, symbol.address + symbol.size}; }
};

struct Ifunc {
	uint64_t slot = 0; // where the file itself keeps the choice; zero if it does not
	std::vector<uint64_t> implementations;
	std::string_view foreign; // a function of another file that it may also choose
};

class NamedFunctions {
public:
	enum class Search {
		Symbols,     // only the closest, for a probe at an offset
		FromSymbols, // and all that goes with them, if there are any
		Everywhere   // even if the name is only in DWARF
	};

	// The image and the pattern must outlive it. `least` is the loosest fit to take.
	NamedFunctions(const ElfImage &elf, const NamePattern &pattern, Search where, Fit least);

	const std::vector<NamedFunction> &list() const { return list_; }
	// How well the name fits the code in the list.
	Fit fit() const { return fit_; }
	bool is_only_inlined() const { return only_inlined_; }
	const Ifunc &ifunc(uint64_t resolver) const { return ifuncs_.at(resolver); }

	const ElfImage &elf() const { return elf_; }
	// Made on first use.
	const CodeMap &map();

private:
	void match_symbol(const Symbol &symbol);
	void keep_closest();
	std::map<uint64_t, FittingFunction> out_of_line() const;
	void add_inlined_copies();
	void add_inlined_go_calls();
	void add_vector_clones();
	void mark_folded();
	void add_implementations();
	void mark_shared_implementations();
	void link_families();
	void link(const std::vector<NamedFunction *> &family);
	bool leads_to(const Transfer &transfer, const NamedFunction &callee);
	std::vector<FarBranch> branches_to(const std::vector<uint64_t> &targets) const;
	SymbolOrigin caller_of(const FarBranch &branch);
	void find_outside_callers();
	void join_tails();
	void finish();

	const ElfImage &elf_;
	const NamePattern &pattern_;
	const Search search_;
	const Fit least_;
	bool only_inlined_ = false;
	Fit fit_ = Fit::None;
	std::map<uint64_t, NamedFunction> functions_, resolvers_; // by address
	std::vector<NamedFunction> copies_; // inlined ones, and what cannot be probed
	std::map<uint64_t, NamedFunction> vector_clones_;
	std::multimap<std::string, Range> cold_parts_;	    // by their function's symbol
	std::multimap<std::string_view, uint64_t> aliases_; // of functions_, once needed
	std::map<uint64_t, Ifunc> ifuncs_;		    // by resolver
	std::unique_ptr<CodeMap> map_;
	std::vector<NamedFunction> list_;
};

} // namespace nee

#endif

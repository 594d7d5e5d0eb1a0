/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where in a file tools put uprobes when they are given a name: at a symbol, at a USDT probe's nop,
 * and in Go, whose return addresses must not be changed, at each ret. With a line table they also
 * go where a statement begins: for a source line, after a prologue, and in an inlined call.
 */
#ifndef PERF_NEE_IMAGE_FLOW_UPROBE_PLACES_HPP
#define PERF_NEE_IMAGE_FLOW_UPROBE_PLACES_HPP

#include <unordered_set>

#include "nee/image/flow/code_survey.hpp"

namespace nee {

class UprobePlaces {
public:
	// The image and its survey must outlive it.
	UprobePlaces(const std::shared_ptr<const ElfImage> &elf, const CodeSurvey &survey,
		     const Range &text);

	// A function's places are known only after this, since line tables are slow to read.
	void add_function(const Range &code);

	// Both are for the start of an instruction.
	bool has(uint64_t address) const { return is_named(address) || statements_.has(address); }
	bool is_named(uint64_t address) const;

private:
	const ElfImage &elf_;
	const CodeSurvey &survey_;
	const GoFunctions *const go_;
	AddressSet named_, statements_;
	std::unordered_set<const void *> line_tables_; // those that have been read
};

} // namespace nee

#endif

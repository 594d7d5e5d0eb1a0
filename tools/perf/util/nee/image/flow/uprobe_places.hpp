/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where in a file tools put uprobes when they are given a name: at a symbol, at a USDT probe's nop,
 * and in Go, whose return addresses must not be changed, at each ret.
 */
#ifndef PERF_NEE_IMAGE_FLOW_UPROBE_PLACES_HPP
#define PERF_NEE_IMAGE_FLOW_UPROBE_PLACES_HPP

#include "nee/image/flow/code_survey.hpp"

namespace nee {

class UprobePlaces {
public:
	// The image and its survey must outlive it.
	UprobePlaces(const std::shared_ptr<const ElfImage> &elf, const CodeSurvey &survey,
		     const Range &text);

	// For the start of an instruction.
	bool has(uint64_t address) const;

private:
	const CodeSurvey &survey_;
	const GoFunctions *const go_;
	AddressSet named_;
};

} // namespace nee

#endif

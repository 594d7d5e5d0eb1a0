/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Code that its own program reads, most often as a template that it copies elsewhere. A copy of a
 * jump would land at random, and a copy of a uprobe's breakpoint kills the process. The signs are
 * a name that a runtime is known to copy, a pair of labels around the code, and an instruction
 * that loads from a function's address or hands it to memcpy.
 */
#ifndef PERF_NEE_IMAGE_FLOW_COPIED_CODE_HPP
#define PERF_NEE_IMAGE_FLOW_COPIED_CODE_HPP

#include "nee/arch/x86_64/address_uses.hpp"
#include "nee/image/flow/code_survey.hpp"

namespace nee {

class CopiedCode {
public:
	// The image and its map must outlive it.
	CopiedCode(const ElfImage &elf, const CodeMap &map, std::vector<arch::AddressUse> uses);

	// `part` holds the site.
	bool holds(const CodePart &part, uint64_t site);
	// Without any such sign: whether the program has the function's address, and a copy of it
	// would work.
	bool could_be_copied(const CodePart &function, const CodeSurvey &survey);
	// What lies between such labels, which may be padding too.
	const std::vector<Range> &labelled() const { return labelled_; }

private:
	void find_labelled();
	bool is_read(uint64_t function);
	bool calls_copier(uint64_t address);
	bool is_exported(uint64_t function);

	const ElfImage &elf_;
	const CodeMap &map_;
	std::vector<arch::AddressUse> uses_; // by the address that is used
	std::vector<Range> labelled_;
	std::optional<std::vector<uint64_t>> exported_;		 // in order
	std::pair<uint64_t, bool> last_read_{UINT64_MAX, false}; // a function's sites come together
};

} // namespace nee

#endif

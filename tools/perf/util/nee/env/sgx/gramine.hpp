/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_GRAMINE_HPP
#define PERF_NEE_ENV_SGX_GRAMINE_HPP

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "nee/env/sgx/enclave_search.hpp"

namespace nee {

// Finds what Gramine copies into its enclave once that runs: its library OS, the program and
// the libraries. No mapping changes for those, and a packaged Gramine does not list them.
class Gramine {
public:
	struct Copy {
		PatternRef pattern;
		uint64_t bias = 0;
	};

	// What has happened at a hook.
	struct Change {
		Range replaced;		  // images that had code there have gone
		std::vector<Copy> copies; // each may have come, the likeliest first
		bool needs_survey = false;
	};

	// Whether it is the PAL, the one image that is in the enclave from the start.
	static bool is_pal(const ElfImage &elf);
	// For an image other than the PAL.
	static bool is_library_os(const CodeUnit &image);

	// `wanted` are tried before the manifest's files.
	Gramine(CodeRef pal, const Range &enclave, std::vector<PatternRef> wanted);

	const CodeRef &pal() const { return pal_; }
	// Returns whether every load will now be told of.
	bool add_hooks(const Process &process, const RuntimeSetup &setup) const;
	Change follow_hook(const Process &process, const RuntimeSetup &setup, const HookHit &hit);

	// Whether an image that it has found still has its header in memory.
	bool is_still_there(const Process &process, const CodeUnit &image) const;
	// What the loaders' records lead to, beyond the images that are `known`. Each of those can
	// lead to more, so ask again if any is taken.
	std::vector<Copy> survey(const Process &process, const std::vector<CodeRef> &known,
				 std::vector<std::string> &warnings);

private:
	class Files;

	Files &files(const Process &process);
	std::vector<uint64_t> pointers_in(const Process &process, const CodeUnit &image) const;
	std::set<uint64_t> leads(const Process &process, const std::vector<CodeRef> &known) const;

	CodeRef pal_;
	Range enclave_;
	std::vector<PatternRef> wanted_;
	std::shared_ptr<Files> files_; // null until they are needed
	uint64_t start_hook_ = 0, protect_hook_ = 0, free_hook_ = 0;
};

// Gramine's fork copies the pages that have been written to, breakpoints and all, into an
// enclave where nothing knows of them. Takes those out of an image that has just come.
void remove_copied_breakpoints(const Process &process, const ElfImage &elf, uint64_t bias,
			       const std::vector<uint64_t> &addresses);

} // namespace nee

#endif

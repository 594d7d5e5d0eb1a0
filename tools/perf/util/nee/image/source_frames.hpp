/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_SOURCE_FRAMES_HPP
#define PERF_NEE_IMAGE_SOURCE_FRAMES_HPP

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

// One of the functions that an instruction belongs to. Its texts last as long as the image.
struct SourceFrame {
	const char *inlined; // its name, perhaps mangled; null if it is the one that holds the code
	const char *file;    // null if unknown
	unsigned line;
};

// Finds the inlined calls at an address of one image, from its DWARF. A function is indexed
// when it is first asked about, so the cost follows the samples and not the size of the image.
class SourceFrames {
public:
	// Line tables cost more to read than all the rest.
	enum class Lines {
		Omit,
		Read
	};

	explicit SourceFrames(std::shared_ptr<const ElfImage> elf);
	~SourceFrames();

	// Innermost first. Empty if no DWARF covers the address, which is as linked.
	std::vector<SourceFrame> at(uint64_t address, Lines lines);

private:
	class InlinedCalls;

	std::shared_ptr<const ElfImage> elf_;
	std::unordered_map<const void *, std::unique_ptr<InlinedCalls>> functions_; // by die
};

// The SourceFrames of each file that is asked for.
class SourceFiles {
public:
	// Null unless it is an x86-64 executable or shared object.
	SourceFrames *find(const std::string &path);

private:
	std::unordered_map<std::string, std::unique_ptr<SourceFrames>> files_;
};

} // namespace nee

#endif

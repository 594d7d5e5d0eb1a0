/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_SHOWN_FRAMES_HPP
#define PERF_NEE_RECORD_SHOWN_FRAMES_HPP

#include <map>
#include <unordered_map>
#include <vector>

#include "nee/env/runtimes/frame_reader.hpp"
#include "nee/record/code_store.hpp"

namespace nee {

// A callchain holds only addresses, and an interpreted or inlined function has none. So each
// function that a FrameReader shows is given a range where no process has memory, with an address
// for each of its lines. A file of symbols and lines is mapped there, so any perf can read it.
class ShownFrames {
public:
	// Above user space even with five-level page tables.
	static constexpr Range ADDRESSES = {1ULL << 56, (1ULL << 56) + (1ULL << 40)};

	explicit ShownFrames(CodeStore &store) : store_(store), file_(store.reserve("jit")) {}

	const StoredFile &file() const { return file_; }
	uint64_t address_of(const SourceFunction &function, uint32_t line);
	// Writes file(), if anything is in it.
	void finish();

private:
	// A function's further lines are shown as unknown.
	static constexpr uint64_t MAX_LINES = 1024;

	struct Function {
		uint64_t offset = 0;
		std::vector<uint32_t> lines = {0}; // by address
	};

	CodeStore &store_;
	StoredFile file_;
	std::map<std::pair<std::string, std::string>, Function> functions_; // by name and file
	std::unordered_map<const SourceFunction *, Function *> known_;
};

} // namespace nee

#endif

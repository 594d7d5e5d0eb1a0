/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_FILE_KEEPER_HPP
#define PERF_NEE_RECORD_FILE_KEEPER_HPP

#include <unordered_set>

#include "nee/probe/code_log.hpp"

namespace nee {

// Copies the files of a code log into memory while it grows, since one may be overwritten
// before the recording is finished. A file that is left out still keeps its names and its
// unwind tables, but not its instructions or DWARF.
class FileKeeper {
public:
	explicit FileKeeper(const CodeLog &log) : log_(log) {}

	void keep_new_files()
	{
		for (; records_seen_ < log_.size(); records_seen_++) {
			const CodeRef &unit = log_[records_seen_].unit;
			const ElfImage *elf = unit ? unit->source->elf.get() : nullptr;

			if (!elf || elf->size() > room_ || !seen_.insert(elf).second)
				continue;
			elf->keep_bytes();
			room_ -= elf->size();
		}
	}

private:
	const CodeLog &log_;
	size_t records_seen_ = 0;
	std::unordered_set<const ElfImage *> seen_;
	uint64_t room_ = 256 << 20;
};

} // namespace nee

#endif

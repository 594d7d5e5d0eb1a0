/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_FOREIGN_JUMPS_HPP
#define PERF_NEE_BACKEND_JUMP_FOREIGN_JUMPS_HPP

#include <map>

#include "nee/backend/jump/journal.hpp"
#include "nee/backend/jump/owner.hpp"

namespace nee {

// The jumps that other runs of the tool have in one process. Those of a run that has died
// are removed; those of a live one are kept clear of.
class ForeignJumps {
public:
	// Cheap if the process has none.
	void scan(const Process &process, const Owner &own);

	// One that is in place, and whose window or relay overlaps the range; or null.
	const Jump *find(const CodeReader &read, const Range &range) const;
	void undo_in(uint64_t start, char *copy, size_t size) const;

private:
	uint64_t mappings_version_ = 0;
	std::vector<Owner> tried_; // dead runs, whose jumps we have set out to remove
	std::vector<std::pair<OwnedMapping, JournalLength>>
		regions_;		      // with the entries read so far
	std::multimap<uint64_t, Jump> jumps_; // by window
};

} // namespace nee

#endif

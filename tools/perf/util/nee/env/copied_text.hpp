/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Some programs swap their text for a copy at the same address, usually to have it in huge
 * pages: node --use-largepages, MySQL, libhugetlbfs. /proc/PID/maps then no longer names the
 * file, so a copy is recognised by its bytes.
 */
#ifndef PERF_NEE_ENV_COPIED_TEXT_HPP
#define PERF_NEE_ENV_COPIED_TEXT_HPP

#include <vector>

#include "nee/target/process.hpp"

namespace nee {

// The pages that the file's executable segments have at this bias.
Range text_of(const ElfImage &elf, uint64_t bias);

// Whether `part` of the process holds the file's code, but for breakpoints and small patches.
bool holds_text(const Process &process, const ElfImage &elf, uint64_t bias, const Range &part);

// The parts of `text` that are executable and not mapped from `file`.
std::vector<Range> swapped_parts(const Process &process, const Mapping &file, const Range &text);

} // namespace nee

#endif

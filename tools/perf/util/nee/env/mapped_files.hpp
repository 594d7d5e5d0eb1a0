/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_MAPPED_FILES_HPP
#define PERF_NEE_ENV_MAPPED_FILES_HPP

#include <map>
#include <memory>
#include <tuple>

#include "nee/env/environment.hpp"

namespace nee {

// Files by device, inode and time of change, so that each is read once.
using ElfCache =
	std::map<std::tuple<uint64_t, uint64_t, uint64_t>, std::shared_ptr<const CodeSource>>;

// The ELF files that a process has mapped. Each placing of a file is a unit.
std::unique_ptr<Environment> follow_mapped_files(std::shared_ptr<ElfCache> cache);

// The bias of the placing that an executable mapping of the file belongs to.
std::optional<uint64_t> bias_of(const ElfImage &elf, const Mapping &mapping);

} // namespace nee

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where an image's symbols and DWARF go when it is stripped: to a file that its build id or its
 * .gnu_debuglink names, to a debuginfod server, or compressed into its own .gnu_debugdata.
 */
#ifndef PERF_NEE_IMAGE_DEBUG_FILES_HPP
#define PERF_NEE_IMAGE_DEBUG_FILES_HPP

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

constexpr const char *DEBUG_FOLDER = "/usr/lib/debug";

// Is told, in a sentence, of debug data that exists and cannot be read.
using Complain = std::function<void(const std::string &)>;

struct FoundFile {
	Fd fd{};
	std::string path;
};

// Where a distribution installs the debug file that has this build id, in raw bytes.
std::string path_by_build_id(std::string_view build_id);
// Up to and including the last slash.
std::string folder_of(const std::string &path);

// Offers `take` each of the files that exist, as the image's owner sees them, until it succeeds.
// The error is about the first file that was refused, and has the code ENOENT if there was none.
Status search_files(const ElfImage &image, const std::vector<std::string> &paths,
		    const std::function<Status(FoundFile)> &take);

// Asks the servers in DEBUGINFOD_URLS. The code is ENOENT if there are none, or none has the file.
Result<FoundFile> download_by_build_id(std::string_view build_id);

// The ELF file in .gnu_debugdata, which names the functions that .dynsym does not; or empty.
Result<std::string> embedded_symbol_file(const ElfImage &image);

} // namespace nee

#endif

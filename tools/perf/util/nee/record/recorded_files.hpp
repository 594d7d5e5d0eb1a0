/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_RECORDED_FILES_HPP
#define PERF_NEE_RECORD_RECORDED_FILES_HPP

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "nee/bridge/rewrite.h"
#include "nee/probe/code_log.hpp"

namespace nee {

// Finds which ELF file a mapping in a recording was of. Its path alone does not say: the
// process may have been in a container, and the file may have been replaced since. So files
// come from the log, which opened them as the process saw them, and otherwise from their
// paths, unless what is there now is newer than the mapping.
class RecordedFiles {
public:
	// How the reader of the recording gets a file's names.
	enum class Naming {
		ByPath, // as perf always does
		ByCopy, // it needs a stored copy
		Lost	// it must be kept from the file at the path, which is another
	};

	struct File {
		std::string path;
		std::optional<std::shared_ptr<const ElfImage>> elf = std::nullopt; // once opened
		std::optional<Naming> naming = std::nullopt;
	};

	// `started` is when the recording began, by CLOCK_MONOTONIC.
	RecordedFiles(const CodeLog &log, uint64_t started);

	// Null for memory that no path leads to.
	File *file_of(const nee_mapping &mapping);
	// These do their work once, and only for a file that a sample has touched.
	Naming naming_of(File &file);
	static const std::shared_ptr<const ElfImage> &elf_of(File &file);
	const std::vector<std::string> &warnings() const { return warnings_; }

private:
	using Loads = std::vector<const CodeRecord *>; // in the order in which they were found

	// What is at a path now. Its times are by CLOCK_MONOTONIC, and may be negative.
	struct Inode {
		uint64_t number = 0; // zero if there is no file
		int64_t changed = 0;
		int64_t modified = 0;
	};

	const CodeRecord *load_in_process(const nee_mapping &mapping) const;
	const CodeRecord *load_elsewhere(const nee_mapping &mapping);
	const Inode &inode_at(const std::string &path);
	bool is_replaced(const nee_mapping &mapping);

	uint64_t started_;
	std::map<std::pair<pid_t, std::string_view>, Loads> loads_by_process_; // and base name
	std::unordered_map<std::string_view, Loads> loads_by_path_;
	std::unordered_map<std::string, Inode> inodes_;
	std::map<std::pair<std::string, const ElfImage *>, File> logged_;
	std::unordered_map<std::string, File> at_paths_;
	std::unordered_map<std::string, File> replaced_;
	std::vector<std::string> warnings_;
};

} // namespace nee

#endif

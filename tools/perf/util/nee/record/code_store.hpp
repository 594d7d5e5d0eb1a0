/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_CODE_STORE_HPP
#define PERF_NEE_RECORD_CODE_STORE_HPP

#include <string>
#include <unordered_map>
#include <vector>

#include "nee/env/environment.hpp"
#include "nee/image/elf_writer.hpp"

namespace nee {

struct StoredFile {
	std::string path;
	std::string build_id; // raw bytes
};

// A folder of the ELF files through which perf report names nested code. No
// file in it is ever replaced by a different one, so recordings can share it.
class CodeStore {
public:
	explicit CodeStore(const std::string &folder);

	// A copy of the image with a build id or, if that fails, the image itself.
	const StoredFile &add_image(const ElfImage &image);
	// Returns the function's offset in function_file().
	uint64_t add_function(const CodeUnit &function);
	const StoredFile &function_file() const { return function_file_; }
	// Writes function_file(). Returns what could not be stored, and why.
	std::vector<std::string> finish();

private:
	Result<StoredFile> copy_image(const ElfImage &image) const;

	std::string folder_;
	std::unordered_map<const ElfImage *, StoredFile> images_;
	StoredFile function_file_;
	std::vector<NamedCode> functions_;
	std::unordered_map<const CodeUnit *, uint64_t> offsets_;
	uint64_t next_offset_ = PAGE_BYTES;
	std::vector<std::string> warnings_;
};

} // namespace nee

#endif

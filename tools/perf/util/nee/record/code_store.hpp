/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_CODE_STORE_HPP
#define PERF_NEE_RECORD_CODE_STORE_HPP

#include <optional>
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
	static constexpr uint64_t MARKER_OFFSET = PAGE_BYTES;

	explicit CodeStore(const std::string &folder);

	// A copy of the image that has a build id, and all its names in a form that perf reads.
	// It has only the names if the file was overwritten before it could be copied. If nothing
	// can be stored, this is the image itself.
	const StoredFile &add_image(const ElfImage &image);
	// Returns the function's offset in function_file().
	uint64_t add_function(const CodeUnit &function);
	const StoredFile &function_file() const { return function_file_; }
	// A file whose one symbol, at MARKER_OFFSET, is "[truncated]".
	const StoredFile &truncation_file();
	// A new file, whose contents are known only after the samples that refer to it.
	StoredFile reserve(std::string_view name) const;
	void fill(const StoredFile &reserved, std::string_view bytes);
	// Writes function_file(). Returns what could not be stored, and why.
	std::vector<std::string> finish();

private:
	StoredFile place_for(uint64_t digest, std::string_view name) const;
	Result<StoredFile> copy_image(const ElfImage &image) const;
	Result<StoredFile> store_symbols(std::string_view name,
					 const std::vector<NamedCode> &symbols) const;

	std::string folder_;
	std::unordered_map<const ElfImage *, StoredFile> images_;
	StoredFile function_file_;
	std::optional<StoredFile> truncation_file_;
	std::vector<NamedCode> functions_;
	std::unordered_map<const CodeUnit *, uint64_t> offsets_;
	uint64_t next_offset_ = PAGE_BYTES;
	std::vector<std::string> warnings_;
};

} // namespace nee

#endif

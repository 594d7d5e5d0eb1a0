/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_CODE_STORE_HPP
#define PERF_NEE_RECORD_CODE_STORE_HPP

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "nee/env/environment.hpp"
#include "nee/record/function_file.hpp"

namespace nee {

struct StoredFile {
	std::string path;
	std::string build_id; // raw bytes
};

// A folder of the ELF files through which perf report names nested code. No
// file in it is ever replaced by a different one, so recordings can share it.
// Each is DIGEST.KIND/NAME, where KIND is file, image, enclave or, for generated code, jit.
class CodeStore {
public:
	static constexpr uint64_t MARKER_OFFSET = PAGE_BYTES;

	struct Place {
		const StoredFile *file;
		uint64_t offset;
	};

	explicit CodeStore(const std::string &folder);

	// A copy of the image that has a build id, and all its names in a form that perf reads.
	// It has only the names if the file was overwritten before it could be copied. If nothing
	// can be stored, this is the image itself. `kind` is as for CodeSource.
	const StoredFile &add_image(const ElfImage &image, std::string_view kind);
	// The pieces are one function; see FunctionFile. Their places can then be looked up.
	void add_function(const FunctionFile::Pieces &pieces, const FunctionFile::Namer &name_at);
	// Null if it has not been added.
	const Place *find_function(const CodeUnit &piece) const;
	// A file whose one symbol, of one byte at MARKER_OFFSET, is `symbol`.
	const StoredFile &marker_file(const char *name, const char *symbol);
	// A new file, whose contents are known only after the samples that refer to it.
	StoredFile reserve(std::string_view name) const;
	void fill(const StoredFile &reserved, std::string_view bytes);
	// Writes the generated functions. Returns what could not be stored, and why.
	std::vector<std::string> finish();

private:
	StoredFile place_for(uint64_t digest, std::string_view kind, std::string_view name) const;
	Result<StoredFile> copy_image(const ElfImage &image, std::string_view kind) const;
	Result<StoredFile> store_symbols(std::string_view kind, std::string_view name,
					 const std::vector<NamedCode> &symbols) const;

	std::string folder_;
	std::unordered_map<const ElfImage *, StoredFile> images_;
	std::map<uint64_t, std::pair<StoredFile, FunctionFile>> functions_; // by group
	std::map<std::string, StoredFile> markers_;			    // by symbol
	std::unordered_map<const CodeUnit *, Place> places_;
	std::vector<std::string> warnings_;
};

} // namespace nee

#endif

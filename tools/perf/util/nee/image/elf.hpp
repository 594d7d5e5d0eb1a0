/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_ELF_HPP
#define PERF_NEE_IMAGE_ELF_HPP

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/base/range.hpp"
#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

struct Elf;

namespace nee {

class DebugInfo;
class FileCopy;
class GoFunctions;

// A PT_LOAD. Its bytes are within the file.
struct Segment {
	uint64_t address;
	uint64_t offset;
	uint64_t file_size;
	uint64_t memory_size;
	uint32_t flags; // PF_R, PF_W, PF_X

	bool executable() const { return flags & 1; }
};

struct Symbol {
	// A Label has no type and lies among code; Indirect is an IFUNC's resolver.
	enum class Kind : uint8_t {
		Code,
		Label,
		Indirect,
		Data
	};

	std::string_view name;
	std::string_view version; // GLIBC_2.14, or empty
	uint64_t address;
	uint64_t size;
	Kind kind{};
};

// An executable or shared object. Addresses are those it was linked at.
//
// The file may be overwritten in place while it is open. Its headers, symbols, notes and unwind
// tables are copied at once, and always stay valid. Code, data and DWARF are copied when first
// asked for, and are missing if the file has changed by then; they are never another file's.
class ElfImage {
public:
	// Opens a path as the image's owner would see it.
	using Opener = std::function<Result<Fd>(const std::string &path)>;

	static Result<std::shared_ptr<const ElfImage>> open(const std::string &path);
	// `path` names the file in messages; `opener` is asked for its debug file.
	static Result<std::shared_ptr<const ElfImage>> open(Fd fd, const std::string &path,
							    Opener opener);
	ElfImage(const ElfImage &) = delete;
	ElfImage &operator=(const ElfImage &) = delete;
	~ElfImage();

	const std::string &path() const { return path_; }
	// Opens another file, as the image's owner would see it.
	Result<Fd> open_beside(const std::string &path) const { return opener_(path); }
	uint64_t size() const;
	// Copies the whole file, which is dear if it is large. Empty if it has changed.
	std::string_view bytes() const;
	// Copies part of the file to `to`, and keeps no copy.
	Status read(uint64_t offset, uint64_t size, char *to) const;
	// Whether `path` names this very file, with the contents that it had when it was opened.
	bool is_unchanged_at(const std::string &path) const;
	// Makes bytes() outlast a change to the file, unless it is too large to copy in passing.
	void keep_bytes() const;
	// For headers, symbols, notes, relocations and unwind tables. Read code and data through
	// bytes_at(), and DWARF through debug_info().
	Elf *handle() const { return elf_; }
	// An executable, position-independent or not, as opposed to a library.
	bool is_program() const;
	// ET_EXEC, as opposed to ET_DYN.
	bool fixed_address() const { return fixed_address_; }
	// Raw bytes; empty if there is none.
	const std::string &build_id() const { return build_id_; }
	std::string build_id_hex() const;
	const std::vector<Segment> &segments() const { return segments_; }
	// From the page of the lowest segment to the end of the highest.
	Range extent() const;

	// The separate debug file, found by build id or .gnu_debuglink, or downloaded; or null.
	const ElfImage *debug_file() const;
	// Asks the servers in DEBUGINFOD_URLS for the debug file, once, if there is no DWARF at
	// hand. It may block for seconds. If it succeeds, symbols() and debug_info() have more from
	// then on.
	void download_debug_file() const;
	// The DWARF in the file or its debug file; null if there is none that can be read.
	const DebugInfo *debug_info() const;
	// Why debug data that has been looked for so far could not be read, a sentence each.
	const std::vector<std::string> &debug_problems() const { return debug_problems_; }

	// What .symtab, .dynsym, the debug file, .gnu_debugdata and .gopclntab define. A name can
	// repeat.
	const std::vector<Symbol> &symbols() const;
	// A symbol of code that holds the address; or null.
	const Symbol *function_holding(uint64_t address) const;
	// Null unless Go made the file.
	const GoFunctions *go_functions() const;
	// Whether perf, given only this file's path, would miss some of symbols() or leave them
	// mangled.
	bool has_names_unknown_to_perf() const;

	// The file's instructions: its executable sections, or segments if it has none.
	std::vector<Range> code_ranges() const;
	// The bytes that a loader may relocate.
	std::vector<Range> relocated_ranges() const;
	// Empty unless one segment holds the whole range in the file, and it can still be read.
	std::string_view bytes_at(const Range &range) const;

private:
	// What is worked out on first use.
	struct Cache;

	ElfImage();
	Status read_headers();
	Status adopt_debug_file(Fd fd, const std::string &path) const;
	std::vector<Symbol> read_symbols() const;
	void note_problem(const std::string &problem) const;

	std::string path_;
	Opener opener_;
	Elf *elf_ = nullptr;
	std::unique_ptr<FileCopy> file_;
	bool fixed_address_ = false;
	std::string build_id_;
	std::vector<Segment> segments_;
	std::unique_ptr<Cache> cache_;
	mutable std::vector<std::string> debug_problems_;
};

} // namespace nee

#endif

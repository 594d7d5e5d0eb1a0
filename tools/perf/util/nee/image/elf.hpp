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

// An x86-64 executable or shared object. Addresses are those it was linked at.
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
	// The whole file, which stays readable after it is deleted.
	std::string_view bytes() const { return bytes_; }
	Elf *handle() const { return elf_; }
	// ET_EXEC, as opposed to ET_DYN.
	bool fixed_address() const { return fixed_address_; }
	// Raw bytes; empty if there is none.
	const std::string &build_id() const { return build_id_; }
	std::string build_id_hex() const;
	const std::vector<Segment> &segments() const { return segments_; }
	// From the page of the lowest segment to the end of the highest.
	Range extent() const;

	// The separate debug file, found by build id or .gnu_debuglink; or null.
	const ElfImage *debug_file() const;
	// What .symtab, .dynsym and the debug file define. A name can repeat.
	const std::vector<Symbol> &symbols() const;

	// The file's instructions: its executable sections, or segments if it has none.
	std::vector<Range> code_ranges() const;
	// The bytes that a loader may relocate.
	std::vector<Range> relocated_ranges() const;
	// Empty unless one segment holds the whole range in the file.
	std::string_view bytes_at(const Range &range) const;

private:
	ElfImage() = default;
	Status read_headers();
	std::shared_ptr<const ElfImage> find_debug_file() const;

	std::string path_;
	Opener opener_;
	Elf *elf_ = nullptr;
	std::string_view bytes_;
	bool fixed_address_ = false;
	std::string build_id_;
	std::vector<Segment> segments_;
	mutable std::optional<std::shared_ptr<const ElfImage>> debug_file_;
	mutable std::optional<std::vector<Symbol>> symbols_;
};

} // namespace nee

#endif

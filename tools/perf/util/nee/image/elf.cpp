// SPDX-License-Identifier: GPL-2.0
#include "nee/image/elf.hpp"

#include <algorithm>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zlib.h>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/file_copy.hpp"

namespace nee {
namespace {

constexpr const char *DEBUG_FOLDER = "/usr/lib/debug";
constexpr uint64_t MAX_ADDRESS = 1ULL << 57;
constexpr uint64_t MOST_BYTES_KEPT = 32 << 20;

// The width of what an absolute relocation writes; zero for the other kinds.
uint64_t relocation_width(uint32_t type)
{
	switch (type) {
	case R_X86_64_64:
	case R_X86_64_RELATIVE:
	case R_X86_64_IRELATIVE:
		return 8;
	case R_X86_64_32:
	case R_X86_64_32S:
		return 4;
	default:
		return 0;
	}
}

// The segment that has the whole range in the file; or null.
const Segment *segment_with(const std::vector<Segment> &segments, const Range &range)
{
	for (const Segment &segment : segments) {
		if (range.start >= segment.address && range.start < range.end &&
		    range.end <= segment.address + segment.file_size)
			return &segment;
	}
	return nullptr;
}

std::shared_ptr<const ElfImage> find_debug_file(const ElfImage &image,
						const ElfImage::Opener &opener)
{
	std::vector<std::string> paths;
	if (const std::string id = image.build_id_hex(); id.size() > 2)
		paths.push_back(
			format("%s/.build-id/%.2s/%s.debug", DEBUG_FOLDER, id.c_str(), &id[2]));

	GElf_Word checksum = 0;
	if (const char *link = dwelf_elf_gnu_debuglink(image.handle(), &checksum)) {
		const std::string folder = image.path().substr(0, image.path().rfind('/') + 1);
		for (const std::string &place : {folder, folder + ".debug/", DEBUG_FOLDER + folder})
			paths.push_back(place + link);
	}

	const auto belongs = [&](const ElfImage &debug) {
		if (!image.build_id().empty())
			return debug.build_id() == image.build_id();
		const std::string_view bytes = debug.bytes();
		return crc32_z(0, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size()) ==
		       checksum;
	};
	for (const std::string &path : paths) {
		Result<Fd> file = opener(path);
		if (!file || path == image.path())
			continue;
		auto debug = ElfImage::open(std::move(*file), path, opener);
		if (debug && belongs(**debug))
			return *debug;
	}
	return nullptr;
}

} // namespace

struct ElfImage::Cache {
	std::optional<std::shared_ptr<const ElfImage>> debug_file;
	std::optional<std::unique_ptr<DebugInfo>> debug_info;
	std::optional<std::vector<Symbol>> symbols;
};

ElfImage::ElfImage() : cache_(std::make_unique<Cache>()) {}

Result<std::shared_ptr<const ElfImage>> ElfImage::open(const std::string &path)
{
	return open(NEE_TRY(open_regular(path)), real_path(path),
		    [](const std::string &other) { return open_regular(other); });
}

Result<std::shared_ptr<const ElfImage>> ElfImage::open(Fd fd, const std::string &path,
						       Opener opener)
{
	std::shared_ptr<ElfImage> image(new ElfImage);
	image->path_ = path;
	image->opener_ = std::move(opener);
	image->file_ = NEE_TRY(FileCopy::open(std::move(fd), path));
	image->elf_ = image->file_->handle();
	NEE_CHECK(image->read_headers());
	return std::shared_ptr<const ElfImage>(std::move(image));
}

ElfImage::~ElfImage() = default;

Status ElfImage::read_headers()
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf_, &header))
		return fail("%s is not an ELF file", path_.c_str());
	if (header.e_machine != EM_X86_64 || gelf_getclass(elf_) != ELFCLASS64 ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return fail("%s is not an x86-64 executable or shared object", path_.c_str());
	fixed_address_ = header.e_type == ET_EXEC;

	const uint64_t size = file_->size();
	GElf_Phdr segment;
	for (int index = 0; gelf_getphdr(elf_, index, &segment); index++) {
		if (segment.p_type != PT_LOAD)
			continue;
		const bool in_file =
			segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset;
		if ((segment.p_filesz && !in_file) || segment.p_filesz > segment.p_memsz ||
		    segment.p_memsz > MAX_ADDRESS || segment.p_vaddr > MAX_ADDRESS)
			return fail("%s is truncated or damaged", path_.c_str());
		segments_.push_back({segment.p_vaddr, segment.p_offset, segment.p_filesz,
				     segment.p_memsz, segment.p_flags});
	}
	if (segments_.empty())
		return fail("%s has no segments, or is truncated", path_.c_str());

	const void *id;
	if (const ssize_t length = dwelf_elf_gnu_build_id(elf_, &id); length > 0)
		build_id_.assign(static_cast<const char *>(id), length);
	return {};
}

std::string ElfImage::build_id_hex() const
{
	std::string hex;
	for (const uint8_t byte : build_id_)
		hex += format("%02x", byte);
	return hex;
}

Range ElfImage::extent() const
{
	Range all{UINT64_MAX, 0};
	for (const Segment &segment : segments_) {
		all.start = std::min(all.start, segment.address & -PAGE_BYTES);
		all.end = std::max(all.end, segment.address + segment.memory_size);
	}
	return all;
}

uint64_t ElfImage::size() const
{
	return file_->size();
}

std::string_view ElfImage::bytes() const
{
	return file_->bytes(0, size());
}

Status ElfImage::read(uint64_t offset, uint64_t size, char *to) const
{
	return file_->read(offset, size, to);
}

bool ElfImage::is_unchanged_at(const std::string &path) const
{
	return file_->is_unchanged_at(path);
}

void ElfImage::keep_bytes() const
{
	if (size() <= MOST_BYTES_KEPT)
		bytes();
}

bool ElfImage::is_program() const
{
	for (const Section &section : sections_of(elf_)) {
		GElf_Dyn entry;
		for (int index = 0;
		     section.sh_type == SHT_DYNAMIC && gelf_getdyn(section.data(), index, &entry);
		     index++) {
			if (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE)
				return true;
		}
	}
	return fixed_address_;
}

void ElfImage::note_problem(const std::string &problem) const
{
	if (std::find(debug_problems_.begin(), debug_problems_.end(), problem) ==
	    debug_problems_.end())
		debug_problems_.push_back(problem);
}

const ElfImage *ElfImage::debug_file() const
{
	if (!cache_->debug_file)
		cache_->debug_file = find_debug_file(*this, opener_);
	return cache_->debug_file->get();
}

void ElfImage::download_debug_file() const {}

const DebugInfo *ElfImage::debug_info() const
{
	if (!cache_->debug_info)
		cache_->debug_info = DebugInfo::read(
			*this, [this](const std::string &problem) { note_problem(problem); });
	return cache_->debug_info->get();
}

const std::vector<Symbol> &ElfImage::symbols() const
{
	auto &symbols = cache_->symbols;
	if (!symbols) {
		symbols.emplace();
		append_symbols(elf_, *symbols);
		if (debug_file())
			append_symbols(debug_file()->elf_, *symbols);
	}
	return *symbols;
}

bool ElfImage::has_names_unknown_to_perf() const
{
	return std::any_of(symbols().begin(), symbols().end(),
			   [](const Symbol &symbol) { return starts_with(symbol.name, "_R"); });
}

std::vector<Range> ElfImage::code_ranges() const
{
	std::vector<Range> ranges;
	for (const Section &section : sections_of(elf_)) {
		const Range range{section.sh_addr, section.sh_addr + section.sh_size};
		if (section.executable() && section.sh_type == SHT_PROGBITS &&
		    segment_with(segments_, range))
			ranges.push_back(range);
	}
	if (!ranges.empty())
		return ranges;
	for (const Segment &segment : segments_) {
		if (segment.executable() && segment.file_size)
			ranges.push_back({segment.address, segment.address + segment.file_size});
	}
	return ranges;
}

std::vector<Range> ElfImage::relocated_ranges() const
{
	std::vector<Range> ranges;
	const std::vector<Section> sections = sections_of(elf_);
	for (const Section &section : sections) {
		const bool dynamic = section.sh_flags & SHF_ALLOC;
		// ld --emit-relocs leaves the others, for a loader that moves an ET_EXEC.
		const bool for_code =
			section.sh_info < sections.size() && sections[section.sh_info].executable();
		if (section.sh_type != SHT_RELA || !(dynamic || for_code))
			continue;
		GElf_Rela entry;
		for (int index = 0; gelf_getrela(section.data(), index, &entry); index++) {
			uint64_t width = relocation_width(GELF_R_TYPE(entry.r_info));
			if (!width && dynamic)
				width = 4;
			if (width)
				ranges.push_back({entry.r_offset, entry.r_offset + width});
		}
	}
	return ranges;
}

std::string_view ElfImage::bytes_at(const Range &range) const
{
	const Segment *segment = segment_with(segments_, range);
	return segment ? file_->bytes(segment->offset + range.start - segment->address,
				      range.size())
		       : std::string_view();
}

} // namespace nee

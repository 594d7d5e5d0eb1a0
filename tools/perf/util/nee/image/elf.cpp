// SPDX-License-Identifier: GPL-2.0
#include "nee/image/elf.hpp"

#include <algorithm>
#include <cerrno>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zlib.h>

#include "nee/arch/x86_64/elf_machine.hpp"
#include "nee/base/text.hpp"
#include "nee/image/debug_files.hpp"
#include "nee/image/dwarf/debug_info.hpp"
#include "nee/image/dwarf/debug_sections.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/file_copy.hpp"
#include "nee/image/go_functions.hpp"
#include "nee/image/plain_names.hpp"

namespace nee {
namespace {

constexpr uint64_t MOST_BYTES_KEPT = 32 << 20;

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

bool has_symbol_table(const ElfImage *image)
{
	return image && !table_named(image->handle(), ".symtab").empty();
}

} // namespace

struct ElfImage::Cache {
	std::optional<std::shared_ptr<const ElfImage>> debug_file;
	bool download_tried = false, downloaded = false;
	std::optional<std::unique_ptr<DebugInfo>> debug_info;
	std::optional<std::unique_ptr<GoFunctions>> go_functions;
	std::string embedded_file;
	std::unique_ptr<Elf, decltype(&elf_end)> embedded_elf{nullptr, elf_end};

	std::optional<std::vector<Symbol>> symbols;
	bool has_unusual_symbols = false;      // they are not in a place where perf looks
	std::vector<const Symbol *> functions; // by address
	// What a download has replaced, which callers may still point into.
	std::vector<Symbol> earlier_symbols;
	std::shared_ptr<const ElfImage> earlier_debug_file;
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
	if (header.e_machine != arch::ELF_MACHINE || gelf_getclass(elf_) != ELFCLASS64 ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return fail("%s is not an %s executable or shared object", path_.c_str(),
			    arch::ELF_MACHINE_NAME);
	fixed_address_ = header.e_type == ET_EXEC;

	const uint64_t size = file_->size();
	GElf_Phdr segment;
	for (int index = 0; gelf_getphdr(elf_, index, &segment); index++) {
		if (segment.p_type != PT_LOAD)
			continue;
		const bool in_file =
			segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset;
		if ((segment.p_filesz && !in_file) || segment.p_filesz > segment.p_memsz ||
		    segment.p_memsz > arch::MAX_LINKED_ADDRESS ||
		    segment.p_vaddr > arch::MAX_LINKED_ADDRESS)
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

// Without a build id, the checksum in .gnu_debuglink tells whether the file belongs.
Status ElfImage::adopt_debug_file(Fd fd, const std::string &path) const
{
	auto debug = NEE_TRY(open(std::move(fd), path, opener_));
	bool belongs = debug->build_id_ == build_id_;
	if (build_id_.empty()) {
		const std::string_view bytes = debug->bytes();
		GElf_Word checksum = 0;
		dwelf_elf_gnu_debuglink(elf_, &checksum);
		belongs = crc32_z(0, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size()) ==
			  checksum;
	}
	if (!belongs)
		return fail("%s is from another build", path.c_str());
	cache_->earlier_debug_file = std::exchange(*cache_->debug_file, std::move(debug));
	return {};
}

const ElfImage *ElfImage::debug_file() const
{
	if (cache_->debug_file)
		return cache_->debug_file->get();
	cache_->debug_file.emplace();

	std::vector<std::string> paths;
	if (!build_id_.empty())
		paths.push_back(path_by_build_id(build_id_));
	GElf_Word checksum;
	if (const char *link = dwelf_elf_gnu_debuglink(elf_, &checksum)) {
		const std::string folder = folder_of(path_);
		for (const std::string &place :
		     {folder, folder + ".debug/", DEBUG_FOLDER + folder}) {
			if (place + link != path_)
				paths.push_back(place + link);
		}
	}
	const Status found = search_files(*this, paths, [&](FoundFile file) {
		return adopt_debug_file(std::move(file.fd), file.path);
	});
	if (!found && found.error().code != ENOENT)
		note_problem("cannot use the debug file of " + path_ + ": " +
			     found.error().message);
	return cache_->debug_file->get();
}

void ElfImage::download_debug_file() const
{
	if (std::exchange(cache_->download_tried, true) || has_dwarf(elf_) ||
	    (debug_file() && has_dwarf(debug_file()->elf_)))
		return;
	Result<FoundFile> file = download_by_build_id(build_id_);
	const Status adopted =
		file ? adopt_debug_file(std::move(file->fd), file->path) : file.error();
	if (!adopted) {
		if (adopted.error().code != ENOENT)
			note_problem("cannot download the debug file of " + path_ + ": " +
				     adopted.error().message);
		return;
	}
	cache_->downloaded = true;
	cache_->debug_info.reset();
	cache_->functions.clear();
	// In place, since callers may hold a reference to the vector.
	if (cache_->symbols)
		cache_->earlier_symbols = std::exchange(*cache_->symbols, read_symbols());
}

const DebugInfo *ElfImage::debug_info() const
{
	if (!cache_->debug_info)
		cache_->debug_info = DebugInfo::read(
			*this, [this](const std::string &problem) { note_problem(problem); });
	return cache_->debug_info->get();
}

const GoFunctions *ElfImage::go_functions() const
{
	if (!cache_->go_functions) {
		auto functions = GoFunctions::read(*this);
		cache_->go_functions = functions ? std::move(*functions) : nullptr;
		if (!functions)
			note_problem("cannot read .gopclntab in " + path_ + ": " +
				     functions.error().message);
	}
	return cache_->go_functions->get();
}

std::vector<Symbol> ElfImage::read_symbols() const
{
	std::vector<Symbol> symbols;
	append_symbols(elf_, symbols);
	if (debug_file())
		append_symbols(debug_file()->elf_, symbols);
	if (has_symbol_table(this) || has_symbol_table(debug_file()))
		return symbols;

	const size_t usual = symbols.size();
	if (auto embedded = embedded_symbol_file(*this); !embedded) {
		note_problem("cannot read .gnu_debugdata in " + path_ + ": " +
			     embedded.error().message);
	} else if (!embedded->empty() && !cache_->embedded_elf) {
		std::string &file = cache_->embedded_file = std::move(*embedded);
		cache_->embedded_elf.reset(elf_memory(file.data(), file.size()));
	}
	if (cache_->embedded_elf)
		append_symbols(cache_->embedded_elf.get(), symbols);

	if (const GoFunctions *go = go_functions()) {
		for (const GoFunction &function : go->all()) {
			const Segment *segment = segment_with(segments_, function);
			if (segment && segment->executable())
				symbols.push_back({function.name,
						   {},
						   function.start,
						   function.size(),
						   Symbol::Kind::Code});
		}
		// As the symbol table has them.
		symbols.push_back(
			{"runtime.text", {}, go->all().front().start, 0, Symbol::Kind::Data});
		symbols.push_back(
			{"runtime.etext", {}, go->all().back().end, 0, Symbol::Kind::Data});
	}
	cache_->has_unusual_symbols = symbols.size() > usual;
	return symbols;
}

const std::vector<Symbol> &ElfImage::symbols() const
{
	if (!cache_->symbols)
		cache_->symbols = read_symbols();
	return *cache_->symbols;
}

const Symbol *ElfImage::function_holding(uint64_t address) const
{
	std::vector<const Symbol *> &functions = cache_->functions;
	if (functions.empty()) {
		for (const Symbol &symbol : symbols()) {
			if (symbol.kind == Symbol::Kind::Code && symbol.size)
				functions.push_back(&symbol);
		}
		std::sort(functions.begin(), functions.end(),
			  [](const Symbol *a, const Symbol *b) { return a->address < b->address; });
	}
	const auto after =
		std::partition_point(functions.begin(), functions.end(), [&](const Symbol *symbol) {
			return symbol->address <= address;
		});
	return after != functions.begin() && address - after[-1]->address < after[-1]->size
		       ? after[-1]
		       : nullptr;
}

bool ElfImage::has_names_unknown_to_perf() const
{
	return std::any_of(symbols().begin(), symbols().end(),
			   [](const Symbol &symbol) { return is_rust_v0(symbol.name); }) ||
	       cache_->has_unusual_symbols || cache_->downloaded;
}

std::vector<Range> ElfImage::code_ranges() const
{
	std::vector<Range> ranges;
	for (const Section &section : sections_of(elf_)) {
		const auto range = section.range();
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
			uint64_t width = arch::absolute_relocation_size(GELF_R_TYPE(entry.r_info));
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

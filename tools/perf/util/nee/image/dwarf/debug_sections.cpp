// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/debug_sections.hpp"

#include <algorithm>
#include <cstring>
#include <dwarf.h>
#include <endian.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "nee/arch/x86_64/elf_machine.hpp"
#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr std::string_view USED[] = {
	"abbrev", "addr",     "aranges", "cu_index", "frame", "info",	     "line",	 "line_str",
	"loc",	  "loclists", "ranges",	 "rnglists", "str",   "str_offsets", "tu_index", "types"};
constexpr uint32_t COMPRESSED_WITH_ZSTD = 2;
constexpr std::string_view GNU_COMPRESSED = "ZLIB";
constexpr uint64_t MAX_SECTION_BYTES = 4ULL << 30;
// Deflate cannot do better, and real DWARF is far from it.
constexpr uint64_t MAX_COMPRESSION = 1032;
// Room for "/proc/self/fd/N" to run past the last string: see DwarfFile::link().
constexpr size_t SPARE_STRING_BYTES = 32;

// The name without the z of GNU's older compression; empty for a section that is not used.
std::string used_name(const Section &section)
{
	std::string_view rest = section.name;
	if (section.sh_type == SHT_NOBITS ||
	    !(consume(rest, ".debug_") || consume(rest, ".zdebug_")) ||
	    !std::count(std::begin(USED), std::end(USED), rest.substr(0, rest.find(".dwo"))))
		return {};
	return ".debug_" + std::string(rest);
}

Result<std::string> decompress(std::string_view packed, uint32_t method, uint64_t size)
{
	if (method != ELFCOMPRESS_ZLIB && method != COMPRESSED_WITH_ZSTD)
		return fail("is compressed by an unknown method, number %u", method);
	if (size > MAX_SECTION_BYTES || size / MAX_COMPRESSION > packed.size())
		return fail("claims a size that is past belief");

	std::string bytes(size, '\0');
	uLongf length = size;
	if (method == COMPRESSED_WITH_ZSTD)
		length = ZSTD_decompress(bytes.data(), size, packed.data(), packed.size());
	else if (uncompress(reinterpret_cast<Bytef *>(bytes.data()), &length,
			    reinterpret_cast<const Bytef *>(packed.data()), packed.size()) != Z_OK)
		length = ~size;
	if (length != size)
		return fail("has damaged %s data", method == ELFCOMPRESS_ZLIB ? "zlib" : "zstd");
	return bytes;
}

Result<std::string> uncompressed(const Section &section, std::string bytes)
{
	std::string_view rest = bytes;
	if (section.sh_flags & SHF_COMPRESSED) {
		const auto header = value_at<Elf64_Chdr>(rest, 0);
		return decompress(rest.substr(std::min(sizeof(header), rest.size())),
				  header.ch_type, header.ch_size);
	}
	if (starts_with(section.name, ".zdebug_") && consume(rest, GNU_COMPRESSED) &&
	    rest.size() > sizeof(uint64_t))
		return decompress(rest.substr(sizeof(uint64_t)), ELFCOMPRESS_ZLIB,
				  be64toh(value_at<uint64_t>(rest, 0)));
	return bytes;
}

std::string_view contents(const DebugSections &sections, const std::string &name)
{
	const auto found = sections.find(name);
	return found == sections.end() ? std::string_view() : found->second;
}

// A package's index, as in section 7.3.5 of DWARF 5: a hash table from a unit's id to a row, and
// in each row the offset and size of the unit's part of each section.
class PackageIndex {
public:
	explicit PackageIndex(std::string_view bytes)
		: bytes_(bytes), columns_(number(1)), units_(number(2)), slots_(number(3))
	{
	}

	bool is_dwarf5() const { return number(0) == 5; }
	bool is_valid() const
	{
		return (is_dwarf5() || number(0) == 2) && columns_ <= MAX_COLUMNS &&
		       (table() + (2 * units_ + 1) * columns_) * sizeof(uint32_t) <= bytes_.size();
	}
	uint64_t columns() const { return columns_; }
	uint64_t units() const { return units_; }

	// From 1; zero if there is no such unit.
	uint64_t row_of(uint64_t id) const
	{
		for (uint64_t tries = 0; tries < slots_; tries++) {
			const uint64_t slot = (id + tries * (id >> 32 | 1)) & (slots_ - 1);
			const uint64_t row = number(HEADER + 2 * slots_ + slot);
			if (!row || value_at<uint64_t>(bytes_, (HEADER + 2 * slot) *
								       sizeof(uint32_t)) == id)
				return row;
		}
		return 0;
	}

	// Null for a section that is not used here.
	const char *section(uint64_t column) const
	{
		const char *const names[] = {nullptr,
					     ".debug_info.dwo",
					     nullptr,
					     ".debug_abbrev.dwo",
					     ".debug_line.dwo",
					     is_dwarf5() ? ".debug_loclists.dwo" : ".debug_loc.dwo",
					     ".debug_str_offsets.dwo",
					     nullptr,
					     is_dwarf5() ? ".debug_rnglists.dwo" : nullptr};
		const uint32_t id = number(table() + column);
		return id < std::size(names) ? names[id] : nullptr;
	}

	Range part(uint64_t row, uint64_t column) const
	{
		const uint64_t start = number(table() + row * columns_ + column);
		return {start, start + number(table() + (units_ + row) * columns_ + column)};
	}

private:
	// Positions are counted in 32-bit numbers.
	static constexpr uint64_t HEADER = 4, MAX_COLUMNS = 16;

	uint32_t number(uint64_t position) const
	{
		return value_at<uint32_t>(bytes_, position * sizeof(uint32_t));
	}
	uint64_t table() const { return HEADER + 3 * slots_; }

	std::string_view bytes_;
	uint64_t columns_, units_, slots_;
};

// All of a package's units share its strings. Returns those at `offsets`, which it updates.
std::string own_strings(std::string_view shared, std::string &offsets, size_t header_bytes)
{
	std::string own;
	for (size_t at = header_bytes;
	     at + sizeof(uint32_t) <= offsets.size() && own.size() < MAX_SECTION_BYTES;
	     at += sizeof(uint32_t)) {
		const uint32_t offset = own.size();
		own.append(string_at(shared, value_at<uint32_t>(offsets, at))).push_back('\0');
		memcpy(&offsets[at], &offset, sizeof(offset));
	}
	return own;
}

Elf64_Ehdr header_for(uint16_t sections)
{
	Elf64_Ehdr header = {};
	memcpy(header.e_ident, ELFMAG, SELFMAG);
	header.e_ident[EI_CLASS] = ELFCLASS64;
	header.e_ident[EI_DATA] = ELFDATA2LSB;
	header.e_ident[EI_VERSION] = header.e_version = EV_CURRENT;
	header.e_type = ET_REL;
	header.e_machine = arch::ELF_MACHINE;
	header.e_shoff = header.e_ehsize = sizeof(header);
	header.e_shentsize = sizeof(Elf64_Shdr);
	header.e_shnum = sections;
	header.e_shstrndx = sections - 1;
	return header;
}

// An ELF file of these sections. libdw 0.192 does not take those made with elf_newscn().
std::string as_elf_file(DebugSections sections)
{
	// It sorts after .debug_*, and so is the last section.
	std::string &names = sections[".shstrtab"] = std::string(1, '\0');
	const Elf64_Ehdr header = header_for(sections.size() + 1);
	std::vector<Elf64_Shdr> table(1);
	size_t size = sizeof(header) + header.e_shnum * sizeof(Elf64_Shdr);

	for (const auto &[name, bytes] : sections) {
		Elf64_Shdr &section = table.emplace_back();
		section.sh_name = names.size();
		names += name + '\0';
		section.sh_type = &bytes == &names ? SHT_STRTAB : SHT_PROGBITS;
		section.sh_offset = size;
		section.sh_size = bytes.size();
		section.sh_addralign = 1;
		size += bytes.size();
	}

	std::string file;
	file.reserve(size);
	file.append(reinterpret_cast<const char *>(&header), sizeof(header));
	file.append(reinterpret_cast<const char *>(table.data()), table.size() * sizeof(table[0]));
	// Each is freed as it is copied, since they can be large.
	while (!sections.empty())
		file += sections.extract(sections.begin()).mapped();
	return file;
}

} // namespace

bool has_dwarf(Elf *elf)
{
	const std::vector<Section> sections = sections_of(elf);
	return std::any_of(sections.begin(), sections.end(), [](const Section &section) {
		return section.sh_size && used_name(section) == ".debug_info";
	});
}

Result<DebugSections> read_debug_sections(Elf *elf, const ReadFile &read)
{
	DebugSections sections;
	size_t unclaimed = 0;
	elf_rawfile(elf, &unclaimed);
	for (const Section &section : sections_of(elf)) {
		const std::string name = used_name(section);
		if (name.empty())
			continue;
		if (section.sh_size > std::min(unclaimed, MAX_SECTION_BYTES))
			return fail("%s is larger than the file, or than 4 GiB", name.c_str());
		unclaimed -= section.sh_size;
		std::string stored(section.sh_size, '\0');
		NEE_CHECK(read(section.sh_offset, stored.size(), stored.data()));
		Result<std::string> bytes = uncompressed(section, std::move(stored));
		if (!bytes)
			return Error{name + " " + bytes.error().message};
		// A .dwo has a section of the same name for each type unit.
		if (const auto [known, is_new] = sections.try_emplace(name, std::move(*bytes));
		    !is_new)
			known->second += *bytes;
	}
	return sections;
}

Result<DebugSections> unit_in_package(const DebugSections &package, uint64_t id)
{
	const PackageIndex index(contents(package, ".debug_cu_index"));
	if (!index.is_valid())
		return fail("its index is missing or damaged");
	if (PackageIndex(contents(package, ".debug_tu_index")).units())
		return fail(
			"it has type units, from -fdebug-types-section, which are read only from .dwo files");

	DebugSections unit;
	const uint64_t row = index.row_of(id);
	for (uint64_t column = 0; row && column < index.columns(); column++) {
		const char *name = index.section(column);
		const Range part = index.part(row, column);
		if (!name || !part.size())
			continue;
		if (part.end > contents(package, name).size())
			return fail("its index is damaged");
		unit[name] = contents(package, name).substr(part.start, part.size());
	}
	if (row)
		unit[".debug_str.dwo"] =
			own_strings(contents(package, ".debug_str.dwo"),
				    unit[".debug_str_offsets.dwo"], index.is_dwarf5() ? 8 : 0);
	return unit;
}

Result<std::unique_ptr<DwarfFile>> DwarfFile::open(DebugSections sections)
{
	std::unique_ptr<DwarfFile> file(new DwarfFile);
	if (sections.count(".debug_str") && sections.count(".debug_addr"))
		sections[".debug_str"].append(SPARE_STRING_BYTES, '\0');
	file->bytes_ = as_elf_file(std::move(sections));
	file->elf_ = elf_memory(file->bytes_.data(), file->bytes_.size());
	if (!file->elf_)
		return fail("%s", elf_errmsg(-1));
	file->dwarf_ = dwarf_begin_elf(file->elf_, DWARF_C_READ, nullptr);
	if (!file->dwarf_)
		return fail("%s", dwarf_errmsg(-1));
	return file;
}

DwarfFile::~DwarfFile()
{
	dwarf_end(dwarf_);
	elf_end(elf_);
}

// libdw has no call that takes a split unit: it opens the path that the skeleton gives. So for
// that moment our copy of the string is made the path of a file in memory.
Result<Dwarf_Die> DwarfFile::link(Dwarf_Die skeleton, const DwarfFile &split)
{
	const Fd copy(memfd_create("dwarf", MFD_CLOEXEC));
	if (!copy || write(copy.get(), split.bytes_.data(), split.bytes_.size()) !=
			     ssize_t(split.bytes_.size()))
		return fail_errno("cannot copy it to a file in memory");

	const std::string path = format("/proc/self/fd/%d", copy.get()) + '\0';
	const std::string_view strings = table_named(elf_, ".debug_str");
	const size_t at = uintptr_t(dwo_name(skeleton)) - uintptr_t(strings.data());
	if (at > strings.size() || path.size() > strings.size() - at)
		return fail("its name is not in .debug_str");

	char *const name = &bytes_[strings.data() - bytes_.data() + at];
	std::string swapped = path;
	Dwarf_Die unit = {};
	std::swap_ranges(swapped.begin(), swapped.end(), name);
	dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, &unit, nullptr, nullptr, nullptr);
	std::swap_ranges(swapped.begin(), swapped.end(), name);
	if (!unit.addr)
		return fail("libdw does not accept it");
	return unit;
}

const char *dwo_name(Dwarf_Die skeleton)
{
	Dwarf_Attribute name;
	return dwarf_formstring(dwarf_attr(&skeleton, DW_AT_dwo_name, &name)
					?: dwarf_attr(&skeleton, DW_AT_GNU_dwo_name, &name));
}

} // namespace nee

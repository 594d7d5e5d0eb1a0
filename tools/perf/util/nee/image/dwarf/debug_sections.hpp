/* SPDX-License-Identifier: GPL-2.0 */
/*
 * DWARF's sections, read into memory and put in a form that libdw takes. Left to itself libdw
 * reads from a mapping of the file, and before 0.189 and 0.191 it knows neither zstd nor packages.
 */
#ifndef PERF_NEE_IMAGE_DWARF_DEBUG_SECTIONS_HPP
#define PERF_NEE_IMAGE_DWARF_DEBUG_SECTIONS_HPP

#include <elfutils/libdw.h>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// Uncompressed contents by name, such as ".debug_info" or ".debug_info.dwo".
using DebugSections = std::map<std::string, std::string>;

// Copies bytes of a file: see ElfImage::read().
using ReadFile = std::function<Status(uint64_t offset, uint64_t size, char *to)>;

bool has_dwarf(Elf *elf);
// Leaves out what is never used here, such as macros and indexes of names.
Result<DebugSections> read_debug_sections(Elf *elf, const ReadFile &read);
// The sections of one unit of a .dwp file, as its .dwo had them; none if it is not there.
Result<DebugSections> unit_in_package(const DebugSections &package, uint64_t id);

// libdw's handle for some sections.
class DwarfFile {
public:
	static Result<std::unique_ptr<DwarfFile>> open(DebugSections sections);
	DwarfFile(const DwarfFile &) = delete;
	DwarfFile &operator=(const DwarfFile &) = delete;
	~DwarfFile();

	Dwarf *handle() const { return dwarf_; }
	// Makes a unit in `split` the split unit of one of this file's skeletons, and returns its
	// die. libdw keeps a copy of it.
	Result<Dwarf_Die> link(Dwarf_Die skeleton, const DwarfFile &split);

private:
	DwarfFile() = default;

	std::string bytes_; // an ELF file, which elf_ refers to
	Elf *elf_ = nullptr;
	Dwarf *dwarf_ = nullptr;
};

// The name of the .dwo file that a skeleton unit stands for; or null.
const char *dwo_name(Dwarf_Die skeleton);

} // namespace nee

#endif

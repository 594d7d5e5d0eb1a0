// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/debug_info.hpp"

#include <cerrno>
#include <cstdlib>
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <map>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/debug_sections.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/file_copy.hpp"

namespace nee {
namespace {

// A program may have thousands of .dwo files, all missing for one reason.
constexpr unsigned MOST_DWO_COMPLAINTS = 3;

// Something for each address that some dies cover.
template <typename T>
class DieRanges {
public:
	void add(Dwarf_Die covering, T value)
	{
		Dwarf_Addr base, start, end;

		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(&covering, next, &base, &start, &end)) > 0;) {
			// A linker puts what it has discarded at zero, or at one.
			if (start > 1 && start < end)
				by_start_.try_emplace(start, end, value);
		}
	}

	std::optional<T> find(uint64_t address) const
	{
		auto after = by_start_.upper_bound(address);

		if (after == by_start_.begin() || address >= (--after)->second.first)
			return std::nullopt;
		return after->second.second;
	}

private:
	std::map<uint64_t, std::pair<uint64_t, T>> by_start_;
};

template <typename File>
Result<DebugSections> sections_in(const File &file)
{
	return read_debug_sections(file.handle(), [&](uint64_t offset, uint64_t size, char *to) {
		return file.read(offset, size, to);
	});
}

bool has_build_id(Elf *elf, std::string_view id)
{
	const void *own;
	const ssize_t size = dwelf_elf_gnu_build_id(elf, &own);

	return size > 0 && id == std::string_view(static_cast<const char *>(own), size);
}

// Opens the supplementary file, to which dwz has moved what several files share. `link` is the
// section that has its path and then its build id.
Result<std::unique_ptr<DwarfFile>> open_supplement(const ElfImage &file, std::string_view link)
{
	const std::string path(string_at(link, 0));
	const std::string_view id = link.substr(std::min(path.size() + 1, link.size()));
	std::unique_ptr<DwarfFile> supplement;
	const auto take = [&](FoundFile found) -> Status {
		const auto copy = NEE_TRY(FileCopy::open(std::move(found.fd), found.path));

		if (!has_build_id(copy->handle(), id))
			return fail("%s is from another build", found.path.c_str());
		DebugSections sections = NEE_TRY(sections_in(*copy));
		// libdw refuses a file that has only strings, unless it also has one of these.
		sections.try_emplace(".debug_line", 1, '\0');
		supplement = NEE_TRY(DwarfFile::open(std::move(sections)));
		return {};
	};
	// A file that was found by build id is often a symbolic link.
	const std::string folder = folder_of(file.path()),
			  real_folder = folder_of(real_path(file.path()));
	std::vector<std::string> paths{path};
	if (!starts_with(path, "/"))
		paths = {real_folder + path, folder + path};
	paths.insert(paths.end(), {path_by_build_id(id), folder + std::string(base_name(path))});
	if (const size_t at = path.find("/.dwz/"); at != std::string::npos)
		paths.push_back(DEBUG_FOLDER + path.substr(at));

	Status found = search_files(file, paths, take);
	if (!found) {
		if (Result<FoundFile> download = download_by_build_id(id))
			found = take(std::move(*download));
		else if (download.error().code != ENOENT)
			found = download.error();
	}
	if (!found)
		return Error{"it needs " + path + ", which dwz made: " + found.error().message};
	return supplement;
}

bool has_split_unit(const DwarfFile &file, uint64_t id)
{
	uint8_t type;
	uint64_t own;

	for (Dwarf_CU *unit = nullptr;
	     !dwarf_get_units(file.handle(), unit, &unit, nullptr, &type, nullptr, nullptr);) {
		if (type == DW_UT_split_compile &&
		    !dwarf_cu_info(unit, nullptr, nullptr, nullptr, nullptr, &own, nullptr,
				   nullptr) &&
		    own == id)
			return true;
	}
	return false;
}

// Finds the units that -gsplit-dwarf leaves out of a program, in the places where gdb looks.
class SplitUnits {
public:
	// `holder` has the skeletons: it is the image or its debug file.
	SplitUnits(const ElfImage &image, const ElfImage &holder) : image_(image), holder_(holder)
	{
	}

	Result<std::unique_ptr<DwarfFile>> find(Dwarf_Die skeleton, const std::string &name)
	{
		uint64_t id = 0;

		dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr,
			      nullptr);
		auto packed = find_in_package(id);
		if (packed && *packed)
			return packed;
		auto loose = find_dwo(skeleton, name, id);
		return !loose && loose.error().code == ENOENT && !packed ? std::move(packed)
									 : std::move(loose);
	}

private:
	// Null if there is no package.
	Result<std::unique_ptr<DwarfFile>> find_in_package(uint64_t id)
	{
		if (!package_)
			package_ = read_package();
		if (package_path_.empty())
			return std::unique_ptr<DwarfFile>();
		Result<DebugSections> unit =
			*package_ ? unit_in_package(**package_, id) : package_->error();
		if (!unit)
			return Error{package_path_ + ": " + unit.error().message};
		if (unit->empty())
			return Error{package_path_ +
				     " does not have it, and may be from another build"};
		return DwarfFile::open(std::move(*unit));
	}

	Result<DebugSections> read_package()
	{
		DebugSections sections;
		const std::string installed =
			DEBUG_FOLDER + ("/" + std::string(base_name(image_.path())));

		NEE_CHECK(search_files(
			image_,
			{image_.path() + ".dwp", holder_.path() + ".dwp", installed + ".dwp"},
			[&](FoundFile found) -> Status {
				package_path_ = found.path;
				sections = NEE_TRY(sections_in(
					*NEE_TRY(FileCopy::open(std::move(found.fd), found.path))));
				return {};
			}));
		return sections;
	}

	Result<std::unique_ptr<DwarfFile>> find_dwo(Dwarf_Die skeleton, const std::string &name,
						    uint64_t id) const
	{
		Dwarf_Attribute attribute;
		const char *built_in =
			dwarf_formstring(dwarf_attr(&skeleton, DW_AT_comp_dir, &attribute));
		const std::string as_built =
			starts_with(name, "/") || !built_in ? name : built_in + ("/" + name);
		std::vector<std::string> paths{as_built};

		for (const std::string &folder :
		     {folder_of(image_.path()), folder_of(holder_.path()),
		      DEBUG_FOLDER + std::string("/"), real_path(".") + "/"})
			paths.insert(paths.end(), {folder + as_built, folder + name,
						   folder + std::string(base_name(name))});

		std::unique_ptr<DwarfFile> file;
		NEE_CHECK(search_files(image_, paths, [&](FoundFile found) -> Status {
			file = NEE_TRY(DwarfFile::open(NEE_TRY(sections_in(
				*NEE_TRY(FileCopy::open(std::move(found.fd), found.path))))));
			return has_split_unit(*file, id)
				       ? Status()
				       : fail("%s is from another build", found.path.c_str());
		}));
		return file;
	}

	const ElfImage &image_, &holder_;
	std::optional<Result<DebugSections>> package_;
	std::string package_path_; // empty if there is none
};

} // namespace

struct DebugInfo::Parts {
	Parts(const ElfImage &owner, const ElfImage &holder, Complain listener)
		: image(owner), complain(std::move(listener)), split_units(owner, holder)
	{
	}

	// clang writes no .debug_aranges, so the units are indexed here.
	Status read(const ElfImage &holder)
	{
		// libdw follows such a file's references within the wrong file.
		if (!table_named(holder.handle(), ".debug_sup").empty())
			return fail("it has the .debug_sup of dwz --dwarf-5, which libdw misreads");
		if (const auto link = table_named(holder.handle(), ".gnu_debugaltlink");
		    !link.empty())
			supplement = NEE_TRY(open_supplement(holder, link));
		file = NEE_TRY(DwarfFile::open(NEE_TRY(sections_in(holder))));
		if (supplement)
			dwarf_setalt(file->handle(), supplement->handle());

		Dwarf_Die die;
		uint8_t type;
		int end;
		for (Dwarf_CU *unit = nullptr;
		     !(end = dwarf_get_units(file->handle(), unit, &unit, nullptr, &type, &die,
					     nullptr));) {
			if (type != DW_UT_compile && type != DW_UT_skeleton)
				continue;
			unit_ranges.add(die, units.size());
			units.push_back(die);
			unopened.push_back(type == DW_UT_skeleton);
		}
		return end < 0 ? fail("%s", dwarf_errmsg(-1)) : Status();
	}

	// A skeleton stays in place of a split unit that cannot be read.
	Dwarf_Die open_unit(size_t index)
	{
		Dwarf_Die &unit = units[index];
		const char *name = unopened[index] ? dwo_name(unit) : nullptr;

		unopened[index] = false;
		if (!name)
			return unit;
		const auto split = split_units.find(unit, name);
		const Result<Dwarf_Die> linked = split ? file->link(unit, **split) : split.error();

		if (linked)
			unit = *linked;
		else if (dwo_complaints++ < MOST_DWO_COMPLAINTS)
			complain(format("cannot read %s, which has DWARF of %s: %s", name,
					image.path().c_str(), linked.error().message.c_str()));
		return unit;
	}

	const ElfImage &image;
	Complain complain{};
	unsigned dwo_complaints = 0;
	SplitUnits split_units;
	std::unique_ptr<DwarfFile> supplement, file;
	std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> eh_frame{nullptr, dwarf_cfi_end};

	std::vector<Dwarf_Die> units;
	std::vector<bool> unopened; // for each unit: it is a skeleton, and no search has been made
	DieRanges<size_t> unit_ranges;
	std::map<const void *, DieRanges<Dwarf_Die>> functions; // of each unit that was asked about
};

DebugInfo::DebugInfo(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
DebugInfo::~DebugInfo() = default;

std::unique_ptr<DebugInfo> DebugInfo::read(const ElfImage &image, Complain complain)
{
	const ElfImage *holder = has_dwarf(image.handle()) ? &image : image.debug_file();

	if (!holder || !has_dwarf(holder->handle()))
		return nullptr;
	auto parts = std::make_unique<Parts>(image, *holder, std::move(complain));

	if (const auto status = parts->read(*holder); !status) {
		parts->complain("cannot read the DWARF in " + holder->path() + ": " +
				status.error().message);
		return nullptr;
	}
	return std::unique_ptr<DebugInfo>(new DebugInfo(std::move(parts)));
}

Dwarf *DebugInfo::handle() const
{
	return parts_->file->handle();
}

const std::vector<Dwarf_Die> &DebugInfo::units() const
{
	for (size_t index = 0; index < parts_->units.size(); index++)
		parts_->open_unit(index);
	return parts_->units;
}

std::optional<Dwarf_Die> DebugInfo::unit_at(uint64_t address) const
{
	const auto index = parts_->unit_ranges.find(address);

	return index ? std::optional(parts_->open_unit(*index)) : std::nullopt;
}

Dwarf_CFI *DebugInfo::frames_at(uint64_t address) const
{
	auto &eh_frame = parts_->eh_frame;
	Dwarf_Frame *frame = nullptr;

	if (!eh_frame)
		eh_frame.reset(dwarf_getcfi_elf(parts_->image.handle()));
	if (dwarf_cfi_addrframe(eh_frame.get(), address, &frame))
		return dwarf_getcfi(handle());
	free(frame);
	return eh_frame.get();
}

std::optional<Dwarf_Die> DebugInfo::function_at(uint64_t address) const
{
	auto unit = unit_at(address);

	if (!unit)
		return std::nullopt;
	const auto [functions, is_new] = parts_->functions.try_emplace(unit->addr);
	const auto add = [](Dwarf_Die *function, void *ranges) -> int {
		static_cast<DieRanges<Dwarf_Die> *>(ranges)->add(*function, *function);
		return DWARF_CB_OK;
	};

	if (is_new)
		dwarf_getfuncs(&*unit, add, &functions->second, 0);
	return functions->second.find(address);
}

} // namespace nee

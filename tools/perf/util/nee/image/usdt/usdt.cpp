// SPDX-License-Identifier: GPL-2.0
/*
 * <sys/sdt.h> leaves a nop at each site, and a note in .note.stapsdt: the addresses of the
 * site, of the section .stapsdt.base and of a semaphore, then the provider, the name and
 * the arguments as strings. prelink moves a file without rewriting the notes, so the site
 * and the semaphore have both moved by as much as .stapsdt.base has.
 */
#include "nee/image/usdt/usdt.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/usdt/usdt_arguments.hpp"

namespace nee {
namespace {

constexpr std::string_view NOTE_OWNER{"stapsdt", sizeof("stapsdt")};
constexpr std::string_view BASE_SECTION = ".stapsdt.base";
constexpr GElf_Word NOTE_TYPE = 3;
constexpr size_t MAX_NOTE_BYTES = 16384;
constexpr size_t MAX_PROBLEMS = 10;

struct NoteAddresses {
	uint64_t site;
	uint64_t base;
	uint64_t semaphore;
};

std::optional<Section> section_named(Elf *elf, std::string_view wanted)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names))
		return std::nullopt;
	for (const Section &section : sections_of(elf)) {
		if (const char *name = elf_strptr(elf, names, section.sh_name);
		    name && name == wanted)
			return section;
	}
	return std::nullopt;
}

Result<std::string> take_string(std::string_view &bytes, const char *what)
{
	const size_t end = bytes.find('\0');
	if (end == std::string_view::npos)
		return fail("it ends inside its %s", what);
	std::string text(bytes.substr(0, end));
	bytes.remove_prefix(end + 1);
	return text;
}

bool has_segment(const ElfImage &image, uint64_t address, uint32_t flag)
{
	return std::any_of(image.segments().begin(), image.segments().end(),
			   [&](const Segment &segment) {
				   return segment.flags & flag &&
					  address - segment.address < segment.memory_size;
			   });
}

// A wrong address would put a breakpoint inside an instruction.
Status check_site(const ElfImage &image, const UsdtNote &note)
{
	const char *name = note.full_name.c_str();
	if (!has_segment(image, note.address, PF_X))
		return fail("the site of %s, 0x%" PRIx64 ", is not in the file's code", name,
			    note.address);
	// A separate debug file has the notes and no code.
	const std::string_view first = image.bytes_at({note.address, note.address + 1});
	if (!first.empty() && first != "\x90" &&
	    image.bytes_at({note.address, note.address + 2}) != "\x0f\x1f")
		return fail("the site of %s, 0x%" PRIx64 ", is not a nop", name, note.address);
	return {};
}

Status check_semaphore(const ElfImage &image, const UsdtNote &note)
{
	if (note.semaphore && (note.semaphore % 2 || !has_segment(image, note.semaphore, PF_W)))
		return fail("the semaphore of %s, 0x%" PRIx64 ", is not an aligned, writable word",
			    note.full_name.c_str(), note.semaphore);
	return {};
}

// Empty for a note that outlived its code.
Result<std::optional<UsdtNote>> parse_note(const ElfImage &image, std::string_view bytes,
					   const std::optional<Section> &base)
{
	NoteAddresses addresses;
	if (bytes.size() < sizeof(addresses))
		return fail("it is too short for its three addresses");
	if (bytes.size() > MAX_NOTE_BYTES)
		return fail("it is longer than %zu bytes", MAX_NOTE_BYTES);
	memcpy(&addresses, bytes.data(), sizeof(addresses));
	bytes.remove_prefix(sizeof(addresses));

	UsdtNote note;
	note.provider = NEE_TRY(take_string(bytes, "provider"));
	note.name = NEE_TRY(take_string(bytes, "name"));
	note.arguments = NEE_TRY(take_string(bytes, "arguments"));
	if (note.provider.empty() || note.name.empty())
		return fail("its provider or name is empty");
	note.full_name = note.provider + ":" + note.name;

	const uint64_t moved = base && addresses.base ? base->sh_addr - addresses.base : 0;
	note.address = addresses.site + moved;
	note.semaphore = addresses.semaphore ? addresses.semaphore + moved : 0;

	// lld --gc-sections drops .stapsdt.base and unused functions, and keeps their notes.
	const Status site = check_site(image, note);
	if (!site && !addresses.base)
		return std::optional<UsdtNote>();
	NEE_CHECK(site);
	NEE_CHECK(check_semaphore(image, note));
	return std::optional(std::move(note));
}

} // namespace

UsdtProbes::UsdtProbes(std::shared_ptr<const ElfImage> image)
	: image_(std::move(image)), symbols_(*image_)
{
	GElf_Ehdr header;
	if (gelf_getehdr(image_->handle(), &header) && header.e_shoff &&
	    sections_of(image_->handle()).empty()) {
		problems_.push_back(image_->path() +
				    " is truncated or damaged: its sections cannot be found");
		return;
	}
	// Some strippers leave the notes in the debug file alone, but .stapsdt.base stays.
	if (read_notes(*image_) || !section_named(image_->handle(), BASE_SECTION))
		return;
	if (!image_->debug_file() || !read_notes(*image_->debug_file()))
		problems_.push_back(image_->path() + " has been stripped of its USDT notes");
}

bool UsdtProbes::read_notes(const ElfImage &file)
{
	const auto section = section_named(file.handle(), ".note.stapsdt");
	if (!section || section->sh_type == SHT_NOBITS)
		return false;
	const auto base = section_named(image_->handle(), BASE_SECTION);
	const auto report = [&](size_t offset, const std::string &cause) {
		if (problems_.size() < MAX_PROBLEMS)
			problems_.push_back(
				format("%s: the note at .note.stapsdt+0x%zx is broken: %s",
				       file.path().c_str(), offset, cause.c_str()));
	};

	Elf_Data *data = section->data();
	for (size_t at = 0, next; at < section->sh_size; at = next) {
		GElf_Nhdr header;
		size_t owner, body;
		next = gelf_getnote(data, at, &header, &owner, &body);
		if (!next) {
			report(at, "it runs past the end of the section or the file");
			break;
		}
		const std::string_view bytes(static_cast<const char *>(data->d_buf), data->d_size);
		if (bytes.substr(owner, header.n_namesz) != NOTE_OWNER ||
		    header.n_type != NOTE_TYPE) {
			report(at, "it is not a stapsdt note of version 3");
			continue;
		}
		auto note = parse_note(*image_, bytes.substr(body, header.n_descsz), base);
		if (!note)
			report(at, note.error().message);
		else if (*note)
			notes_.push_back(std::move(**note));
	}
	return true;
}

Operands UsdtProbes::operands(const UsdtNote &note, uint64_t bias) const
{
	return compile_usdt_arguments(note.arguments, [&](std::string_view symbol) {
		return symbols_.resolve(symbol, note.address, bias);
	});
}

} // namespace nee

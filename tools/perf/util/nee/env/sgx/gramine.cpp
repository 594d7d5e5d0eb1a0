// SPDX-License-Identifier: GPL-2.0
/*
 * The manifest, at the top of the enclave, names every file that Gramine may load. Where
 * there are hooks, the PAL's own interface tells of each piece of code as it comes. Otherwise
 * pointers lead the way: from the PAL's data to the library OS, from there to the program and
 * its interpreter, and through the interpreter's list to the libraries. None of that needs a
 * symbol that strip removes, or a struct's layout, and the heap is never searched.
 */
#include "nee/env/sgx/gramine.hpp"

#include <algorithm>
#include <cinttypes>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <map>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/sgx/enclave.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

// The library OS calls the first as it starts, and the second once it has filled a mapping.
constexpr std::string_view START = "PalGetPalPublicState";
constexpr std::string_view PROTECT = "PalVirtualMemoryProtect";
constexpr std::string_view FREE = "PalVirtualMemoryFree";

constexpr uint64_t MAX_MANIFEST_BYTES = 64 << 20;
constexpr uint64_t MAX_DATA_BYTES = 1 << 20;
constexpr size_t MAX_LIBRARIES = 4096;
constexpr uint64_t WORD_BYTES = 8;
constexpr uint64_t ELF_MAGIC = 0x464c457f;
constexpr uint64_t HEADER_BYTES = sizeof(Elf64_Ehdr) + 4 * sizeof(Elf64_Phdr);

uint64_t page_of(uint64_t address)
{
	return address - address % PAGE_BYTES;
}

Range pages_of(uint64_t start, uint64_t size)
{
	return {page_of(start), page_of(start + size + PAGE_BYTES - 1)};
}

// What tells one ELF file's first bytes from another's, and survives strip. Empty if it is none.
std::string key_of(std::string_view start)
{
	const auto header = value_in<Elf64_Ehdr>(start);

	if (!header || !starts_with(start, ELFMAG))
		return {};
	return std::string(start.substr(0, offsetof(Elf64_Ehdr, e_shoff))) +
	       std::string(
		       start.substr(sizeof(*header), std::min(header->e_phnum * sizeof(Elf64_Phdr),
							      HEADER_BYTES - sizeof(*header))));
}

std::string header_at(const Process &process, uint64_t address)
{
	return value_at<uint32_t>(process, address) == ELF_MAGIC
		       ? process.read({address, address + HEADER_BYTES})
		       : "";
}

std::string first_page_of(const ElfImage &elf)
{
	std::string page(std::min(elf.size(), PAGE_BYTES), '\0');

	return elf.read(0, page.size(), page.data()) ? page : "";
}

std::string read_manifest(const Process &process, const Range &enclave)
{
	const std::vector<Mapping> mappings = process.mappings_in(enclave);
	const auto top = std::find_if(mappings.rbegin(), mappings.rend(),
				      [](const Mapping &m) { return is_enclave_device(m.path); });

	if (top == mappings.rend() || top->writable || top->size() > MAX_MANIFEST_BYTES)
		return {};
	return process.read(*top);
}

// Holds the thread if `condition` is not zero, and hands over the first two arguments.
Expression with_range_if(Expression condition)
{
	condition.push_back({LWFP_OP_REQUIRE, 0, 0});
	for (const int index : {0, 1})
		condition.insert(
			condition.end(),
			{{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[index]}, {LWFP_OP_EMIT, 0, 0}});
	return condition;
}

// The dynamic linker's list for debuggers, if this image is the linker; glibc's or musl's.
std::optional<uint64_t> linker_list_of(const Process &process, const CodeUnit &image)
{
	if (const auto list = address_of(image, "_r_debug"))
		return list;
	if (const auto pointer = address_of(image, "_dl_debug_addr"))
		return word_at(process, *pointer);
	return std::nullopt;
}

bool needs_linker(const ElfImage &elf)
{
	const std::string page = first_page_of(elf);
	const auto header = value_in<Elf64_Ehdr>(page);

	for (size_t index = 0; header && index < header->e_phnum; index++) {
		const auto segment =
			value_in<Elf64_Phdr>(page, header->e_phoff + index * sizeof(Elf64_Phdr));
		if (segment && segment->p_type == PT_INTERP)
			return true;
	}
	return false;
}

} // namespace

// A manifest may name a whole system, so only the first page of each file is read until it is used.
class Gramine::Files {
public:
	Files(const Process &process, std::string_view manifest,
	      const std::vector<PatternRef> &wanted)
	{
		constexpr std::string_view URI = "\"file:";
		std::set<std::string> paths;

		for (const PatternRef &pattern : wanted)
			add(first_page_of(*pattern->source->elf), {{}, pattern});
		for (size_t at = 0; (at = manifest.find(URI, at)) != manifest.npos;) {
			at += URI.size();
			paths.emplace(manifest.substr(at, manifest.find('"', at) - at));
		}
		for (const std::string &path : paths) {
			const Result<Fd> file = process.open_file(whole_path(process, path));
			char page[PAGE_BYTES];
			const ssize_t size = file ? pread(file->get(), page, sizeof(page), 0) : 0;

			if (size > 0)
				add({page, size_t(size)}, {path, nullptr});
		}
	}

	std::vector<Copy> with_header(const Process &process, const std::string &key,
				      uint64_t address)
	{
		std::vector<Copy> copies;

		for (auto [at, end] = by_key_.equal_range(key); at != end; ++at) {
			if (const PatternRef pattern = open(process, at->second))
				copies.push_back(
					{pattern, address - pattern->source->elf->extent().start});
		}
		return copies;
	}

	// Those that have an executable segment of just that size, and whose header is in its
	// place. A child gets its memory from the top down, so it may have no header yet.
	std::vector<Copy> with_code(const Process &process, const Range &code)
	{
		const auto [first, end] = by_code_size_.equal_range(code.size());
		std::map<uint64_t, std::string> keys; // in memory, by offset
		std::vector<Copy> copies;

		for (auto at = first; at != end; ++at) {
			const uint64_t header = code.start - at->second.offset;
			const auto [key, is_new] = keys.try_emplace(at->second.offset);

			if (is_new)
				key->second = key_of(header_at(process, header));
			if (!key->second.empty() && key->second != at->second.file->first)
				continue;
			if (const PatternRef pattern = open(process, at->second.file->second))
				copies.push_back(
					{pattern, header - pattern->source->elf->extent().start});
		}
		return copies;
	}

private:
	struct File {
		std::string path; // until it has been opened
		PatternRef pattern;
	};

	using ByKey = std::multimap<std::string, File>;

	struct Code {
		ByKey::iterator file;
		uint64_t offset; // from the header
	};

	void add(std::string_view page, File file)
	{
		const std::string key = key_of(page);
		const auto header = value_in<Elf64_Ehdr>(page);
		std::vector<Elf64_Phdr> loads;

		for (size_t index = 0; !key.empty() && index < header->e_phnum; index++) {
			const auto segment = value_in<Elf64_Phdr>(
				page, header->e_phoff + index * sizeof(Elf64_Phdr));
			if (segment && segment->p_type == PT_LOAD)
				loads.push_back(*segment);
		}
		if (loads.empty())
			return;

		const auto added = by_key_.emplace(key, std::move(file));
		const uint64_t start = page_of(loads.front().p_vaddr);
		const uint64_t end = pages_of(loads.back().p_vaddr, loads.back().p_memsz).end;

		for (const Elf64_Phdr &segment : loads) {
			const Range pages = pages_of(segment.p_vaddr, segment.p_filesz);

			if (segment.p_flags & PF_X)
				by_code_size_.emplace(pages.size(),
						      Code{added, pages.start - start});
		}
		// A dynamic linker maps the first segment as far as the end of the last.
		if (loads.front().p_flags & PF_X)
			by_code_size_.emplace(end - start, Code{added, 0});
	}

	static PatternRef open(const Process &process, File &file)
	{
		if (!file.path.empty()) {
			if (auto pattern = open_named_image(process, std::exchange(file.path, {})))
				file.pattern = *pattern;
		}
		return file.pattern;
	}

	ByKey by_key_;
	std::multimap<uint64_t, Code> by_code_size_;
};

bool Gramine::is_pal(const ElfImage &elf)
{
	return std::any_of(elf.symbols().begin(), elf.symbols().end(), [](const Symbol &symbol) {
		return symbol.kind == Symbol::Kind::Code && symbol.name == PROTECT;
	});
}

// It alone imports from the PAL.
bool Gramine::is_library_os(const CodeUnit &image)
{
	return contains(table_named(image.source->elf->handle(), ".dynstr"), PROTECT);
}

Gramine::Gramine(CodeRef pal, const Range &enclave, std::vector<PatternRef> wanted)
	: pal_(std::move(pal)), enclave_(enclave), wanted_(std::move(wanted)),
	  start_hook_(address_of(*pal_, START).value_or(0)),
	  protect_hook_(address_of(*pal_, PROTECT).value_or(0)),
	  free_hook_(address_of(*pal_, FREE).value_or(0))
{
}

// The manifest may be mapped after the PAL, but is there once that has loaded anything.
Gramine::Files &Gramine::files(const Process &process)
{
	if (!files_)
		files_ =
			std::make_shared<Files>(process, read_manifest(process, enclave_), wanted_);
	return *files_;
}

bool Gramine::add_hooks(const Process &process, const RuntimeSetup &setup) const
{
	const Expression makes_code = {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[2]},
				       {LWFP_OP_CONST, 0, PROT_EXEC},
				       {LWFP_OP_AND, 0, 0}};
	const Expression frees_image = {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[0]},
					{LWFP_OP_LOAD, 0, SELFMAG},
					{LWFP_OP_CONST, 0, ELF_MAGIC},
					{LWFP_OP_EQ, 0, 0}};

	return start_hook_ && free_hook_ && setup.add_hook(process, {start_hook_}) &&
	       setup.add_hook(process, {protect_hook_, 0, with_range_if(makes_code)}) &&
	       setup.add_hook(process, {free_hook_, 0, with_range_if(frees_image)});
}

Gramine::Change Gramine::follow_hook(const Process &process, const RuntimeSetup &setup,
				     const HookHit &hit)
{
	const Range range{hit.values[0], hit.values[0] + hit.values[1]};

	if (hit.address == start_hook_) {
		setup.remove_hook(process, start_hook_);
		return {{}, {}, true};
	}
	if (hit.address == free_hook_)
		return {range, {}, false};
	if (hit.address != protect_hook_)
		return {};

	std::vector<Copy> copies = files(process).with_code(process, range);
	if (copies.empty())
		return {{}, {}, false};
	return {range, std::move(copies), false};
}

bool Gramine::is_still_there(const Process &process, const CodeUnit &image) const
{
	const ElfImage &elf = *image.source->elf;
	const std::string key = key_of(first_page_of(elf));

	return &image == pal_.get() || key.empty() ||
	       key == key_of(header_at(process, elf.extent().start + image.bias));
}

std::vector<uint64_t> Gramine::pointers_in(const Process &process, const CodeUnit &image) const
{
	std::set<uint64_t> pointers;

	for (const Segment &segment : image.source->elf->segments()) {
		const uint64_t start = (segment.address + image.bias) / WORD_BYTES * WORD_BYTES;
		const uint64_t size = std::min(segment.memory_size + WORD_BYTES, MAX_DATA_BYTES);
		const std::string data =
			segment.flags & PF_W ? process.read({start, start + size}) : "";

		for (size_t at = 0; const auto word = value_in<uint64_t>(data, at);
		     at += WORD_BYTES) {
			if (*word && *word % WORD_BYTES == 0 && enclave_.holds(*word) &&
			    !image.holds(*word) && !pal_->holds(*word))
				pointers.insert(*word);
		}
	}
	return {pointers.begin(), pointers.end()};
}

// The addresses at which an image may start.
std::set<uint64_t> Gramine::leads(const Process &process, const std::vector<CodeRef> &known) const
{
	const CodeUnit *library_os = nullptr, *program = nullptr;
	std::optional<uint64_t> list;
	std::set<uint64_t> starts;

	for (const CodeRef &image : known) {
		if (image == pal_)
			continue;
		if (!list)
			list = linker_list_of(process, *image);
		if (is_library_os(*image))
			library_os = image.get();
	}
	for (const CodeRef &image : known) {
		if (image != pal_ && image.get() != library_os && image->source->elf->is_program())
			program = image.get();
	}
	if (!library_os || !program || (!list && needs_linker(*program->source->elf))) {
		// A loader's record of an image begins with its bias and its start.
		for (const uint64_t pointer :
		     pointers_in(process, library_os ? *library_os : *pal_))
			starts.insert({pointer, word_at(process, pointer),
				       word_at(process, pointer + WORD_BYTES)});
	}

	uint64_t node = list ? word_at(process, *list + offsetof(r_debug, r_map)) : 0;
	for (size_t count = 0; node && count < MAX_LIBRARIES; count++) {
		starts.insert(word_at(process, node + offsetof(link_map, l_addr)));
		node = word_at(process, node + offsetof(link_map, l_next));
	}
	return starts;
}

std::vector<Gramine::Copy> Gramine::survey(const Process &process,
					   const std::vector<CodeRef> &known,
					   std::vector<std::string> &warnings)
{
	std::vector<Copy> copies;

	for (const uint64_t start : leads(process, known)) {
		const auto holds_it = [&](const CodeRef &image) { return image->holds(start); };

		if (!start || start % PAGE_BYTES || !enclave_.holds(start) ||
		    std::any_of(known.begin(), known.end(), holds_it))
			continue;
		const std::string header = header_at(process, start);
		if (header.empty())
			continue;

		const std::vector<Copy> found =
			files(process).with_header(process, key_of(header), start);
		// The library OS has a vDSO among its data, of which it makes a copy.
		const auto embeds_it = [&](const CodeRef &image) {
			return image != pal_ && is_library_os(*image) &&
			       contains(image->source->elf->bytes(), header);
		};

		copies.insert(copies.end(), found.begin(), found.end());
		if (found.empty() && std::none_of(known.begin(), known.end(), embeds_it))
			warnings.push_back(format("Gramine has loaded an image at %#" PRIx64
						  " that is none of the files that its manifest "
						  "names; pass its ELF file with --image",
						  start));
	}
	return copies;
}

void remove_copied_breakpoints(const Process &process, const ElfImage &elf, uint64_t bias,
			       const std::vector<uint64_t> &addresses)
{
	const std::string path = format("/proc/%d/mem", process.live_thread());
	const Fd memory(addresses.empty() ? -1 : open(path.c_str(), O_WRONLY | O_CLOEXEC));

	for (const uint64_t address : addresses) {
		const std::string_view byte = elf.bytes_at({address - bias, address - bias + 1});

		if (byte.empty() || pwrite(memory.get(), byte.data(), 1, address) != 1)
			return;
	}
}

} // namespace nee

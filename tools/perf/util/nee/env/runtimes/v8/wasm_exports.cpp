// SPDX-License-Identifier: GPL-2.0
/*
 * V8 lists a function of a module without a name section as wasm-function[N]. It keeps a copy
 * of the module's file, with the export section, outside its heap:
 *
 *   global_wasm_state --> WasmCodeManager: a std::map from each region of code to its module
 *   NativeModule      --> a shared pointer to the address and the size of the file's bytes
 *
 * No layout is exported for these classes, so each member is recognised by its contents: the
 * map by its links, the region by holding the code, and the file by its first eight bytes. A
 * stripped node has no symbol for the first variable either. It is the one that leads to a file.
 */
#include "nee/env/runtimes/v8/wasm_exports.hpp"

#include <algorithm>

#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"

namespace nee {
namespace {

constexpr std::string_view FILE_START{"\0asm\1\0\0\0", 8};
constexpr uint8_t EXPORT_SECTION = 7, FUNCTION_EXPORT = 0;
constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MANAGER_BYTES = 320, MODULE_BYTES = 1024; // in which to look for a member
constexpr uint64_t MAX_SECTION_BYTES = 64 << 20, MAX_NAME_BYTES = 4096;
constexpr uint64_t MAX_VARIABLE_BYTES = 16 << 20, MAX_REGIONS = 1 << 20;
constexpr int MAX_SECTIONS = 1000, MAX_TREE_DEPTH = 64, MAX_SEARCHES = 8;
constexpr size_t MAX_MODULES = 1000;

// Of libstdc++'s std::map<Address, std::pair<Address, NativeModule *>>.
struct Region {
	uint64_t colour, parent, left, right;
	uint64_t start, end, module;
};

// Unsigned LEB128. Nothing if it is cut short or too long.
std::optional<uint32_t> take_number(std::string_view &bytes)
{
	uint32_t value = 0;
	for (unsigned shift = 0; shift < 32 && !bytes.empty(); shift += 7) {
		const uint8_t byte = bytes.front();
		bytes.remove_prefix(1);
		value |= uint32_t(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	return std::nullopt;
}

bool is_pointer(uint64_t word)
{
	return word >= PAGE_BYTES && !(word % WORD);
}

std::optional<Region> find_region(const Process &process, uint64_t manager, uint64_t address)
{
	const std::string members = process.read({manager, manager + MANAGER_BYTES});
	// A map starts as a node does, and then has its size. Its parent is the root, whose own
	// parent is the map.
	for (uint64_t at = 0; const auto head = value_in<Region>(members, at); at += WORD) {
		const uint64_t map = manager + at;
		if (!is_pointer(head->parent) || head->start - 1 >= MAX_REGIONS)
			continue;
		auto node = value_at<Region>(process, head->parent);
		if (!node || node->parent != map)
			continue;
		for (int depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
			if (address >= node->start && address < node->end)
				return node;
			node = value_at<Region>(process,
						address < node->start ? node->left : node->right);
		}
	}
	return std::nullopt;
}

uint64_t find_holder(const Process &process, uint64_t module)
{
	const std::string members = process.read({module, module + MODULE_BYTES});
	for (uint64_t at = 0; const auto holder = value_in<uint64_t>(members, at); at += WORD) {
		const uint64_t bytes = is_pointer(*holder) ? word_at(process, *holder) : 0;
		if (bytes && process.read({bytes, bytes + FILE_START.size()}) == FILE_START)
			return *holder;
	}
	return 0;
}

uint64_t find_manager(const Process &process, const Range &variables, uint64_t address)
{
	const std::string words = process.read(variables);
	for (uint64_t at = 0; const auto word = value_in<uint64_t>(words, at); at += WORD) {
		const auto region =
			is_pointer(*word) ? find_region(process, *word, address) : std::nullopt;
		if (region && find_holder(process, region->module))
			return *word;
	}
	return 0;
}

WasmNames read_exports(const Process &process, const Range &file)
{
	constexpr uint64_t HEADER_BYTES = 6;
	uint64_t next = file.start + FILE_START.size();

	for (int count = 0; count < MAX_SECTIONS && next < file.end; count++) {
		const std::string header = process.read({next, next + HEADER_BYTES});
		std::string_view rest = std::string_view(header).substr(!header.empty());
		const auto size = take_number(rest);
		if (!size)
			break;
		const uint64_t start = next + header.size() - rest.size();
		next = start + *size;
		if (header[0] == EXPORT_SECTION && next <= file.end && *size <= MAX_SECTION_BYTES)
			return parse_wasm_exports(process.read({start, next}));
	}
	return {};
}

} // namespace

WasmNames parse_wasm_exports(std::string_view section)
{
	WasmNames names;
	for (uint32_t count = take_number(section).value_or(0); count; count--) {
		const auto length = take_number(section);
		if (!length || *length >= section.size())
			break;
		const std::string_view name = section.substr(0, *length);
		const uint8_t kind = section[*length];
		section.remove_prefix(*length + 1);
		const auto index = take_number(section);
		if (index && kind == FUNCTION_EXPORT && !name.empty())
			names.emplace(*index, name.substr(0, MAX_NAME_BYTES));
	}
	return names;
}

WasmExports::WasmExports(const Process &process)
{
	const std::vector<std::string_view> files = v8_runtime().files();
	for (const Mapping &mapping : process.mappings()) {
		if (mapping.offset ||
		    std::none_of(files.begin(), files.end(), [&](std::string_view file) {
			    return is_file_named(mapping.path, file);
		    }))
			continue;
		Result<Fd> file = process.open_mapped(mapping);
		const auto elf =
			file ? ElfImage::open(std::move(*file), mapping.path, process.opener())
			     : file.error();
		if (!elf)
			continue;
		for (const Segment &segment : (*elf)->segments()) {
			const uint64_t start =
				segment.address + mapping.start - (*elf)->extent().start;
			const Range zeroed{(start + segment.file_size) & -WORD,
					   start + segment.memory_size};
			if (segment.memory_size > segment.file_size &&
			    zeroed.size() <= MAX_VARIABLE_BYTES)
				variables_.push_back(zeroed);
		}
	}
}

std::string WasmExports::name_of(const Process &process, uint64_t address, uint64_t index)
{
	if (!manager_ && searches_ < MAX_SEARCHES) {
		searches_++;
		for (size_t at = 0; !manager_ && at < variables_.size(); at++)
			manager_ = find_manager(process, variables_[at], address);
	}
	const auto region = manager_ ? find_region(process, manager_, address) : std::nullopt;
	if (!region)
		return {};
	if (modules_.size() > MAX_MODULES)
		modules_.clear();
	Module &module = modules_[region->start];
	if (!module.holder || word_at(process, module.holder) != module.bytes) {
		module.holder = find_holder(process, region->module);
		module.bytes = word_at(process, module.holder);
		module.names = read_exports(
			process,
			{module.bytes, module.bytes + word_at(process, module.holder + WORD)});
	}
	const auto found = module.names.find(index);
	return found == module.names.end() ? std::string() : found->second;
}

} // namespace nee

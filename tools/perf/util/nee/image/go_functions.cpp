// SPDX-License-Identifier: GPL-2.0
#include "nee/image/go_functions.hpp"

#include <algorithm>
#include <set>

#include "nee/arch/x86_64/elf_machine.hpp"
#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint8_t FLAG_ASSEMBLY = 4;
constexpr unsigned PCDATA_INLINE_INDEX = 2, FUNCDATA_INLINE_TREE = 3;
constexpr uint32_t NO_FUNCDATA = UINT32_MAX;
// Words of runtime.moduledata. Releases have moved `gofunc`, so it is searched for.
constexpr size_t MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_FIRST_GOFUNC = 38, MODULE_WORDS = 48;
// Of pc tables, for each byte of them. Functions share tables, but not to this extent.
constexpr uint64_t MOST_STEPS_PER_BYTE = 64;

// After the magic number come two zeros, the unit of pc steps and the size of a pointer.
unsigned format_of(std::string_view table)
{
	if (table.size() < 8 * WORD ||
	    table.substr(1, 7) != std::string_view("\xff\xff\xff\0\0\1\10", 7))
		return 0;
	switch (uint8_t(table[0])) {
	case 0xfa:
		return 16;
	case 0xf0:
		return 18;
	case 0xf1:
		return 20;
	default:
		return 0;
	}
}

// An external linker merges the table of a position-independent file into .data.rel.ro.
std::optional<Range> find_table(const ElfImage &image)
{
	const std::vector<Section> sections = sections_of(image.handle());
	for (const Section &section : sections) {
		if (ends_with(section.name, ".gopclntab") && section.sh_type == SHT_PROGBITS)
			return section.range();
	}
	const Section *merged = section_named(sections, ".data.rel.ro");
	if (!merged || !section_named(sections, ".go.buildinfo"))
		return std::nullopt;
	const std::string_view bytes = image.bytes_at(merged->range());
	for (size_t at = 0; at < bytes.size(); at += WORD) {
		if (format_of(bytes.substr(at)))
			return Range{merged->sh_addr + at, merged->range().end};
	}
	return std::nullopt;
}

// Some linkers leave a pointer zero, and have its value only in its relocation.
std::vector<uint64_t> pointers_in(const ElfImage &image, const Range &range)
{
	const std::string_view bytes = image.bytes_at(range);
	std::vector<uint64_t> words(bytes.size() / WORD);
	for (size_t index = 0; index < words.size(); index++)
		words[index] = value_at<uint64_t>(bytes, index * WORD);

	for (const Section &section : sections_of(image.handle())) {
		GElf_Rela entry;
		for (int index = 0;
		     section.sh_type == SHT_RELA && gelf_getrela(section.data(), index, &entry);
		     index++) {
			const uint64_t word = (entry.r_offset - range.start) / WORD;
			if (GELF_R_TYPE(entry.r_info) == arch::RELATIVE_RELOCATION &&
			    word < words.size())
				words[word] = entry.r_addend;
		}
	}
	return words;
}

// Reads tables that give a value for each pc of a function, as pairs of varints: a zigzag
// change of the value, and the number of bytes for which it holds.
class PcTables {
public:
	struct Summary {
		uint64_t code_bytes = 0;
		int64_t highest = -1;
	};

	explicit PcTables(std::string_view bytes)
		: bytes_(bytes), steps_left_(bytes.size() * MOST_STEPS_PER_BYTE)
	{
	}

	Summary summarize(uint64_t offset)
	{
		Summary summary{};
		for (int64_t value = -1; offset && steps_left_; steps_left_--) {
			const uint32_t change = take_varint(offset);
			if (!change && summary.code_bytes)
				break;
			const uint32_t length = take_varint(offset);
			if (!length)
				break;
			value += change & 1 ? ~int64_t(change >> 1) : change >> 1;
			summary.code_bytes += length;
			summary.highest = std::max(summary.highest, value);
		}
		return summary;
	}

private:
	uint32_t take_varint(uint64_t &offset) const
	{
		uint32_t value = 0;
		for (unsigned shift = 0; shift < 32; shift += 7) {
			const auto byte = value_at<uint8_t>(bytes_, offset++);
			value |= uint32_t(byte & 0x7f) << shift;
			if (!(byte & 0x80))
				break;
		}
		return value;
	}

	std::string_view bytes_;
	uint64_t steps_left_;
};

} // namespace

// runtime._func
struct GoFunctions::Record {
	uint32_t name, argument_bytes, stack_table;
	uint8_t id, flags;
	uint32_t inline_index_table; // zero if nothing is inlined
	uint32_t inline_tree;	     // an offset from moduledata's `gofunc`
};

GoFunctions::Record GoFunctions::record_at(uint64_t offset) const
{
	const uint64_t fields = offset + (format_ == 16 ? WORD : sizeof(uint32_t));
	const auto field = [&](uint64_t index) {
		return value_at<uint32_t>(records_, fields + index * sizeof(uint32_t));
	};
	// Four single bytes end the fixed part. Offsets of pc tables follow, then those of other
	// data.
	const unsigned last = format_ == 20 ? 9 : 8;
	const uint64_t table_count = field(6), data_count = field(last) >> 24;

	return {field(0),
		field(1),
		field(3),
		uint8_t(field(last)),
		uint8_t(field(last) >> 8),
		table_count > PCDATA_INLINE_INDEX ? field(last + 1 + PCDATA_INLINE_INDEX) : 0,
		data_count > FUNCDATA_INLINE_TREE
			? field(last + 1 + table_count + FUNCDATA_INLINE_TREE)
			: NO_FUNCDATA};
}

// Empty unless a name starts there.
std::string_view GoFunctions::name_at(uint64_t offset) const
{
	return offset >= names_.size() || (offset && names_[offset - 1])
		       ? std::string_view()
		       : string_at(names_, offset);
}

Result<std::unique_ptr<GoFunctions>> GoFunctions::read(const ElfImage &image)
{
	std::unique_ptr<GoFunctions> functions;
	if (const auto table = find_table(image)) {
		functions.reset(new GoFunctions(image));
		NEE_CHECK(functions->read_header(*table));
		NEE_CHECK(functions->read_functions());
	}
	return functions;
}

Status GoFunctions::read_header(const Range &table)
{
	const std::string_view bytes = image_.bytes_at(table);
	address_ = table.start;
	format_ = format_of(bytes);
	if (!format_)
		return fail("its format is not one of Go 1.16 to 1.26");

	const auto word = [&](size_t index) { return value_at<uint64_t>(bytes, index * WORD); };
	const size_t first = format_ == 16 ? 3 : 4;
	const uint64_t names = word(first), units = word(first + 1), pc_tables = word(first + 3),
		       records = word(first + 4);
	function_count_ = word(1);
	if (names > units || units > pc_tables || pc_tables > records || records > bytes.size() ||
	    function_count_ > (bytes.size() - records) / WORD)
		return fail("it is damaged");
	names_ = bytes.substr(names, units - names);
	pc_tables_ = bytes.substr(pc_tables, records - pc_tables);
	records_ = bytes.substr(records);
	if (format_ == 16)
		return {};

	// Go 1.26 leaves the header's word zero.
	text_ = word(3);
	if (!text_) {
		const std::vector<uint64_t> module = module_data();
		if (module.empty())
			return fail("runtime.firstmoduledata was not found");
		text_ = module[MODULE_TEXT];
	}
	return {};
}

Status GoFunctions::read_functions()
{
	const auto index_entry = [&](uint64_t index) -> uint64_t {
		return format_ == 16 ? value_at<uint64_t>(records_, index * WORD)
				     : value_at<uint32_t>(records_, index * sizeof(uint32_t));
	};
	PcTables tables(pc_tables_);
	std::vector<uint8_t> ids;

	for (uint64_t index = 0; index < function_count_; index++) {
		const uint64_t start = text_ + index_entry(2 * index),
			       next = text_ + index_entry(2 * index + 2);
		const auto record = record_at(index_entry(2 * index + 1));
		const std::string_view name = name_at(record.name);
		if (next < start)
			return fail("it is damaged");
		// Unlike the distance to the next function, this leaves out the padding. C that
		// Go's own linker has placed has no such table, and nor have the linker's markers.
		const uint64_t size = tables.summarize(record.stack_table).code_bytes;
		if (!size || size > next - start || name.empty())
			continue;
		functions_.push_back({{start, start + size},
				      name,
				      record.argument_bytes,
				      bool(record.flags & FLAG_ASSEMBLY),
				      false});
		record_offsets_.push_back(index_entry(2 * index + 1));
		ids.push_back(record.id);
		uses_registers_ |= name == "runtime.spillArgs";
	}
	if (functions_.empty())
		return fail("it is damaged");
	uses_registers_ |= format_ > 16;

	// The ids of special functions change with the release, but that of wrappers is the last.
	const uint8_t wrapper = *std::max_element(ids.begin(), ids.end());
	for (size_t index = 0; index < ids.size(); index++)
		functions_[index].wrapper = wrapper && ids[index] == wrapper;
	return {};
}

const GoFunction *GoFunctions::holding(uint64_t address) const
{
	const auto found = std::partition_point(
		functions_.begin(), functions_.end(),
		[&](const GoFunction &function) { return function.end <= address; });
	return found != functions_.end() && found->holds(address) ? &*found : nullptr;
}

// The first words of runtime.firstmoduledata, which start by pointing into the table; or none.
std::vector<uint64_t> GoFunctions::module_data() const
{
	const std::vector<Section> sections = sections_of(image_.handle());
	for (const char *name : {".go.module", ".noptrdata"}) {
		const Section *section = section_named(sections, name);
		const auto words =
			section ? pointers_in(image_, section->range()) : std::vector<uint64_t>();
		for (auto at = words.begin(); size_t(words.end() - at) >= MODULE_WORDS; ++at) {
			if (*at == address_ && at[MODULE_NAMES] > address_)
				return {at, at + MODULE_WORDS};
		}
	}
	return {};
}

// Nothing unless every tree is well formed, which tells whether `function_data` is right.
std::optional<std::vector<GoInlinedCall>>
GoFunctions::read_inlined_calls(uint64_t function_data) const
{
	// runtime.inlinedCall
	const uint64_t call_bytes = format_ == 20 ? 16 : 20, name_field = format_ == 20 ? 4 : 12;
	const uint64_t site_field = name_field + sizeof(uint32_t);
	PcTables tables(pc_tables_);
	std::vector<GoInlinedCall> calls;

	for (size_t index = 0; index < functions_.size(); index++) {
		const auto record = record_at(record_offsets_[index]);
		const uint64_t count = tables.summarize(record.inline_index_table).highest + 1;
		if (!count || record.inline_tree == NO_FUNCDATA)
			continue;
		const uint64_t start = function_data + record.inline_tree;
		const std::string_view tree = image_.bytes_at({start, start + count * call_bytes});
		std::set<std::string_view> callees;
		for (uint64_t at = 0; at < count * call_bytes; at += call_bytes) {
			const std::string_view callee =
				name_at(value_at<uint32_t>(tree, at + name_field));
			if (tree.empty() || callee.empty() ||
			    value_at<uint32_t>(tree, at + site_field) >= functions_[index].size())
				return std::nullopt;
			if (callees.insert(callee).second)
				calls.push_back({callee, &functions_[index]});
		}
	}
	return calls;
}

const std::optional<std::vector<GoInlinedCall>> &GoFunctions::inlined_calls() const
{
	if (std::exchange(inlined_calls_read_, true) || format_ == 16)
		return inlined_calls_;
	const std::vector<uint64_t> module = module_data();
	for (size_t word = MODULE_FIRST_GOFUNC; word < module.size() && !inlined_calls_; word++)
		inlined_calls_ = read_inlined_calls(module[word]);
	return inlined_calls_;
}

} // namespace nee

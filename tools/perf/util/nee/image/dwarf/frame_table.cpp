// SPDX-License-Identifier: GPL-2.0
// libdw splits .eh_frame into entries and runs their rules. It does not give an
// entry's range or its exception table, so those fields are read here.
#include "nee/image/dwarf/frame_table.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <map>
#include <memory>

#include "nee/arch/x86_64/frame_layout.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr uint8_t FORMAT_MASK = 0x0f, RELATIVE_MASK = 0x70;
constexpr uint64_t MAX_TABLE_HEADER = 32;

// Reads encoded values. Past the end, or at an unknown encoding, it fails and gives zeroes.
class Fields {
public:
	Fields(std::string_view bytes, uint64_t address) : bytes_(bytes), address_(address) {}

	explicit operator bool() const { return !failed_; }
	uint64_t address() const { return address_; }

	uint64_t fixed(size_t size)
	{
		uint64_t value = 0;
		failed_ |= size > bytes_.size();
		if (failed_)
			return 0;
		memcpy(&value, bytes_.data(), size);
		bytes_.remove_prefix(size);
		address_ += size;
		return value;
	}

	uint64_t encoded(uint8_t encoding)
	{
		if (encoding == DW_EH_PE_omit)
			return 0;
		const uint64_t here = address_, value = number(encoding & FORMAT_MASK);
		const uint8_t relative = encoding & RELATIVE_MASK;
		failed_ |= relative && relative != DW_EH_PE_pcrel;
		return value && relative ? here + value : value;
	}

private:
	uint64_t number(uint8_t format)
	{
		switch (format) {
		case DW_EH_PE_uleb128:
			return variable();
		case DW_EH_PE_udata2:
			return fixed(2);
		case DW_EH_PE_udata4:
			return fixed(4);
		case DW_EH_PE_sdata4:
			return int32_t(fixed(4));
		case DW_EH_PE_absptr:
		case DW_EH_PE_udata8:
		case DW_EH_PE_sdata8:
			return fixed(8);
		default:
			failed_ = true;
			return 0;
		}
	}

	uint64_t variable()
	{
		uint64_t value = 0, byte = 0x80;
		for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7) {
			byte = fixed(1);
			value |= (byte & 0x7f) << shift;
		}
		return value;
	}

	std::string_view bytes_;
	uint64_t address_;
	bool failed_ = false;
};

struct Encodings {
	uint8_t range = DW_EH_PE_absptr;
	uint8_t exception_table = DW_EH_PE_omit;
};

Encodings encodings_of(const Dwarf_CIE &common)
{
	Encodings encodings{};
	Fields fields({reinterpret_cast<const char *>(common.augmentation_data),
		       common.augmentation_data ? common.augmentation_data_size : 0},
		      0);
	for (const char letter : std::string_view(common.augmentation)) {
		if (letter == 'R')
			encodings.range = fields.fixed(1);
		else if (letter == 'L')
			encodings.exception_table = fields.fixed(1);
		else if (letter == 'P')
			fields.encoded(fields.fixed(1));
	}
	return encodings;
}

// The rules at one instruction.
class Rules {
public:
	Rules(Dwarf_CFI *table, uint64_t address)
	{
		Dwarf_Frame *frame;

		if (!table || dwarf_cfi_addrframe(table, address, &frame))
			return;
		frame_.reset(frame);
		if (dwarf_frame_cfa(frame, &cfa_, &cfa_size_))
			cfa_size_ = 0;
		return_column_ = dwarf_frame_info(frame, nullptr, &end_, &signal_);
	}

	explicit operator bool() const { return cfa_size_; }
	// The next instruction at which the rules may differ.
	uint64_t end() const { return end_; }
	bool is_signal_frame() const { return signal_; }

	// Whether the caller's stack pointer is so many bytes above a register.
	bool cfa_is(uint8_t base, uint64_t offset) const
	{
		return cfa_size_ == 1 && cfa_->atom == DW_OP_bregx &&
		       cfa_->number == arch::register_by_number(base)->dwarf &&
		       cfa_->number2 == offset;
	}

	// A function that aligns its stack saves the CFA in its frame, below a frame record.
	bool cfa_is_saved_in_frame() const
	{
		return cfa_size_ == 2 && cfa_[1].atom == DW_OP_deref &&
		       cfa_->atom ==
			       DW_OP_breg0 + arch::register_by_number(arch::FRAME_POINTER)->dwarf;
	}

	bool has_return_address() const
	{
		Dwarf_Op room[3], *rule;
		size_t size;

		return dwarf_frame_register(frame_.get(), return_column_, room, &rule, &size) ||
		       size || !rule;
	}

	bool frame_is_gone() const
	{
		return cfa_is(arch::STACK_POINTER, arch::RETURN_ADDRESS_BYTES);
	}

private:
	std::unique_ptr<Dwarf_Frame, decltype(&free)> frame_{nullptr, free};
	Dwarf_Op *cfa_ = nullptr;
	size_t cfa_size_ = 0;
	Dwarf_Addr end_ = 0;
	int return_column_ = 0;
	bool signal_ = false;
};

} // namespace

FrameTable::FrameTable(const ElfImage &elf) : elf_(elf), rules_(dwarf_getcfi_elf(elf.handle())) {}

FrameTable::~FrameTable()
{
	dwarf_cfi_end(rules_);
}

std::vector<FrameTable::Entry> FrameTable::read_entries() const
{
	std::vector<Entry> entries;
	const std::vector<Section> sections = sections_of(elf_.handle());
	const Section *section = section_named(sections, ".eh_frame");
	if (!section || !section->data() || !section->data()->d_buf)
		return entries;
	Elf_Data *data = section->data();
	const auto *ident =
		reinterpret_cast<const unsigned char *>(elf_getident(elf_.handle(), nullptr));
	std::map<Dwarf_Off, Encodings> commons;
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next; !dwarf_next_cfi(ident, data, true, at, &next, &entry);
	     at = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			commons[at] = encodings_of(entry.cie);
			continue;
		}
		const auto common = commons.find(entry.fde.CIE_pointer);
		if (common == commons.end())
			continue;
		const auto *first = reinterpret_cast<const char *>(entry.fde.start);
		Fields fields({first, size_t(entry.fde.end - entry.fde.start)},
			      section->sh_addr + (first - static_cast<const char *>(data->d_buf)));
		const uint64_t start = fields.encoded(common->second.range);
		const uint64_t end = start + fields.encoded(common->second.range & FORMAT_MASK);
		if (!fields || start >= end)
			continue;
		fields.encoded(DW_EH_PE_uleb128); // the size of what follows
		entries.push_back({{start, end}, fields.encoded(common->second.exception_table)});
	}
	std::sort(entries.begin(), entries.end(),
		  [](const Entry &left, const Entry &right) { return left.start < right.start; });
	return entries;
}

const FrameTable::Entry *FrameTable::entry_at(uint64_t address) const
{
	if (!entries_)
		entries_ = read_entries();
	const auto after =
		std::partition_point(entries_->begin(), entries_->end(),
				     [&](const Entry &entry) { return entry.start <= address; });
	return after != entries_->begin() && after[-1].holds(address) ? &after[-1] : nullptr;
}

std::optional<Range> FrameTable::part_at(uint64_t address) const
{
	const Entry *entry = entry_at(address);
	return entry ? std::optional<Range>(*entry) : std::nullopt;
}

std::vector<uint64_t> FrameTable::landing_pads(uint64_t address) const
{
	std::vector<uint64_t> pads;
	const Entry *entry = entry_at(address);
	if (!entry || !entry->exception_table)
		return pads;
	// The table can be the last thing in its segment.
	const uint64_t table = entry->exception_table;
	Range start{table, table + MAX_TABLE_HEADER};
	while (start.size() && elf_.bytes_at(start).empty())
		start.end--;

	Fields header(elf_.bytes_at(start), table);
	const uint64_t origin = header.encoded(header.fixed(1));
	if (header.fixed(1) != DW_EH_PE_omit)
		header.encoded(DW_EH_PE_uleb128); // where the types are
	const uint8_t encoding = header.fixed(1);
	const uint64_t size = header.encoded(DW_EH_PE_uleb128);

	Fields calls(elf_.bytes_at({header.address(), header.address() + size}), 0);
	while (header && calls) {
		const uint64_t call = calls.encoded(encoding), length = calls.encoded(encoding);
		const uint64_t pad = calls.encoded(encoding);
		calls.encoded(DW_EH_PE_uleb128); // the action
		if (!length || call + length > entry->size())
			break;
		if (calls && pad)
			pads.push_back((origin ? origin : entry->start) + pad);
	}
	return pads;
}

FrameState FrameTable::frame_at(uint64_t address) const
{
	const Rules rules(rules_, address);

	if (!rules)
		return FrameState::Unknown;
	return rules.frame_is_gone() ? FrameState::Gone : FrameState::Standing;
}

CallerRule FrameTable::caller_rule_at(uint64_t address) const
{
	const Rules rules(rules_, address);

	if (!rules)
		return CallerRule::Unknown;
	if (rules.is_signal_frame())
		return CallerRule::Signal;
	if (!rules.has_return_address())
		return CallerRule::Outermost;
	return rules.cfa_is(arch::FRAME_POINTER, sizeof(arch::FrameRecord)) ||
			       rules.cfa_is_saved_in_frame()
		       ? CallerRule::FramePointer
		       : CallerRule::Other;
}

bool FrameTable::never_returns(uint64_t address) const
{
	const Entry *entry = entry_at(address);
	bool set_up = false;

	// A cold part starts with its frame standing, and returns through the hot part.
	if (!entry || frame_at(entry->start) != FrameState::Gone)
		return false;
	for (uint64_t at = entry->start; at < entry->end;) {
		const Rules rules(rules_, at);

		if (!rules || (set_up && rules.frame_is_gone()))
			return false;
		set_up = !rules.frame_is_gone();
		at = std::max(at + 1, rules.end());
	}
	return set_up;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/file_references.hpp"

#include <algorithm>

#include "nee/arch/x86_64/branch_scan.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/flow/slots.hpp"

namespace nee {
namespace {

constexpr uint64_t PIECE_BYTES = 64 << 10; // it stays in the CPU's cache

class Scan {
public:
	Scan(const ElfImage &elf, const Range &text)
		: elf_(elf), text_(text), found_{AddressSet(text), AddressSet(text)}
	{
	}

	Result<References> run()
	{
		for (const Symbol &symbol : elf_.symbols())
			found_.direct.add(symbol.address);
		for_each_slot(elf_, [this](const Slot &slot) { found_.listed.add(slot.value); });
		for (const Segment &segment : elf_.segments())
			NEE_CHECK(scan_segment(segment));

		std::sort(tables_.begin(), tables_.end());
		tables_.erase(std::unique(tables_.begin(), tables_.end()), tables_.end());
		const auto is_other_data = [this](uint64_t table) {
			return !case_at(table, table);
		};
		tables_.erase(std::remove_if(tables_.begin(), tables_.end(), is_other_data),
			      tables_.end());
		tables_.push_back(UINT64_MAX);
		for (size_t index = 0; index + 1 < tables_.size(); index++)
			add_cases({tables_[index], tables_[index + 1]});
		return std::move(found_);
	}

private:
	// Where a file can be moved, a pointer is in a relocation or, if those are packed, in
	// memory that the dynamic linker can write.
	Status scan_segment(const Segment &segment)
	{
		const bool has_pointers = elf_.fixed_address() || segment.flags & PF_W;
		if (!has_pointers && !segment.executable())
			return {};
		std::string piece;
		for (uint64_t at = 0; at < segment.file_size; at += PIECE_BYTES) {
			piece.resize(
				std::min(PIECE_BYTES + sizeof(uint64_t), segment.file_size - at));
			NEE_CHECK(elf_.read(segment.offset + at, piece.size(), piece.data()));
			const uint64_t address = segment.address + at;
			if (text_.overlaps({address, address + piece.size()}))
				scan_code(piece, address);
			if (has_pointers)
				scan_pointers(piece, address);
		}
		return {};
	}

	void scan_code(std::string_view code, uint64_t address)
	{
		static_assert(FAR_REFERENCE_BYTES <= sizeof(uint64_t), "pieces overlap by a word");
		far_.branches.clear();
		far_.addresses.clear();
		find_far_references(code, address, far_);
		arch::find_address_uses(code, address, text_, elf_.fixed_address(), found_.uses);
		for (const uint64_t target : far_.branches)
			found_.direct.add(target);
		for (const uint64_t target : far_.addresses) {
			found_.direct.add(target);
			if (target % sizeof(int32_t) == 0)
				tables_.push_back(target);
		}
	}

	void scan_pointers(std::string_view data, uint64_t address)
	{
		const char *const bytes = data.data();
		const uint64_t start = text_.start, size = text_.size();
		uint64_t word;
		for (size_t at = -address % sizeof(word), end = data.size();
		     at + sizeof(word) <= end; at += sizeof(word)) {
			memcpy(&word, bytes + at, sizeof(word));
			if (word - start < size)
				found_.listed.add(word);
		}
	}

	// Position-independent code has tables of distances from the table. Zero if this entry
	// is none. clang sends the cases that cannot happen to the end of the function.
	uint64_t case_at(uint64_t table, uint64_t entry) const
	{
		const auto distance =
			value_at<int32_t>(elf_.bytes_at({entry, entry + sizeof(int32_t)}), 0);
		const uint64_t target = table + distance;
		return distance && target >= text_.start && target <= text_.end ? target : 0;
	}

	// A table ends no later than the next begins.
	void add_cases(const Range &table)
	{
		for (uint64_t entry = table.start; entry < table.end; entry += sizeof(int32_t)) {
			const uint64_t target = case_at(table.start, entry);
			if (!target)
				return;
			found_.listed.add(target);
		}
	}

	const ElfImage &elf_;
	const Range text_;
	References found_;
	FarReferences far_;
	std::vector<uint64_t> tables_;
};

} // namespace

Result<References> references_in(const ElfImage &elf, const Range &text)
{
	return Scan(elf, text).run();
}

} // namespace nee

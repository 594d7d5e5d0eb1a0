// SPDX-License-Identifier: GPL-2.0
#include "nee/image/source_frames.hpp"

#include <dwarf.h>

#include "nee/base/address_map.hpp"
#include "nee/image/dwarf/debug_info.hpp"

namespace nee {
namespace {

constexpr unsigned MAX_NESTING = 1024;

const char *name_of(Dwarf_Die &function)
{
	Dwarf_Attribute attribute;

	for (const unsigned kind : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
		if (const char *name =
			    dwarf_formstring(dwarf_attr_integrate(&function, kind, &attribute)))
			return name;
	}
	return "??";
}

SourceFrame position_of_instruction(Dwarf_Die &unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
	int line = 0;

	dwarf_lineno(row, &line);
	return {nullptr, dwarf_linesrc(row, nullptr, nullptr), unsigned(line)};
}

SourceFrame position_of_call(Dwarf_Die &unit, Dwarf_Die &call)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file, line = 0;

	if (dwarf_formudata(dwarf_attr(&call, DW_AT_call_file, &attribute), &file) ||
	    dwarf_getsrcfiles(&unit, &files, nullptr))
		return {};
	dwarf_formudata(dwarf_attr(&call, DW_AT_call_line, &attribute), &line);
	return {nullptr, dwarf_filesrc(files, file, nullptr, nullptr), unsigned(line)};
}

} // namespace

// The tree of calls that are inlined in one function.
class SourceFrames::InlinedCalls {
public:
	explicit InlinedCalls(Dwarf_Die function) { add_children(function, NO_CALL, 0); }

	// Innermost first.
	std::vector<Dwarf_Die> at(uint64_t address) const
	{
		const auto *piece = innermost_.find(address);
		std::vector<Dwarf_Die> calls;

		for (size_t i = piece ? piece->value : NO_CALL; i != NO_CALL; i = calls_[i].outer)
			calls.push_back(calls_[i].die);
		return calls;
	}

private:
	static constexpr size_t NO_CALL = SIZE_MAX;

	struct Call {
		Dwarf_Die die;
		size_t outer;
	};

	void add_children(Dwarf_Die scope, size_t outer, unsigned depth)
	{
		Dwarf_Die child;

		if (depth == MAX_NESTING || dwarf_child(&scope, &child))
			return;
		do {
			const int tag = dwarf_tag(&child);

			if (tag == DW_TAG_inlined_subroutine)
				add_children(child, add_call(child, outer), depth + 1);
			else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
				 tag == DW_TAG_catch_block)
				add_children(child, outer, depth + 1);
		} while (!dwarf_siblingof(&child, &child));
	}

	// Inner calls are added later, and so take their addresses from this one.
	size_t add_call(Dwarf_Die call, size_t outer)
	{
		Dwarf_Addr base, start, end;

		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(&call, next, &base, &start, &end)) > 0;) {
			if (start < end)
				innermost_.assign({start, end}, calls_.size());
		}
		calls_.push_back({call, outer});
		return calls_.size() - 1;
	}

	std::vector<Call> calls_;
	AddressMap<size_t> innermost_;
};

SourceFrames::SourceFrames(std::shared_ptr<const ElfImage> elf) : elf_(std::move(elf)) {}

SourceFrames::~SourceFrames() = default;

std::vector<SourceFrame> SourceFrames::at(uint64_t address, Lines lines)
{
	const DebugInfo *debug = elf_->debug_info();
	std::optional<Dwarf_Die> unit = debug ? debug->unit_at(address) : std::nullopt;

	if (!unit)
		return {};
	std::vector<SourceFrame> frames = {
		lines == Lines::Read ? position_of_instruction(*unit, address) : SourceFrame{}};
	const std::optional<Dwarf_Die> function = debug->function_at(address);

	if (!function)
		return frames;
	std::unique_ptr<InlinedCalls> &calls = functions_[function->addr];

	if (!calls)
		calls = std::make_unique<InlinedCalls>(*function);
	for (Dwarf_Die &call : calls->at(address)) {
		frames.back().inlined = name_of(call);
		frames.push_back(lines == Lines::Read ? position_of_call(*unit, call)
						      : SourceFrame{});
	}
	return frames;
}

SourceFrames *SourceFiles::find(const std::string &path)
{
	const auto [file, added] = files_.try_emplace(path);

	if (added) {
		if (auto elf = ElfImage::open(path))
			file->second = std::make_unique<SourceFrames>(*elf);
	}
	return file->second.get();
}

} // namespace nee

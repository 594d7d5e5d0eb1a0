// SPDX-License-Identifier: GPL-2.0
#include "nee/record/function_file.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/image/function_copy.hpp"

namespace nee {
namespace {

constexpr uint64_t MARGIN_BYTES = 128; // the reach of a short jump
// Small beside the 2 GiB that a distance can span, so that moving code within it seldom matters.
constexpr uint64_t GROUP_BYTES = 256 << 20;

// A distance in an instruction. Both places are offsets in the function's packed pieces.
struct Reference {
	uint64_t field, instruction_end;
	uint64_t target; // a real address
	bool is_short;
};

// Those that leave their piece. It decodes straight through, as perf annotate will.
std::vector<Reference> references_in(const FunctionFile::Pieces &pieces)
{
	std::vector<Reference> references;
	uint64_t base = 0;

	for (const CodeUnit *piece : pieces) {
		const std::string_view code(piece->copy->code.data(), piece->size());

		for (uint64_t at = 0; at < code.size();) {
			const arch::Encoding instruction = arch::encoding_of(code.substr(at));
			const uint64_t target = instruction.target(piece->start + at);
			const uint64_t size = instruction.relative ? instruction.immediate_size
								   : instruction.displacement_size;

			at += instruction ? instruction.size : 1;
			if (!instruction || piece->holds(target) ||
			    !(instruction.relative || instruction.is_rip_relative()))
				continue;
			const uint64_t after =
				instruction.relative ? 0 : instruction.immediate_size;

			references.push_back({base + at - after - size, base + at, target,
					      size < sizeof(int32_t)});
		}
		base += code.size();
	}
	return references;
}

// Where the packed pieces have the code that last stood at an address.
std::optional<uint64_t> packed_offset(const FunctionFile::Pieces &pieces, uint64_t address)
{
	std::optional<uint64_t> offset;
	uint64_t base = 0;

	for (const CodeUnit *piece : pieces) {
		if (piece->holds(address))
			offset = base + address - piece->start;
		base += piece->size();
	}
	return offset;
}

void put_distance(std::string &code, uint64_t field, int32_t distance)
{
	memcpy(&code[field - CODE_ADDRESS], &distance, sizeof(distance));
}

std::string name_or_address(std::string_view name, uint64_t address)
{
	return name.empty() ? format("%#" PRIx64, address) : printable(name);
}

} // namespace

// A function can be shorter than its copy, if the next has been written over its end.
bool FunctionFile::has_code(const CodeUnit &function)
{
	return function.copy && function.copy->code.size() >= function.size();
}

uint64_t FunctionFile::group_of(const Pieces &pieces)
{
	constexpr uint64_t NAMES_ONLY = 0, ANYWHERE = 1, FIRST_PLACED = 2;

	if (!has_code(*pieces.front()))
		return NAMES_ONLY;
	return references_in(pieces).empty() ? ANYWHERE
					     : FIRST_PLACED + pieces.front()->start / GROUP_BYTES;
}

uint64_t FunctionFile::add(const Pieces &pieces, const Namer &name_at)
{
	const auto references =
		has_code(*pieces.front()) ? references_in(pieces) : std::vector<Reference>();
	const bool has_margins = std::any_of(references.begin(), references.end(),
					     [](const Reference &each) { return each.is_short; });
	const uint64_t margin = has_margins ? MARGIN_BYTES : 0;
	const uint64_t start = next_offset_ += margin;

	code_.append(margin, arch::BREAKPOINT);
	for (const CodeUnit *piece : pieces) {
		const uint64_t offset = std::exchange(next_offset_, next_offset_ + piece->size());

		if (!has_code(*piece))
			continue;
		const FunctionCopy &copy = *piece->copy;

		code_.append(copy.code, 0, piece->size());
		for (const FunctionCopy::Line &row : copy.lines) {
			if (row.offset < piece->size())
				lines_.push_back(
					{offset + row.offset, copy.files[row.file], row.line});
		}
		if (!copy.lines.empty())
			lines_.push_back(
				{next_offset_, lines_.empty() ? "" : lines_.back().file, 0});
	}
	const Range own{start, next_offset_};
	std::map<uint64_t, uint64_t> landings; // the targets of short jumps, by offset

	symbols_.push_back({printable(pieces.front()->name), start, own.size()});
	code_.append(margin, arch::BREAKPOINT);
	next_offset_ += margin;
	for (const auto &[field, end, target, is_short] : references) {
		if (is_short) {
			landings[start + end + int8_t(code_[start + field - CODE_ADDRESS])] =
				target;
		} else if (const auto offset = packed_offset(pieces, target)) {
			put_distance(code_, start + field, int32_t(*offset - end));
		} else {
			const std::string name = name_at(target);
			std::string &known = targets_.try_emplace(target, name).first->second;

			// Other code has stood there at another time, or in another process.
			if (known != name)
				known.clear();
			references_.push_back({start + field, start + end, target});
			lowest_ = std::min(lowest_, pieces.front()->start);
		}
	}
	for (const auto &[offset, target] : landings) {
		if (!own.holds(offset))
			symbols_.push_back({name_or_address(name_at(target), target), offset, 1});
	}
	return start;
}

// The highest place below the functions' real addresses where the file covers no target.
uint64_t FunctionFile::link_address(uint64_t size) const
{
	for (uint64_t end = lowest_; !targets_.empty() && end >= size;) {
		const uint64_t start = (end - size) & -PAGE_BYTES;
		const auto next = targets_.lower_bound(start);

		if (next == targets_.end() || next->first >= start + size)
			return start;
		end = next->first;
	}
	return 0;
}

std::string FunctionFile::bytes(std::string_view build_id) const
{
	// A target that cannot be reached from the file is replaced by its last byte.
	const uint64_t elsewhere = next_offset_;
	const uint64_t address = link_address(elsewhere + 1);
	std::vector<NamedCode> symbols = symbols_, outside;
	std::string code = code_;
	bool reaches_all = true;

	for (const auto &[field, end, target] : references_) {
		const int64_t distance = target - address - end;
		const bool reaches = distance == int32_t(distance) && target - address > elsewhere;

		put_distance(code, field, int32_t(reaches ? distance : elsewhere - end));
		reaches_all &= reaches;
	}
	if (!reaches_all) {
		code += arch::BREAKPOINT;
		symbols.push_back({"[elsewhere]", elsewhere, 1});
	}
	for (const auto &[target, name] : targets_) {
		if (target - address > elsewhere)
			outside.push_back({name_or_address(name, target), target, 0});
	}
	return make_symbol_file(symbols, build_id, lines_, code, {address, std::move(outside)});
}

} // namespace nee

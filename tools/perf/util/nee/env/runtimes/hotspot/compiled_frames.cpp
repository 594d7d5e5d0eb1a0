// SPDX-License-Identifier: GPL-2.0
/*
 * An nmethod has a sorted array of PcDescs, one for each call and safepoint, or with
 * -XX:+DebugNonSafepoints for every stretch of code. Each leads into a stream of scopes. A scope
 * is the offset of its caller's scope, an index into the nmethod's metadata that gives the Method,
 * and an index into that method's bytecode.
 */
#include "nee/env/runtimes/hotspot/compiled_frames.hpp"

#include <algorithm>
#include <unordered_set>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"

namespace nee {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MAX_TABLE_BYTES = 16 << 20;
constexpr int32_t MAX_FRAME_WORDS = 1 << 20;
constexpr size_t MAX_INLINING = 1024;
constexpr uint64_t LOOKAHEAD_BYTES = 32;

// The instructions of which HotSpot makes prologues and epilogues.
struct Form {
	enum Effect {
		None,
		PushFramePointer,
		PopFramePointer,
		StoreFramePointer,
		Allocate,
		Return
	};

	std::string_view opcode;
	size_t operand_bytes;
	Effect effect{};
};

constexpr Form FORMS[] = {
	{"\x89\x84\x24"sv, 4, Form::None},		    // mov %eax,N(%rsp)
	{"\x55"sv, 0, Form::PushFramePointer},		    // push %rbp
	{"\x48\x8b\xec"sv, 0, Form::None},		    // mov %rsp,%rbp
	{"\x48\x83\xec"sv, 1, Form::Allocate},		    // sub $N,%rsp
	{"\x48\x81\xec"sv, 4, Form::Allocate},		    //
	{"\x48\x89\x6c\x24"sv, 1, Form::StoreFramePointer}, // mov %rbp,N(%rsp)
	{"\x48\x89\xac\x24"sv, 4, Form::StoreFramePointer}, //
	{"\x5d"sv, 0, Form::PopFramePointer},		    // pop %rbp
	{"\x49\x3b\x67"sv, 1, Form::None},		    // cmp N(%r15),%rsp
	{"\x49\x3b\xa7"sv, 4, Form::None},		    //
	{"\x49\x83\x7f"sv, 2, Form::None},		    // cmpq $0,N(%r15)
	{"\x49\x81\x7f"sv, 5, Form::None},		    //
	{"\x0f\x87"sv, 4, Form::None},			    // ja
	{"\x0f\x85"sv, 4, Form::None},			    // jne
	{"\xc3"sv, 0, Form::Return},			    // ret
};

} // namespace

CompiledFrames::CompiledFrames(const Process &process, const HotspotLayout &layout,
			       const HotspotBlob &blob)
	: layout_(&layout), start_(blob.start)
{
	const uint64_t base = blob.block + layout.block_header_bytes;
	const std::string header = process.read({base, base + layout.nmethod_bytes});
	const auto number = [&](uint64_t field) {
		return value_in<int32_t>(header, field).value_or(0);
	};
	const auto word = [&](uint64_t field) {
		return value_in<uint64_t>(header, field).value_or(0);
	};
	const auto read = [&](uint64_t start, uint64_t end) {
		return end - start <= MAX_TABLE_BYTES ? process.read({start, end}) : "";
	};
	const int32_t words = number(layout.blob_frame_words);

	frame_bytes_ = words > 0 && words < MAX_FRAME_WORDS ? words * WORD : 0;
	// It is 16 bits wide in some versions, and negative if there is none.
	body_ = start_ + std::max<int16_t>(int16_t(number(layout.blob_frame_complete)), 0);
	if (!blob.method)
		return;
	const auto place = [&](uint64_t field) {
		return layout.has_offsets ? base + number(field) : word(field);
	};
	const uint64_t data = layout.has_offsets ? word(layout.nmethod_constant_data) : base;
	const uint64_t pcs = data + number(layout.nmethod_pcs);
	const std::string rows = read(pcs, data + number(layout.nmethod_pcs_end));

	handlers_[0] = place(layout.nmethod_deopt_handler);
	handlers_[1] = place(layout.nmethod_deopt_handle_handler);
	original_return_offset_ = number(layout.nmethod_original_pc);
	if (layout.has_offsets) {
		const uint64_t changing = word(layout.blob_mutable_data);

		scopes_ = read(data + number(layout.nmethod_scopes),
			       data + number(layout.nmethod_constant_bytes));
		metadata_ = read(changing + number(layout.nmethod_metadata),
				 changing + number(layout.blob_mutable_bytes));
	} else {
		scopes_ = read(word(layout.nmethod_scopes), pcs);
		metadata_ =
			read(base + number(layout.nmethod_metadata), word(layout.nmethod_scopes));
	}
	for (uint64_t row = 0; layout.pc_bytes && row < rows.size(); row += layout.pc_bytes) {
		const Record record{value_in<uint32_t>(rows, row + layout.pc_offset).value_or(0),
				    value_in<uint32_t>(rows, row + layout.pc_scope).value_or(0)};

		if (record.scope && record.end <= blob.size())
			records_.push_back(record);
	}
}

// Follows the instructions until one shows where the stack pointer stands.
std::optional<FrameLinks> CompiledFrames::links_at(const Process &process, uint64_t address) const
{
	const std::string bytes = process.read({address, address + LOOKAHEAD_BYTES});
	std::string_view code = bytes;
	int64_t moved = 0;

	for (;;) {
		const Form *form =
			std::find_if(std::begin(FORMS), std::end(FORMS), [&](const Form &each) {
				return starts_with(code, each.opcode) &&
				       code.size() >= each.opcode.size() + each.operand_bytes;
			});

		if (form == std::end(FORMS))
			return std::nullopt;
		code.remove_prefix(form->opcode.size());
		if (form->effect == Form::Return)
			return moved < 0 ? std::nullopt
					 : std::optional(FrameLinks{uint64_t(moved), moved > 0});
		if (form->effect == Form::Allocate || form->effect == Form::StoreFramePointer) {
			const bool stores = form->effect == Form::StoreFramePointer;
			uint32_t size = 0;

			memcpy(&size, code.data(), stores ? 0 : form->operand_bytes);
			const int64_t offset = moved - size + int64_t(frame_bytes_ - WORD);

			if (address >= body_ || offset < 0)
				return std::nullopt;
			return FrameLinks{uint64_t(offset), offset && !stores};
		}
		moved += int64_t(WORD) * ((form->effect == Form::PopFramePointer) -
					  (form->effect == Form::PushFramePointer));
		code.remove_prefix(form->operand_bytes);
	}
}

std::optional<uint64_t> CompiledFrames::original_return_offset(uint64_t address) const
{
	if (address != handlers_[0] && address != handlers_[1])
		return std::nullopt;
	return original_return_offset_;
}

std::vector<CompiledFrames::Record>::const_iterator
CompiledFrames::record_from(uint64_t address) const
{
	return std::partition_point(records_.begin(), records_.end(), [&](const Record &record) {
		return start_ + record.end < address;
	});
}

bool CompiledFrames::has_record(uint64_t end) const
{
	const auto record = record_from(end);

	return record != records_.end() && start_ + record->end == end;
}

bool CompiledFrames::is_return_address(uint64_t address) const
{
	return has_record(address) || original_return_offset(address);
}

JavaScope CompiledFrames::read_scope(uint32_t &offset) const
{
	JavaNumbers stream(*layout_, scopes_, offset);

	offset = stream.number();
	const uint64_t method = stream.number();
	// One is added, so that zero can stand for the method's entry.
	const uint32_t index = stream.number();

	return {value_in<uint64_t>(metadata_, (method - 1) * WORD).value_or(0), index - !!index};
}

std::vector<JavaScope> CompiledFrames::scopes_before(uint64_t address) const
{
	const auto record = record_from(address);
	std::vector<JavaScope> scopes;

	for (uint32_t offset = record == records_.end() ? 0 : record->scope;
	     offset && scopes.size() < MAX_INLINING;)
		scopes.push_back(read_scope(offset));
	return scopes;
}

std::vector<uint64_t> CompiledFrames::methods() const
{
	std::unordered_set<uint32_t> seen;
	std::vector<uint64_t> methods;

	for (const Record &record : records_) {
		for (uint32_t offset = record.scope; offset && seen.insert(offset).second;)
			methods.push_back(read_scope(offset).method);
	}
	std::sort(methods.begin(), methods.end());
	methods.erase(std::unique(methods.begin(), methods.end()), methods.end());
	return methods;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/code_map.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "nee/base/text.hpp"
#include "nee/image/flow/slots.hpp"
#include "nee/image/go_functions.hpp"

namespace nee {
namespace {

class GeneratedMap final : public CodeMap {
public:
	explicit GeneratedMap(std::function<std::string(const Range &)> read)
		: read_(std::move(read))
	{
	}

	std::string read(const Range &range) const override { return read_(range); }
	bool is_generated() const override { return true; }

private:
	std::function<std::string(const Range &)> read_;
};

class ImageMap final : public CodeMap {
public:
	explicit ImageMap(const ElfImage &elf) : elf_(elf), frames_(elf), code_(elf.code_ranges())
	{
		for (const Symbol &symbol : elf.symbols()) {
			if (symbol.kind != Symbol::Kind::Data && symbol.size)
				functions_.push_back(&symbol);
			starts_.push_back(symbol.address);
		}
		std::sort(starts_.begin(), starts_.end());
		std::sort(functions_.begin(), functions_.end(),
			  [](const Symbol *left, const Symbol *right) {
				  return left->address < right->address;
			  });
		for_each_slot(elf, [this](const Slot &slot) {
			if (slot.kind == Slot::Kind::Pointer)
				pointers_[slot.address] = slot.value;
			if (slot.kind == Slot::Kind::Import)
				imports_[slot.address] = slot.name;
		});
	}

	std::string read(const Range &range) const override
	{
		for (const Segment &segment : elf_.segments()) {
			const Range stored{segment.address, segment.address + segment.file_size};
			if (stored.holds(range.start))
				return std::string(elf_.bytes_at(
					{range.start, std::min(range.end, stored.end)}));
		}
		return {};
	}

	std::optional<uint64_t> pointer_at(uint64_t address) const override
	{
		const auto pointer = pointers_.find(address);
		return pointer == pointers_.end() ? CodeMap::pointer_at(address) : pointer->second;
	}

	std::optional<CodePart> part_at(uint64_t address) const override
	{
		const auto after = std::partition_point(
			functions_.begin(), functions_.end(),
			[&](const Symbol *symbol) { return symbol->address <= address; });
		if (after != functions_.begin()) {
			const Symbol &symbol = *after[-1];
			if (address - symbol.address < symbol.size)
				return CodePart{{symbol.address, symbol.address + symbol.size},
						symbol.name};
		}
		if (const std::optional<Range> part = frames_.part_at(address))
			return CodePart{*part, {}};
		return label_at(address);
	}

	FrameState frame_at(uint64_t address) const override { return frames_.frame_at(address); }

	std::vector<uint64_t> landing_pads(uint64_t address) const override
	{
		return frames_.landing_pads(address);
	}

	std::string_view import_at(uint64_t slot) const override
	{
		const auto import = imports_.find(slot);
		return import == imports_.end() ? std::string_view() : import->second;
	}

	bool is_go(uint64_t address) const override
	{
		const GoFunctions *go = elf_.go_functions();
		const GoFunction *function =
			go && go->uses_registers() ? go->holding(address) : nullptr;
		// Assembly, and the wrappers that it calls, have the older convention.
		return function && !function->assembly &&
		       !ends_with(part_at(address).value_or(CodePart()).name, ".abi0");
	}

	bool is_fixed() const override { return elf_.fixed_address(); }
	bool is_generated() const override { return false; }

private:
	// A symbol without a size reaches to the next.
	std::optional<CodePart> label_at(uint64_t address) const
	{
		const auto next = std::upper_bound(starts_.begin(), starts_.end(), address);
		if (next == starts_.begin() || next[-1] != address)
			return std::nullopt;
		for (const Range &code : code_) {
			if (code.holds(address))
				return CodePart{{address, next == starts_.end()
								  ? code.end
								  : std::min(*next, code.end)},
						"a label"};
		}
		return std::nullopt;
	}

	const ElfImage &elf_;
	FrameTable frames_;
	std::vector<Range> code_;
	std::vector<const Symbol *> functions_; // by address
	std::vector<uint64_t> starts_;
	std::unordered_map<uint64_t, uint64_t> pointers_;
	std::unordered_map<uint64_t, std::string_view> imports_;
};

} // namespace

bool CodePart::is_cold() const
{
	// gcc 8 numbers them. LLVM's numbered ones are called, and so never jumped to.
	const size_t suffix = name.rfind(".cold");
	return suffix != name.npos &&
	       name.find_first_not_of(".0123456789", suffix + strlen(".cold")) == name.npos;
}

std::optional<uint64_t> CodeMap::pointer_at(uint64_t address) const
{
	uint64_t pointer;
	const std::string bytes = read({address, address + sizeof(pointer)});
	if (bytes.size() != sizeof(pointer))
		return std::nullopt;
	memcpy(&pointer, bytes.data(), sizeof(pointer));
	return pointer;
}

std::unique_ptr<CodeMap> map_image(const ElfImage &elf)
{
	return std::make_unique<ImageMap>(elf);
}

std::unique_ptr<CodeMap> map_generated_code(std::function<std::string(const Range &)> read)
{
	return std::make_unique<GeneratedMap>(std::move(read));
}

} // namespace nee

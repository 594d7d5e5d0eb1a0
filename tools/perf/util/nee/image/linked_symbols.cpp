// SPDX-License-Identifier: GPL-2.0
#include "nee/image/linked_symbols.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

// A program's thread-local block ends at the thread pointer.
Result<uint64_t> thread_block_size(const ElfImage &image)
{
	GElf_Phdr segment;
	for (int index = 0; gelf_getphdr(image.handle(), index, &segment); index++) {
		if (segment.p_type == PT_TLS) {
			const uint64_t alignment = std::max<uint64_t>(segment.p_align, 1);
			return segment.p_memsz +
			       (-(segment.p_vaddr + segment.p_memsz) & (alignment - 1));
		}
	}
	return fail("the file has no thread-local data");
}

} // namespace

Result<uint64_t> LinkedSymbols::value_of(std::string_view name, uint64_t user) const
{
	if (values_.empty()) {
		for (const Symbol &symbol : image_.symbols()) {
			auto &value =
				values_.try_emplace(symbol.name, symbol.address).first->second;
			if (value != symbol.address)
				value.reset();
		}
	}
	const auto found = values_.find(name);
	if (found != values_.end() && found->second)
		return *found->second;
	if (found != values_.end()) {
		if (!statics_)
			statics_.emplace(image_);
		if (const std::optional<uint64_t> value = statics_->seen_from(user, name))
			return *value;
		return Error{"several symbols are called " + std::string(name) +
			     "; build with -g to tell them apart"};
	}
	if (starts_with(name, ".L"))
		return Error{std::string(name) +
			     " is a label that was not kept; build with -Wa,-L -Wl,--discard-none"};
	return Error{"the file has no symbol " + std::string(name) + "; it may have been stripped"};
}

Result<uint64_t> LinkedSymbols::resolve(std::string_view symbol, uint64_t user, uint64_t bias) const
{
	const std::string_view name = symbol.substr(0, symbol.find('@'));
	const std::string relocation = lower_case(symbol.substr(name.size()));
	if (relocation.empty())
		return NEE_TRY(value_of(name, user)) + bias;
	if (relocation != "@tpoff" && relocation != "@dtpoff")
		return fail("%s cannot be resolved", relocation.c_str());

	// In a program, the linker turns each access through the module's block into one
	// from the thread pointer.
	const uint64_t offset = NEE_TRY(value_of(name, user));
	if (relocation == "@dtpoff" && !image_.is_program())
		return offset;
	return offset - NEE_TRY(thread_block_size(image_));
}

} // namespace nee

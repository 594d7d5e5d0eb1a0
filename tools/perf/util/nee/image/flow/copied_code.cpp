// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/copied_code.hpp"

#include <algorithm>
#include <unordered_map>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/flow/callees.hpp"
#include "nee/image/flow/exits.hpp"

namespace nee {
namespace {

constexpr uint64_t MAX_TEMPLATE_BYTES = 64 << 10;

// By the start of their names.
constexpr std::string_view COPIED_FUNCTIONS[] = {
	// V8 gives each interpreted function a copy, under --interpreted-frames-native-stack.
	"Builtins_InterpreterEntryTrampoline",
	// CoreCLR copies the write barrier that suits its collector.
	"JIT_WriteBarrier", "JIT_CheckedWriteBarrier", "JIT_ByRefWriteBarrier", "JIT_Patched"};

// What is left of a name without one of these endings; or nothing.
std::optional<std::string_view> stem_of(std::string_view name,
					std::initializer_list<std::string_view> endings)
{
	for (const std::string_view ending : endings) {
		if (ends_with(name, ending))
			return name.substr(0, name.size() - ending.size());
	}
	return std::nullopt;
}

bool by_address(const arch::AddressUse &left, const arch::AddressUse &right)
{
	return left.address < right.address;
}

bool works_anywhere(std::string_view code, const Range &function)
{
	for (uint64_t at = function.start; at < function.end;) {
		const arch::Encoding one = arch::encoding_of(code.substr(at - function.start));
		if (!one ||
		    ((one.relative || one.is_rip_relative()) && !function.holds(one.target(at))))
			return false;
		at += one.size;
	}
	return true;
}

} // namespace

CopiedCode::CopiedCode(const ElfImage &elf, const CodeMap &map, std::vector<arch::AddressUse> uses)
	: elf_(elf), map_(map), uses_(std::move(uses))
{
	std::sort(uses_.begin(), uses_.end(), by_address);
	find_labelled();
}

void CopiedCode::find_labelled()
{
	std::unordered_map<std::string_view, uint64_t> ends;
	for (const Symbol &symbol : elf_.symbols()) {
		// Red Hat's toolchain puts such a pair, .annobin_FILE, around each object's code.
		if (symbol.size || symbol.kind == Symbol::Kind::Data ||
		    starts_with(symbol.name, "."))
			continue;
		if (const auto stem = stem_of(symbol.name, {"_end", "_End", "_END"}))
			ends.emplace(*stem, symbol.address);
	}
	if (ends.empty())
		return;
	for (const Symbol &symbol : elf_.symbols()) {
		const auto stem = stem_of(
			symbol.name, {"_start", "_Start", "_START", "_begin", "_Begin", "_BEGIN"});
		const auto end = ends.find(stem.value_or(symbol.name));
		if (end == ends.end() || end->second - symbol.address > MAX_TEMPLATE_BYTES)
			continue;
		// Assembly has such labels around its loops too.
		if (const auto part = map_.part_at(symbol.address);
		    part && part->start == symbol.address)
			labelled_.push_back({symbol.address, end->second});
	}
}

bool CopiedCode::holds(const CodePart &part, uint64_t site)
{
	const auto has_name = [&](std::string_view start) { return starts_with(part.name, start); };
	const auto has_site = [&](const Range &range) { return range.holds(site); };
	if (last_read_.first != part.start)
		last_read_ = {part.start, is_read(part.start)};
	return last_read_.second || std::any_of(labelled_.begin(), labelled_.end(), has_site) ||
	       std::any_of(std::begin(COPIED_FUNCTIONS), std::end(COPIED_FUNCTIONS), has_name);
}

bool CopiedCode::could_be_copied(const CodePart &function, const CodeSurvey &survey)
{
	const std::string_view code =
		function.size() <= MAX_TEMPLATE_BYTES ? elf_.bytes_at(function) : "";
	return code.size() == function.size() && works_anywhere(code, function) &&
	       (survey.is_listed(function.start) || is_exported(function.start) ||
		std::binary_search(uses_.begin(), uses_.end(), arch::AddressUse{function.start, 0},
				   by_address));
}

bool CopiedCode::is_exported(uint64_t function)
{
	if (!exported_) {
		exported_.emplace();
		const std::string_view table = table_named(elf_.handle(), ".dynsym");
		for (size_t at = 0; at < table.size(); at += sizeof(Elf64_Sym))
			exported_->push_back(value_at<Elf64_Sym>(table, at).st_value);
		std::sort(exported_->begin(), exported_->end());
	}
	return std::binary_search(exported_->begin(), exported_->end(), function);
}

bool CopiedCode::is_read(uint64_t function)
{
	const auto reads = [this](const arch::AddressUse &use) {
		const std::optional<CodePart> user = map_.part_at(use.end - 1);
		if (!user || user->size() > MAX_FUNCTION_BYTES)
			return false;
		const std::string_view code = elf_.bytes_at(*user);
		return code.size() == user->size() &&
		       arch::leads_to_read(code, user->start, use.end - user->start,
					   [this](uint64_t call) { return calls_copier(call); });
	};
	const auto [first, last] = std::equal_range(uses_.begin(), uses_.end(),
						    arch::AddressUse{function, 0}, by_address);
	return std::any_of(first, last, reads);
}

bool CopiedCode::calls_copier(uint64_t address)
{
	Decoder decoder{};
	const std::optional<Step> call =
		decoder.decode(map_.read({address, address + MAX_INSTRUCTION_BYTES}), address);
	const std::string_view name = call ? callee_name(map_, decoder, *call) : "";
	return contains(name, "memcpy") || contains(name, "mempcpy") || contains(name, "memmove");
}

} // namespace nee

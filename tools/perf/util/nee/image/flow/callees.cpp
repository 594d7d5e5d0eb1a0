// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/callees.hpp"

#include <set>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"

namespace nee {

std::optional<uint64_t> plt_slot_at(const CodeMap &map, Decoder &decoder, uint64_t address)
{
	const std::string bytes = map.read({address, address + MAX_INSTRUCTION_BYTES});
	std::optional<Step> step = decoder.decode(bytes, address);
	if (step && step->kind == Step::Kind::Padding)
		step = decoder.decode(std::string_view(bytes).substr(step->size), step->end());
	if (!step || step->kind != Step::Kind::Jump || !step->first.is_fixed_memory())
		return std::nullopt;
	return step->first.value;
}

std::string_view callee_name(const CodeMap &map, Decoder &decoder, const Step &call)
{
	if (call.first.is_fixed_memory())
		return map.import_at(call.first.value);
	if (!call.is_direct() || map.is_generated())
		return {};
	const std::optional<CodePart> part = map.part_at(call.first.value);
	if (part && part->start == call.first.value && !part->name.empty())
		return part->name;
	const std::optional<uint64_t> slot = plt_slot_at(map, decoder, call.first.value);
	return slot ? map.import_at(*slot) : std::string_view();
}

bool never_returns(std::string_view name)
{
	// Without the underscores that many start with.
	static const std::set<std::string_view> NAMES = {
		"Exit",		"Unwind_Resume",  "ZSt9terminatev",
		"abort",	"assert_fail",	  "chk_fail",
		"cxa_bad_cast", "cxa_bad_typeid", "cxa_call_unexpected",
		"cxa_rethrow",	"cxa_throw",	  "exit",
		"fortify_fail", "libc_fatal",	  "longjmp",
		"longjmp_chk",	"pthread_exit",	  "quick_exit",
		"siglongjmp",	"stack_chk_fail"};

	consume(name, "__GI_");
	name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
	return NAMES.count(name) || (starts_with(name, "ZSt") && contains(name, "__throw_"));
}

} // namespace nee

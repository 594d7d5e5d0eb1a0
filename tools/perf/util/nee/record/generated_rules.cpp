// SPDX-License-Identifier: GPL-2.0
#include "nee/record/generated_rules.hpp"

#include "nee/env/runtimes/runtime.hpp"
#include "nee/image/elf_writer.hpp"
#include "nee/image/function_copy.hpp"

namespace nee {

GeneratedRules::File GeneratedRules::make_file(const CodeUnit &function)
{
	const FunctionCopy &copy = *function.copy;
	const std::string eh_frame = copy.eh_frame.empty()
					     ? runtime_of(function).eh_frame_for(copy.code)
					     : copy.eh_frame;
	const std::pair key(copy.code.size(), eh_frame);

	if (eh_frame.empty() || (by_rules_.size() >= MAX_FILES && !by_rules_.count(key)))
		return nullptr;
	const auto [entry, added] = by_rules_.try_emplace(key);

	if (added)
		entry->second = open_in_memory(make_unwind_file(key.first, eh_frame), "jit");
	return entry->second;
}

CodePlace GeneratedRules::place_of(const CodeUnit &function, uint64_t address)
{
	CodePlace place{nullptr, function.start - CODE_ADDRESS,
			address == function.start + function.entry};

	if (!function.copy)
		return place;
	const auto [entry, added] = by_function_.try_emplace(&function);

	if (added)
		entry->second = make_file(function);
	place.elf = entry->second;
	return place;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include <set>

#include "nee/env/runtimes/gdb_jit_code.hpp"

// Only their symbols are used, which make this program pass for a runtime.
// NOLINTBEGIN
char __jit_debug_descriptor, __jit_debug_register_code;
// NOLINTEND

namespace nee {
namespace {

const uint64_t BIAS = MEMORY_BASE - reinterpret_cast<uintptr_t>(&__jit_debug_descriptor);

std::unique_ptr<Environment> follow_empty_list()
{
	const auto source = std::make_shared<CodeSource>(
		CodeSource{"file", "runtime", *ElfImage::open("/proc/self/exe"), true});
	const auto image = std::make_shared<CodeUnit>(CodeUnit{{0, UINT64_MAX}, source, BIAS, {}});
	auto list = follow_gdb_jit(std::make_shared<RuntimeSetup>());
	Process process = process_holding({});
	Findings findings;
	list->follow_image(process, {true, image}, findings);
	return list;
}

// The changes must add up to the functions that are there.
void check(const Findings &findings, const Environment &list)
{
	std::set<CodeRef> live;
	for (const auto &[added, unit] : findings.changes)
		assert(added ? live.insert(unit).second : live.erase(unit));

	uint64_t end = 0;
	list.for_each([&](const CodeRef &function) {
		assert(live.erase(function) && function->start >= end);
		end = function->end;
		assert(end > function->start);
	});
	assert(live.empty() && findings.warnings.size() <= 1);
}

} // namespace

// The input is the target's memory, and starts with the descriptor.
void fuzz(std::string_view input)
{
	static const std::unique_ptr<Environment> EMPTY = follow_empty_list();
	Process process = process_holding(input);
	const std::unique_ptr<Environment> list = EMPTY->fork(process);
	Findings findings;

	list->refresh(process, {}, findings);
	check(findings, *list);
	list->follow_hook(process,
			  {reinterpret_cast<uintptr_t>(&__jit_debug_register_code) + BIAS, {}},
			  findings);
	check(findings, *list);
}

} // namespace nee

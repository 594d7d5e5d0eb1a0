// SPDX-License-Identifier: GPL-2.0
#include "nee/record/bpf_profile.hpp"

#include <algorithm>
#include <cinttypes>
#include <linux/perf_event.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

using KernelSymbols = std::map<uint64_t, std::string_view>;

KernelSymbols functions_in(std::string_view kallsyms)
{
	KernelSymbols symbols;
	while (!kallsyms.empty()) {
		std::string_view line = take_line(kallsyms);
		const uint64_t address = parse_hex(take_word(line)).value_or(0);
		take_word(line);
		const std::string_view name = take_word(line);
		if (address && !starts_with(name, "__pfx_"))
			symbols.emplace(address, name);
	}
	return symbols;
}

std::string label_of(uint64_t callee, const KernelSymbols &symbols)
{
	const auto after = symbols.upper_bound(callee);
	if (after == symbols.begin())
		return "helpers, whose names are hidden";
	const std::string name(std::prev(after)->second);

	if (name == "asm_exc_page_fault")
		return "page faults";
	if (starts_with(name, "asm_"))
		return "interrupts";
	// The JIT calls each kind of map's own function, in place of the helper.
	if (contains(name, "lookup_") && contains(name, "_elem") && !contains(name, "delete"))
		return "map look-ups: " + name;
	return "helper: " + name;
}

double percent(uint64_t part, uint64_t whole)
{
	return 100 * double(part) / double(whole);
}

std::string lines_of(const std::map<std::string, uint64_t> &parts, uint64_t total)
{
	std::multimap<uint64_t, std::string, std::greater<>> sorted;
	for (const auto &[label, count] : parts)
		sorted.emplace(count, label);
	std::string text;
	for (const auto &[count, label] : sorted)
		text += format("  %6.1f%% %9" PRIu64 "  %s\n", percent(count, total), count,
			       printable(label).c_str());
	return text;
}

} // namespace

void BpfProfile::add(const nee_sample &sample, const BpfCode &code)
{
	if (!sample.measures_time)
		return;
	total_++;
	stacks_ |= sample.chain != nullptr;
	if (sample.in_user_mode)
		return;
	if (const BpfFunction *function = code.find(sample.ip)) {
		samples_[function->program].total++;
		samples_[function->program].own[function->name()]++;
		return;
	}

	// What a trampoline calls is mostly the kernel's own work, and so it is passed over.
	uint64_t callee = sample.ip;
	for (size_t index = 0; index < sample.chain_size; index++) {
		const uint64_t address = sample.chain[index];
		const BpfFunction *function = code.find(address);
		if (function && code.programs()[function->program].id) {
			samples_[function->program].total++;
			samples_[function->program].callees[callee]++;
			return;
		}
		if (address < PERF_CONTEXT_MAX)
			callee = address;
	}
}

std::vector<size_t> BpfProfile::sampled() const
{
	std::vector<size_t> indexes;
	for (const auto &[index, samples] : samples_)
		indexes.push_back(index);
	std::stable_sort(indexes.begin(), indexes.end(), [this](size_t a, size_t b) {
		return samples_.at(a).total > samples_.at(b).total;
	});
	return indexes;
}

std::string BpfProfile::text(const std::vector<size_t> &programs, std::string_view kallsyms) const
{
	const KernelSymbols symbols = functions_in(kallsyms);
	std::string text;

	for (const size_t index : programs) {
		const RecordedProgram &program = programs_[index];
		const Samples &samples = samples_.at(index);
		text += "\n" + printable(program.name) +
			(program.id ? format(" (BPF program %u)", program.id) : "") +
			format(": %" PRIu64 " samples, %.2f%% of all\n", samples.total,
			       percent(samples.total, total_));
		if (!program.id)
			continue;

		std::map<std::string, uint64_t> parts;
		for (const auto &[name, count] : samples.own)
			parts[name == program.name ? "own code" : "own code: " + name] += count;
		for (const auto &[address, count] : samples.callees)
			parts[label_of(address, symbols)] += count;
		text += lines_of(parts, samples.total);
	}
	return stacks_ ? text : text + "\nHelpers and map look-ups are left out; they need -g.\n";
}

} // namespace nee

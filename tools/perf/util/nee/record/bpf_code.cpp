// SPDX-License-Identifier: GPL-2.0
#include "nee/record/bpf_code.hpp"

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr std::string_view PROGRAM_PREFIX = "bpf_prog_";

} // namespace

std::string BpfFunction::name() const
{
	const size_t end_of_tag = symbol.find('_', PROGRAM_PREFIX.size());
	return starts_with(symbol, PROGRAM_PREFIX) && end_of_tag != symbol.npos
		       ? symbol.substr(end_of_tag + 1)
		       : symbol;
}

void BpfCode::on_symbol(nee_bpf_symbol symbol)
{
	if (symbol.gone) {
		if (functions_.erase(symbol.start))
			write_(symbol);
		return;
	}
	make_room(symbol);
	write_(symbol);

	BpfFunction function = {symbol.name, symbol.size, symbol.size_is_a_guess, programs_.size()};
	if (starts_with(function.symbol, PROGRAM_PREFIX))
		function.program = loading_.emplace(symbol.tid, programs_.size()).first->second;
	if (function.program == programs_.size())
		programs_.push_back({0, function.name()});
	functions_[symbol.start] = std::move(function);
}

// Resolves the new symbol's overlaps. A symbol whose size is a guess is shortened to fit. Any
// other that overlaps it is of code whose unloading was not seen, and is removed.
void BpfCode::make_room(nee_bpf_symbol &symbol)
{
	auto other = functions_.lower_bound(symbol.start);
	if (other != functions_.begin())
		--other;

	while (other != functions_.end() && other->first < symbol.start + symbol.size) {
		auto &[start, function] = *other;
		nee_bpf_symbol old = {start, function.size, function.symbol.c_str(),
				      0,     true,	    false};

		if (start + function.size <= symbol.start) {
			++other;
		} else if (symbol.size_is_a_guess && start > symbol.start) {
			symbol.size = start - symbol.start;
		} else if (function.size_is_a_guess && start < symbol.start) {
			write_(old);
			old.gone = false;
			old.size = function.size = symbol.start - start;
			write_(old);
		} else {
			write_(old);
			other = functions_.erase(other);
		}
	}
}

void BpfCode::on_load(uint32_t tid, uint32_t id)
{
	if (const auto load = loading_.extract(tid))
		programs_[load.mapped()].id = id;
}

const BpfFunction *BpfCode::find(uint64_t address) const
{
	auto function = functions_.upper_bound(address);
	if (function == functions_.begin())
		return nullptr;
	--function;
	return address - function->first < function->second.size ? &function->second : nullptr;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/function_body.hpp"

#include <algorithm>

namespace nee {

FunctionBody::FunctionBody(const CodeMap &map, Decoder &decoder, const Range &range)
	: Range(range), decoder_(&decoder), bytes_(map.read(range)), marks_(range.size())
{
}

std::optional<Step> FunctionBody::decode(uint64_t address) const
{
	if (address - start >= bytes_.size())
		return std::nullopt;
	return decoder_->decode(std::string_view(bytes_).substr(address - start), address);
}

bool FunctionBody::claim(const Step &step)
{
	const auto first = marks_.begin() + (step.address - start);
	if (std::count(first, first + step.size, Mark::Unseen) != step.size)
		return false;
	mark({step.address, step.end()}, Mark::Inside);
	*first = Mark::Start;
	return true;
}

void FunctionBody::mark(const Range &range, Mark mark)
{
	for (uint64_t at = std::max(range.start, start); at < std::min(range.end, end); at++)
		marks_[at - start] = mark;
}

std::vector<Range> FunctionBody::unseen() const
{
	std::vector<Range> gaps;
	for (uint64_t at = start; at < end; at++) {
		if (mark_at(at) != Mark::Unseen)
			continue;
		if (gaps.empty() || gaps.back().end != at)
			gaps.push_back({at, at});
		gaps.back().end++;
	}
	return gaps;
}

bool FunctionBody::sweep(const Range &range, const std::function<bool(const Step &)> &visit) const
{
	uint64_t at = range.start;
	while (at < range.end) {
		const std::optional<Step> step = decode(at);
		if (!step || step->kind == Step::Kind::Implausible || !visit(*step))
			return false;
		at = step->end();
	}
	return at == range.end;
}

bool FunctionBody::is_boundary(uint64_t address)
{
	if (boundaries_.empty()) {
		boundaries_.resize(size());
		const auto note = [&](const Step &step) -> bool {
			return boundaries_[step.address - start] = true;
		};
		if (!sweep(*this, note))
			boundaries_.assign(size(), false);
	}
	return boundaries_[address - start];
}

} // namespace nee

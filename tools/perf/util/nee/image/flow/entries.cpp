// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/entries.hpp"

#include <map>
#include <set>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"
#include "nee/image/flow/callees.hpp"
#include "nee/image/flow/function_body.hpp"

namespace nee {
namespace {

constexpr size_t MAX_STACK_CHECK_STEPS = 8;
constexpr uint64_t MAX_RESOLVER_BYTES = 4096;
constexpr size_t MAX_RESOLVER_CALLEES = 8;
constexpr size_t MAX_IMPLEMENTATIONS = 64;

bool goes_straight_on(const Step &step)
{
	return step.kind != Step::Kind::Jump && step.kind != Step::Kind::Branch &&
	       step.kind != Step::Kind::Return && step.kind != Step::Kind::Trap;
}

// Whether the block at `address` saves the arguments and calls runtime.morestack.
bool grows_stack(const CodeMap &map, Decoder &decoder, const FunctionBody &body, uint64_t address)
{
	bool grows = false;
	body.sweep({address, body.end}, [&](const Step &step) {
		if (step.kind != Step::Kind::Call)
			return goes_straight_on(step);
		grows = starts_with(callee_name(map, decoder, step), "runtime.morestack");
		return false;
	});
	return grows;
}

// Collects the functions that a resolver, and those that it calls, refer to.
class ResolverScan {
public:
	explicit ResolverScan(const CodeMap &map) : map_(map) {}

	ResolverChoices run(uint64_t resolver)
	{
		for (pending_ = {resolver}; !pending_.empty();) {
			const std::optional<Range> part = function_at(pending_.back());
			pending_.pop_back();
			if (!part || part->size() > MAX_RESOLVER_BYTES ||
			    scanned_.size() > MAX_RESOLVER_CALLEES ||
			    !scanned_.insert(part->start).second)
				continue;
			FunctionBody(map_, decoder_, *part).sweep(*part, [this](const Step &step) {
				visit(step);
				return true;
			});
		}
		std::vector<Range> functions;
		for (const auto &[start, end] : found_) {
			if (!scanned_.count(start))
				functions.push_back({start, end});
		}
		return {functions, imports_};
	}

private:
	std::optional<Range> function_at(uint64_t address) const
	{
		const std::optional<CodePart> part = map_.part_at(address);
		return part && part->start == address ? std::optional<Range>(*part) : std::nullopt;
	}

	bool add(std::optional<uint64_t> address)
	{
		const std::optional<Range> function =
			address ? function_at(*address) : std::nullopt;
		if (!function || found_.size() == MAX_IMPLEMENTATIONS)
			return false;
		found_[function->start] = function->end;
		return true;
	}

	void add_table(uint64_t address)
	{
		for (size_t left = MAX_IMPLEMENTATIONS; left && add(map_.pointer_at(address));
		     left--)
			address += sizeof(uint64_t);
	}

	void visit(const Step &step)
	{
		const Place &source = step.second;
		if (step.kind == Step::Kind::Call || step.kind == Step::Kind::Jump) {
			if (step.is_direct())
				pending_.push_back(step.first.value);
		} else if (step.kind == Step::Kind::LoadAddress && source.is_fixed_memory()) {
			if (!add(source.value))
				add_table(source.value);
		} else if (source.is_fixed_memory()) {
			if (!add(map_.pointer_at(source.value)) &&
			    !map_.import_at(source.value).empty())
				imports_.push_back(source.value);
		} else if (map_.is_fixed() && source.kind == Place::Kind::Memory) {
			add_table(source.value);
		} else if (map_.is_fixed() && step.kind == Step::Kind::Move &&
			   source.kind == Place::Kind::Constant) {
			add(source.value);
		}
	}

	const CodeMap &map_;
	Decoder decoder_;
	std::vector<uint64_t> pending_, imports_;
	std::set<uint64_t> scanned_;
	std::map<uint64_t, uint64_t> found_; // each function's end, by its start
};

} // namespace

std::optional<uint64_t> past_stack_check(const CodeMap &map, const Range &function)
{
	if (function.size() > MAX_FUNCTION_BYTES)
		return std::nullopt;
	Decoder decoder{};
	const FunctionBody body(map, decoder, function);
	std::optional<uint64_t> past;
	size_t steps = 0;
	// A large frame has two branches to the same block.
	body.sweep(function, [&](const Step &step) {
		if (step.kind != Step::Kind::Branch)
			return goes_straight_on(step) && ++steps < MAX_STACK_CHECK_STEPS;
		if (!body.holds(step.first.value) ||
		    !grows_stack(map, decoder, body, step.first.value))
			return false;
		past = step.end();
		return true;
	});
	return past;
}

std::vector<Transfer> transfers_from(const CodeMap &map, const Range &function)
{
	std::vector<Transfer> transfers;
	if (function.size() > MAX_FUNCTION_BYTES)
		return transfers;
	Decoder decoder{};
	bool always = true;
	const bool whole =
		FunctionBody(map, decoder, function).sweep(function, [&](const Step &step) {
			always &= step.kind != Step::Kind::Branch;
			const bool leaves = step.kind == Step::Kind::Call ||
					    step.kind == Step::Kind::Jump ||
					    step.kind == Step::Kind::Branch;
			if (leaves && step.first.is_fixed_memory()) {
				transfers.push_back(
					{step, 0, map.import_at(step.first.value), always});
			} else if (leaves && step.is_direct() &&
				   !function.holds(step.first.value)) {
				const auto slot = plt_slot_at(map, decoder, step.first.value);
				const std::string_view import = slot ? map.import_at(*slot) : "";
				transfers.push_back({step, import.empty() ? step.first.value : 0,
						     import, always});
			}
			always &= goes_straight_on(step);
			return true;
		});
	return whole ? transfers : std::vector<Transfer>();
}

ResolverChoices choices_of(const CodeMap &map, uint64_t resolver)
{
	return ResolverScan(map).run(resolver);
}

} // namespace nee

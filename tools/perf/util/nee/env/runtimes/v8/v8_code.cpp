// SPDX-License-Identifier: GPL-2.0
/*
 * Finds V8's code by reading all of the heap's executable pages, which are a few megabytes.
 * Sparkplug's code does not say whose it is, so when there is more of that, the rest of the heap
 * is searched for the functions that point to it. That is slow, so scans are spaced out by
 * the time that they take.
 */
#include "nee/env/runtimes/v8/v8_code.hpp"

#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/runtimes/v8/v8_flags.hpp"
#include "nee/env/runtimes/v8/v8_functions.hpp"

namespace nee {
namespace {

using namespace v8;
using Tier = V8Name::Kind;

constexpr const char *SOURCE = "v8-heap";
// The pause after a scan, as a multiple of the time that it took.
constexpr uint64_t REST_FACTOR = 20;
constexpr uint64_t AMBIGUOUS = 2; // not a pointer
constexpr uint64_t MAX_SEARCHED_BYTES = 8ULL << 30;

uint64_t after_rest(uint64_t began)
{
	return began + (monotonic_ns() - began) * (REST_FACTOR + 1);
}

// Visits private memory that has been touched, a page of the heap at a time.
void for_each_page(const Process &process, bool executable,
		   const std::function<void(const Range &)> &visit)
{
	uint64_t searched = 0;
	for (const Mapping &mapping : process.mappings()) {
		if (mapping.inode || mapping.shared || mapping.executable != executable ||
		    !(executable || mapping.writable) || !mapping.path.empty())
			continue;
		for (const Range &part : process.populated(mapping)) {
			for (Range page{0, part.start};
			     page.end < part.end && searched < MAX_SEARCHED_BYTES;) {
				page = {page.end,
					std::min(part.end, (page.end | (HEAP_PAGE_BYTES - 1)) + 1)};
				searched += page.size();
				visit(page);
			}
		}
	}
}

class V8HeapCode final : public Environment {
public:
	explicit V8HeapCode(std::shared_ptr<const RuntimeSetup> setup) : setup_(std::move(setup)) {}

	void follow_image(Process &process, const CodeChange &image, Findings &findings) override
	{
		if (image_ || !image.added || !V8Layout::is_in(*image.unit))
			return;
		image_ = image.unit;
		refresh(process, {}, findings);
	}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		if (!image_ || monotonic_ns() < next_scan_ || process.gone() ||
		    !is_needed(process, findings))
			return;
		const uint64_t began = monotonic_ns();
		process.reload_mappings();
		scan(process, findings);
		findings.unseen_since =
			std::min(findings.unseen_since, last_scan_ ? last_scan_ : began);
		last_scan_ = began;
		next_scan_ = after_rest(began);
	}

	void for_each(const Visitor &visit) const override { units_.for_each(visit); }

	// node's children exec at once.
	std::unique_ptr<Environment> fork(const Process &) const override
	{
		return std::make_unique<V8HeapCode>(setup_);
	}

private:
	struct Known {
		uint64_t object; // the Code
		CodeRef unit;	 // null if no function has it
	};

	// It is not if V8 lists its code. A recording is named by V8's FrameReader.
	bool is_needed(const Process &process, Findings &findings)
	{
		if (layout_ || !has_v8_started(process, *image_))
			return layout_.has_value();
		const V8Layout layout(process, image_);
		const V8Flags flags(process, layout);
		const bool lists = flags.is_on(process, "perf-basic-prof") ||
				   flags.is_on(process, "perf-prof");
		// It may have exited while that was read.
		if (!has_v8_started(process, *image_))
			return false;
		if (const Status readable = layout.check(); !lists && !readable)
			findings.warnings.push_back("JavaScript has no names: " +
						    readable.error().message);
		else if (!lists && setup_->names_probed)
			layout_ = layout;
		if (!layout_)
			next_scan_ = UINT64_MAX;
		return layout_.has_value();
	}

	// Gives the SharedFunctionInfo of each, by its Code.
	std::unordered_map<uint64_t, uint64_t>
	find_owners(const Process &process, const V8Heap &heap, const std::vector<V8Code> &baseline)
	{
		std::unordered_map<uint64_t, uint64_t> owners;
		if (baseline.empty())
			return owners;
		const uint64_t map = heap.roots(baseline.front()).map_for(layout_->types.shared);
		for (const V8Code &code : baseline)
			owners[code.object.pointer] = 0;
		for_each_page(process, false, [&](const Range &page) {
			const std::string contents = process.read(page);
			const std::string_view key(reinterpret_cast<const char *>(&map),
						   sizeof(map));
			for (size_t at = 0; (at = contents.find(key, at)) != std::string::npos;
			     at += key.size()) {
				const auto owner = owners.find(
					value_in<uint64_t>(contents, at + key.size()).value_or(0));
				// One of two is garbage, whose Code's memory has been reused.
				if (owner != owners.end())
					owner->second = owner->second
								? AMBIGUOUS
								: page.start + at + POINTER_TAG;
			}
		});
		return owners;
	}

	void scan(const Process &process, Findings &findings)
	{
		const V8Heap heap(process, *layout_);
		std::unordered_map<uint64_t, Known> old = std::exchange(known_, {});
		std::vector<V8Code> fresh, baseline;

		for (const V8Code &code : javascript_code(process, heap)) {
			// It would take a debug register, and no call enters it any more.
			if (heap.is_deoptimised(code))
				continue;
			const auto known = old.find(code.start);
			if (known != old.end() && known->second.object == code.object.pointer &&
			    (!known->second.unit || known->second.unit->end == code.end))
				known_.insert(old.extract(known));
			else
				(code.tier == Tier::Baseline ? baseline : fresh).push_back(code);
		}
		for (const auto &[start, dead] : old) {
			if (dead.unit)
				units_.remove(dead.unit, findings);
		}
		auto owners = find_owners(process, heap, baseline);
		fresh.insert(fresh.end(), baseline.begin(), baseline.end());
		for (const V8Code &code : fresh) {
			const V8FunctionRef function = functions_.find(
				heap, code.tier == Tier::Baseline ? owners[code.object.pointer]
								  : heap.shared_of(code));
			Known &known = known_[code.start] = {code.object.pointer, nullptr};
			if (!function || !code.size())
				continue;
			known.unit = std::make_shared<CodeUnit>(
				CodeUnit{code, source_, 0, function->name_in(&code)});
			units_.add(known.unit, findings);
		}
	}

	std::shared_ptr<const RuntimeSetup> setup_;
	const std::shared_ptr<const CodeSource> source_ = std::make_shared<CodeSource>(
		CodeSource{SOURCE, SOURCE, nullptr, false, false, true});
	CodeRef image_;
	std::optional<V8Layout> layout_; // once it is known that the heap must be read
	V8Functions functions_;
	GeneratedCode units_;
	std::unordered_map<uint64_t, Known> known_; // by start
	uint64_t last_scan_ = 0, next_scan_ = 0;
};

} // namespace

std::vector<V8Code> javascript_code(const Process &process, const V8Heap &heap)
{
	std::vector<V8Code> all;
	for_each_page(process, true, [&](const Range &page) {
		for (const uint64_t start : heap.code_starts(page)) {
			if (const auto code = heap.code_at(start);
			    code && code->tier != Tier::Other)
				all.push_back(*code);
		}
	});
	return all;
}

std::unique_ptr<Environment> follow_v8_heap(std::shared_ptr<const RuntimeSetup> setup)
{
	return std::make_unique<V8HeapCode>(std::move(setup));
}

bool is_from_v8_heap(const CodeUnit &function)
{
	return function.source->kind == std::string_view(SOURCE);
}

std::set<std::string> V8Inliners::of(const ProcessCode &code, std::string_view function)
{
	const V8Layout &layout = code.cached<V8Layout>();
	if (const uint64_t began = monotonic_ns(); layout.release && began >= next_scan_) {
		const V8Heap heap(code.process(), layout);
		V8Functions functions{};

		for (const V8Code &each : javascript_code(code.process(), heap)) {
			const auto caller = each.tier == Tier::Optimised
						    ? functions.find(heap, heap.shared_of(each))
						    : nullptr;
			const auto inlining =
				caller ? V8Inlining::read(heap, each, functions) : std::nullopt;
			for (size_t at = 0; inlining && at < inlining->functions().size(); at++)
				callers_[inlining->functions()[at]->text].insert(
					caller->short_name());
		}
		next_scan_ = after_rest(began);
	}
	const auto found = callers_.find(function);
	return found == callers_.end() ? std::set<std::string>() : found->second;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * V8 keeps frame pointers, so its stacks unwind by themselves, and only their names are missing.
 * A frame of compiled code is named by its address. One of the interpreter is named by the
 * bytecode that it holds, whose function is found through the frame's closure:
 *
 *   fp + 8    the return address
 *   fp - 8    the context; or in a frame that is not JavaScript's, a small number
 *   fp - 16   the closure
 *   fp - 24   the number of arguments
 *   fp - 32   the bytecode, unless the code is optimised
 *
 * The heap is read some milliseconds after the sample, by when the collector may have put
 * something else at any of those addresses. Garbage stays whole too, and may point to memory that
 * has a new owner. So a frame is named only if
 *
 *  - its optimised code was there, for the same function, before the sample too; or
 *  - its closure and its code or bytecode agree on a function, whose script is older than the
 *    sample. A program that makes and drops functions in a loop can have a new closure and its
 *    code where the old ones were, but that takes a new script; or
 *  - an earlier and a later frame with its address or bytecode were given the same name.
 *
 * A script is known to be older if it, or a later one, was read before the sample. For the first
 * samples of a running node, those are the scripts that had optimised code when it was attached.
 *
 * Builtins and optimised code have the same first three words, and their fourth may be left over
 * from an earlier frame. So bytecode names only a frame that has called from the interpreter.
 */
#include "nee/env/runtimes/v8/v8_frames.hpp"

#include <algorithm>
#include <set>

#include "nee/arch/x86_64/frame_layout.hpp"
#include "nee/base/address_map.hpp"
#include "nee/env/runtimes/v8/v8_code.hpp"
#include "nee/env/runtimes/v8/v8_flags.hpp"
#include "nee/env/runtimes/v8/v8_functions.hpp"

namespace nee {
namespace {

using namespace v8;
using Tier = V8Name::Kind;

constexpr uint64_t WORD = sizeof(uint64_t);
// How far under the top of the stack code that has no frame may have its return address.
constexpr uint64_t MAX_FRAMELESS_BYTES = 24 * WORD;
// Enough for the frame of a function with some dozens of variables.
constexpr uint32_t FRAME_BYTES = 512;
// Executable memory that is not the heap's, such as WebAssembly's, is searched this seldom.
constexpr uint64_t FOREIGN_BATCHES = 500;
constexpr size_t MAX_REMEMBERED = 500000;

// The words below a frame pointer, if they have the shape of JavaScript's.
struct JsFrame {
	uint64_t bytecode, arguments, closure, context;

	static std::optional<JsFrame> at(const StackDump &dump, uint64_t fp)
	{
		JsFrame frame{};
		const bool read = dump.read(fp - sizeof(frame), frame);
		return read && is_pointer(frame.context) && is_pointer(frame.closure) &&
				       frame.arguments - 1 < UINT32_MAX
			       ? std::optional(frame)
			       : std::nullopt;
	}
};

// The innermost frame record. The C library uses the frame pointer for other things, and then
// this is the first word that starts a chain. If that is a stale one, it soon joins the true.
uint64_t first_record(const SampledStack &sample)
{
	constexpr int LINKS = 4;
	const StackDump &dump = sample.dump;
	const uint64_t end = dump.address + dump.bytes.size();
	const auto starts_chain = [&](uint64_t fp) {
		for (int link = 0; link < LINKS; link++) {
			uint64_t next = 0;
			if (!dump.read(fp, next) || next <= fp)
				return false;
			fp = next;
		}
		return true;
	};
	uint64_t fp = sample.innermost.fp();

	if (fp - dump.address >= dump.bytes.size()) {
		for (fp = dump.address; fp < end && !starts_chain(fp);)
			fp += WORD;
	}
	return fp;
}

// Innermost first. Null stands for the machine code, under the name that V8's map gives it.
using Names = std::vector<const SourceFunction *>;

// What stood at each of some addresses, at the times when that is known.
class History {
public:
	void note(uint64_t address, uint64_t time, const Names *names)
	{
		std::vector<Span> &spans = spans_[address];
		if (spans.empty() || spans.back().names != names)
			spans.push_back({time, time, names});
		spans.back().first = std::min(spans.back().first, time);
		spans.back().last = std::max(spans.back().last, time);
	}

	const Names *find(uint64_t address, uint64_t time) const
	{
		const auto spans = spans_.find(address);
		if (spans == spans_.end())
			return nullptr;
		const auto span =
			std::partition_point(spans->second.begin(), spans->second.end(),
					     [&](const Span &each) { return each.last < time; });
		return span != spans->second.end() && span->first <= time ? span->names : nullptr;
	}

	void forget_before(uint64_t time)
	{
		for (auto next = spans_.begin(); next != spans_.end();) {
			std::vector<Span> &spans = next->second;
			spans.erase(spans.begin(),
				    std::find_if(spans.begin(), spans.end(), [&](const Span &span) {
					    return span.last >= time;
				    }));
			next = spans.empty() ? spans_.erase(next) : std::next(next);
		}
	}

private:
	struct Span {
		uint64_t first, last;
		const Names *names;
	};

	std::unordered_map<uint64_t, std::vector<Span>> spans_;
};

// By when the scripts of one heap are known to have existed. They are numbered in order.
class ScriptAges {
public:
	void note(int32_t id, uint64_t time)
	{
		if (existed(id, time))
			return;
		const auto added = seen_.insert_or_assign(id, time).first;
		while (added != seen_.begin() && std::prev(added)->second >= time)
			seen_.erase(std::prev(added));
	}

	bool existed(int32_t id, uint64_t time) const
	{
		const auto later = seen_.lower_bound(id);
		return later != seen_.end() && later->second <= time;
	}

private:
	std::map<int32_t, uint64_t> seen_; // the times rise with the ids
};

class V8Frames final : public FrameReader {
public:
	explicit V8Frames(CodeRef image) : image_(std::move(image)) {}

	void preview(const Process &process, const SampledStack &sample) override
	{
		if (!layout_ || !layout_->release)
			return;
		// What has been read in this batch says nothing of a sample that came after.
		if (heap_ && sample.time > batch_started_)
			end_batch(process);
		if (!heap_) {
			heap_.emplace(process, *layout_);
			batch_started_ = monotonic_ns();
		}
		process_ = &process;
		sample_ = &sample;

		uint64_t fp = first_record(sample);
		const auto innermost =
			fp == sample.innermost.fp() ? JsFrame::at(sample.dump, fp) : std::nullopt;
		if (!name_compiled(sample.innermost.ip(), innermost) && innermost)
			find_skipped_caller(*innermost);

		size_t depth = 0;
		for (arch::FrameRecord record{};
		     sample.dump.read(fp, record) && record.callers_frame_pointer > fp; depth++) {
			fp = record.callers_frame_pointer;
			name_caller(record.return_address, JsFrame::at(sample.dump, fp));
		}
		for (; depth < sample.chain.size(); depth++)
			name_compiled(sample.chain[depth] - 1, std::nullopt);
	}

	void end_batch(const Process &process) override
	{
		if (!layout_ && has_v8_started(process, *image_))
			start(process);
		heap_.reset();
		shared_by_closure_.clear();
		batch_++;
		if (bytecodes_.size() + foreign_pages_.size() > MAX_REMEMBERED) {
			bytecodes_.clear();
			foreign_pages_.clear();
			codes_ = {};
		}
	}

	// Sparkplug's code does not say whose it is, but its frame does.
	uint32_t top_bytes() const override { return FRAME_BYTES; }

	void forget_before(uint64_t time) override
	{
		compiled_.forget_before(time);
		interpreted_.forget_before(time);
		skipped_.erase(skipped_.begin(), skipped_.lower_bound({time, 0}));
	}

	Step step(const SampledStack &sample, Frame &frame) override
	{
		const auto caller = frame.interrupted && frame.sp() == sample.innermost.sp()
					    ? skipped_.find({sample.time, sample.tid})
					    : skipped_.end();
		if (caller == skipped_.end())
			return Step::Declined;
		frame.registers[arch::INSTRUCTION_POINTER] = caller->second;
		frame.registers[arch::STACK_POINTER] += WORD;
		frame.interrupted = false;
		return Step::Done;
	}

	bool describe(const SampledStack &sample, const Frame &frame,
		      std::vector<ShownFrame> &shown) override
	{
		const Names *names = compiled_.find(frame.address(), sample.time);
		if (!names && !frame.interrupted && interpreter_returns_.count(frame.ip())) {
			if (const auto js = JsFrame::at(sample.dump, frame.fp()))
				names = interpreted_.find(js->bytecode, sample.time);
		}
		if (!names)
			return false;
		for (const SourceFunction *function : *names)
			shown.push_back({function});
		return true;
	}

private:
	// Something in the heap, which is read again in each batch that has a use for it.
	struct Sighting {
		V8FunctionRef function;
		uint64_t batch = 0; // when it was last read
	};

	struct Bytecode : Sighting {
		uint64_t shared = 0;
		const Names *names = nullptr;
	};

	// It has no function if it is Sparkplug's, or is not JavaScript's.
	struct Code : Sighting {
		V8Code code{};
		uint64_t since = 0; // when it was first read, or sampled with its own frame
		uint64_t shared = 0, bytecode = 0;
		std::optional<V8Inlining> inlining;
		std::unordered_map<uint64_t, const Names *> names; // by address
		V8FunctionRef named;				   // whose those are
	};

	static bool same(const V8FunctionRef &one, const V8FunctionRef &other)
	{
		return one == other ||
		       (one && other && one->script == other->script && one->text == other->text);
	}

	void start(const Process &process)
	{
		layout_.emplace(process, image_);
		if (!layout_->release)
			return;
		const V8Heap heap(process, *layout_);

		publishes_ = V8Flags(process, *layout_).is_on(process, "perf-basic-prof");
		for (const V8Code &code : javascript_code(process, heap)) {
			if (const auto function =
				    code.tier == Tier::Optimised
					    ? functions_.find(heap, heap.shared_of(code))
					    : nullptr)
				first_scripts_.insert(function->script);
		}
		started_ = monotonic_ns();
	}

	const SourceFunction *source_function(const std::string &name)
	{
		return &sources_.try_emplace(name, SourceFunction{name}).first->second;
	}

	// Every function that is read passes through here, so that its script's age is known.
	V8FunctionRef function_of(const V8Object &shared)
	{
		V8FunctionRef function = functions_.find(*heap_, shared);
		if (function)
			script_ages_[sample_->tid].note(
				function->script.first,
				first_scripts_.count(function->script) ? started_ : monotonic_ns());
		return function;
	}

	bool has_older_script(const V8Function &function)
	{
		return script_ages_[sample_->tid].existed(function.script.first, sample_->time);
	}

	// A closure that has just been moved has lost its map, but not this field.
	uint64_t shared_in(const JsFrame &frame)
	{
		const auto [entry, added] = shared_by_closure_.try_emplace(frame.closure);
		if (added)
			entry->second = heap_->field(frame.closure, layout_->closure_shared);
		return entry->second;
	}

	// Null unless the function has that bytecode, and had it at the sample's time.
	const Bytecode *find_bytecode(uint64_t bytecode, uint64_t shared)
	{
		const auto found = bytecodes_.find(bytecode);
		Bytecode *known = found == bytecodes_.end() ? nullptr : &found->second;

		if (!known || known->batch != batch_ || known->shared != shared) {
			const auto object = heap_->object(shared, layout_->types.shared);
			const V8FunctionRef function =
				object && heap_->bytecode_of(*object) == bytecode
					? function_of(*object)
					: nullptr;
			if (!function)
				return nullptr;
			known = &bytecodes_[bytecode];
			if (!same(function, known->function))
				*known = {{function},
					  0,
					  &*names_.insert({source_function(
								  function->name_in(nullptr))})
						    .first};
			known->shared = shared;
			known->batch = batch_;
		}
		return has_older_script(*known->function) ? known : nullptr;
	}

	const Bytecode *find_bytecode(const JsFrame &frame)
	{
		return is_pointer(frame.bytecode) ? find_bytecode(frame.bytecode, shared_in(frame))
						  : nullptr;
	}

	// Sparkplug's code has no frame at its start and its end. It is named there if the function
	// that an earlier frame showed still has its bytecode.
	const Bytecode *find_bytecode(const Code &code)
	{
		const auto seen = bytecodes_.find(code.bytecode);
		const Bytecode *now = seen == bytecodes_.end()
					      ? nullptr
					      : find_bytecode(code.bytecode, seen->second.shared);
		return now && same(now->function, code.named) ? now : nullptr;
	}

	std::optional<V8Code> search_code(uint64_t address)
	{
		const Mapping *mapping = process_->mapping_at(address);
		const uint64_t page = address & -HEAP_PAGE_BYTES;
		if (mapping && (mapping->inode || (mapping->writable && !mapping->executable)))
			return std::nullopt;
		if (const auto foreign = foreign_pages_.find(page);
		    foreign != foreign_pages_.end() && batch_ < foreign->second)
			return std::nullopt;
		const auto code = heap_->code_holding(address);
		if (!code && !codes_.overlaps({page, page + HEAP_PAGE_BYTES}))
			foreign_pages_[page] = batch_ + FOREIGN_BATCHES;
		return code;
	}

	// What is at the address now; or null.
	Code *find_code(uint64_t address)
	{
		const auto *piece = codes_.find(address);
		std::shared_ptr<Code> known = piece ? piece->value : nullptr;
		if (known && known->batch == batch_)
			return known.get();
		auto code = known ? heap_->code_at(known->code.start) : std::nullopt;
		if (known && (!code || code->end != known->code.end))
			codes_.erase(Range(known->code));
		if (!code || !code->holds(address))
			code = search_code(address);
		if (!code)
			return nullptr;

		Code now{};
		now.code = *code;
		if (code->tier == Tier::Baseline)
			now.bytecode = heap_->bytecode_of(*code);
		if (code->tier == Tier::Optimised)
			now.shared = heap_->shared_of(*code);
		if (const auto shared = heap_->object(now.shared, layout_->types.shared))
			now.function = function_of(*shared);
		if (!known || known->code.object.pointer != code->object.pointer ||
		    known->code.start != code->start || known->code.end != code->end ||
		    known->code.tier != code->tier || known->bytecode != now.bytecode ||
		    !same(known->function, now.function)) {
			if (now.function)
				now.inlining = V8Inlining::read(*heap_, *code, functions_);
			now.since = monotonic_ns();
			known = std::make_shared<Code>(now);
			codes_.assign(*code, known);
		}
		known->shared = now.shared;
		known->batch = batch_;
		return known.get();
	}

	bool is_frame_of(const Code &code, const JsFrame &frame)
	{
		return code.code.tier == Tier::Baseline
			       ? code.bytecode == frame.bytecode
			       : code.function && code.shared == shared_in(frame);
	}

	const Names *names_at(Code &code, uint64_t address, const V8FunctionRef &function)
	{
		if (!same(std::exchange(code.named, function), function))
			code.names.clear();
		const Names *&known = code.names[address];
		if (known)
			return known;
		Names names{};
		for (const V8FunctionRef &inlined :
		     code.inlining ? code.inlining->at(address - code.code.start)
				   : std::vector<V8FunctionRef>())
			names.push_back(source_function(inlined->name_in(&code.code)));
		names.push_back(publishes_ ? nullptr
				: function ? source_function(function->name_in(&code.code))
					   : source_function("RegExp:(compiled)"));
		return known = &*names_.insert(names).first;
	}

	// Returns whether the address is in the heap's code, and the frame may be that code's.
	bool name_compiled(uint64_t address, const std::optional<JsFrame> &frame)
	{
		Code *code = find_code(address);
		if (!code)
			return false;
		// What is neither is a copy of the interpreter's entry.
		if (code->code.tier == Tier::Other) {
			if (publishes_ || (code->code.is_regexp && code->since <= sample_->time))
				compiled_.note(address, sample_->time,
					       names_at(*code, address, {}));
			return publishes_ || code->code.is_regexp;
		}
		const bool owns_frame = frame && is_frame_of(*code, *frame);
		const Bytecode *bytecode = nullptr;
		if (code->code.tier == Tier::Baseline)
			bytecode = owns_frame ? find_bytecode(*frame) : find_bytecode(*code);
		const V8FunctionRef &function = bytecode ? bytecode->function : code->function;
		if (function && owns_frame && has_older_script(*function))
			code->since = std::min(code->since, sample_->time);
		if (function && code->since <= sample_->time)
			compiled_.note(address, sample_->time, names_at(*code, address, function));
		return owns_frame || !frame;
	}

	bool name_interpreted(const JsFrame &frame)
	{
		const Bytecode *bytecode = find_bytecode(frame);
		if (bytecode)
			interpreted_.note(frame.bytecode, sample_->time, bytecode->names);
		return bytecode;
	}

	void name_caller(uint64_t return_address, const std::optional<JsFrame> &frame)
	{
		if (name_compiled(return_address - 1, frame) || !frame || !name_interpreted(*frame))
			return;
		// Code in the heap, which is writable, may have been Sparkplug's and have died.
		if (const Mapping *mapping = process_->mapping_at(return_address);
		    mapping && mapping->executable && !mapping->writable)
			interpreter_returns_.insert(return_address);
	}

	// The innermost code has no frame, as many builtins have none and no function has at first.
	// The frame pointer is then its caller's, and following that would leave the caller out.
	void find_skipped_caller(const JsFrame &frame)
	{
		const uint64_t top = sample_->innermost.sp();
		const uint64_t end = std::min(top + MAX_FRAMELESS_BYTES, sample_->innermost.fp());
		const std::pair key(sample_->time, sample_->tid);

		for (uint64_t at = top, word = 0; at < end && sample_->dump.read(at, word);
		     at += WORD) {
			const Mapping *mapping = process_->mapping_at(word);
			const Code *code =
				mapping && mapping->executable ? find_code(word - 1) : nullptr;
			if (code && is_frame_of(*code, frame)) {
				name_compiled(word - 1, frame);
				skipped_[key] = word;
				return;
			}
		}
		// The interpreter calls the handler of a function's first bytecode, and that jumps
		// on.
		uint64_t on_top = 0;
		sample_->dump.read(top, on_top);
		const bool named = name_interpreted(frame);
		if (interpreter_returns_.count(on_top))
			skipped_[key] = on_top;
		else if (named && !interpreter_returns_.empty())
			skipped_[key] = *interpreter_returns_.begin();
	}

	const CodeRef image_;
	std::optional<V8Layout> layout_; // once V8 has started
	bool publishes_ = false;	 // V8's map names the machine code

	// For the batch and the sample that are being previewed.
	uint64_t batch_ = 1, batch_started_ = 0;
	std::optional<V8Heap> heap_;
	const Process *process_ = nullptr;
	const SampledStack *sample_ = nullptr;
	std::unordered_map<uint64_t, uint64_t> shared_by_closure_;

	// What the heap held when it was last read.
	V8Functions functions_;
	AddressMap<std::shared_ptr<Code>> codes_;
	std::unordered_map<uint64_t, Bytecode> bytecodes_;
	std::unordered_map<uint64_t, uint64_t> foreign_pages_; // and the batch until which they are
	std::unordered_map<pid_t, ScriptAges> script_ages_;    // by thread, as each has a heap
	std::set<V8Script> first_scripts_;		       // of any thread
	uint64_t started_ = 0;				       // by when those had been read

	// What finishing needs.
	History compiled_, interpreted_; // by the instruction's address, and by the bytecode's
	std::map<std::pair<uint64_t, pid_t>, uint64_t> skipped_; // return addresses, by sample
	std::set<uint64_t> interpreter_returns_; // where calls return to the interpreter
	std::unordered_map<std::string, SourceFunction> sources_;
	std::set<Names> names_;
};

} // namespace

std::shared_ptr<FrameReader> read_v8_frames(const CodeRef &image)
{
	return V8Layout::is_in(*image) ? std::make_shared<V8Frames>(image) : nullptr;
}

} // namespace nee

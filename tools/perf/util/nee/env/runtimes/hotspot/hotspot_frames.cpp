// SPDX-License-Identifier: GPL-2.0
/*
 * Walks the frames in HotSpot's code cache. Compiled code keeps no frame pointer, but its frames
 * have a fixed size, and each saves %rbp below its return address. So %rbp is right again wherever
 * the walk comes to an interpreted frame, a stub or the JVM's own C++, which all use it.
 *
 * Stubs record less, so a few layouts are tried. A step is taken only if it leads to a place that
 * a call returns to; otherwise the stack is cut there.
 *
 * The preview does not walk, since that would need the native frames unwound twice. It reads each
 * blob that a word of the dump points into, and the Method of whatever looks like an interpreted
 * frame.
 */
#include "nee/env/runtimes/hotspot/hotspot_frames.hpp"

#include <cerrno>

#include "nee/arch/x86_64/frame_layout.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/compiled_frames.hpp"
#include "nee/env/runtimes/hotspot/interpreter_code.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"
#include "nee/env/runtimes/hotspot/lifetimes.hpp"
#include "nee/env/runtimes/hotspot/nearby_records.hpp"
#include "nee/env/runtimes/hotspot/sightings.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MAX_LOCALS_BYTES = UINT16_MAX * WORD;
constexpr uint64_t MAX_STUB_FRAME_BYTES = 8 << 10;
constexpr uint64_t MAX_STUB_PUSHES = 6;

struct Method {
	JavaMethod java;
	SourceFunction function;
	std::vector<JavaLine> lines;

	Range range() const { return {java.address, java.address + 1}; }
	bool is_numbered() const { return false; }

	// Whether a frame would be shown in the same way.
	bool operator==(const Method &other) const
	{
		const auto same_line = [](JavaLine one, JavaLine another) {
			return one.index == another.index && one.line == another.line;
		};

		return java.bytecode.start == other.java.bytecode.start &&
		       java.bytecode.end == other.java.bytecode.end &&
		       java.is_native() == other.java.is_native() &&
		       function.name == other.function.name &&
		       function.file == other.function.file &&
		       std::equal(lines.begin(), lines.end(), other.lines.begin(),
				  other.lines.end(), same_line);
	}
};

using MethodsByAddress = std::unordered_map<uint64_t, std::shared_ptr<const Method>>;

struct Blob {
	HotspotBlob code;
	CompiledFrames frames;
	SourceFunction stub; // unless it is a method
	// Its own and those that it inlines. They were read with it, and live as long as it runs.
	MethodsByAddress methods = {};
	bool is_native = false; // it is the wrapper of a native method
	// Its code from frames.body() on, if only calls and safepoints have records.
	std::string body = {};
	std::optional<NearbyRecords> nearby = {}; // made from that when it is first needed
	// For the instructions at which samples were taken.
	std::unordered_map<uint64_t, std::optional<FrameLinks>> links = {};
	std::unordered_map<uint64_t, std::vector<ShownFrame>> described = {};

	Range range() const { return {code.start, code.end}; }
	bool is_numbered() const { return code.method; }
	bool is_compiled() const { return code.method && !is_native; }
};

uint64_t stack_word(const SampledStack &sample, uint64_t address)
{
	uint64_t word = 0;

	return sample.dump.read(address, word) ? word : 0;
}

class HotspotFrames final : public FrameReader {
public:
	HotspotFrames(HotspotTables tables, const CodeUnit &libjvm)
		: tables_(std::move(tables)), lifetimes_(libjvm)
	{
	}

	void preview(const Process &process, const SampledStack &sample) override
	{
		if (!std::exchange(in_batch_, true))
			start_batch(process);
		if (!cache_)
			return;
		// A probe's hits come throughout a batch, and the JVM may exit before that ends.
		if (sample.time > lifetimes_.of_code().current().end)
			lifetimes_.poll(process);
		const Frame &top = sample.innermost;

		if (Blob *blob = use_blob(process, top.ip(), sample.time);
		    blob && !blob->links.count(top.ip()))
			read_links(process, *blob, top.ip());
		if (const Codelet *codelet = codelet_of(top); codelet && codelet->is_entry)
			use_method(process, top.registers[PERF_REG_X86_BX], sample.time);
		for (const uint64_t address : sample.chain)
			use_blob(process, address, sample.time);
		preview_dump(process, sample);
	}

	void end_batch(const Process &process) override
	{
		const bool is_idle = !std::exchange(in_batch_, false);

		if (is_idle)
			start_batch(process);
		methods_.end_batch(process, is_idle, MethodCheck{*this, process});
		blobs_.end_batch(process, is_idle, BlobCheck{*this, process});
	}

	void forget_before(uint64_t time) override
	{
		blobs_.forget_before(time);
		methods_.forget_before(time);
		lifetimes_.forget_before(time);
	}

	Step step(const SampledStack &sample, Frame &frame) override
	{
		// The latter is the stub through which the JVM calls Java.
		if (!extent_.holds(frame.address()) || frame.ip() == call_stub_return_)
			return Step::Declined;
		met_unseen_code_ = false;
		const auto step = is_interpreter(frame.address()) ? step_interpreted(sample, frame)
								  : step_blob(sample, frame);

		return step == Step::Lost && met_unseen_code_ ? Step::Unseen : step;
	}

	bool describe(const SampledStack &sample, const Frame &frame,
		      std::vector<ShownFrame> &shown) override
	{
		if (!extent_.holds(frame.address()))
			return false;
		if (is_interpreter(frame.address()))
			describe_interpreted(sample, frame, shown);
		else if (frame.ip() == call_stub_return_)
			shown.push_back({&call_stub_});
		else if (Blob *blob = blobs_.find_running(frame.address(), sample.time))
			describe_blob(sample, *blob, frame, shown);
		else
			shown.push_back({&unknown_});
		return true;
	}

	bool may_keep_frame_pointer(uint64_t address) const override
	{
		return keeps_frame_pointers_ || !extent_.holds(address);
	}

	std::string warning() const override { return warning_; }

private:
	struct BlobCheck {
		HotspotFrames &reader;
		const Process &process;

		bool operator()(const Blob &blob) const
		{
			const auto now = reader.cache_->blob_in(process, blob.code.block);

			return now && now->id == blob.code.id && now->start == blob.code.start &&
			       now->end == blob.code.end;
		}
	};

	struct MethodCheck {
		HotspotFrames &reader;
		const Process &process;

		bool operator()(const Method &method) const
		{
			return reader.read_method(process, method.java.address) == method;
		}
	};

	void start_batch(const Process &process)
	{
		reloaded_ = false;
		if (tables_)
			open(process);
		lifetimes_.poll(process);
		if (!cache_ || interpreter_)
			return;
		cache_->reload(process);
		extent_ = cache_->extent();
		interpreter_ = InterpreterCode::read(process, layout_);
		call_stub_return_ = word_at(process, layout_.call_stub_return);
		has_few_records_ = value_at<uint8_t>(process, layout_.places_all_code) == 0;
		if (interpreter_ && has_few_records_ &&
		    value_at<uint8_t>(process, layout_.use_compiler) == 1)
			warning_ =
				"this JVM records inlining only at calls and safepoints, so time in an inlined method is often shown as its caller's, and now and then as a neighbour's; -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints records all of it";
		keeps_frame_pointers_ =
			value_at<uint8_t>(process, layout_.preserve_frame_pointer) == 1;
	}

	// It is the environment that says so if not even the code cache can be read.
	void open(const Process &process)
	{
		Result<HotspotLayout> layout = tables_->read(process);

		if (!layout && layout.error().code == EAGAIN)
			return;
		tables_.reset();
		if (layout && !layout->why_no_details.empty())
			warning_ = "Java stacks cannot be walked: " + layout->why_no_details;
		else if (layout)
			cache_.emplace(layout_ = *layout);
	}

	bool is_interpreter(uint64_t address) const
	{
		return interpreter_ && interpreter_->holds(address);
	}

	// Null unless the frame was stopped in the interpreter, with its registers known.
	const Codelet *codelet_of(const Frame &frame) const
	{
		return frame.interrupted && frame.sp() && interpreter_
			       ? interpreter_->codelet_at(frame.ip())
			       : nullptr;
	}

	// An interpreted frame has its caller's stack pointer two words below its return address.
	void preview_dump(const Process &process, const SampledStack &sample)
	{
		const std::string_view bytes = sample.dump.bytes;
		const uint64_t start = extent_.start, size = extent_.size();
		uint64_t word = 0;

		for (size_t at = 0; at + WORD <= bytes.size(); at += WORD) {
			memcpy(&word, bytes.data() + at, WORD);
			if (word - start >= size)
				continue;
			const uint64_t fp = sample.dump.address + at - WORD;

			use_blob(process, word, sample.time);
			if (stack_word(sample, fp + CALLERS_STACK_POINTER) - fp < MAX_LOCALS_BYTES)
				use_method(process, stack_word(sample, fp + FRAMES_METHOD),
					   sample.time);
		}
	}

	std::optional<Method> read_method(const Process &process, uint64_t address) const
	{
		const JavaMethods metadata(process, layout_);
		const std::optional<JavaMethod> java = metadata.method_at(address);

		if (!java)
			return std::nullopt;
		return Method{*java,
			      {java->full_name(), metadata.source_file(*java)},
			      metadata.lines(*java)};
	}

	void use_method(const Process &process, uint64_t address, uint64_t time)
	{
		if (address && !(address % WORD))
			methods_.use(
				process, address, time,
				[&] { return read_method(process, address); },
				MethodCheck{*this, process});
	}

	// An earlier copy may be of another method, so it serves only to save memory.
	void add_method(const Process &process, Blob &blob, uint64_t address)
	{
		std::optional<Method> method =
			blob.methods.count(address) ? std::nullopt : read_method(process, address);

		if (!method)
			return;
		std::shared_ptr<const Method> &copy = compiled_methods_[address];

		if (!copy || !(*copy == *method))
			copy = std::make_shared<Method>(std::move(*method));
		blob.methods[address] = copy;
	}

	std::optional<Blob> read_blob(const Process &process, uint64_t address)
	{
		auto code = cache_->blob_holding(process, address);

		if (!code && !std::exchange(reloaded_, true)) {
			cache_->reload(process);
			code = cache_->blob_holding(process, address);
		}
		if (!code || !code->holds(address))
			return std::nullopt;
		Blob blob{*code,
			  {process, layout_, *code},
			  {code->method ? "" : cache_->name_of(process, *code)}};

		// Until it is complete, the interpreter's blob is larger than it will be.
		if (blob.stub.name == interpreted_.name)
			return std::nullopt;
		if (code->method)
			add_method(process, blob, code->method);
		blob.is_native =
			!blob.methods.empty() && blob.methods[code->method]->java.is_native();
		for (const uint64_t method : blob.frames.methods())
			add_method(process, blob, method);
		if (has_few_records_ && blob.is_compiled() && code->holds(blob.frames.body()))
			blob.body = process.read({blob.frames.body(), code->end});
		return BlobCheck{*this, process}(blob) ? std::optional(std::move(blob))
						       : std::nullopt;
	}

	Blob *use_blob(const Process &process, uint64_t address, uint64_t time)
	{
		if (!extent_.holds(address) || is_interpreter(address))
			return nullptr;
		return blobs_.use(
			process, address, time, [&] { return read_blob(process, address); },
			BlobCheck{*this, process});
	}

	// What is read counts only if the blob is still there afterwards.
	void read_links(const Process &process, Blob &blob, uint64_t address)
	{
		const auto links = blob.frames.links_at(process, address);

		if (BlobCheck{*this, process}(blob))
			blob.links[address] = links;
	}

	// Makes the frame its caller's, unless no call returns to `ip`. Calls of stubs may have
	// no record, and may come from other stubs.
	Step move_to(const SampledStack &sample, Frame &frame, uint64_t ip, uint64_t sp,
		     uint64_t fp, bool from_stub = false) const
	{
		if (sp <= frame.sp() - 2 * WORD * frame.interrupted)
			return Step::Lost;
		if (!is_interpreter(ip) && ip != call_stub_return_) {
			const Blob *blob = blobs_.find(ip - 1, sample.time);

			met_unseen_code_ |= !blob && extent_.holds(ip);
			if (!blob ||
			    !(from_stub || (blob->is_compiled() ? blob->frames.is_return_address(ip)
								: blob->frames.frame_bytes() > 0)))
				return Step::Lost;
		}
		frame.registers[arch::INSTRUCTION_POINTER] = ip;
		frame.registers[arch::STACK_POINTER] = sp;
		frame.registers[arch::FRAME_POINTER] = fp;
		frame.interrupted = false;
		return Step::Done;
	}

	Step follow_links(const SampledStack &sample, Frame &frame, const FrameLinks &links,
			  bool from_stub = false) const
	{
		const uint64_t place = frame.sp() + links.return_offset;
		uint64_t ip = 0;

		if (!sample.dump.read(place, ip))
			return Step::OutOfDump;
		return move_to(sample, frame, ip, place + WORD,
			       links.saves_frame_pointer ? stack_word(sample, place - WORD)
							 : frame.fp(),
			       from_stub);
	}

	Step step_interpreted(const SampledStack &sample, Frame &frame) const
	{
		const auto &registers = frame.registers;
		const uint64_t ip = frame.ip(), sp = frame.sp(), fp = frame.fp();
		const Codelet *codelet = codelet_of(frame);

		if (codelet && codelet->leaving.holds(ip))
			return move_to(sample, frame,
				       ip <= codelet->leaves_by ? stack_word(sample, sp)
								: registers[PERF_REG_X86_R13],
				       registers[PERF_REG_X86_BX], fp);
		if (codelet && is_before_frame(*codelet, ip)) {
			const uint64_t pushed = ip == codelet->pushes_return + 2 ? WORD : 0;
			const bool popped =
				ip > codelet->pops_return && ip <= codelet->pushes_return;

			return move_to(sample, frame,
				       popped ? registers[PERF_REG_X86_AX]
					      : stack_word(sample, sp + pushed),
				       registers[PERF_REG_X86_R13], fp);
		}
		arch::FrameRecord record{};

		if (fp - sp > 2 * MAX_LOCALS_BYTES)
			return Step::Lost;
		if (!sample.dump.read(fp, record))
			return Step::OutOfDump;
		return move_to(sample, frame, record.return_address,
			       fp == sp ? registers[PERF_REG_X86_R13]
					: stack_word(sample, fp + CALLERS_STACK_POINTER),
			       record.callers_frame_pointer);
	}

	// The return address and the frame pointer are pushed by one byte each.
	static bool is_before_frame(const Codelet &codelet, uint64_t ip)
	{
		return codelet.is_entry &&
		       (!codelet.pushes_return || ip <= codelet.pushes_return + 2);
	}

	static std::optional<FrameLinks> known_links(const Blob &blob, const Frame &frame)
	{
		if (!frame.interrupted)
			return std::nullopt;
		if (frame.ip() <= std::max(blob.code.entry, blob.code.start))
			return FrameLinks{0, false};
		const auto found = blob.links.find(frame.ip());

		return found == blob.links.end() ? std::nullopt : found->second;
	}

	Step step_blob(const SampledStack &sample, Frame &frame) const
	{
		const Blob *blob = blobs_.find(frame.address(), sample.time);

		if (!blob ||
		    (frame.ip() == sample.innermost.ip() && !blob->links.count(frame.ip())))
			return Step::Unseen;
		return blob->is_compiled() ? step_compiled(sample, *blob, frame)
					   : step_stub(sample, *blob, frame);
	}

	Step step_compiled(const SampledStack &sample, const Blob &blob, Frame &frame) const
	{
		if (const auto links = known_links(blob, frame))
			return follow_links(sample, frame, *links);
		const uint64_t offset = blob.frames.frame_bytes() - WORD;
		const auto step = follow_links(sample, frame, {offset, true});

		// Before the frame is built come checks of the receiver's class and of its own.
		if (step == Step::Lost && frame.interrupted && frame.ip() < blob.frames.body())
			return follow_links(sample, frame, {0, false});
		// Some intrinsics, such as the one that compares strings, push a register for a
		// while.
		if (step == Step::Lost && frame.interrupted)
			return follow_links(sample, frame, {offset + WORD, true});
		return step;
	}

	Step step_stub(const SampledStack &sample, const Blob &blob, Frame &frame) const
	{
		const uint64_t size = blob.frames.frame_bytes(), depth = frame.fp() - frame.sp();
		Step step{Step::Lost};
		const auto leads_on = [&](const FrameLinks &links) {
			step = follow_links(sample, frame, links, true);
			return step != Step::Lost;
		};

		// This one is called from C++.
		if (starts_with(blob.stub.name, "flush_icache")) {
			frame.registers[arch::INSTRUCTION_POINTER] = stack_word(sample, frame.sp());
			frame.registers[arch::STACK_POINTER] += WORD;
			frame.interrupted = false;
			return frame.ip() ? Step::Done : Step::OutOfDump;
		}
		if (const auto links = known_links(blob, frame); links && leads_on(*links))
			return step;
		if (frame.interrupted ? !size && leads_on({0, false})
				      : size && leads_on({size - WORD, true}))
			return step;
		// A method's entry barrier pushes -1 before it sets its frame pointer.
		if (depth < MAX_STUB_FRAME_BYTES &&
		    stack_word(sample, frame.fp() + WORD) == UINT64_MAX)
			return move_to(sample, frame, stack_word(sample, frame.fp() + 2 * WORD),
				       frame.fp() + 3 * WORD, stack_word(sample, frame.fp()), true);
		// A stub that has set no frame pointer may still have an interpreted frame's.
		if (depth < MAX_STUB_FRAME_BYTES &&
		    !methods_.find(stack_word(sample, frame.fp() + FRAMES_METHOD), sample.time) &&
		    leads_on({depth + WORD, true}))
			return step;
		if (!frame.interrupted || (size && leads_on({size - WORD, true})))
			return step;
		// C1's stubs push registers. Among StubRoutines, some have callers in C++.
		for (uint64_t pushes = 0;
		     pushes <= MAX_STUB_PUSHES && !starts_with(blob.stub.name, "StubRoutines");
		     pushes++) {
			if (leads_on({pushes * WORD, false}))
				break;
		}
		return step;
	}

	void describe_interpreted(const SampledStack &sample, const Frame &frame,
				  std::vector<ShownFrame> &shown)
	{
		const Codelet *codelet = codelet_of(frame);
		const bool entering = codelet && codelet->is_entry &&
				      (is_before_frame(*codelet, frame.ip()) ||
				       frame.sp() > frame.fp() + FIXED_FRAME_END);
		arch::FrameRecord record{};

		// Its dump has run out, and an earlier sample may have the rest.
		if (!frame.interrupted && frame.sp() && !sample.dump.read(frame.fp(), record))
			return;
		const Method *method =
			methods_.find(entering ? frame.registers[PERF_REG_X86_BX]
					       : stack_word(sample, frame.fp() + FRAMES_METHOD),
				      sample.time);

		if (!method || (codelet && codelet->leaving.holds(frame.ip())))
			return shown.push_back({&interpreted_});
		const Range &bytecode = method->java.bytecode;
		uint64_t next = entering ? bytecode.start
					 : stack_word(sample, frame.fp() + FRAMES_BYTECODE);

		// The frame's copy is brought up to date only before a call.
		if (codelet && !entering && bytecode.holds(frame.registers[PERF_REG_X86_R13]))
			next = frame.registers[PERF_REG_X86_R13];
		if (!bytecode.holds(next) && !method->java.is_native())
			return shown.push_back({&interpreted_});
		methods_.find_running(method->java.address, sample.time);
		shown.push_back({&method->function, line_at(method->lines, next - bytecode.start)});
	}

	void describe_blob(const SampledStack &sample, Blob &blob, const Frame &frame,
			   std::vector<ShownFrame> &shown) const
	{
		if (!blob.code.method)
			return shown.push_back({&blob.stub});
		// Each record is of the code up to its address.
		uint64_t end = frame.address() + 1;

		if (const auto offset = blob.frames.original_return_offset(frame.ip()))
			end = stack_word(sample, frame.sp() + *offset);
		if (end <= blob.frames.body() || end > blob.code.end || known_links(blob, frame))
			end = 0;
		std::vector<ShownFrame> &described = blob.described[end];

		if (described.empty())
			described = describe_scopes(blob, end);
		shown.insert(shown.end(), described.begin(), described.end());
	}

	std::vector<JavaScope> scopes_before(Blob &blob, uint64_t end) const
	{
		if (!has_few_records_ || blob.frames.has_record(end))
			return blob.frames.scopes_before(end);
		if (!blob.nearby)
			blob.nearby.emplace(blob.frames, blob.body);
		return blob.nearby->scopes_at(blob.frames, end - 1);
	}

	std::vector<ShownFrame> describe_scopes(Blob &blob, uint64_t end) const
	{
		std::vector<JavaScope> scopes =
			end ? scopes_before(blob, end) : std::vector<JavaScope>();
		const bool placed = !scopes.empty() && scopes.back().method == blob.code.method;
		std::vector<ShownFrame> shown;

		if (!placed)
			scopes = {{blob.code.method, 0}};
		for (const JavaScope &scope : scopes) {
			const auto found = blob.methods.find(scope.method);
			const Method *method =
				found == blob.methods.end() ? nullptr : found->second.get();

			shown.push_back(
				{method ? &method->function : &unknown_,
				 method && placed ? line_at(method->lines, scope.index) : 0});
		}
		return shown;
	}

	const SourceFunction interpreted_{"Interpreter"}, call_stub_{"call_stub"},
		unknown_{UNKNOWN_CODE};

	std::optional<HotspotTables> tables_; // until they have been read
	HotspotLayout layout_{};
	std::optional<HotspotCache> cache_;
	std::optional<InterpreterCode> interpreter_;
	Range extent_; // of the code cache
	uint64_t call_stub_return_ = 0;
	bool keeps_frame_pointers_ = false;
	bool has_few_records_ = false; // only those of calls and safepoints
	std::string warning_;
	Lifetimes lifetimes_;
	Sightings<Blob> blobs_{lifetimes_, lifetimes_.of_code()};
	Sightings<Method> methods_{lifetimes_, lifetimes_.of_methods()}; // of interpreted frames
	MethodsByAddress compiled_methods_;

	mutable bool met_unseen_code_ = false; // in the current step

	// The current batch
	bool in_batch_ = false;
	bool reloaded_ = false;
};

} // namespace

std::shared_ptr<FrameReader> read_hotspot_frames(const CodeUnit &image)
{
	const bool may_be = starts_with(base_name(image.source->path), "libjvm");
	std::optional<HotspotTables> tables = may_be ? HotspotTables::find(image) : std::nullopt;

	return tables ? std::make_shared<HotspotFrames>(std::move(*tables), image) : nullptr;
}

} // namespace nee

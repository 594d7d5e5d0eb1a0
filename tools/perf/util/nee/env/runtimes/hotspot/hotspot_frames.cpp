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
#include "nee/env/runtimes/hotspot/sightings.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MAX_LOCALS_BYTES = UINT16_MAX * WORD;
constexpr uint64_t MAX_STUB_FRAME_BYTES = 8 << 10;
constexpr uint64_t MAX_STUB_PUSHES = 6;
constexpr uint64_t UNLOADING_LASTS = NS_PER_SECOND;

struct Method {
	JavaMethod java;
	SourceFunction function;
	std::vector<JavaLine> lines;
	uint64_t since;

	Range range() const { return {java.address, java.address + 1}; }
};

struct Blob {
	HotspotBlob code;
	CompiledFrames frames;
	SourceFunction stub; // unless it is a method
	uint64_t read_at = 0;
	uint64_t since = 0;
	bool is_native = false; // it is the wrapper of a native method
	// For the instructions at which samples were taken.
	std::unordered_map<uint64_t, std::optional<FrameLinks>> links = {};
	std::unordered_map<uint64_t, uint64_t> records = {}; // by record_near(), if they are few
	std::unordered_map<uint64_t, std::vector<ShownFrame>> described = {};

	Range range() const { return {code.start, code.end}; }
	bool is_compiled() const { return code.method && !is_native; }
};

uint64_t stack_word(const SampledStack &sample, uint64_t address)
{
	uint64_t word = 0;

	return sample.dump.read(address, word) ? word : 0;
}

class HotspotFrames final : public FrameReader {
public:
	explicit HotspotFrames(HotspotTables tables) : tables_(std::move(tables)) {}

	void preview(const Process &process, const SampledStack &sample) override
	{
		if (!now_)
			start_batch(process);
		if (!cache_)
			return;
		const Frame &top = sample.innermost;

		if (Blob *blob = use_blob(process, top.ip());
		    blob && !blob->links.count(top.ip())) {
			blob->links[top.ip()] = blob->frames.links_at(process, top.ip());
			if (has_few_records_ && blob->is_compiled())
				blob->records[top.ip()] =
					blob->frames.record_near(process, top.ip());
		}
		if (const Codelet *codelet = codelet_of(top); codelet && codelet->is_entry)
			use_method(process, top.registers[PERF_REG_X86_BX]);
		for (const uint64_t address : sample.chain)
			use_blob(process, address);
		preview_dump(process, sample);
	}

	void end_batch(const Process &process) override
	{
		if (!now_)
			start_batch(process);
		if (cache_) {
			distrust(process);
			methods_.check_used(monotonic_ns(), MethodCheck{*this, process});
			blobs_.check_used(monotonic_ns(), BlobCheck{*this, process});
		}
		now_ = 0;
	}

	// Methods are kept, since a blob that is still there may have been described with them.
	void forget_before(uint64_t time) override { blobs_.forget_before(time); }

	Step step(const SampledStack &sample, Frame &frame) override
	{
		if (!extent_.holds(frame.address()))
			return Step::Declined;
		if (is_interpreter(frame.address()))
			return step_interpreted(sample, frame);
		// The stub through which the JVM calls Java.
		if (frame.ip() == call_stub_return_)
			return Step::Declined;
		const Blob *blob = blobs_.find(frame.address(), sample.time);

		if (!blob)
			return Step::Lost;
		return blob->is_compiled() ? step_compiled(sample, *blob, frame)
					   : step_stub(sample, *blob, frame);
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
		else if (Blob *blob = blobs_.find(frame.address(), sample.time))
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

			return (now && now->id == blob.code.id && now->start == blob.code.start &&
				now->end == blob.code.end) ||
			       reader.stands_unchecked(process);
		}
	};

	struct MethodCheck {
		HotspotFrames &reader;
		const Process &process;

		bool operator()(const Method &method) const
		{
			if (JavaMethods(process, reader.layout_).is_unchanged(method.java) ||
			    reader.stands_unchecked(process))
				return true;
			reader.unloaded_ = monotonic_ns();
			return false;
		}
	};

	// Once the JVM has exited nothing can be read. What was last seen of it stands, unless it
	// was unloading classes.
	bool stands_unchecked(const Process &process) const
	{
		return !is_unloading() && !word_at(process, layout_.heaps);
	}

	bool is_unloading() const
	{
		return unloaded_ && monotonic_ns() - unloaded_ < UNLOADING_LASTS;
	}

	// All is checked again after a collection has started, and always while classes come and
	// go.
	void distrust(const Process &process)
	{
		const uint64_t collected = lifetimes_.poll(process);
		const uint64_t time = is_unloading() ? monotonic_ns() : collected;

		blobs_.distrust_before(time);
		methods_.distrust_before(time);
	}

	void start_batch(const Process &process)
	{
		reloaded_ = false;
		if (tables_)
			open(process);
		if (cache_)
			distrust(process);
		now_ = monotonic_ns();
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
				"this JVM records inlining only at calls and safepoints, so an inlined method that has none is shown as its caller; -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints records all of it";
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

			use_blob(process, word);
			if (stack_word(sample, fp + CALLERS_STACK_POINTER) - fp < MAX_LOCALS_BYTES)
				use_method(process, stack_word(sample, fp + FRAMES_METHOD));
		}
	}

	void use_method(const Process &process, uint64_t address)
	{
		const JavaMethods metadata(process, layout_);
		const auto read = [&]() -> std::optional<Method> {
			const std::optional<JavaMethod> java = metadata.method_at(address);

			if (!java)
				return std::nullopt;
			return Method{*java,
				      {java->full_name(), metadata.source_file(*java)},
				      metadata.lines(*java),
				      lifetimes_.since(process, *java)};
		};

		if (address && !(address % WORD))
			methods_.use(address, now_, read, MethodCheck{*this, process});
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
		use_method(process, code->method);
		for (const uint64_t method : blob.frames.methods())
			use_method(process, method);
		blob.since = lifetimes_.since(process, *code);
		blob.read_at = monotonic_ns();
		if (const Method *method = methods_.find(code->method, blob.read_at))
			blob.is_native = method->java.is_native();
		return BlobCheck{*this, process}(blob) ? std::optional(std::move(blob))
						       : std::nullopt;
	}

	Blob *use_blob(const Process &process, uint64_t address)
	{
		if (!extent_.holds(address) || is_interpreter(address))
			return nullptr;
		return blobs_.use(
			address, now_, [&] { return read_blob(process, address); },
			BlobCheck{*this, process});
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

	Step step_compiled(const SampledStack &sample, const Blob &blob, Frame &frame) const
	{
		if (const auto links = known_links(blob, frame))
			return follow_links(sample, frame, *links);
		const uint64_t offset = blob.frames.frame_bytes() - WORD;
		const Step step = follow_links(sample, frame, {offset, true});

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
		Step step = Step::Lost;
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
				  std::vector<ShownFrame> &shown) const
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
		shown.push_back({&method->function, line_at(method->lines, next - bytecode.start)});
	}

	void describe_blob(const SampledStack &sample, Blob &blob, const Frame &frame,
			   std::vector<ShownFrame> &shown) const
	{
		if (!blob.code.method)
			return shown.push_back({&blob.stub});
		// Each record is of the code up to its address.
		uint64_t end = frame.address() + 1;

		if (const auto near = blob.records.find(frame.ip());
		    frame.interrupted && near != blob.records.end())
			end = near->second;
		if (const auto offset = blob.frames.original_return_offset(frame.ip()))
			end = stack_word(sample, frame.sp() + *offset);
		if (end <= blob.frames.body() || end > blob.code.end || known_links(blob, frame))
			end = 0;
		std::vector<ShownFrame> &described = blob.described[end];

		if (described.empty())
			described = describe_scopes(blob, end);
		shown.insert(shown.end(), described.begin(), described.end());
	}

	std::vector<ShownFrame> describe_scopes(const Blob &blob, uint64_t end) const
	{
		std::vector<JavaScope> scopes =
			end ? blob.frames.scopes_before(end) : std::vector<JavaScope>();
		const bool placed = !scopes.empty() && scopes.back().method == blob.code.method;
		std::vector<ShownFrame> shown;

		if (!placed)
			scopes = {{blob.code.method, 0}};
		for (const JavaScope &scope : scopes) {
			const Method *method = methods_.find(scope.method, blob.read_at);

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
	Lifetimes lifetimes_{layout_};
	uint64_t unloaded_ = 0; // when a method was last found to have gone
	Sightings<Blob> blobs_;
	Sightings<Method> methods_;

	// The current batch
	uint64_t now_ = 0;
	bool reloaded_ = false;
};

} // namespace

std::shared_ptr<FrameReader> read_hotspot_frames(const CodeUnit &image)
{
	const bool may_be = starts_with(base_name(image.source->path), "libjvm");
	std::optional<HotspotTables> tables = may_be ? HotspotTables::find(image) : std::nullopt;

	return tables ? std::make_shared<HotspotFrames>(std::move(*tables)) : nullptr;
}

} // namespace nee

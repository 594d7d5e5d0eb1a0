// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/string_capture.hpp"

#include <bpf/libbpf.h>
#include <cstddef>

#include "nee/bpf/expression.hpp"

namespace nee {
namespace {

constexpr uint32_t RING_BYTES = 16 << 20;
constexpr uint32_t MAX_POSTPONED = 4096;

// The text follows, with its NUL, unless it could not be read.
struct Header {
	uint64_t time;
	uint64_t address;
	uint32_t tid;
	uint16_t offset;
	uint16_t has_second_try;
};

// Tracepoints' programs do not nest, so one for each CPU is enough.
struct Scratch {
	Header header{};
	char text[MAX_CAPTURED_BYTES + sizeof(uint64_t)];
	EvaluationStack stack;
};

// Of a Header that waits for its second try.
struct Key {
	uint32_t tid;
	uint16_t call;
	uint16_t offset;
};

constexpr uint8_t SCRATCH = BPF_REG_7, SAVED = BPF_REG_8;
constexpr int KEY_AT = -2 * int(sizeof(Key)); // the top word is the assembler's

} // namespace

class StringCapture::Emitter {
public:
	Emitter(const StringCapture &owner, const Call &call) : owner_(owner), call_(call)
	{
		code_.combine(BPF_MOV, CONTEXT_REGISTER, R1);
	}

	Result<Fd> at_entry()
	{
		if (owner_.tasks_)
			owner_.tasks_->emit_check(code_, done_);
		find_scratch(!call_.second_tries.empty());
		code_.call(BPF_FUNC_ktime_get_ns);
		code_.store(SCRATCH, offsetof(Header, time), R0);
		for (const uint32_t offset : call_.offsets) {
			const Assembler::Label next = code_.new_label();
			name_string(offset);
			code_.load(R3, CONTEXT_REGISTER, int16_t(offset));
			code_.store(SCRATCH, offsetof(Header, address), R3);
			copy_string(BPF_FUNC_probe_read_user_str);
			if (call_.only_late)
				code_.jump_if(BPF_JNE, SAVED, 0, next);
			send_string();
			if (!call_.second_tries.empty())
				postpone_if_unread(next);
			code_.place(next);
		}
		return load();
	}

	Result<Fd> at_second_try(const Expression &copy)
	{
		find_scratch(false);
		for (const uint32_t offset : call_.offsets) {
			const Assembler::Label next = code_.new_label();
			name_string(offset);
			on_postponed(BPF_FUNC_map_lookup_elem);
			code_.jump_if(BPF_JEQ, R0, 0, next);
			code_.load(R1, R0, offsetof(Header, time));
			code_.store(SCRATCH, offsetof(Header, time), R1);
			code_.load(SAVED, R0, offsetof(Header, address));
			on_postponed(BPF_FUNC_map_delete_elem);
			code_.combine(BPF_MOV, R3, SAVED);
			if (!copy.empty())
				ExpressionTranslator(code_, ExpressionTranslator::Context::Record,
						     SCRATCH, offsetof(Scratch, stack))
					.evaluate(copy, R3, next);
			copy_string(copy.empty() ? BPF_FUNC_probe_read_user_str
						 : BPF_FUNC_probe_read_kernel_str);
			send_string();
			code_.place(next);
		}
		return load();
	}

private:
	void find_scratch(bool has_second_try)
	{
		code_.find_value(owner_.scratch_, done_);
		code_.combine(BPF_MOV, SCRATCH, R0);
		code_.store_constant(SCRATCH, offsetof(Header, has_second_try), has_second_try,
				     BPF_H);
		code_.call(BPF_FUNC_get_current_pid_tgid);
		code_.store(SCRATCH, offsetof(Header, tid), R0, BPF_W);
		code_.store(FRAME, KEY_AT + int(offsetof(Key, tid)), R0, BPF_W);
		code_.store_constant(FRAME, KEY_AT + int(offsetof(Key, call)), int32_t(call_.id),
				     BPF_H);
	}

	void name_string(uint32_t offset)
	{
		code_.store_constant(SCRATCH, offsetof(Header, offset), int32_t(offset), BPF_H);
		code_.store_constant(FRAME, KEY_AT + int(offsetof(Key, offset)), int32_t(offset),
				     BPF_H);
	}

	void on_postponed(bpf_func_id helper)
	{
		code_.load_map(R1, owner_.postponed_);
		code_.load_address(R2, FRAME, KEY_AT);
		code_.call(helper);
	}

	void postpone_if_unread(Assembler::Label otherwise)
	{
		code_.jump_if(BPF_JNE, SAVED, 0, otherwise);
		code_.load(R0, SCRATCH, offsetof(Header, address));
		code_.jump_if(BPF_JEQ, R0, 0, otherwise);
		code_.combine(BPF_MOV, R3, SCRATCH);
		code_.compute(BPF_MOV, R4, BPF_ANY);
		on_postponed(BPF_FUNC_map_update_elem);
	}

	// The string is at r3. Leaves its size in SAVED, or zero if it cannot be read.
	void copy_string(bpf_func_id reader)
	{
		const Assembler::Label copied = code_.new_label();
		code_.load_address(R1, SCRATCH, offsetof(Scratch, text));
		code_.compute(BPF_MOV, R2, MAX_CAPTURED_BYTES + 1);
		code_.call(reader);
		code_.combine(BPF_MOV, SAVED, R0);
		code_.jump_if(BPF_JLE, SAVED, MAX_CAPTURED_BYTES + 1, copied);
		code_.compute(BPF_MOV, SAVED, 0);
		code_.place(copied);
	}

	void send_string()
	{
		const Assembler::Label sent = code_.new_label();
		code_.load_map(R1, owner_.ring_);
		code_.combine(BPF_MOV, R2, SCRATCH);
		code_.load_address(R3, SAVED, sizeof(Header));
		code_.compute(BPF_MOV, R4, BPF_RB_NO_WAKEUP);
		code_.call(BPF_FUNC_ringbuf_output);
		code_.jump_if(BPF_JEQ, R0, 0, sent);
		code_.find_value(owner_.losses_.map(), sent);
		code_.atomically(BPF_ADD, R0, 0);
		code_.place(sent);
	}

	Result<Fd> load()
	{
		code_.place(done_);
		// Zero would hide the hit from every perf event on the machine.
		code_.return_value(1);
		return code_.load_program("nee_strings", {BPF_PROG_TYPE_TRACEPOINT});
	}

	const StringCapture &owner_;
	const Call &call_;
	Assembler code_;
	const Assembler::Label done_ = code_.new_label();
};

Result<std::unique_ptr<StringCapture>> StringCapture::open(std::optional<FollowedTasks> tasks,
							   Handler handler)
{
	std::unique_ptr<StringCapture> capture(new StringCapture);
	capture->tasks_ = std::move(tasks);
	capture->handler_ = std::move(handler);
	capture->ring_ =
		NEE_TRY(create_bpf_map(BPF_MAP_TYPE_RINGBUF, "nee_strings", 0, 0, RING_BYTES));
	capture->scratch_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERCPU_ARRAY, "nee_scratch",
						   sizeof(uint32_t), sizeof(Scratch), 1));
	capture->postponed_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_HASH, "nee_postponed",
						     sizeof(Key), sizeof(Header), MAX_POSTPONED));
	capture->losses_ = NEE_TRY(PerCpuValue::create("nee_losses", 1));
	capture->reader_ = ring_buffer__new(capture->ring_.get(), take, capture.get(), nullptr);
	if (!capture->reader_)
		return fail_errno("cannot read a BPF ring buffer");
	return capture;
}

StringCapture::~StringCapture()
{
	ring_buffer__free(reader_);
}

// The entry comes last, so that nothing is postponed before there is a second try.
Status StringCapture::add(const Call &call)
{
	for (const SecondTry &place : call.second_tries) {
		const Fd program = NEE_TRY(Emitter(*this, call).at_second_try(place.copy));
		links_.push_back(NEE_TRY(attach_to_tracepoint(program, place.id)));
	}
	const Fd program = NEE_TRY(Emitter(*this, call).at_entry());
	links_.push_back(NEE_TRY(attach_to_tracepoint(program, call.id)));
	return {};
}

int StringCapture::take(void *context, void *data, size_t size)
{
	const Header &header = *static_cast<const Header *>(data);
	CapturedString string{header.time, pid_t(header.tid), header.offset, std::nullopt};
	if (size > sizeof(header))
		string.text.emplace(static_cast<const char *>(data) + sizeof(header),
				    size - sizeof(header) - 1);
	string.postponed = !string.text && header.address && header.has_second_try;
	static_cast<StringCapture *>(context)->handler_(string);
	return 0;
}

void StringCapture::poll()
{
	ring_buffer__consume(reader_);
}

uint64_t StringCapture::lost() const
{
	const Result<std::vector<uint64_t>> words = losses_.sum();
	return words ? words->front() : 0;
}

} // namespace nee

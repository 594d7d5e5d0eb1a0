// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/buffers/record_stamps.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cstddef>
#include <map>
#include <set>

#include "nee/base/text.hpp"
#include "nee/bpf/followed_tasks.hpp"
#include "nee/bpf/loaded_code.hpp"

namespace nee {
namespace {

using Label = Assembler::Label;

constexpr bpf_func_id WRITERS[] = {BPF_FUNC_ringbuf_reserve, BPF_FUNC_ringbuf_reserve_dynptr,
				   BPF_FUNC_ringbuf_output};
constexpr uint8_t SIZE = BPF_REG_6, RECORD = BPF_REG_7, DATA = BPF_REG_8, RESULT = BPF_REG_9;
// Below the top word of the stack, which is scratch.
constexpr int STAMP_AT = -int(sizeof(uint64_t) + sizeof(RecordStamp)),
	      DYNPTR_AT = STAMP_AT - int(sizeof(bpf_dynptr));

bool runs_for_a_task(bpf_prog_type type)
{
	static const std::set<bpf_prog_type> TYPES = {
		BPF_PROG_TYPE_KPROBE,	     BPF_PROG_TYPE_TRACEPOINT,
		BPF_PROG_TYPE_PERF_EVENT,    BPF_PROG_TYPE_RAW_TRACEPOINT,
		BPF_PROG_TYPE_TRACING,	     BPF_PROG_TYPE_LSM,
		BPF_PROG_TYPE_CGROUP_SOCK,   BPF_PROG_TYPE_CGROUP_SOCK_ADDR,
		BPF_PROG_TYPE_CGROUP_DEVICE, BPF_PROG_TYPE_CGROUP_SYSCTL};
	return TYPES.count(type);
}

// Each of its functions takes the arguments of the helper that it stands for.
class StampWriter {
public:
	StampWriter(const Fd &losses, std::optional<PidNamespace> ids) : losses_(losses), ids_(ids)
	{
	}

	Assembler rewrite(const LoadedCode &original)
	{
		std::map<bpf_func_id, Label> functions;
		for (const bpf_func_id helper : WRITERS) {
			if (original.calls(helper))
				functions[helper] = code_.new_label();
		}
		code_.append(original.instructions, functions);
		for (const auto &[helper, label] : functions) {
			code_.place(label);
			if (helper == BPF_FUNC_ringbuf_reserve)
				reserve();
			else if (helper == BPF_FUNC_ringbuf_output)
				output();
			else
				reserve_dynptr();
		}
		return code_;
	}

private:
	void reserve()
	{
		const Label lost = code_.new_label();
		ask_for_room(BPF_FUNC_ringbuf_reserve);
		code_.combine(BPF_MOV, RESULT, R0);
		code_.jump_if(BPF_JEQ, R0, 0, lost);
		code_.combine(BPF_ADD, SIZE, RESULT);
		write_stamp(SIZE, 0);
		leave();
		code_.place(lost);
		count_loss_and_leave();
	}

	void reserve_dynptr()
	{
		const Label lost = code_.new_label();
		code_.combine(BPF_MOV, RECORD, R4);
		ask_for_room(BPF_FUNC_ringbuf_reserve_dynptr);
		code_.combine(BPF_MOV, RESULT, R0);
		code_.jump_if(BPF_JNE, R0, 0, lost);
		stamp_dynptr();
		leave();
		code_.place(lost);
		count_loss_and_leave();
	}

	// The size need not be a constant, so the record is made through a dynptr.
	void output()
	{
		const Label lost = code_.new_label();
		code_.combine(BPF_MOV, DATA, R2);
		code_.combine(BPF_MOV, RESULT, R4); // the flags, until they are used
		code_.combine(BPF_MOV, R2, R3);
		code_.compute(BPF_MOV, R3, 0);
		code_.load_address(RECORD, FRAME, DYNPTR_AT);
		code_.combine(BPF_MOV, R4, RECORD);
		ask_for_room(BPF_FUNC_ringbuf_reserve_dynptr);
		code_.jump_if(BPF_JNE, R0, 0, lost);

		code_.compute(BPF_MOV, R2, 0);
		code_.combine(BPF_MOV, R3, DATA);
		code_.combine(BPF_MOV, R4, SIZE);
		write_dynptr();
		stamp_dynptr();
		code_.combine(BPF_MOV, R1, RECORD);
		code_.combine(BPF_MOV, R2, RESULT);
		code_.call(BPF_FUNC_ringbuf_submit_dynptr);
		code_.return_value(0);

		code_.place(lost);
		code_.combine(BPF_MOV, R1, RECORD);
		code_.compute(BPF_MOV, R2, 0);
		code_.call(BPF_FUNC_ringbuf_discard_dynptr);
		code_.compute(BPF_MOV, RESULT, -EAGAIN);
		count_loss_and_leave();
	}

	void ask_for_room(bpf_func_id helper)
	{
		code_.combine(BPF_MOV, SIZE, R2);
		code_.compute(BPF_ADD, R2, sizeof(RecordStamp));
		code_.call(helper);
	}

	// r4 bytes from r3, at the offset r2.
	void write_dynptr()
	{
		code_.combine(BPF_MOV, R1, RECORD);
		code_.compute(BPF_MOV, R5, 0);
		code_.call(BPF_FUNC_dynptr_write);
	}

	void stamp_dynptr()
	{
		write_stamp(FRAME, STAMP_AT);
		code_.combine(BPF_MOV, R2, SIZE);
		code_.load_address(R3, FRAME, STAMP_AT);
		code_.compute(BPF_MOV, R4, sizeof(RecordStamp));
		write_dynptr();
	}

	void write_stamp(uint8_t base, int at)
	{
		constexpr int WORD = sizeof(uint64_t), IDS = offsetof(RecordStamp, tid),
			      COMM = offsetof(RecordStamp, comm);
		const Label done = code_.new_label();

		code_.call(BPF_FUNC_ktime_get_ns);
		code_.store(base, int16_t(at), R0);
		for (int word = IDS; word < int(sizeof(RecordStamp)); word += WORD)
			code_.store_constant(base, at + word, 0);
		if (!ids_)
			return;
		code_.load_address(R1, base, at + COMM);
		code_.compute(BPF_MOV, R2, sizeof(RecordStamp::comm));
		code_.call(BPF_FUNC_get_current_comm);
		if (ids_->is_initial())
			code_.call(BPF_FUNC_get_current_pid_tgid);
		else
			ids_->emit_ids(code_, done);
		code_.store(base, int16_t(at + IDS), R0);
		code_.place(done);
	}

	void count_loss_and_leave()
	{
		const Label done = code_.new_label();
		code_.find_value(losses_, done);
		code_.atomically(BPF_ADD, R0, 0);
		code_.place(done);
		leave();
	}

	void leave()
	{
		code_.combine(BPF_MOV, R0, RESULT);
		code_.leave();
	}

	const Fd &losses_;
	const std::optional<PidNamespace> ids_; // unset if there is no task to name
	Assembler code_;
};

} // namespace

bool writes_ring_records(const LoadedCode &code)
{
	return std::any_of(std::begin(WRITERS), std::end(WRITERS),
			   [&](bpf_func_id helper) { return code.calls(helper); });
}

Result<StampingProgram> load_with_stamps(const BpfProgram &program, const Fd &losses)
{
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	if (bpf_obj_get_info_by_fd(program.fd, &info, &size))
		return fail_errno("cannot describe %s", program.name.c_str());
	const Fd target(info.attach_btf_id ? bpf_btf_get_fd_by_id(info.attach_btf_obj_id) : -1);
	// libbpf takes these two flags from the section as it loads, and does not keep them.
	const std::string hook = program.section.substr(0, program.section.find('/'));

	ProgramKind kind{bpf_prog_type(info.type),
			 bpf_program__expected_attach_type(program.handle), info.attach_btf_id};
	kind.types = std::max(target.get(), 0);
	kind.sleeps = ends_with(hook, ".s");
	kind.takes_fragments = ends_with(hook, ".frags");

	std::optional<PidNamespace> ids;
	if (runs_for_a_task(kind.type))
		ids = NEE_TRY(PidNamespace::of("self"));
	const Assembler code = StampWriter(losses, ids).rewrite(*program.code);
	return StampingProgram{
		NEE_TRY(code.load_program(program.name.c_str(), kind)),
		std::make_shared<LoadedCode>(LoadedCode{program.name, code.instructions()})};
}

} // namespace nee

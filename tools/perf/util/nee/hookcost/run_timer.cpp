// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/run_timer.hpp"

#include <algorithm>
#include <bpf/bpf.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr std::string_view NAME_PREFIX = "nee_timer_";

// Offsets in each CPU's value. A run that is preempted by another is not counted: at its end
// it finds no start time, or another thread's.
constexpr int16_t START = 0, THREAD = 8, COUNTS = 16;
constexpr size_t COUNTS_WORD = COUNTS / sizeof(uint64_t);

// Those of a Histogram with so many bits, for times up to UINT32_MAX.
constexpr unsigned HISTOGRAM_BITS = 4;
constexpr uint32_t STEPS = 1 << HISTOGRAM_BITS, BUCKETS = (33 - HISTOGRAM_BITS) * STEPS;

// Registers that a helper leaves alone.
constexpr uint8_t VALUE = BPF_REG_6, TIME = BPF_REG_7, BUCKET = BPF_REG_8;

// The clock is read last here and first on the way out, to keep the floor low.
Assembler entry_code(const Fd &map)
{
	Assembler code;
	const Assembler::Label done = code.new_label();
	code.find_value(map, done);
	code.combine(BPF_MOV, VALUE, R0);
	code.call(BPF_FUNC_get_current_pid_tgid);
	code.store(VALUE, THREAD, R0);
	code.call(BPF_FUNC_ktime_get_ns);
	code.store(VALUE, START, R0);
	code.place(done);
	code.return_value(0);
	return code;
}

// From TIME to its BUCKET of a Histogram, or to the last one.
void find_bucket(Assembler &code)
{
	code.compute(BPF_MOV, BUCKET, 0);
	for (int32_t shift = 16; shift; shift /= 2) {
		const Assembler::Label small = code.new_label();
		code.jump_if(BPF_JLT, TIME, STEPS << shift, small);
		code.compute(BPF_RSH, TIME, shift);
		code.compute(BPF_ADD, BUCKET, STEPS * shift);
		code.place(small);
	}
	const Assembler::Label fits = code.new_label();
	code.combine(BPF_ADD, BUCKET, TIME);
	code.jump_if(BPF_JLT, BUCKET, BUCKETS, fits);
	code.compute(BPF_MOV, BUCKET, BUCKETS - 1);
	code.place(fits);
}

Assembler exit_code(const Fd &map)
{
	Assembler code;
	const Assembler::Label done = code.new_label();
	code.call(BPF_FUNC_ktime_get_ns);
	code.combine(BPF_MOV, TIME, R0);
	code.find_value(map, done);
	code.combine(BPF_MOV, VALUE, R0);
	code.call(BPF_FUNC_get_current_pid_tgid);
	code.load(R1, VALUE, THREAD);
	code.jump_if_register(BPF_JNE, R0, R1, done);
	code.load(R1, VALUE, START);
	code.jump_if(BPF_JEQ, R1, 0, done);
	code.store_constant(VALUE, START, 0);
	code.combine(BPF_SUB, TIME, R1);

	find_bucket(code);
	code.compute(BPF_MUL, BUCKET, sizeof(uint64_t));
	code.combine(BPF_ADD, VALUE, BUCKET);
	code.compute(BPF_MOV, R2, 1);
	code.add_to(VALUE, COUNTS, R2);
	code.place(done);
	code.return_value(0);
	return code;
}

std::string our_name(const char *job)
{
	return std::string(NAME_PREFIX) + job;
}

Result<Fd> attach_side(const Assembler &code, bpf_attach_type side, const LoadedProgram &program)
{
	const ProgramKind kind = {BPF_PROG_TYPE_TRACING, side, program.function, program.fd.get()};
	const std::string name = our_name(side == BPF_TRACE_FENTRY ? "in" : "out");
	return attach_program(NEE_TRY(code.load_program(name.c_str(), kind)));
}

// The median of several batches' means, because one interrupt spoils a batch.
Result<uint64_t> mean_run_ns(const LoadedProgram &program)
{
	constexpr size_t BATCHES = 15, RUNS = 32;
	Round means;
	for (size_t batch = 0; batch < BATCHES; batch++) {
		const uint64_t before = program.totals().ns;
		for (size_t run = 0; run < RUNS; run++) {
			bpf_test_run_opts options = {};
			options.sz = sizeof(options);
			if (bpf_prog_test_run_opts(program.fd.get(), &options))
				return fail_errno("cannot run an empty BPF program");
		}
		means.push_back((program.totals().ns - before) / RUNS);
	}
	return percentiles_of(Rounds{means}).p50;
}

} // namespace

Result<RunTimer> RunTimer::attach(const LoadedProgram &program)
{
	if (access("/sys/kernel/btf/vmlinux", F_OK))
		return fail("this kernel was built without CONFIG_DEBUG_INFO_BTF");
	if (!program.jit_bytes)
		return fail("it is interpreted; see net.core.bpf_jit_enable");
	if (!program.function)
		return fail("it was loaded without BTF");

	RunTimer timer;
	timer.value_ = NEE_TRY(PerCpuValue::create("nee_times", COUNTS_WORD + BUCKETS));
	const Fd &map = timer.value_.map();
	timer.exit_ = NEE_TRY(attach_side(exit_code(map), BPF_TRACE_FEXIT, program));
	timer.entry_ = NEE_TRY(attach_side(entry_code(map), BPF_TRACE_FENTRY, program));
	return timer;
}

bool RunTimer::is_ours(const LoadedProgram &program)
{
	return starts_with(program.kernel_name, NAME_PREFIX);
}

Result<Histogram> RunTimer::take_times()
{
	std::vector<uint64_t> words = NEE_TRY(value_.sum());
	taken_.resize(words.size());
	Histogram times(HISTOGRAM_BITS);
	for (size_t word = COUNTS_WORD; word < words.size(); word++) {
		if (words[word] != taken_[word])
			times.add_bucket(word - COUNTS_WORD, words[word] - taken_[word]);
	}
	taken_ = std::move(words);
	return times;
}

Result<RunFloor> RunFloor::measure(bool with_timer)
{
	Assembler code;
	code.return_value(0);
	const LoadedProgram empty = NEE_TRY(LoadedProgram::describe(NEE_TRY(code.load_program(
		our_name("idle").c_str(), {BPF_PROG_TYPE_RAW_TRACEPOINT}, with_timer))));

	RunFloor floor;
	floor.mean_ns = NEE_TRY(mean_run_ns(empty));
	if (Result<RunTimer> timer = RunTimer::attach(empty)) {
		floor.timer_ns =
			std::max(NEE_TRY(mean_run_ns(empty)), floor.mean_ns) - floor.mean_ns;
		floor.p50_ns = NEE_TRY(timer->take_times()).percentile(50);
	}
	return floor;
}

} // namespace nee

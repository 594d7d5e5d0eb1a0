// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/assembler.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <memory>

#include "nee/base/text.hpp"
#include "nee/bpf/object.hpp"

namespace nee {
namespace {

// "static int NAME(void)"
Result<Fd> describe_function(const char *name)
{
	const std::unique_ptr<btf, decltype(&btf__free)> types(btf__new_empty(), btf__free);
	if (!types)
		return fail("out of memory");
	const int result = btf__add_int(types.get(), "int", sizeof(int), BTF_INT_SIGNED);
	btf__add_func(types.get(), name, BTF_FUNC_STATIC, btf__add_func_proto(types.get(), result));

	uint32_t size = 0;
	const void *bytes = btf__raw_data(types.get(), &size);
	return bpf_descriptor(bpf_btf_load(bytes, size, nullptr), "load BTF");
}

} // namespace

Result<Fd> bpf_descriptor(int result, const char *action)
{
	if (result >= 0)
		return Fd(result);
	return Error{format("cannot %s: %s", action, bpf_failure_text(-result).c_str()), -result};
}

void Assembler::emit(uint8_t code, uint8_t target, uint8_t source, int16_t offset, int32_t value)
{
	code_.push_back({code, target, source, offset, value});
}

void Assembler::compute(uint8_t operation, uint8_t target, int32_t value)
{
	emit(BPF_ALU64 | operation | BPF_K, target, 0, 0, value);
}

void Assembler::combine(uint8_t operation, uint8_t target, uint8_t source)
{
	emit(BPF_ALU64 | operation | BPF_X, target, source, 0, 0);
}

void Assembler::load(uint8_t target, uint8_t base, int16_t offset, uint8_t size)
{
	emit(BPF_LDX | BPF_MEM | size, target, base, offset, 0);
}

void Assembler::store(uint8_t base, int16_t offset, uint8_t source, uint8_t size)
{
	emit(BPF_STX | BPF_MEM | size, base, source, offset, 0);
}

void Assembler::load_map(uint8_t target, const Fd &map)
{
	// NOLINTNEXTLINE(misc-redundant-expression): two of the three are zero
	emit(BPF_LD | BPF_DW | BPF_IMM, target, BPF_PSEUDO_MAP_FD, 0, map.get());
	emit(0, 0, 0, 0, 0);
}

void Assembler::call(bpf_func_id helper)
{
	emit(BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void Assembler::return_value(int32_t value)
{
	compute(BPF_MOV, BPF_REG_0, value);
	emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

Assembler::Label Assembler::new_label()
{
	labels_.push_back(0);
	return labels_.size() - 1;
}

void Assembler::place(Label label)
{
	labels_[label] = code_.size();
}

void Assembler::jump_if(uint8_t condition, uint8_t left, int32_t right, Label label)
{
	jumps_.emplace_back(code_.size(), label);
	emit(BPF_JMP | condition | BPF_K, left, 0, 0, right);
}

void Assembler::jump_if_register(uint8_t condition, uint8_t left, uint8_t right, Label label)
{
	jumps_.emplace_back(code_.size(), label);
	emit(BPF_JMP | condition | BPF_X, left, right, 0, 0);
}

void Assembler::find_value(const Fd &map, Label otherwise)
{
	constexpr int16_t KEY = -4;

	emit(BPF_ST | BPF_MEM | BPF_W, BPF_REG_10, 0, KEY, 0);
	load_map(BPF_REG_1, map);
	combine(BPF_MOV, BPF_REG_2, BPF_REG_10);
	compute(BPF_ADD, BPF_REG_2, KEY);
	call(BPF_FUNC_map_lookup_elem);
	jump_if(BPF_JEQ, BPF_REG_0, 0, otherwise);
}

void Assembler::add_to(uint8_t base, int16_t offset, uint8_t source)
{
	load(BPF_REG_1, base, offset);
	combine(BPF_ADD, BPF_REG_1, source);
	store(base, offset, BPF_REG_1);
}

Result<Fd> Assembler::load_program(const char *name, const ProgramKind &kind, bool described) const
{
	std::vector<bpf_insn> code = code_;
	for (const auto &[from, label] : jumps_)
		code[from].off = int16_t(labels_[label] - from - 1);

	bpf_prog_load_opts options = {};
	options.sz = sizeof(options);
	options.expected_attach_type = kind.attach_type;
	options.prog_flags = kind.sleeps ? BPF_F_SLEEPABLE : 0;
	options.attach_btf_id = kind.function;
	options.attach_prog_fd = kind.program;

	const bpf_func_info function = {0, DESCRIBED_FUNCTION};
	Fd types;
	if (described) {
		types = NEE_TRY(describe_function(name));
		options.prog_btf_fd = types.get();
		options.func_info = &function;
		options.func_info_cnt = 1;
		options.func_info_rec_size = sizeof(function);
	}
	return bpf_descriptor(
		bpf_prog_load(kind.type, name, "GPL", code.data(), code.size(), &options),
		"load a BPF program");
}

Result<PerCpuValue> PerCpuValue::create(const char *name, size_t words)
{
	PerCpuValue value;
	value.words_ = words;
	value.map_ = NEE_TRY(
		bpf_descriptor(bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, name, sizeof(uint32_t),
					      words * sizeof(uint64_t), 1, nullptr),
			       "create a BPF map"));
	return value;
}

Result<std::vector<uint64_t>> PerCpuValue::sum() const
{
	const uint32_t key = 0;
	const int cpus = libbpf_num_possible_cpus();
	if (cpus <= 0)
		return fail("cannot tell how many CPUs there can be");
	std::vector<uint64_t> words(words_ * cpus);
	if (bpf_map_lookup_elem(map_.get(), &key, words.data()))
		return fail_errno("cannot read a BPF map");
	for (size_t index = words_; index < words.size(); index++)
		words[index % words_] += words[index];
	words.resize(words_);
	return words;
}

Result<Fd> attach_program(const Fd &program, const char *name)
{
	return bpf_descriptor(bpf_raw_tracepoint_open(name, program.get()), "attach a BPF program");
}

} // namespace nee

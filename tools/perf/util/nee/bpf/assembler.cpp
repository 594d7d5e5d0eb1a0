// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/assembler.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <memory>
#include <set>

#include "nee/base/text.hpp"
#include "nee/bpf/loaded_code.hpp"
#include "nee/bpf/object.hpp"
#include "nee/bpf/verifier_log.hpp"

namespace nee {
namespace {

constexpr size_t LOG_BYTES = 1 << 20;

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

bool is_function_call(const bpf_insn &insn)
{
	return insn.code == (BPF_JMP | BPF_CALL) && insn.src_reg == BPF_PSEUDO_CALL;
}

// All are described alike. The verifier follows a static function from each of its calls, and so
// does not need its real type.
std::vector<bpf_func_info> functions_in(const std::vector<bpf_insn> &code)
{
	std::set<uint32_t> starts = {0};
	for (uint32_t at = 0; at < code.size(); at++) {
		if (is_function_call(code[at]) ||
		    (code[at].code == (BPF_LD | BPF_DW) && code[at].src_reg == BPF_PSEUDO_FUNC))
			starts.insert(at + 1 + code[at].imm);
	}
	std::vector<bpf_func_info> functions;
	functions.reserve(starts.size());
	for (const uint32_t start : starts)
		functions.push_back({start, DESCRIBED_FUNCTION});
	return functions;
}

} // namespace

Result<Fd> bpf_descriptor(int result, const char *action)
{
	if (result >= 0)
		return Fd(result);
	return Error{format("cannot %s: %s", action, bpf_failure_text(-result).c_str()), -result};
}

Result<Fd> create_bpf_map(bpf_map_type type, const char *name, uint32_t key_size,
			  uint32_t value_size, uint32_t entries, uint32_t flags)
{
	bpf_map_create_opts options = {};
	options.sz = sizeof(options);
	options.map_flags = flags;
	return bpf_descriptor(bpf_map_create(type, name, key_size, value_size, entries, &options),
			      "create a BPF map");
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

void Assembler::store_constant(uint8_t base, int offset, int32_t value, uint8_t size)
{
	emit(BPF_ST | BPF_MEM | size, base, 0, int16_t(offset), value);
}

// It takes two instructions, each with half of the value.
void Assembler::load_wide(uint8_t target, uint8_t meaning, uint64_t value)
{
	emit(BPF_LD | BPF_DW, target, meaning, 0, int32_t(value));
	emit(0, 0, 0, 0, int32_t(value >> 32));
}

void Assembler::load_constant(uint8_t target, uint64_t value)
{
	load_wide(target, 0, value);
}

void Assembler::load_address(uint8_t target, uint8_t base, int offset)
{
	combine(BPF_MOV, target, base);
	compute(BPF_ADD, target, offset);
}

void Assembler::load_map_value(uint8_t target, const Fd &map)
{
	load_wide(target, BPF_PSEUDO_MAP_VALUE, map.get());
}

void Assembler::load_map(uint8_t target, const Fd &map)
{
	load_wide(target, BPF_PSEUDO_MAP_FD, map.get());
}

void Assembler::call(bpf_func_id helper)
{
	emit(BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void Assembler::return_value(int32_t value)
{
	compute(BPF_MOV, R0, value);
	leave();
}

void Assembler::leave()
{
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

void Assembler::jump(Label label)
{
	jump_if(BPF_JA, 0, 0, label);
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

void Assembler::call_function(Label label)
{
	jumps_.emplace_back(code_.size(), label);
	emit(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0);
}

void Assembler::append(const std::vector<bpf_insn> &code,
		       const std::map<bpf_func_id, Label> &stand_ins)
{
	for (const bpf_insn &insn : code) {
		if (const auto found = stand_ins.find(helper_called_by(insn));
		    found != stand_ins.end())
			call_function(found->second);
		else
			code_.push_back(insn);
	}
}

void Assembler::find_value(const Fd &map, Label otherwise, uint32_t index)
{
	constexpr int16_t KEY = -4;

	store_constant(FRAME, KEY, int32_t(index), BPF_W);
	load_map(R1, map);
	load_address(R2, FRAME, KEY);
	call(BPF_FUNC_map_lookup_elem);
	jump_if(BPF_JEQ, R0, 0, otherwise);
}

void Assembler::add_to(uint8_t base, int16_t offset, uint8_t source)
{
	load(R1, base, offset);
	combine(BPF_ADD, R1, source);
	store(base, offset, R1);
}

void Assembler::atomically(int32_t operation, uint8_t base, int16_t offset)
{
	compute(BPF_MOV, R1, 1);
	emit(BPF_STX | BPF_ATOMIC | BPF_DW, base, R1, offset, operation | BPF_FETCH);
}

std::vector<bpf_insn> Assembler::instructions() const
{
	std::vector<bpf_insn> code = code_;
	for (const auto &[from, label] : jumps_) {
		const auto distance = int32_t(labels_[label] - from - 1);
		if (is_function_call(code[from]))
			code[from].imm = distance;
		else
			code[from].off = int16_t(distance);
	}
	return code;
}

Result<Fd> Assembler::load_program(const char *name, const ProgramKind &kind, bool described) const
{
	const std::vector<bpf_insn> code = instructions();
	const std::vector<bpf_func_info> functions = functions_in(code);
	const bool has_functions = functions.size() > 1;

	bpf_prog_load_opts options = {};
	options.sz = sizeof(options);
	options.expected_attach_type = kind.attach_type;
	options.prog_flags = (kind.sleeps ? BPF_F_SLEEPABLE : 0) |
			     (kind.takes_fragments ? BPF_F_XDP_HAS_FRAGS : 0);
	options.attach_btf_id = kind.function;
	options.attach_prog_fd = kind.program;
	options.attach_btf_obj_fd = kind.types;

	// Callbacks, and tail calls from a function, need BTF too.
	Fd types;
	if (described || has_functions) {
		types = NEE_TRY(describe_function(name));
		options.prog_btf_fd = types.get();
		options.func_info = functions.data();
		options.func_info_cnt = functions.size();
		options.func_info_rec_size = sizeof(bpf_func_info);
	}
	// Only a user's code has functions, and only that is likely to be refused.
	std::string log(has_functions ? LOG_BYTES : 0, '\0');
	options.log_buf = has_functions ? log.data() : nullptr;
	options.log_size = log.size();

	const int result =
		bpf_prog_load(kind.type, name, "GPL", code.data(), code.size(), &options);
	const std::string reason = parse_verifier_log(log.c_str()).reason;
	if (result < 0 && !reason.empty())
		return fail("the verifier refused %s: %s", name, reason.c_str());
	return bpf_descriptor(result, "load a BPF program");
}

Result<PerCpuValue> PerCpuValue::create(const char *name, size_t words)
{
	PerCpuValue value;
	value.words_ = words;
	value.map_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERCPU_ARRAY, name, sizeof(uint32_t),
					    words * sizeof(uint64_t), 1));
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

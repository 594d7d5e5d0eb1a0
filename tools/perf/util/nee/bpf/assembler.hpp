/* SPDX-License-Identifier: GPL-2.0 */
/* The small programs that the tool writes itself, so that it needs no compiler. */
#ifndef PERF_NEE_BPF_ASSEMBLER_HPP
#define PERF_NEE_BPF_ASSEMBLER_HPP

#include <linux/bpf.h>
#include <map>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// The result of a libbpf call that returns a descriptor, or that it cannot do `action`.
Result<Fd> bpf_descriptor(int result, const char *action);

Result<Fd> create_bpf_map(bpf_map_type type, const char *name, uint32_t key_size,
			  uint32_t value_size, uint32_t entries, uint32_t flags = 0);

// BPF's registers. A helper takes r1 to r5, returns r0, and preserves only r6 and above.
constexpr uint8_t R0 = BPF_REG_0, R1 = BPF_REG_1, R2 = BPF_REG_2, R3 = BPF_REG_3, R4 = BPF_REG_4,
		  R5 = BPF_REG_5, FRAME = BPF_REG_10;

// What a program is to be attached to, as far as the verifier must know.
struct ProgramKind {
	bpf_prog_type type;
	bpf_attach_type attach_type = {};
	uint32_t function = 0; // for fentry and fexit: its BTF id
	int program = 0;       // the BPF program that has that function, if the kernel does not
	int types = 0;	       // or else the kernel's BTF object that has it, if that is a module's
	bool sleeps = false;
	bool takes_fragments = false; // of packets, for XDP
};

// Operations are BPF_ADD and the like, and conditions BPF_JEQ and the like.
class Assembler {
public:
	using Label = size_t;

	void emit(uint8_t code, uint8_t target, uint8_t source, int16_t offset, int32_t value);
	// target = target OPERATION value, or source.
	void compute(uint8_t operation, uint8_t target, int32_t value);
	void combine(uint8_t operation, uint8_t target, uint8_t source);
	void load(uint8_t target, uint8_t base, int16_t offset, uint8_t size = BPF_DW);
	void store(uint8_t base, int16_t offset, uint8_t source, uint8_t size = BPF_DW);
	void store_constant(uint8_t base, int offset, int32_t value, uint8_t size = BPF_DW);
	void load_constant(uint8_t target, uint64_t value);
	void load_address(uint8_t target, uint8_t base, int offset);
	// The address of the only value of an array.
	void load_map_value(uint8_t target, const Fd &map);
	void load_map(uint8_t target, const Fd &map);
	void call(bpf_func_id helper);
	// Both return from the program, or from one of its functions.
	void return_value(int32_t value);
	void leave();

	Label new_label();
	void place(Label label);
	void jump(Label label);
	void jump_if(uint8_t condition, uint8_t left, int32_t right, Label label);
	void jump_if_register(uint8_t condition, uint8_t left, uint8_t right, Label label);
	// A function is called as a helper is, and has a stack frame of its own.
	void call_function(Label label);
	// Code from elsewhere. Its calls of the helpers in `stand_ins` go to those functions.
	void append(const std::vector<bpf_insn> &code,
		    const std::map<bpf_func_id, Label> &stand_ins);

	// Leaves in r0 the address of an array's element. Uses the top word of the stack.
	void find_value(const Fd &map, Label otherwise, uint32_t index = 0);
	// Adds `source` to the 64 bits at the address. Changes r1.
	void add_to(uint8_t base, int16_t offset, uint8_t source);
	// Applies BPF_ADD or BPF_XCHG with 1 to the 64 bits there, and leaves what they were in r1.
	void atomically(int32_t operation, uint8_t base, int16_t offset);

	std::vector<bpf_insn> instructions() const;
	// With `described`, it has the BTF that lets fentry attach to it.
	Result<Fd> load_program(const char *name, const ProgramKind &kind,
				bool described = false) const;

private:
	void load_wide(uint8_t target, uint8_t meaning, uint64_t value);

	std::vector<bpf_insn> code_;
	std::vector<size_t> labels_;
	std::vector<std::pair<size_t, Label>> jumps_;
};

// The BTF id of the function in a program that was loaded as `described`.
constexpr uint32_t DESCRIBED_FUNCTION = 3;

// A map with one value of some 64-bit words for each CPU.
class PerCpuValue {
public:
	static Result<PerCpuValue> create(const char *name, size_t words);

	const Fd &map() const { return map_; }
	// Each word, summed over the CPUs.
	Result<std::vector<uint64_t>> sum() const;

private:
	Fd map_;
	size_t words_ = 0;
};

// Attaches a raw tracepoint program to `name`, or without one, fentry or fexit.
Result<Fd> attach_program(const Fd &program, const char *name = nullptr);

} // namespace nee

#endif

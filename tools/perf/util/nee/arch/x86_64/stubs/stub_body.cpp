// SPDX-License-Identifier: GPL-2.0
/*
 * A body steps over the red zone, saves the registers that it will use, and keeps %rbx at
 * them. An expression is compiled from its last instruction, and leaves its value in %rax; a
 * left operand waits on the stack. A load that fails jumps out of the expression, and whoever
 * takes that jump resets the stack pointer from %rbx.
 */
#include "nee/arch/x86_64/stubs/stub_body.hpp"

#include <algorithm>
#include <iterator>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_cpu.hpp"
#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/expr/statements.hpp"

extern "C" const char nee_stub_start[], nee_stub_identify[], nee_stub_copy[], nee_stub_load[],
	nee_stub_walk[], nee_stub_begin_hit[], nee_stub_mark[], nee_stub_unmark[], nee_stub_enter[],
	nee_stub_loop[], nee_stub_leave[], nee_stub_add_unknown_toll[], nee_stub_end[],
	nee_stub_enclave_hit[], nee_stub_enclave_hit_end[];

namespace nee::arch {
namespace {

using Label = Emitter::Label;

constexpr int32_t WORD = 8, RED_ZONE = 128;
// In the order in which they are pushed, after %rax and the flags.
constexpr uint8_t SAVED[] = {RCX, RDX, RSI, RDI, R8, RBX};
constexpr int32_t FLAGS_AT = std::size(SAVED) * WORD, RAX_AT = FLAGS_AT + WORD,
		  FRAME_BYTES = RAX_AT + WORD;
// Above the frame of a shared body, and its return address.
constexpr int32_t PUSHED_AT = FRAME_BYTES + WORD, NUMBER_AT = PUSHED_AT + WORD;
constexpr uint32_t ROUTINE_STACK_BYTES = 176, MOST_FRAMES = 1024, MOST_DUMP_BYTES = 64 << 10;

// Opcodes that take a register and a register or memory.
constexpr uint16_t ADD = 0x03, OR = 0x0b, AND = 0x23, SUB = 0x2b, XOR = 0x33, CMP = 0x3b,
		   TEST = 0x85, IMUL = 0x0faf, IMUL_CONSTANT = 0x69, CMOVA = 0x0f47;

// lahf and sahf are several times quicker than pushf and popf, but lack the overflow flag.
void flags_to_ax(Emitter &code)
{
	code.bytes({0x9f, 0x0f, 0x90, 0xc0}); // lahf; seto %al
}

void flags_from_ax(Emitter &code)
{
	code.bytes({0x04, 0x7f, 0x9e}); // add $127, %al; sahf
}

// Linux keeps the CPU's number in the low 12 bits of both, as its vDSO relies on.
void cpu_to_ecx(Emitter &code)
{
	constexpr uint32_t CPU_NUMBER_SELECTOR = 0x7b;
	if (has_rdpid())
		return code.bytes({0xf3, 0x0f, 0xc7, 0xf9});
	code.set(RCX, CPU_NUMBER_SELECTOR);
	code.between(0x0f03, RCX, RCX, false); // lsl
}

// Enclaves may not use most instructions on segments. Threads differ in their stacks too.
void enclave_shard_to_ecx(Emitter &code)
{
	if (has_rdpid())
		return cpu_to_ecx(code);
	code.between(IMUL_CONSTANT, RCX, RSP, false);
	code.word(0x9e3779b1);
	code.bytes({0xc1, 0xe9, 23}); // shr, which leaves nine bits
}

void push_constant(Emitter &code, uint32_t value)
{
	if (int32_t(value) == int8_t(value))
		return code.bytes({0x6a, uint8_t(value)});
	code.bytes({0x68});
	code.word(value);
}

// Returns to the site, past the words that it pushed and the red zone.
void leave_shared(Emitter &code, uint8_t words)
{
	code.bytes({0xc2, uint8_t(RED_ZONE + words * WORD), 0});
}

// From the CPU's number in %ecx, which it changes.
void shard_address(Emitter &code, uint8_t to, const Sharded &thing)
{
	code.between(0x81, 4, RCX, false); // and
	code.word(thing.shards - 1);
	code.between(IMUL_CONSTANT, RCX, RCX);
	code.word(thing.stride);
	code.set(to, thing.address);
	code.between(ADD, to, RCX);
}

void increment(Emitter &code, uint8_t address)
{
	code.bytes({0xf0});
	code.with_memory(0xff, 0, {address});
}

void tally(Emitter &code, uint64_t counter)
{
	if (!counter)
		return;
	code.set(RAX, counter);
	increment(code, RAX);
}

void add_to_shard(Emitter &code, const Sharded &counter)
{
	cpu_to_ecx(code);
	shard_address(code, RDX, counter);
	increment(code, RDX);
}

void add_to_enclave_shard(Emitter &code, const Sharded &first, Memory offset)
{
	enclave_shard_to_ecx(code);
	shard_address(code, RDX, first);
	code.with_memory(ADD, RDX, offset);
	increment(code, RDX);
}

void truth_to_rax(Emitter &code, Condition condition)
{
	code.between(0x0f90 | uint8_t(condition), 0, RAX, false);
	code.between(0x0fb6, RAX, RAX, false);
}

void extend_rax(Emitter &code, uint64_t bits, bool sign)
{
	if (bits == 32)
		code.between(sign ? 0x63 : 0x8b, RAX, RAX, sign);
	else if (bits < 32)
		code.between((sign ? 0x0fbe : 0x0fb6) + (bits == 16), RAX, RAX);
}

// The index of the first instruction of the expression that ends at `last`.
size_t start_of(const Expression &code, size_t last)
{
	for (int wanted = operands_of(code[last].op); wanted;)
		wanted += operands_of(code[--last].op) - 1;
	return last;
}

// Whether a load is of the word at the stack pointer, or of one in the red zone.
bool is_at_stack_pointer(const Expression &code, size_t load)
{
	const size_t start = start_of(code, load);
	if (code[start].op != LWFP_OP_REG || code[start].imm != STACK_POINTER)
		return false;
	return load == start + 1 ||
	       (load == start + 3 && code[start + 1].op == LWFP_OP_CONST &&
		code[start + 2].op == LWFP_OP_ADD && -code[start + 1].imm <= RED_ZONE);
}

bool cannot_fault(const Expression &code, size_t load)
{
	return code[load].reserved == ALWAYS_READABLE || is_at_stack_pointer(code, load);
}

bool emits_bytes(const lwfp_filter_insn &insn)
{
	return insn.op == LWFP_OP_EMIT_STRING || insn.op == LWFP_OP_EMIT_BYTES;
}

} // namespace

uint32_t stub_stack_bytes(const Expression &statements)
{
	return RED_ZONE + FRAME_BYTES + stack_depth(statements) * WORD + ROUTINE_STACK_BYTES;
}

std::string_view stub_routines()
{
	return {nee_stub_start, size_t(uintptr_t(nee_stub_end) - uintptr_t(nee_stub_start))};
}

bool loads_by_system_call(const Expression &statements)
{
	for (size_t index = 0; index < statements.size(); index++) {
		if (emits_bytes(statements[index]) ||
		    (statements[index].op == LWFP_OP_LOAD && !cannot_fault(statements, index)))
			return true;
	}
	return false;
}

uint32_t registers_read(const Expression &statements)
{
	uint32_t mask = 0;
	for (const lwfp_filter_insn &insn : statements)
		mask |= insn.op == LWFP_OP_REG ? 1U << insn.imm : 0;
	return mask;
}

uint32_t state_read(const Expression &statements)
{
	uint32_t mask = registers_read(statements);
	for (const lwfp_filter_insn &insn : statements) {
		if (insn.op == LWFP_OP_VECTOR)
			mask |= Effect::VECTORS;
		if (insn.op == LWFP_OP_LOAD || insn.op == LWFP_OP_EMIT_STRING ||
		    insn.op == LWFP_OP_EMIT_BYTES)
			mask |= Effect::MEMORY;
	}
	return mask;
}

void emit_counting(Emitter &code, const Sharded &counter)
{
	constexpr uint8_t USED[] = {RAX, RCX, RDX};
	code.address_of(RSP, {RSP, -RED_ZONE});
	for (const uint8_t used : USED)
		code.push(used);
	flags_to_ax(code);
	add_to_shard(code, counter);
	flags_from_ax(code);
	std::for_each(std::rbegin(USED), std::rend(USED), [&](uint8_t used) { code.pop(used); });
	code.address_of(RSP, {RSP, RED_ZONE});
}

void call_shared_body(Emitter &code, const StubSite &site, uint32_t number)
{
	code.address_of(RSP, {RSP, -RED_ZONE});
	push_constant(code, number);
	push_constant(code, site.pushed);
	code.call(site.routines);
}

std::string shared_counting(const Sharded &first)
{
	constexpr uint8_t USED[] = {RAX, RCX, RDX};
	Emitter code(0);
	for (const uint8_t used : USED)
		code.push(used);
	flags_to_ax(code);
	add_to_enclave_shard(code, first, {RSP, (std::size(USED) + 1) * WORD});
	flags_from_ax(code);
	std::for_each(std::rbegin(USED), std::rend(USED), [&](uint8_t used) { code.pop(used); });
	leave_shared(code, 1);
	return code.finish();
}

void call_shared_counting(Emitter &code, const StubSite &site, uint32_t offset)
{
	code.address_of(RSP, {RSP, -RED_ZONE});
	push_constant(code, offset);
	code.call(site.routines);
}

HitShape::HitShape(const Expression &statements, const StackWanted &wanted)
	: stack{std::min(wanted.bytes, MOST_DUMP_BYTES), std::min(wanted.frames, MOST_FRAMES)}
{
	uint32_t size = HIT_VALUES + values_emitted(statements) * WORD;
	for (const lwfp_filter_insn &insn : statements) {
		if (insn.op == LWFP_OP_EMIT || emits_bytes(insn))
			values.push_back({insn, std::exchange(size, size + insn.imm)});
	}
	if (stack.any()) {
		sample_at = (size + WORD - 1) & -WORD;
		dump_at = sample_at + SAMPLE_FRAMES + stack.frames * WORD;
		size = dump_at + std::max<uint32_t>(stack.bytes, stack.frames ? WALK_BYTES : 0);
	}
	cells = (size + (1 << CELL_SHIFT) - 1) >> CELL_SHIFT;
}

StubBody::StubBody(Emitter &code, const StubSite &site, const Expression &statements)
	: code_(code), site_(site), statements_(statements)
{
	if (!site_.shared)
		code_.address_of(RSP, {RSP, -RED_ZONE});
	code_.push(RAX);
	flags_to_ax(code_);
	code_.push(RAX);
	for (const uint8_t saved : SAVED)
		code_.push(saved);
	code_.move(RBX, RSP);

	for (size_t index = 0; index < statements.size(); index++) {
		if (statements[index].op == LWFP_OP_REQUIRE) {
			compute(index - 1, unreadable_);
			code_.between(TEST, RAX, RAX);
			code_.jump(end_, Condition::Equal);
		} else if (ends_statement(statements[index])) {
			emitters_.push_back(index);
		}
	}
}

void StubBody::finish()
{
	for (const auto &[label, counter] :
	     {std::pair{&unreadable_, site_.unreadable}, {&missed_, site_.missed}}) {
		if (label->empty())
			continue;
		code_.set_aside([&code = code_, jumps = *label, address = counter,
				 end = code_.here()]() mutable {
			code.bind(jumps);
			code.move(RSP, RBX);
			tally(code, address);
			code.jump(end);
		});
	}
	code_.bind(end_);
	std::for_each(std::rbegin(SAVED), std::rend(SAVED), [&](uint8_t one) { code_.pop(one); });
	code_.pop(RAX);
	flags_from_ax(code_);
	code_.pop(RAX);
	if (site_.shared)
		leave_shared(code_, 2);
	else
		code_.address_of(RSP, {RSP, RED_ZONE});
}

void StubBody::call(const char *routine)
{
	code_.call(site_.routines + (uintptr_t(routine) - uintptr_t(nee_stub_start)));
}

void StubBody::call_with_scratch(const char *routine)
{
	code_.set(RDI, site_.scratch);
	code_.set(RSI, site_.shared_bytes);
	call(routine);
}

// Such a routine changes %rbx.
void StubBody::call_timing(const char *routine)
{
	call(routine);
	code_.move(RBX, RSP);
}

void StubBody::compute_value(size_t index, Label &unknown)
{
	compute(emitters_[index] - 1, unknown);
}

void StubBody::compute(size_t last, Label &unknown)
{
	// In the order of enum lwfp_op.
	constexpr uint16_t ARITHMETIC[] = {ADD, SUB, IMUL, AND, OR, XOR};
	constexpr uint8_t SHIFTS[] = {4, 5, 7};
	constexpr Condition COMPARISONS[] = {Condition::Equal,	 Condition::NotEqual,
					     Condition::Below,	 Condition::BelowOrEqual,
					     Condition::Above,	 Condition::AboveOrEqual,
					     Condition::Less,	 Condition::LessOrEqual,
					     Condition::Greater, Condition::GreaterOrEqual};

	const auto [op, reserved, imm] = statements_[last];
	if (op == LWFP_OP_LAND || op == LWFP_OP_LOR)
		return compute_logic(last, unknown);
	if (operands_of(op) == 2)
		compute_both(last, unknown);
	else if (operands_of(op) == 1)
		compute(last - 1, unknown);

	switch (op) {
	case LWFP_OP_CONST:
		return code_.set(RAX, imm);
	case LWFP_OP_REG:
		return read_register(imm);
	case LWFP_OP_VECTOR:
		code_.bytes({0x66});
		return code_.between(0x0f7e, imm, RAX); // movq
	case LWFP_OP_SEGMENT:
		code_.bytes({0xf3});
		return code_.between(0x0fae, imm, RAX); // rdfsbase or rdgsbase
	case LWFP_OP_LOAD:
		return load(last, unknown);
	case LWFP_OP_MARK:
	case LWFP_OP_UNMARK:
		return use_mark(op == LWFP_OP_MARK);
	case LWFP_OP_ZEXT:
	case LWFP_OP_SEXT:
		return extend_rax(code_, imm, op == LWFP_OP_SEXT);
	case LWFP_OP_NEG:
	case LWFP_OP_NOT:
		return code_.between(0xf7, op == LWFP_OP_NEG ? 3 : 2, RAX);
	case LWFP_OP_LNOT:
		code_.between(TEST, RAX, RAX);
		return truth_to_rax(code_, Condition::Equal);
	case LWFP_OP_ADD ... LWFP_OP_XOR:
		return code_.between(ARITHMETIC[op - LWFP_OP_ADD], RAX, RCX);
	case LWFP_OP_SHL ... LWFP_OP_SAR:
		return code_.between(0xd3, SHIFTS[op - LWFP_OP_SHL], RAX);
	default:
		code_.between(CMP, RAX, RCX);
		return truth_to_rax(code_, COMPARISONS[op - LWFP_OP_EQ]);
	}
}

// The left operand goes in %rax, and the right one in %rcx.
void StubBody::compute_both(size_t last, Label &unknown)
{
	const lwfp_filter_insn &right = statements_[last - 1];
	compute(start_of(statements_, last - 1) - 1, unknown);
	if (right.op == LWFP_OP_CONST)
		return code_.set(RCX, right.imm);
	code_.push(RAX);
	compute(last - 1, unknown);
	code_.move(RCX, RAX);
	code_.pop(RAX);
}

// A right operand that cannot change the result is skipped, unless it sets or clears a mark.
void StubBody::compute_logic(size_t last, Label &unknown)
{
	const bool both = statements_[last].op == LWFP_OP_LAND;
	const size_t right = start_of(statements_, last - 1);
	Label decided;
	if (uses_marks({&statements_[right], &statements_[last]})) {
		compute_both(last, unknown);
		code_.between(TEST, RAX, RAX);
		code_.jump(decided, both ? Condition::Equal : Condition::NotEqual);
		code_.move(RAX, RCX);
	} else {
		compute(right - 1, unknown);
		code_.between(TEST, RAX, RAX);
		code_.jump(decided, both ? Condition::Equal : Condition::NotEqual);
		compute(last - 1, unknown);
	}
	code_.between(TEST, RAX, RAX);
	code_.bind(decided);
	truth_to_rax(code_, Condition::NotEqual);
}

void StubBody::read_register(uint64_t number)
{
	constexpr uint32_t OVERFLOW_BIT = 11, INTERRUPTS_ON = 1 << 9;
	const uint8_t encoding = register_by_number(number)->encoding;
	const uint8_t *saved = std::find(std::begin(SAVED), std::end(SAVED), encoding);

	if (number == INSTRUCTION_POINTER) {
		code_.set(RAX, site_.address);
	} else if (number == FLAGS_REGISTER) {
		code_.with_memory(0x0fb6, RAX, {RBX, FLAGS_AT});
		code_.bytes({0xc1, 0xe0, OVERFLOW_BIT, 0x0d}); // shl; or
		code_.word(INTERRUPTS_ON);
		code_.with_memory(0x8a, RAX, {RBX, FLAGS_AT + 1}, false);
	} else if (number == STACK_POINTER && site_.shared) {
		code_.address_of(RAX, {RBX, NUMBER_AT + WORD + RED_ZONE});
		code_.with_memory(ADD, RAX, {RBX, PUSHED_AT});
	} else if (number == STACK_POINTER) {
		code_.address_of(RAX, {RBX, int32_t(FRAME_BYTES + RED_ZONE + site_.pushed)});
	} else if (encoding == RAX) {
		code_.load(RAX, {RBX, RAX_AT});
	} else if (saved != std::end(SAVED)) {
		code_.load(RAX, {RBX, int32_t(std::end(SAVED) - saved - 1) * WORD});
	} else {
		code_.move(RAX, encoding);
	}
}

void StubBody::load(size_t last, Label &unknown)
{
	const uint64_t size = statements_[last].imm;
	if (cannot_fault(statements_, last))
		return code_.with_memory(size < 4 ? 0x0fb5 + size : 0x8b, RAX, {RAX}, size == WORD);
	code_.set(RDX, size);
	call_with_scratch(nee_stub_load);
	code_.jump(unknown, Condition::Below);
	extend_rax(code_, size * 8, false);
}

// Marks share the table with calls, and are kept from them by the top bit.
void StubBody::use_mark(bool set)
{
	Label done;
	code_.between(TEST, RAX, RAX);
	code_.jump(done, Condition::Equal);
	code_.set(RSI, site_.salt ^ 1ULL << 63);
	code_.between(ADD, RSI, RAX);
	code_.set(RDI, site_.scratch);
	call(set ? nee_stub_mark : nee_stub_unmark);
	if (set) {
		code_.set(RAX, 0);
		code_.jump(done, Condition::AboveOrEqual);
		tally(code_, site_.missed);
		code_.set(RAX, 0);
	}
	code_.bind(done);
}

void StubBody::count(const Sharded &counter)
{
	if (site_.shared)
		add_to_enclave_shard(code_, counter, {RBX, NUMBER_AT});
	else
		add_to_shard(code_, counter);
}

void StubBody::store_byte(uint64_t address, uint8_t value)
{
	code_.set(RAX, address);
	code_.bytes({0xc6, 0x00, value});
}

void StubBody::forget_pid()
{
	code_.set(RAX, site_.scratch + SCRATCH_PID);
	code_.bytes({0xc7, 0x00});
	code_.word(0);
}

void StubBody::identify()
{
	call_with_scratch(nee_stub_identify);
}

// A process can forbid itself to read the time-stamp counter, and would be killed for it.
void StubBody::require_clock()
{
	code_.set(RAX, site_.shared_bytes + STUB_NO_CLOCK);
	code_.bytes({0x80, 0x38, 0x00}); // cmpb $0, (%rax)
	code_.jump(missed_, Condition::NotEqual);
}

// Leaves their number in %rax. The tool finds where a string ends.
void StubBody::copy_bytes(size_t last, uint32_t to, Label &unknown)
{
	const lwfp_filter_insn &emitter = statements_[last];
	const bool counted = emitter.op == LWFP_OP_EMIT_BYTES;
	if (counted)
		compute_both(last, unknown);
	else
		compute(last - 1, unknown);
	code_.set(RDX, emitter.imm);
	if (counted) {
		code_.between(CMP, RDX, RCX);
		code_.between(CMOVA, RDX, RCX);
		code_.push(RDX);
	}
	code_.address_of(RCX, {R8, int32_t(to)});
	call_with_scratch(nee_stub_copy);
	if (counted) {
		code_.pop(RDX);
		code_.between(CMP, RAX, RDX);
		code_.jump(unknown, Condition::NotEqual);
	}
}

void StubBody::stream(const Sharded &ring, uint32_t cells, uint32_t number, const HitShape &shape)
{
	require_clock();
	if (site_.shared)
		code_.bytes({0x0f, 0x01, 0xf9}); // rdtscp
	else
		cpu_to_ecx(code_);
	code_.push(RCX);
	shard_address(code_, R8, ring);
	code_.set(RCX, shape.cells);
	code_.set(RDX, cells);
	if (site_.shared)
		code_.bytes(std::string_view(nee_stub_enclave_hit,
					     uintptr_t(nee_stub_enclave_hit_end) -
						     uintptr_t(nee_stub_enclave_hit)));
	else
		call_with_scratch(nee_stub_begin_hit);
	code_.pop(RCX);
	code_.jump(end_, Condition::Below);
	code_.store32({R8, HIT_CPU}, RCX);
	if (site_.shared)
		code_.load(RAX, {RBX, NUMBER_AT});
	else
		code_.set(RAX, number);
	code_.store32({R8, HIT_SITE}, RAX);
	code_.bytes({0x0f, 0x31}); // rdtsc
	code_.store32({R8, HIT_TIME}, RAX);
	code_.store32({R8, HIT_TIME + 4}, RDX);

	for (size_t index = 0; index < emitters_.size(); index++) {
		Label unknown, next;
		if (emits_bytes(shape.values[index].emitter))
			copy_bytes(emitters_[index], shape.values[index].bytes_at, unknown);
		else
			compute_value(index, unknown);
		code_.store({R8, int32_t(HIT_VALUES + index * WORD)}, RAX);
		if (unknown.empty())
			continue;
		code_.jump(next);
		code_.bind(unknown);
		code_.move(RSP, RBX);
		code_.with_memory(0x81, 1, {R8, HIT_FAULTS}, false); // or
		code_.word(1U << index);
		code_.bind(next);
	}
	if (shape.stack.any())
		copy_stack(shape);
	code_.with_memory(0xf7, 2, {R8, HIT_TAG}); // not
}

void StubBody::copy_stack(const HitShape &shape)
{
	const auto field = [&](uint32_t offset) {
		return Memory{R8, int32_t(shape.sample_at + offset)};
	};
	const Memory dump{R8, int32_t(shape.dump_at)};
	static_assert(SAMPLE_DUMP_SIZE == sizeof(RegisterValues));
	for (const Register &one : REGISTERS) {
		read_register(one.number);
		code_.store(field(SAMPLE_REGISTERS + one.number * WORD), RAX);
	}
	if (shape.stack.frames) {
		read_register(FRAME_POINTER);
		code_.address_of(RCX, field(SAMPLE_FRAMES));
		code_.set(RDX, shape.stack.frames);
		code_.push(R8);
		code_.address_of(R8, dump);
		call_with_scratch(nee_stub_walk);
		code_.pop(R8);
		code_.store(field(SAMPLE_FRAME_COUNT), RAX);
	}
	read_register(STACK_POINTER);
	code_.address_of(RCX, dump);
	code_.set(RDX, shape.stack.bytes);
	call_with_scratch(nee_stub_copy);
	code_.store(field(SAMPLE_DUMP_SIZE), RAX);
}

void StubBody::skip_all_but_one_in(uint64_t period, uint64_t counter)
{
	code_.set(RCX, counter);
	code_.set(RAX, 1);
	code_.bytes({0xf0});
	code_.with_memory(0x0fc1, RAX, {RCX}); // lock xadd
	code_.address_of(RAX, {RAX, 1});
	code_.set(RDX, 0);
	code_.set(RCX, period);
	code_.between(0xf7, 6, RCX); // div
	code_.between(TEST, RDX, RDX);
	code_.jump(end_, Condition::NotEqual);
}

// Into %rsi, with the scratch memory in %rdi.
void StubBody::compute_key(Label &unknown)
{
	compute_value(0, unknown);
	code_.set(RSI, site_.salt);
	code_.between(ADD, RSI, RAX);
	code_.set(RDI, site_.scratch);
}

// A goroutine's calls have keys that are made from its address, which is in %r14.
void StubBody::read_strand(uint8_t to)
{
	const size_t key = emitters_.front();
	const Expression code(&statements_[start_of(statements_, key - 1)], &statements_[key]);
	if (registers_read(code) >> PERF_REG_X86_R14 & 1)
		return code_.move(to, register_by_number(PERF_REG_X86_R14)->encoding);
	code_.bytes({0xf3});
	code_.between(0x0fae, 0, to); // rdfsbase
}

void StubBody::enter(uint64_t timer)
{
	require_clock();
	code_.set(R8, CALL_CHOSEN);
	if (values() > 1) {
		// The call still needs its slot, or its exit would be taken for a stray one.
		Label unknown, decided;
		compute_value(1, unknown);
		code_.between(TEST, RAX, RAX);
		code_.jump(decided, Condition::NotEqual);
		Label rejected;
		code_.jump(rejected);
		code_.bind(unknown);
		code_.move(RSP, RBX);
		tally(code_, site_.unreadable);
		code_.bind(rejected);
		code_.set(R8, 0);
		code_.bind(decided);
	}
	compute_key(missed_);
	code_.move(RDX, R8);
	code_.set(R8, timer);
	read_strand(RAX);
	call_timing(nee_stub_enter);
}

void StubBody::loop(uint64_t timer, uint32_t flags, uint32_t toll)
{
	require_clock();
	compute_key(missed_);
	code_.set(R8, timer);
	// It and the entry to which it leads cost about as much as a call does.
	code_.set(RBX, toll << CALL_FLAG_BITS | flags);
	read_strand(RCX);
	call_timing(nee_stub_loop);
}

void StubBody::leave(uint64_t timer, uint64_t buckets, uint32_t flags, uint32_t toll,
		     uint32_t scale)
{
	require_clock();
	compute_key(missed_);
	code_.set(R8, timer);
	code_.set(RAX, buckets);
	code_.set(RBX, uint64_t(scale) << 32 | toll << CALL_FLAG_BITS | flags);
	read_strand(RCX);
	call_timing(nee_stub_leave);
}

void StubBody::add_unknown_toll()
{
	read_strand(RAX);
	code_.set(RDI, site_.scratch);
	call(nee_stub_add_unknown_toll);
}

} // namespace nee::arch

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Compiles what a jump probe does at a hit: a site's statements, and then counting, streaming
 * or timing. The code leaves every register, the flags and the red zone as it found them.
 *
 * It never faults. Memory that may not be there is read by a system call.
 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_STUB_BODY_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_STUB_BODY_HPP

#include <string_view>
#include <vector>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/emitter.hpp"
#include "nee/expr/operand.hpp"

namespace nee::arch {

// The most that a body puts below the stack pointer: one that only counts, and any other.
constexpr uint32_t COUNTING_STACK_BYTES = 160;
uint32_t stub_stack_bytes(const Expression &statements);

// The code of stub_routines.S.
std::string_view stub_routines();
// Whether the statements read memory for which a stub needs a system call.
bool loads_by_system_call(const Expression &statements);
// The registers that they read, a bit for each number in asm/perf_regs.h.
uint32_t registers_read(const Expression &statements);
// The same with Effect's bits for memory and vector registers.
uint32_t state_read(const Expression &statements);

// All addresses below are the target's. Shard N of a thing is at address + N * stride.
struct Sharded {
	uint64_t address = 0;
	uint32_t stride = 0;
	uint32_t shards = 1; // a power of two
};

struct StubSite {
	uint64_t address = 0;
	uint32_t pushed = 0; // as in JumpWindow
	uint64_t routines = 0;
	uint64_t scratch = 0; // these two are as in stub_layout.h
	uint64_t shared_bytes = 0;
	uint64_t salt = 0; // added to the keys of calls and marks, to keep probes apart
	// Counters: of hits whose condition could not be read, and of those missed otherwise.
	uint64_t unreadable = 0;
	uint64_t missed = 0;
	bool shared = false; // the body is one that call_shared_body() calls
};

// Adds one to the counter. This needs none of StubSite.
void emit_counting(Emitter &code, const Sharded &counter);

// In an enclave, sites call bodies that they share, at `site.routines`. Those call no routine and
// run at any address. To count() a site's number is the offset of its counter.
void call_shared_body(Emitter &code, const StubSite &site, uint32_t number);
// As emit_counting().
std::string shared_counting(const Sharded &first);
void call_shared_counting(Emitter &code, const StubSite &site, uint32_t offset);

// What a sample takes of its thread's stack. With either, it has the registers too.
struct StackWanted {
	uint32_t bytes = 0;  // from the stack pointer up
	uint32_t frames = 0; // return addresses, by frame pointers

	bool any() const { return bytes || frames; }
};

// Those that a function keeps for its caller, and the one in which V8 passes a function itself.
constexpr uint32_t UNWINDING_REGISTERS = 1U << PERF_REG_X86_BX | 1U << PERF_REG_X86_BP |
					 0xfU << PERF_REG_X86_R12 | 1U << PERF_REG_X86_DI;

constexpr uint32_t MOST_HIT_BYTES = 96 << 10;

// Where the parts of a hit are, in a ring.
struct HitShape {
	// It takes less of the stack than is wanted, if that is needed to fit MOST_HIT_BYTES.
	explicit HitShape(const Expression &statements, const StackWanted &wanted = {});

	struct Value {
		lwfp_filter_insn emitter;
		uint32_t bytes_at; // if it has any; the value itself is then their number
	};

	std::vector<Value> values;
	StackWanted stack;
	uint32_t sample_at = 0;
	uint32_t dump_at = 0;
	uint32_t cells = 0;
};

// Construct it, add what is to happen if the statements' conditions hold, and call finish().
class StubBody {
public:
	// The statements must have passed check_statements().
	StubBody(Emitter &code, const StubSite &site, const Expression &statements);
	void finish();

	void count(const Sharded &counter);
	void store_byte(uint64_t address, uint8_t value);
	void forget_pid();
	// The ring has `cells` in each shard. `number` is for the tool to know the site by.
	void stream(const Sharded &ring, uint32_t cells, uint32_t number, const HitShape &shape);
	void skip_all_but_one_in(uint64_t period, uint64_t counter);
	// For these, the first value is the call's key. The flags are CALL_* of stub_layout.h, and
	// the toll is what the two stubs of a call take, in ticks. They need to read %fs's base.
	void enter(uint64_t timer);
	void loop(uint64_t timer, uint32_t flags, uint32_t toll);
	void leave(uint64_t timer, uint64_t buckets, uint32_t flags, uint32_t toll, uint32_t scale);
	// Tells the timed calls that are in progress of a probe which they cannot account for.
	void add_unknown_toll();

	// For actions that are written elsewhere. They may change %rax, %rcx, %rdx, %rsi, %rdi
	// and %r8, and must leave the stack pointer as it was.
	size_t values() const { return emitters_.size(); }
	// Into %rax; it goes to `unknown` instead if that needs memory that cannot be read.
	void compute_value(size_t index, Emitter::Label &unknown);
	// The process's id into %eax and the thread's into %edx.
	void identify();
	Emitter::Label &end() { return end_; }

private:
	void compute(size_t last, Emitter::Label &unknown);
	void compute_both(size_t last, Emitter::Label &unknown);
	void compute_logic(size_t last, Emitter::Label &unknown);
	void read_register(uint64_t number);
	void load(size_t last, Emitter::Label &unknown);
	void use_mark(bool set);
	void copy_bytes(size_t last, uint32_t to, Emitter::Label &unknown);
	void copy_stack(const HitShape &shape);
	void require_clock();
	void compute_key(Emitter::Label &unknown);
	void read_strand(uint8_t to);
	void call(const char *routine);
	void call_with_scratch(const char *routine);
	void call_timing(const char *routine);

	Emitter &code_;
	const StubSite site_;
	const Expression &statements_;
	std::vector<size_t> emitters_; // the indexes of the instructions that emit values
	Emitter::Label end_, unreadable_, missed_;
};

} // namespace nee::arch

#endif

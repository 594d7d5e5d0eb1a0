// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/site_program.hpp"

#include <asm/perf_regs.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cstddef>
#include <sys/mman.h>

#include "nee/expr/statements.hpp"

namespace nee {
namespace {

// A uprobe's program can be preempted by another's, so each CPU has several.
constexpr uint32_t WORKSPACES = 8;

// The stack is here so that the verifier tracks no values, and its work stays linear.
struct Workspace {
	uint64_t busy;
	uint64_t size; // of the hit so far
	uint64_t value[LWFP_FILTER_MAX_DEPTH];
	uint64_t unknown[LWFP_FILTER_MAX_DEPTH];
	char hit[LWFP_MAX_HIT_SIZE + sizeof(uint64_t)]; // with room for a string's NUL
};

constexpr uint8_t R0 = BPF_REG_0, R1 = BPF_REG_1, R2 = BPF_REG_2, R3 = BPF_REG_3, R4 = BPF_REG_4,
		  R5 = BPF_REG_5, FRAME = BPF_REG_10;
// These survive calls. SAVED holds the cookie at first, and then the length of some bytes.
constexpr uint8_t CONTEXT = BPF_REG_6, TABLE = BPF_REG_7, SAVED = BPF_REG_8, WORK = BPF_REG_9;

// It takes two instructions, each with half of the value.
constexpr uint8_t LOAD_WIDE = BPF_LD | BPF_DW;

constexpr int16_t SIZE = offsetof(Workspace, size), HIT = offsetof(Workspace, hit);
constexpr int16_t TEMPORARY = -8;

int16_t value_at(int depth)
{
	return int16_t(offsetof(Workspace, value) + depth * sizeof(uint64_t));
}

int16_t unknown_at(int depth)
{
	return int16_t(offsetof(Workspace, unknown) + depth * sizeof(uint64_t));
}

class Translator {
public:
	Translator(const SiteProgram &program, const Fd &table, const Fd &workspaces,
		   const Fd &outputs)
		: program_(program), table_(table), workspaces_(workspaces), outputs_(outputs)
	{
	}

	Result<Fd> load()
	{
		find_site();
		if (has_statements()) {
			claim_workspace();
			start_hit();
		}
		for (const lwfp_filter_insn &insn : program_.statements)
			translate(insn);
		if (!program_.pager)
			count_and_sample();
		code_.place(release_);
		if (has_statements())
			set(WORK, offsetof(Workspace, busy), 0);
		code_.place(out_);
		code_.return_value(0);
		return code_.load_program(program_.pager ? "nee_pager" : "nee_site", program_.kind);
	}

private:
	using Label = Assembler::Label;

	bool has_statements() const { return !program_.statements.empty(); }
	void jump(Label label) { code_.jump_if(BPF_JA, 0, 0, label); }

	void set(uint8_t base, int16_t offset, int32_t value, uint8_t size = BPF_DW)
	{
		code_.emit(BPF_ST | BPF_MEM | size, base, 0, offset, value);
	}

	void point(uint8_t target, uint8_t base, int32_t offset)
	{
		code_.combine(BPF_MOV, target, base);
		code_.compute(BPF_ADD, target, offset);
	}

	// Leaves the earlier value in r1.
	void atomically(int32_t operation, uint8_t base, int16_t offset)
	{
		code_.compute(BPF_MOV, R1, 1);
		code_.emit(BPF_STX | BPF_ATOMIC | BPF_DW, base, R1, offset, operation);
	}

	void count(int16_t offset)
	{
		if (!program_.pager)
			atomically(BPF_ADD | BPF_FETCH, TABLE, offset);
	}

	// A uprobe fires in every mapping of its file, and only one of them is this site.
	void find_site()
	{
		constexpr int16_t ROWS = offsetof(SiteTable, rows);

		code_.combine(BPF_MOV, CONTEXT, R1);
		if (program_.row)
			code_.compute(BPF_MOV, R0, int32_t(*program_.row));
		else
			code_.call(BPF_FUNC_get_attach_cookie);
		code_.emit(LOAD_WIDE, TABLE, BPF_PSEUDO_MAP_VALUE, 0, table_.get());
		code_.emit(0, 0, 0, 0, 0);
		code_.compute(BPF_AND, R0, SiteTable::ROWS - 1);
		code_.compute(BPF_MUL, R0, sizeof(SiteTable::Row));
		code_.combine(BPF_ADD, R0, TABLE);
		code_.load(SAVED, R0, ROWS + offsetof(SiteTable::Row, cookie));
		code_.load(R1, R0, ROWS + offsetof(SiteTable::Row, address));
		code_.load(R2, CONTEXT, saved_register_offset(PERF_REG_X86_IP));
		code_.jump_if_register(BPF_JNE, R1, R2, out_);
	}

	void claim_workspace()
	{
		const Label claimed = code_.new_label();
		for (uint32_t index = 0; index < WORKSPACES; index++) {
			set(FRAME, TEMPORARY, int32_t(index), BPF_W);
			code_.load_map(R1, workspaces_);
			point(R2, FRAME, TEMPORARY);
			code_.call(BPF_FUNC_map_lookup_elem);
			code_.jump_if(BPF_JEQ, R0, 0, out_);
			code_.combine(BPF_MOV, WORK, R0);
			atomically(BPF_XCHG, WORK, offsetof(Workspace, busy));
			code_.jump_if(BPF_JEQ, R1, 0, claimed);
		}
		count(offsetof(SiteTable, crowded));
		jump(out_);
		code_.place(claimed);
	}

	void start_hit()
	{
		const auto values = int32_t(values_emitted(program_.statements));
		code_.store(WORK, HIT + offsetof(lwfp_hit, cookie), SAVED);
		set(WORK, HIT + offsetof(lwfp_hit, nr), values, BPF_W);
		set(WORK, HIT + offsetof(lwfp_hit, faults), 0, BPF_W);
		set(WORK, SIZE, int32_t(sizeof(lwfp_hit) + values * sizeof(uint64_t)));
	}

	void translate(const lwfp_filter_insn &insn)
	{
		switch (insn.op) {
		case LWFP_OP_CONST:
			code_.emit(LOAD_WIDE, R1, 0, 0, int32_t(insn.imm));
			code_.emit(0, 0, 0, 0, int32_t(insn.imm >> 32));
			return push(false);
		case LWFP_OP_REG:
			code_.load(R1, CONTEXT, saved_register_offset(insn.imm));
			return push(false);
		case LWFP_OP_VECTOR:
		case LWFP_OP_SEGMENT:
			code_.compute(BPF_MOV, R1, 0);
			return push(true);
		case LWFP_OP_ZEXT ... LWFP_OP_LNOT:
			return unary(insn);
		case LWFP_OP_LOAD:
			return load_memory(int32_t(insn.imm));
		case LWFP_OP_REQUIRE:
			return require();
		case LWFP_OP_EMIT ... LWFP_OP_EMIT_BYTES:
			return emit(insn);
		default:
			return binary(insn.op);
		}
	}

	void push(bool unknown)
	{
		code_.store(WORK, value_at(++top_), R1);
		set(WORK, unknown_at(top_), unknown);
	}

	// r1 becomes whether "r1 condition r2" holds.
	void compare(uint8_t condition)
	{
		const Label holds = code_.new_label();
		code_.combine(BPF_MOV, R0, R1);
		code_.compute(BPF_MOV, R1, 1);
		code_.jump_if_register(condition, R0, R2, holds);
		code_.compute(BPF_MOV, R1, 0);
		code_.place(holds);
	}

	void unary(const lwfp_filter_insn &insn)
	{
		code_.load(R1, WORK, value_at(top_));
		if (insn.op == LWFP_OP_NEG) {
			code_.compute(BPF_NEG, R1, 0);
		} else if (insn.op == LWFP_OP_NOT) {
			code_.compute(BPF_XOR, R1, -1);
		} else if (insn.op == LWFP_OP_LNOT) {
			code_.compute(BPF_MOV, R2, 0);
			compare(BPF_JEQ);
		} else {
			const auto shift = int32_t(64 - insn.imm);
			code_.compute(BPF_LSH, R1, shift);
			code_.compute(insn.op == LWFP_OP_SEXT ? BPF_ARSH : BPF_RSH, R1, shift);
		}
		code_.store(WORK, value_at(top_), R1);
	}

	void binary(uint32_t op)
	{
		// Both in the order of enum lwfp_op.
		constexpr uint8_t ARITHMETIC[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR,
						  BPF_XOR, BPF_LSH, BPF_RSH, BPF_ARSH};
		constexpr uint8_t COMPARISONS[] = {BPF_JEQ, BPF_JNE,  BPF_JLT,	BPF_JLE,  BPF_JGT,
						   BPF_JGE, BPF_JSLT, BPF_JSLE, BPF_JSGT, BPF_JSGE};
		const bool logical = op == LWFP_OP_LAND || op == LWFP_OP_LOR;
		const Label decided = code_.new_label();

		code_.load(R2, WORK, value_at(top_));
		code_.load(R1, WORK, value_at(--top_));
		if (logical) {
			code_.jump_if(op == LWFP_OP_LAND ? BPF_JEQ : BPF_JNE, R1, 0, decided);
			code_.combine(BPF_MOV, R1, R2);
		}
		code_.load(R3, WORK, unknown_at(top_));
		code_.load(R4, WORK, unknown_at(top_ + 1));
		code_.combine(BPF_OR, R3, R4);
		code_.store(WORK, unknown_at(top_), R3);
		code_.place(decided);

		if (op >= LWFP_OP_SHL && op <= LWFP_OP_SAR)
			code_.compute(BPF_AND, R2, 63);
		if (logical)
			code_.compute(BPF_MOV, R2, 0);
		if (op >= LWFP_OP_LAND)
			compare(logical ? BPF_JNE : COMPARISONS[op - LWFP_OP_EQ]);
		else
			code_.combine(ARITHMETIC[op - LWFP_OP_ADD], R1, R2);
		code_.store(WORK, value_at(top_), R1);
	}

	void read_bytes()
	{
		code_.call(program_.pager ? BPF_FUNC_copy_from_user : BPF_FUNC_probe_read_user);
	}

	void load_memory(int32_t size)
	{
		const Label read = code_.new_label();
		code_.load(R3, WORK, value_at(top_));
		set(WORK, value_at(top_), 0);
		point(R1, WORK, value_at(top_));
		code_.compute(BPF_MOV, R2, size);
		read_bytes();
		code_.jump_if(BPF_JEQ, R0, 0, read);
		set(WORK, unknown_at(top_), 1);
		code_.place(read);
	}

	void require()
	{
		const Label known = code_.new_label();
		code_.load(R1, WORK, unknown_at(top_));
		code_.jump_if(BPF_JEQ, R1, 0, known);
		count(offsetof(SiteTable, unreadable));
		jump(release_);
		code_.place(known);
		code_.load(R1, WORK, value_at(top_--));
		code_.jump_if(BPF_JEQ, R1, 0, release_);
	}

	void emit(const lwfp_filter_insn &insn)
	{
		constexpr int16_t FAULTS = HIT + offsetof(lwfp_hit, faults);
		const Label unknown = code_.new_label(), done = code_.new_label();

		for (; top_ >= 0; top_--) {
			code_.load(R1, WORK, unknown_at(top_));
			code_.jump_if(BPF_JNE, R1, 0, unknown);
		}
		if (insn.op == LWFP_OP_EMIT)
			code_.load(R1, WORK, value_at(0));
		else
			append_bytes(insn, unknown);
		jump(done);

		code_.place(unknown);
		code_.load(R1, WORK, FAULTS, BPF_W);
		code_.compute(BPF_OR, R1, int32_t(1U << emitted_));
		code_.store(WORK, FAULTS, R1, BPF_W);
		code_.compute(BPF_MOV, R1, 0);
		code_.place(done);
		code_.store(WORK, int16_t(HIT + sizeof(lwfp_hit) + emitted_++ * sizeof(uint64_t)),
			    R1);
	}

	// Leaves their length and offset in r1.
	void append_bytes(const lwfp_filter_insn &insn, Label unreadable)
	{
		const auto most = int32_t(insn.imm);

		code_.load(R1, WORK, SIZE);
		code_.jump_if(BPF_JGT, R1, LWFP_MAX_HIT_SIZE - most, unreadable);
		code_.combine(BPF_ADD, R1, WORK);
		code_.compute(BPF_ADD, R1, HIT);
		code_.load(R3, WORK, value_at(0));
		if (insn.op == LWFP_OP_EMIT_STRING && !program_.pager) {
			code_.compute(BPF_MOV, R2, most + 1);
			code_.call(BPF_FUNC_probe_read_user_str);
			code_.jump_if(BPF_JSLE, R0, 0, unreadable);
			point(SAVED, R0, -1);
		} else {
			const Label limited = code_.new_label();
			if (insn.op == LWFP_OP_EMIT_BYTES) {
				code_.load(SAVED, WORK, value_at(1));
				code_.jump_if(BPF_JLE, SAVED, most, limited);
			}
			code_.compute(BPF_MOV, SAVED, most);
			code_.place(limited);
			code_.combine(BPF_MOV, R2, SAVED);
			read_bytes();
			code_.jump_if(BPF_JNE, R0, 0, unreadable);
		}
		code_.add_to(WORK, SIZE, SAVED);
		code_.combine(BPF_SUB, R1, SAVED);
		code_.compute(BPF_LSH, SAVED, 32);
		code_.combine(BPF_OR, R1, SAVED);
	}

	void count_and_sample()
	{
		count(offsetof(SiteTable, hits));
		code_.load(R2, TABLE, offsetof(SiteTable, period));
		code_.jump_if(BPF_JEQ, R2, 0, release_);
		code_.compute(BPF_ADD, R1, 1);
		code_.combine(BPF_MOD, R1, R2);
		code_.jump_if(BPF_JNE, R1, 0, release_);

		if (has_statements()) {
			point(R4, WORK, HIT);
			code_.load(R5, WORK, SIZE);
			code_.jump_if(BPF_JGT, R5, LWFP_MAX_HIT_SIZE, release_);
		} else {
			code_.combine(BPF_MOV, R4, TABLE);
			code_.compute(BPF_MOV, R5, 0);
		}
		code_.combine(BPF_MOV, R1, CONTEXT);
		code_.load_map(R2, outputs_);
		code_.emit(BPF_ALU | BPF_MOV | BPF_K, R3, 0, 0, int32_t(BPF_F_CURRENT_CPU));
		code_.call(BPF_FUNC_perf_event_output);
	}

	const SiteProgram &program_;
	const Fd &table_, &workspaces_, &outputs_;
	Assembler code_;
	const Label release_ = code_.new_label(), out_ = code_.new_label();
	int top_ = -1;
	unsigned emitted_ = 0;
};

Result<Fd> create_map(bpf_map_type type, const char *name, uint32_t value_size, uint32_t entries,
		      uint32_t flags = 0)
{
	bpf_map_create_opts options = {};
	options.sz = sizeof(options);
	options.map_flags = flags;
	return bpf_descriptor(
		bpf_map_create(type, name, sizeof(uint32_t), value_size, entries, &options),
		"create a BPF map");
}

} // namespace

Result<std::unique_ptr<SitePrograms>> SitePrograms::create()
{
	std::unique_ptr<SitePrograms> maps(new SitePrograms);
	maps->table_map_ = NEE_TRY(
		create_map(BPF_MAP_TYPE_ARRAY, "nee_sites", sizeof(SiteTable), 1, BPF_F_MMAPABLE));
	maps->outputs_ = NEE_TRY(create_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "nee_samples",
					    sizeof(int), libbpf_num_possible_cpus()));
	void *table = mmap(nullptr, sizeof(SiteTable), PROT_READ | PROT_WRITE, MAP_SHARED,
			   maps->table_map_.get(), 0);
	if (table == MAP_FAILED)
		return fail_errno("cannot map a BPF map");
	maps->table_ = static_cast<SiteTable *>(table);
	return maps;
}

SitePrograms::~SitePrograms()
{
	if (table_)
		munmap(table_, sizeof(SiteTable));
}

Result<Fd> SitePrograms::load(const SiteProgram &program)
{
	NEE_CHECK(check_statements(program.statements));
	if (!workspaces_ && !program.statements.empty())
		workspaces_ = NEE_TRY(create_map(BPF_MAP_TYPE_PERCPU_ARRAY, "nee_workspaces",
						 sizeof(Workspace), WORKSPACES));
	return Translator(program, table_map_, workspaces_, outputs_).load();
}

Status SitePrograms::send_samples(int cpu, const Fd &event)
{
	const int fd = event.get();
	if (bpf_map_update_elem(outputs_.get(), &cpu, &fd, BPF_ANY))
		return fail_errno("cannot take samples from BPF on CPU %d", cpu);
	return {};
}

} // namespace nee

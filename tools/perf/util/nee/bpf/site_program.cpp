// SPDX-License-Identifier: GPL-2.0
/*
 * A site's program finds its row of the SiteTable, claims a per-CPU workspace, and runs the
 * statements, which build a struct lwfp_hit there. If no condition stops it, it counts the hit
 * and, once a period, sends the struct to the tool.
 *
 * Users' programs are linked in as functions, and are called between the statements and the
 * count. They get the kernel's own context, which helpers insist on. Under LWFP the hit follows
 * the registers there, and is read with bpf_probe_read_kernel(). Here it does not, so those calls
 * go to a function that turns an address in the context into one in the workspace.
 */
#include "nee/bpf/site_program.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cstddef>
#include <sys/mman.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/bpf/expression.hpp"
#include "nee/bpf/hit_context.hpp"
#include "nee/expr/statements.hpp"

namespace nee {
namespace {

// A uprobe's program can be preempted by another's, so each CPU has several.
constexpr uint32_t WORKSPACES = 8;
constexpr uint32_t MAX_MARKS = 4096;

struct Mark {
	uint64_t process;
	uint64_t key;
};

struct Workspace {
	uint64_t busy;
	uint64_t mark;	  // the key that LWFP_OP_MARK was given, until the statements end
	uint64_t owner;	  // the thread, while users' programs run
	uint64_t context; // their context's address
	uint64_t pointer; // what is stored here comes back as a number
	EvaluationStack stack;
	// The rest is laid out as the context is under LWFP.
	char registers[arch::PT_REGS_SIZE];
	uint64_t size;					// of the hit so far
	char hit[LWFP_MAX_HIT_SIZE + sizeof(uint64_t)]; // with room for a string's NUL
};

// SAVED holds the cookie at first, and later the address or the length of some bytes.
constexpr uint8_t TABLE = BPF_REG_7, SAVED = BPF_REG_8, WORK = BPF_REG_9;
constexpr int16_t SIZE = offsetof(Workspace, size), MARK = offsetof(Workspace, mark),
		  HIT = offsetof(Workspace, hit);

constexpr bpf_func_id KERNEL_READERS[] = {BPF_FUNC_probe_read_kernel, BPF_FUNC_probe_read};

class SiteTranslator {
public:
	SiteTranslator(const SiteProgram &program, const std::vector<LinkedProgram> &linked,
		       const Fd &table, const Fd &workspaces, const Fd &outputs, const Fd &marks)
		: program_(program), linked_(linked), table_(table), workspaces_(workspaces),
		  outputs_(outputs), marks_(marks)
	{
	}

	Result<Fd> load()
	{
		find_site();
		if (has_workspace()) {
			claim_workspace();
			start_hit();
		}
		for (const lwfp_filter_insn &insn : program_.statements)
			translate(insn);
		if (!linked_.empty())
			call_linked();
		if (!program_.pager)
			count_and_sample();
		code_.place(release_);
		if (keeps_marks())
			set_mark();
		if (has_workspace())
			code_.store_constant(WORK, offsetof(Workspace, busy), 0);
		code_.place(out_);
		code_.return_value(0);
		if (!linked_.empty()) {
			append_linked();
			return code_.load_program(linked_.front().code->name.c_str(),
						  program_.kind);
		}
		return code_.load_program(program_.pager ? "nee_pager" : "nee_site", program_.kind);
	}

private:
	using Label = Assembler::Label;
	using Context = ExpressionTranslator::Context;

	bool has_statements() const { return !program_.statements.empty(); }
	bool has_workspace() const { return has_statements() || !linked_.empty(); }
	// A pager runs beside the real program, and must not repeat its effects.
	bool keeps_marks() const { return !program_.pager && uses_marks(program_.statements); }

	void count(int16_t offset)
	{
		if (!program_.pager)
			code_.atomically(BPF_ADD, TABLE, offset);
	}

	// A uprobe fires in every mapping of its file, and only one of them is this site.
	void find_site()
	{
		constexpr int16_t ROWS = offsetof(SiteTable, rows);

		code_.combine(BPF_MOV, CONTEXT_REGISTER, R1);
		if (program_.row)
			code_.compute(BPF_MOV, R0, int32_t(*program_.row));
		else
			code_.call(BPF_FUNC_get_attach_cookie);
		code_.load_map_value(TABLE, table_);
		code_.compute(BPF_AND, R0, SiteTable::ROWS - 1);
		code_.compute(BPF_MUL, R0, sizeof(SiteTable::Row));
		code_.combine(BPF_ADD, R0, TABLE);
		code_.load(SAVED, R0, ROWS + offsetof(SiteTable::Row, cookie));
		code_.load(R1, R0, ROWS + offsetof(SiteTable::Row, address));
		code_.load(R2, CONTEXT_REGISTER,
			   arch::register_by_number(arch::INSTRUCTION_POINTER)->saved_at);
		code_.jump_if_register(BPF_JNE, R1, R2, out_);
	}

	void claim_workspace()
	{
		const Label claimed = code_.new_label();
		for (uint32_t index = 0; index < WORKSPACES; index++) {
			code_.find_value(workspaces_, out_, index);
			code_.combine(BPF_MOV, WORK, R0);
			code_.atomically(BPF_XCHG, WORK, offsetof(Workspace, busy));
			code_.jump_if(BPF_JEQ, R1, 0, claimed);
		}
		count(offsetof(SiteTable, crowded));
		code_.jump(out_);
		code_.place(claimed);
	}

	void start_hit()
	{
		const auto values = int32_t(values_emitted(program_.statements));
		code_.store_constant(WORK, MARK, 0);
		code_.store(WORK, HIT + offsetof(lwfp_hit, cookie), SAVED);
		code_.store_constant(WORK, HIT + offsetof(lwfp_hit, nr), values, BPF_W);
		code_.store_constant(WORK, HIT + offsetof(lwfp_hit, faults), 0, BPF_W);
		code_.store_constant(WORK, SIZE,
				     int32_t(sizeof(lwfp_hit) + values * sizeof(uint64_t)));
	}

	void translate(const lwfp_filter_insn &insn)
	{
		if (insn.op == LWFP_OP_MARK || insn.op == LWFP_OP_UNMARK)
			expression_.transform([&] { mark_or_unmark(insn.op); });
		else if (!ends_statement(insn))
			expression_.translate(insn);
		else if (insn.op == LWFP_OP_REQUIRE)
			require();
		else
			emit(insn);
	}

	// Points r1 at the map of marks, and r2 at this process's Mark for the key in r3.
	void name_mark()
	{
		constexpr int AT = -int(sizeof(Mark));
		code_.store(FRAME, AT + int(offsetof(Mark, key)), R3);
		code_.call(BPF_FUNC_get_current_pid_tgid);
		code_.compute(BPF_RSH, R0, 32);
		code_.store(FRAME, AT + int(offsetof(Mark, process)), R0);
		code_.load_map(R1, marks_);
		code_.load_address(R2, FRAME, AT);
	}

	void mark_or_unmark(uint32_t op)
	{
		const Label done = code_.new_label();
		if (op == LWFP_OP_MARK) {
			code_.store(WORK, MARK, R3);
		} else if (keeps_marks()) {
			name_mark();
			code_.call(BPF_FUNC_map_delete_elem);
			code_.combine(BPF_MOV, R1, R0);
			code_.compute(BPF_MOV, R0, 1);
			code_.jump_if(BPF_JEQ, R1, 0, done);
		}
		code_.compute(BPF_MOV, R0, 0);
		code_.place(done);
	}

	// It comes last, so that a program's LWFP_OP_UNMARK never sees its own mark.
	void set_mark()
	{
		const Label none = code_.new_label();
		code_.load(R3, WORK, MARK);
		code_.jump_if(BPF_JEQ, R3, 0, none);
		name_mark();
		code_.combine(BPF_MOV, R3, R2); // any value will do
		code_.compute(BPF_MOV, R4, BPF_NOEXIST);
		code_.call(BPF_FUNC_map_update_elem);
		code_.place(none);
	}

	void require()
	{
		const Label unknown = code_.new_label(), holds = code_.new_label();
		expression_.pop(R1, unknown);
		code_.jump_if(BPF_JNE, R1, 0, holds);
		code_.jump(release_);
		code_.place(unknown);
		count(offsetof(SiteTable, unreadable));
		code_.jump(release_);
		code_.place(holds);
	}

	void emit(const lwfp_filter_insn &insn)
	{
		constexpr int16_t FAULTS = HIT + offsetof(lwfp_hit, faults);
		const Label unknown = code_.new_label(), done = code_.new_label();

		if (insn.op == LWFP_OP_EMIT)
			expression_.pop(R1, unknown);
		else
			append_bytes(insn, unknown);
		code_.jump(done);

		code_.place(unknown);
		code_.load(R1, WORK, FAULTS, BPF_W);
		code_.compute(BPF_OR, R1, int32_t(1U << emitted_));
		code_.store(WORK, FAULTS, R1, BPF_W);
		code_.compute(BPF_MOV, R1, 0);
		code_.place(done);
		code_.store(WORK, int16_t(HIT + sizeof(lwfp_hit) + emitted_++ * sizeof(uint64_t)),
			    R1);
	}

	// Points r1 at the end of the hit. There is always room, but the verifier must see that.
	void find_room(int32_t bytes, Label otherwise)
	{
		code_.load(R1, WORK, SIZE);
		code_.jump_if(BPF_JGT, R1, LWFP_MAX_HIT_SIZE - bytes, otherwise);
		code_.combine(BPF_ADD, R1, WORK);
		code_.compute(BPF_ADD, R1, HIT);
	}

	// Adds a string or bytes to the hit, and leaves their length and offset in r1.
	void append_bytes(const lwfp_filter_insn &insn, Label unknown)
	{
		const auto most = int32_t(insn.imm);
		const Label limited = code_.new_label(), copied = code_.new_label();

		if (insn.op == LWFP_OP_EMIT_BYTES)
			expression_.pop(SAVED, unknown);
		expression_.pop(R3, unknown);
		if (insn.op == LWFP_OP_EMIT_BYTES) {
			code_.jump_if(BPF_JEQ, SAVED, 0, copied);
			code_.jump_if(BPF_JLE, SAVED, most, limited);
		} else if (!program_.pager) {
			try_string(most, copied, unknown);
		}
		code_.compute(BPF_MOV, SAVED, most);
		code_.place(limited);
		find_room(most, unknown);
		code_.combine(BPF_MOV, R2, SAVED);
		expression_.read_bytes();
		code_.jump_if(BPF_JNE, R0, 0, unknown);

		code_.place(copied);
		code_.add_to(WORK, SIZE, SAVED);
		code_.combine(BPF_SUB, R1, SAVED);
		code_.compute(BPF_LSH, SAVED, 32);
		code_.combine(BPF_OR, R1, SAVED);
	}

	// Copies the string at r3, and goes to `copied` with its length in SAVED. The helper
	// reads one byte more than `most`, so if it fails, r3 is kept for a plain copy.
	void try_string(int32_t most, Label copied, Label unknown)
	{
		code_.combine(BPF_MOV, SAVED, R3);
		find_room(most, unknown);
		code_.compute(BPF_MOV, R2, most + 1);
		expression_.read_string();
		code_.combine(BPF_MOV, R3, SAVED);
		code_.load_address(SAVED, R0, -1);
		code_.jump_if(BPF_JSGT, R0, 0, copied);
	}

	bool linked_call(bpf_func_id helper) const
	{
		return std::any_of(linked_.begin(), linked_.end(), [&](const LinkedProgram &each) {
			return each.code->calls(helper);
		});
	}

	// All of them run, and any can drop the hit.
	void call_linked()
	{
		constexpr int16_t OWNER = offsetof(Workspace, owner);
		const Label kept = code_.new_label();

		for (const bpf_func_id helper : KERNEL_READERS) {
			if (linked_call(helper))
				readers_[helper] = code_.new_label();
		}
		if (!readers_.empty())
			show_context();
		code_.compute(BPF_MOV, SAVED, 1);
		for (size_t index = 0; index < linked_.size(); index++) {
			const Label next = code_.new_label();
			code_.combine(BPF_MOV, R1, CONTEXT_REGISTER);
			code_.call_function(entries_.emplace_back(code_.new_label()));
			code_.compute(BPF_LSH, R0, 32);
			code_.jump_if(BPF_JNE, R0, 0, next);
			code_.compute(BPF_MOV, SAVED, 0);
			code_.place(next);
		}
		code_.store_constant(WORK, OWNER, 0);
		code_.jump_if(BPF_JNE, SAVED, 0, kept);
		count(offsetof(SiteTable, dropped));
		code_.jump(release_);
		code_.place(kept);
	}

	void show_context()
	{
		for (size_t at = 0; at < arch::PT_REGS_SIZE; at += sizeof(uint64_t)) {
			code_.load(R1, CONTEXT_REGISTER, int16_t(at));
			code_.store(WORK, int16_t(offsetof(Workspace, registers) + at), R1);
		}
		code_.store(WORK, offsetof(Workspace, context), CONTEXT_REGISTER);
		code_.call(BPF_FUNC_get_current_pid_tgid);
		code_.store(WORK, offsetof(Workspace, owner), R0);
	}

	void append_linked()
	{
		for (size_t index = 0; index < linked_.size(); index++) {
			std::vector<bpf_insn> code = linked_[index].code->instructions;
			for (bpf_insn &insn : code) {
				if (helper_called_by(insn) == BPF_FUNC_get_attach_cookie)
					insn = {BPF_ALU64 | BPF_MOV | BPF_K, R0, 0, 0,
						int32_t(linked_[index].cookie)};
			}
			code_.place(entries_[index]);
			code_.append(code, readers_);
		}
		for (const auto &[helper, label] : readers_) {
			code_.place(label);
			read_through_workspace(helper);
		}
	}

	// A function that stands in for the helper.
	void read_through_workspace(bpf_func_id helper)
	{
		constexpr uint8_t TO = BPF_REG_6, BYTES = BPF_REG_7, FROM = BPF_REG_8,
				  THREAD = BPF_REG_9;
		const Label found = code_.new_label(), read = code_.new_label();
		const auto as_number = [&](uint8_t target, uint8_t pointer) {
			code_.store(R0, offsetof(Workspace, pointer), pointer);
			code_.load(target, R0, offsetof(Workspace, pointer));
		};

		code_.combine(BPF_MOV, TO, R1);
		code_.combine(BPF_MOV, BYTES, R2);
		code_.combine(BPF_MOV, FROM, R3);
		code_.call(BPF_FUNC_get_current_pid_tgid);
		code_.combine(BPF_MOV, THREAD, R0);
		for (uint32_t index = 0; index < WORKSPACES; index++) {
			code_.find_value(workspaces_, read, index);
			code_.load(R1, R0, offsetof(Workspace, owner));
			code_.jump_if_register(BPF_JEQ, R1, THREAD, found);
		}
		code_.jump(read);

		code_.place(found);
		as_number(R1, FROM);
		code_.load(R2, R0, offsetof(Workspace, context));
		code_.combine(BPF_SUB, R1, R2);
		code_.load(R2, R0, SIZE);
		code_.compute(BPF_ADD, R2, HIT_AT);
		code_.jump_if_register(BPF_JGE, R1, R2, read);
		as_number(FROM, R0);
		code_.compute(BPF_ADD, FROM, offsetof(Workspace, registers));
		code_.combine(BPF_ADD, FROM, R1);

		code_.place(read);
		code_.combine(BPF_MOV, R1, TO);
		code_.combine(BPF_MOV, R2, BYTES);
		code_.combine(BPF_MOV, R3, FROM);
		code_.call(helper);
		code_.leave();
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
			code_.load_address(R4, WORK, HIT);
			code_.load(R5, WORK, SIZE);
			code_.jump_if(BPF_JGT, R5, LWFP_MAX_HIT_SIZE, release_);
		} else {
			code_.combine(BPF_MOV, R4, TABLE);
			code_.compute(BPF_MOV, R5, 0);
		}
		code_.combine(BPF_MOV, R1, CONTEXT_REGISTER);
		code_.load_map(R2, outputs_);
		code_.emit(BPF_ALU | BPF_MOV | BPF_K, R3, 0, 0, int32_t(BPF_F_CURRENT_CPU));
		code_.call(BPF_FUNC_perf_event_output);
	}

	const SiteProgram &program_;
	const std::vector<LinkedProgram> &linked_;
	const Fd &table_, &workspaces_, &outputs_, &marks_;
	Assembler code_;
	const Label release_ = code_.new_label(), out_ = code_.new_label();
	ExpressionTranslator expression_{
		code_, program_.pager ? Context::SleepingRegisters : Context::Registers, WORK,
		offsetof(Workspace, stack)};
	unsigned emitted_ = 0;
	std::vector<Label> entries_; // of linked_
	std::map<bpf_func_id, Label> readers_;
};

} // namespace

Result<std::unique_ptr<SitePrograms>> SitePrograms::create(const std::string &event,
							   std::vector<LinkedProgram> linked)
{
	std::unique_ptr<SitePrograms> maps(new SitePrograms(event));
	maps->linked_ = std::move(linked);
	maps->table_map_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_ARRAY, "nee_sites", sizeof(uint32_t),
						  sizeof(SiteTable), 1, BPF_F_MMAPABLE));
	maps->outputs_ =
		NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "nee_samples",
				       sizeof(uint32_t), sizeof(int), libbpf_num_possible_cpus()));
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

bool SitePrograms::makes_tail_calls() const
{
	return std::any_of(linked_.begin(), linked_.end(), [](const LinkedProgram &program) {
		return program.code->calls(BPF_FUNC_tail_call);
	});
}

Result<Fd> SitePrograms::load(const SiteProgram &program)
{
	NEE_CHECK(check_statements(program.statements));
	if (!workspaces_ && !(program.statements.empty() && linked_.empty()))
		workspaces_ =
			NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERCPU_ARRAY, "nee_workspaces",
					       sizeof(uint32_t), sizeof(Workspace), WORKSPACES));
	if (!marks_ && uses_marks(program.statements))
		marks_ = NEE_TRY(
			create_bpf_map(BPF_MAP_TYPE_HASH, "nee_marks", sizeof(Mark), 1, MAX_MARKS));
	const std::vector<LinkedProgram> linked =
		program.pager ? std::vector<LinkedProgram>() : linked_;
	Fd loaded = NEE_TRY(
		SiteTranslator(program, linked, table_map_, workspaces_, outputs_, marks_).load());
	label_.put_on(loaded.get());
	return loaded;
}

Status SitePrograms::send_samples(int cpu, const Fd &event)
{
	const int fd = event.get();
	if (bpf_map_update_elem(outputs_.get(), &cpu, &fd, BPF_ANY))
		return fail_errno("cannot take samples from BPF on CPU %d", cpu);
	return {};
}

} // namespace nee

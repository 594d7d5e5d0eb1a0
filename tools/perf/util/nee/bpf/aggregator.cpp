// SPDX-License-Identifier: GPL-2.0
/*
 * Each program filters a hit, builds its key on the BPF stack, and adds to the key's Tally
 * in a per-CPU hash map. A program never interrupts itself on a CPU and no other program has
 * its keys, so that needs no atomic operation.
 *
 * To time a system call, the entry's program stores the key and the time under the thread's
 * id. The exit's program completes the key with the bucket of the duration, and counts it.
 */
#include "nee/bpf/aggregator.hpp"

#include <algorithm>
#include <bpf/bpf.h>
#include <cstddef>
#include <cstring>

#include "nee/bpf/expression.hpp"
#include "nee/bpf/hit_context.hpp"
#include "nee/bpf/maps.hpp"

namespace nee {
namespace {

using Kind = KeySource::Kind;
using Label = Assembler::Label;

constexpr uint8_t STACK = BPF_REG_7, KEY = BPF_REG_8, DURATION = BPF_REG_9;
constexpr int WORD = sizeof(uint64_t);
constexpr int COMM_BYTES = 16;
// From the top of the BPF stack: scratch, which can hold a Tally; a call's id; the key.
constexpr int SCRATCH = -32, CALL = SCRATCH - WORD, KEY_END = CALL;

// The words of losses_, for each source.
constexpr size_t WITHOUT_ROOM = 0, UNTIMED = 1, UNREADABLE = 2, LOSS_WORDS = 3;

// One source's programs can preempt each other, so each has its own EvaluationStack.
enum ProgramRole {
	AT_HIT,
	AT_EXIT,
	AT_RETRY,
	PROGRAM_ROLES
};

// A system call's entry, kept for a second try.
struct PostponedHit {
	uint64_t time;
	uint64_t record[8]; // the common fields, the call's number and six arguments
};

bool is_text(const Operand &field)
{
	return field.type.kind == ValueType::Kind::String;
}

int bytes_for(const KeySource &part)
{
	if (part.kind == Kind::Hit || (part.kind == Kind::Record && is_text(part.field)))
		return KEY_TEXT_BYTES + 1;
	return part.kind == Kind::Comm ? COMM_BYTES : WORD;
}

// Leaves the base-2 logarithm of `value` in r0.
void emit_log2(Assembler &code, uint8_t value)
{
	code.combine(BPF_MOV, R1, value);
	code.compute(BPF_MOV, R0, 0);
	for (int bits = 32; bits; bits /= 2) {
		const Label fewer = code.new_label();
		code.combine(BPF_MOV, R2, R1);
		code.compute(BPF_RSH, R2, bits);
		code.jump_if(BPF_JEQ, R2, 0, fewer);
		code.combine(BPF_MOV, R1, R2);
		code.compute(BPF_ADD, R0, bits);
		code.place(fewer);
	}
}

void emit_copy_from_hit(Assembler &code, uint8_t base, int to, int from)
{
	code.load_address(R1, base, to);
	code.compute(BPF_MOV, R2, WORD);
	code.load_address(R3, CONTEXT_REGISTER, from);
	code.call(BPF_FUNC_probe_read_kernel);
}

// Copies a tag and its value from the struct lwfp_hit to the key at `at`.
void emit_hit_part(Assembler &code, size_t tag_index, int at, Label done)
{
	const int16_t tag = at, bytes = at + WORD;
	emit_copy_from_hit(code, FRAME, SCRATCH, HIT_FAULTS_AT);
	code.load(R0, FRAME, SCRATCH);
	code.jump_if(BPF_JSET, R0, 1 << (tag_index + 1), done);
	emit_copy_from_hit(code, KEY, tag, hit_value_at(tag_index));
	emit_copy_from_hit(code, KEY, bytes, hit_value_at(tag_index + 1));
	code.load(R0, KEY, tag);
	code.compute(BPF_AND, R0, 1);
	code.jump_if(BPF_JEQ, R0, 0, done);

	// What was copied is the text's offset and length.
	code.load(R0, KEY, bytes, BPF_H);
	code.load(R2, KEY, int16_t(bytes + sizeof(uint32_t)), BPF_W);
	code.compute(BPF_AND, R2, KEY_TEXT_BYTES);
	code.store_constant(KEY, bytes, 0);
	code.load_address(R1, KEY, bytes);
	code.load_address(R3, CONTEXT_REGISTER, HIT_AT);
	code.combine(BPF_ADD, R3, R0);
	code.call(BPF_FUNC_probe_read_kernel);
}

} // namespace

bool AggregatedSource::reads_user_strings() const
{
	// Each argument is one load from the record, so any further load follows a pointer.
	int further_loads = 0;
	for (const lwfp_filter_insn &insn : filter)
		further_loads += (insn.op == LWFP_OP_LOAD) - (insn.op == RECORD_ADDRESS.op);
	return further_loads > 0 || std::any_of(key.begin(), key.end(), [](const KeySource &part) {
		       return part.kind == Kind::Record && is_text(part.field);
	       });
}

Result<Aggregator> Aggregator::create(std::vector<AggregatedSource> sources, uint32_t capacity,
				      bool timing)
{
	Aggregator made;
	made.part_starts_ = {WORD};
	for (size_t part = 0; part < sources.front().key.size(); part++) {
		int bytes = 0;
		for (const AggregatedSource &source : sources)
			bytes = std::max(bytes, bytes_for(source.key[part]));
		made.part_starts_.push_back(made.last_word() + WORD + bytes);
	}
	if (const PidNamespace own = NEE_TRY(PidNamespace::of("self")); !own.is_initial())
		made.own_namespace_ = own;

	made.tallies_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERCPU_HASH, "nee_tallies",
					       made.key_bytes(), sizeof(Tally), capacity));
	if (timing)
		made.calls_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_HASH, "nee_calls", WORD,
						     made.key_bytes(), capacity));
	if (std::any_of(sources.begin(), sources.end(),
			[](const AggregatedSource &source) { return source.retried; }))
		made.postponed_ = NEE_TRY(create_bpf_map(BPF_MAP_TYPE_HASH, "nee_postponed", WORD,
							 sizeof(PostponedHit), capacity));
	made.stacks_ =
		NEE_TRY(create_bpf_map(BPF_MAP_TYPE_PERCPU_ARRAY, "nee_stacks", sizeof(uint32_t),
				       sizeof(EvaluationStack), sources.size() * PROGRAM_ROLES));
	made.losses_ = NEE_TRY(PerCpuValue::create("nee_losses", sources.size() * LOSS_WORDS));
	made.sources_ = std::move(sources);
	return made;
}

// Writes one program for one source.
class Aggregator::Emitter {
public:
	Emitter(const Aggregator &owner, size_t index, ProgramRole role)
		: owner_(owner), index_(index), source_(owner.sources_[index]), role_(role)
	{
		code_.combine(BPF_MOV, CONTEXT_REGISTER, R1);
	}

	void at_hit(bool timed, bool in_any_task)
	{
		if (owner_.tasks_ && !in_any_task)
			owner_.tasks_->emit_check(code_, done_);
		const Label postpone = code_.new_label();
		filter_and_build_key(source_.retried ? std::optional(postpone) : std::nullopt);
		if (timed) {
			store_call_id();
			code_.call(BPF_FUNC_ktime_get_ns);
			begin_call(R0);
		} else {
			count();
		}
		if (source_.retried) {
			code_.jump(done_);
			code_.place(postpone);
			postpone_hit();
		}
	}

	void at_retry(bool timed)
	{
		const Label leave = std::exchange(done_, code_.new_label());
		store_call_id();
		on_call(owner_.postponed_, BPF_FUNC_map_lookup_elem);
		code_.jump_if(BPF_JEQ, R0, 0, leave);
		code_.load(DURATION, R0, offsetof(PostponedHit, time));
		code_.load_address(CONTEXT_REGISTER, R0, offsetof(PostponedHit, record));
		filter_and_build_key(std::nullopt);
		if (timed)
			begin_call(DURATION);
		else
			count();
		code_.place(std::exchange(done_, leave));
		on_call(owner_.postponed_, BPF_FUNC_map_delete_elem);
	}

	void at_exit()
	{
		const auto last_word = int16_t(owner_.last_word());
		const Label leave = std::exchange(done_, code_.new_label());
		code_.call(BPF_FUNC_ktime_get_ns);
		code_.combine(BPF_MOV, DURATION, R0);
		store_call_id();
		on_call(owner_.calls_, BPF_FUNC_map_lookup_elem);
		code_.jump_if(BPF_JEQ, R0, 0, leave);
		code_.combine(BPF_MOV, KEY, R0);
		find_stack();
		if (source_.filter_at_exit)
			filter(std::nullopt);

		code_.load(R0, KEY, last_word);
		code_.combine(BPF_SUB, DURATION, R0);
		emit_log2(code_, DURATION);
		code_.store(KEY, last_word, R0);
		fill_key(true, std::nullopt);
		count();
		code_.add_to(R0, offsetof(Tally, total_ns), DURATION);
		code_.load(R1, R0, offsetof(Tally, max_ns));
		code_.jump_if_register(BPF_JGE, R1, DURATION, done_);
		code_.store(R0, offsetof(Tally, max_ns), DURATION);

		code_.place(std::exchange(done_, leave));
		on_call(owner_.calls_, BPF_FUNC_map_delete_elem);
	}

	void forget_call()
	{
		store_call_id();
		on_call(owner_.calls_, BPF_FUNC_map_delete_elem);
	}

	Result<Fd> load(const char *name, bpf_prog_type type)
	{
		code_.place(done_);
		// Zero would hide the hit from every perf event on the machine.
		code_.return_value(1);
		return code_.load_program(name, {type});
	}

private:
	// Where to go if memory cannot be read. Without it, there is no second try.
	using Retry = std::optional<Label>;

	// A call in progress is known by its thread and its source.
	void store_call_id()
	{
		code_.call(BPF_FUNC_get_current_pid_tgid);
		code_.compute(BPF_LSH, R0, 32);
		code_.compute(BPF_OR, R0, int32_t(index_));
		code_.store(FRAME, CALL, R0);
	}

	void on_call(const Fd &map, bpf_func_id helper)
	{
		code_.load_map(R1, map);
		code_.load_address(R2, FRAME, CALL);
		code_.call(helper);
	}

	// Stores the value at r3 under the call's id, or counts a loss.
	void remember_call(const Fd &map, size_t loss)
	{
		code_.compute(BPF_MOV, R4, BPF_ANY);
		on_call(map, BPF_FUNC_map_update_elem);
		code_.jump_if(BPF_JEQ, R0, 0, done_);
		count_loss(loss);
	}

	void begin_call(uint8_t time)
	{
		code_.store(KEY, int16_t(owner_.last_word()), time);
		code_.combine(BPF_MOV, R3, KEY);
		remember_call(owner_.calls_, UNTIMED);
	}

	void postpone_hit()
	{
		constexpr int AT = KEY_END - int(sizeof(PostponedHit));
		store_call_id();
		code_.call(BPF_FUNC_ktime_get_ns);
		code_.store(FRAME, AT + int(offsetof(PostponedHit, time)), R0);
		code_.load_address(R1, FRAME, AT + int(offsetof(PostponedHit, record)));
		code_.compute(BPF_MOV, R2, sizeof(PostponedHit::record));
		code_.combine(BPF_MOV, R3, CONTEXT_REGISTER);
		code_.call(BPF_FUNC_probe_read_kernel);
		code_.load_address(R3, FRAME, AT);
		remember_call(owner_.postponed_, UNREADABLE);
	}

	void count_loss(size_t word)
	{
		code_.find_value(owner_.losses_.map(), done_);
		code_.atomically(BPF_ADD, R0, int16_t((index_ * LOSS_WORDS + word) * WORD));
	}

	// Only the programs that evaluate an expression pay for this.
	void find_stack()
	{
		if (source_.filter.empty() &&
		    std::none_of(source_.key.begin(), source_.key.end(),
				 [](const KeySource &part) { return part.kind == Kind::Record; }))
			return;
		code_.find_value(owner_.stacks_, done_, index_ * PROGRAM_ROLES + role_);
		code_.combine(BPF_MOV, STACK, R0);
	}

	void filter(Retry retry)
	{
		if (source_.filter.empty())
			return;
		const Label unreadable = code_.new_label(), passed = code_.new_label();
		expression_.evaluate(source_.filter, R0, retry.value_or(unreadable));
		code_.jump_if(BPF_JNE, R0, 0, passed);
		code_.jump(done_);
		if (!retry) {
			code_.place(unreadable);
			count_loss(UNREADABLE);
			code_.jump(done_);
		}
		code_.place(passed);
	}

	void filter_and_build_key(Retry retry)
	{
		find_stack();
		if (!source_.filter_at_exit)
			filter(retry);
		code_.load_address(KEY, FRAME, KEY_END - owner_.key_bytes());
		for (int at = 0; at < owner_.key_bytes(); at += WORD)
			code_.store_constant(KEY, at, at ? 0 : int32_t(index_));
		fill_key(false, retry);
	}

	// A part that cannot be had keeps its tag of zero.
	void fill_key(bool at_exit, Retry retry)
	{
		for (size_t index = 0; index < source_.key.size(); index++) {
			const KeySource &part = source_.key[index];
			const int tag = owner_.part_starts_[index];
			if (part.at_exit != at_exit)
				continue;
			const Label next = code_.new_label();
			if (part.kind == Kind::Hit) {
				emit_hit_part(code_, part.tag_index, tag, next);
			} else {
				if (part.kind == Kind::Record)
					copy_field(part.field, tag + WORD, retry.value_or(next));
				else
					copy_from_task(part.kind, tag + WORD, next);
				code_.store_constant(KEY, tag, 1);
			}
			code_.place(next);
		}
	}

	void copy_field(const Operand &field, int at, Label unreadable)
	{
		expression_.evaluate(field.code, R3, unreadable);
		if (!is_text(field))
			return code_.store(KEY, int16_t(at), R3);
		code_.load_address(R1, KEY, at);
		code_.compute(BPF_MOV, R2, int32_t(std::min(field.type.size, KEY_TEXT_BYTES) + 1));
		expression_.read_string();
		code_.jump_if(BPF_JSLT, R0, 0, unreadable);
	}

	void copy_from_task(Kind kind, int at, Label unknown)
	{
		if (kind == Kind::Comm) {
			code_.load_address(R1, KEY, at);
			code_.compute(BPF_MOV, R2, COMM_BYTES);
			return code_.call(BPF_FUNC_get_current_comm);
		}
		if (kind == Kind::Cpu)
			code_.call(BPF_FUNC_get_smp_processor_id);
		else if (owner_.own_namespace_)
			owner_.own_namespace_->emit_ids(code_, unknown);
		else
			code_.call(BPF_FUNC_get_current_pid_tgid);
		if (kind == Kind::Pid)
			code_.compute(BPF_RSH, R0, 32);
		code_.store(KEY, int16_t(at), R0, BPF_W);
	}

	// Counts the hit in its key's Tally, which it leaves in r0.
	void count()
	{
		const Label found = code_.new_label();
		const auto on_key = [&](bpf_func_id helper) {
			code_.load_map(R1, owner_.tallies_);
			code_.combine(BPF_MOV, R2, KEY);
			code_.call(helper);
		};
		on_key(BPF_FUNC_map_lookup_elem);
		code_.jump_if(BPF_JNE, R0, 0, found);

		// Another CPU may add the key first, which is as good.
		for (int at = 0; at < int(sizeof(Tally)); at += WORD)
			code_.store_constant(FRAME, SCRATCH + at, 0);
		code_.load_address(R3, FRAME, SCRATCH);
		code_.compute(BPF_MOV, R4, BPF_NOEXIST);
		on_key(BPF_FUNC_map_update_elem);
		on_key(BPF_FUNC_map_lookup_elem);
		code_.jump_if(BPF_JNE, R0, 0, found);
		count_loss(WITHOUT_ROOM);
		code_.jump(done_);

		code_.place(found);
		code_.compute(BPF_MOV, R2, 1);
		code_.add_to(R0, offsetof(Tally, count), R2);
	}

	const Aggregator &owner_;
	const size_t index_;
	const AggregatedSource &source_;
	const ProgramRole role_;
	Assembler code_;
	ExpressionTranslator expression_{code_, ExpressionTranslator::Context::Record, STACK};
	Label done_ = code_.new_label(); // where a step goes when nothing more is to be counted
};

Result<Fd> Aggregator::counting_program(size_t source, bpf_prog_type type) const
{
	Emitter program(*this, source, AT_HIT);
	// A probe is only in the tasks that are followed.
	program.at_hit(false, type != BPF_PROG_TYPE_TRACEPOINT);
	return program.load("nee_count_by", type);
}

Result<Fd> Aggregator::entry_program(size_t source) const
{
	Emitter program(*this, source, AT_HIT);
	program.at_hit(true, false);
	return program.load("nee_enter", BPF_PROG_TYPE_TRACEPOINT);
}

Result<Fd> Aggregator::exit_program(size_t source) const
{
	Emitter program(*this, source, AT_EXIT);
	program.at_exit();
	return program.load("nee_exit", BPF_PROG_TYPE_TRACEPOINT);
}

Result<Fd> Aggregator::retry_program(size_t source, bool timed) const
{
	Emitter program(*this, source, AT_RETRY);
	program.at_retry(timed);
	return program.load("nee_retry", BPF_PROG_TYPE_TRACEPOINT);
}

Result<Fd> Aggregator::forgetting_program(size_t source) const
{
	Emitter program(*this, source, AT_EXIT);
	program.forget_call();
	return program.load("nee_forget", BPF_PROG_TYPE_RAW_TRACEPOINT);
}

Result<std::vector<Aggregate>> Aggregator::read() const
{
	std::vector<Aggregate> all(sources_.size());
	NEE_CHECK(for_each_entry(tallies_.get(), [&](std::string_view key, const auto &values) {
		const auto word_at = [&](int at) {
			uint64_t word;
			memcpy(&word, &key[at], WORD);
			return word;
		};
		std::vector<KeyPart> parts;
		for (size_t part = 0; part + 1 < part_starts_.size(); part++) {
			const int bytes = part_starts_[part] + WORD;
			parts.push_back({word_at(part_starts_[part]),
					 std::string(key, bytes, part_starts_[part + 1] - bytes)});
		}
		Tally &sum = all[word_at(0)].tallies[parts][word_at(last_word())];
		for (const std::string_view value : values) {
			Tally part;
			memcpy(&part, value.data(), sizeof(part));
			sum = {sum.count + part.count, sum.total_ns + part.total_ns,
			       std::max(sum.max_ns, part.max_ns)};
		}
	}));

	const std::vector<uint64_t> losses = NEE_TRY(losses_.sum());
	for (size_t source = 0; source < all.size(); source++) {
		all[source].without_room = losses[source * LOSS_WORDS + WITHOUT_ROOM];
		all[source].untimed = losses[source * LOSS_WORDS + UNTIMED];
		all[source].unreadable = losses[source * LOSS_WORDS + UNREADABLE];
	}
	if (postponed_)
		NEE_CHECK(for_each_entry(postponed_.get(), [&](std::string_view id, const auto &) {
			uint32_t source;
			memcpy(&source, id.data(), sizeof(source));
			all[source].unreadable++;
		}));
	return all;
}

uint64_t missed_hits(const Fd &program)
{
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	return bpf_obj_get_info_by_fd(program.get(), &info, &size) ? 0 : info.recursion_misses;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * Tallies are per CPU, and the kernel does not nest these programs, so a hit needs
 * no atomic operation. A histogram's bucket is the last word of the key.
 */
#include "nee/bpf/aggregator.hpp"

#include <algorithm>
#include <bpf/bpf.h>
#include <cstring>

#include "nee/bpf/expression.hpp"
#include "nee/bpf/hit_context.hpp"
#include "nee/bpf/maps.hpp"

namespace nee {
namespace {

using Kind = KeySource::Kind;
using Label = Assembler::Label;

constexpr uint8_t KEY = BPF_REG_8, DURATION = BPF_REG_9;
constexpr int WORD = sizeof(uint64_t);
constexpr int COMM_BYTES = 16;
constexpr uint64_t FIRST_PID_NAMESPACE = 0xeffffffc;
// From the top of the stack: scratch, which can hold a Tally; a call's name; the key.
constexpr int SCRATCH = -32, CALL = SCRATCH - WORD, KEY_END = CALL;

// The words of losses_, for each source.
constexpr size_t WITHOUT_ROOM = 0, UNTIMED = 1, LOSS_WORDS = 2;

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

Result<Fd> create_map(bpf_map_type type, const char *name, int key, int value, uint32_t capacity)
{
	return bpf_descriptor(bpf_map_create(type, name, key, value, capacity, nullptr),
			      "create a BPF map");
}

void emit_filter(Assembler &code, const Expression &filter, Label otherwise)
{
	if (filter.empty())
		return;
	emit_expression(code, filter);
	code.jump_if(BPF_JEQ, BPF_REG_0, 0, otherwise);
}

void emit_call_name(Assembler &code, size_t source)
{
	code.call(BPF_FUNC_get_current_pid_tgid);
	code.compute(BPF_LSH, BPF_REG_0, 32);
	code.compute(BPF_OR, BPF_REG_0, int32_t(source));
	code.store(BPF_REG_10, CALL, BPF_REG_0);
}

void emit_on_call(Assembler &code, const Fd &calls, bpf_func_id helper)
{
	code.load_map(BPF_REG_1, calls);
	emit_address(code, BPF_REG_2, BPF_REG_10, CALL);
	code.call(helper);
}

// Into r0.
void emit_log2(Assembler &code, uint8_t value)
{
	code.combine(BPF_MOV, BPF_REG_1, value);
	code.compute(BPF_MOV, BPF_REG_0, 0);
	for (int bits = 32; bits; bits /= 2) {
		const Label fewer = code.new_label();
		code.combine(BPF_MOV, BPF_REG_2, BPF_REG_1);
		code.compute(BPF_RSH, BPF_REG_2, bits);
		code.jump_if(BPF_JEQ, BPF_REG_2, 0, fewer);
		code.combine(BPF_MOV, BPF_REG_1, BPF_REG_2);
		code.compute(BPF_ADD, BPF_REG_0, bits);
		code.place(fewer);
	}
}

void emit_copy_from_hit(Assembler &code, uint8_t base, int to, int from)
{
	emit_address(code, BPF_REG_1, base, to);
	code.compute(BPF_MOV, BPF_REG_2, WORD);
	emit_address(code, BPF_REG_3, CONTEXT_REGISTER, from);
	code.call(BPF_FUNC_probe_read_kernel);
}

void emit_hit_part(Assembler &code, size_t tag_index, int at, Label done)
{
	const int16_t tag = at, bytes = at + WORD;
	emit_copy_from_hit(code, BPF_REG_10, SCRATCH, HIT_FAULTS_AT);
	code.load(BPF_REG_0, BPF_REG_10, SCRATCH);
	code.jump_if(BPF_JSET, BPF_REG_0, 1 << (tag_index + 1), done);
	emit_copy_from_hit(code, KEY, tag, hit_value_at(tag_index));
	emit_copy_from_hit(code, KEY, bytes, hit_value_at(tag_index + 1));
	code.load(BPF_REG_0, KEY, tag);
	code.compute(BPF_AND, BPF_REG_0, 1);
	code.jump_if(BPF_JEQ, BPF_REG_0, 0, done);

	// What was copied is the text's offset and length.
	code.load(BPF_REG_0, KEY, bytes, BPF_H);
	code.load(BPF_REG_2, KEY, int16_t(bytes + sizeof(uint32_t)), BPF_W);
	code.compute(BPF_AND, BPF_REG_2, KEY_TEXT_BYTES);
	emit_store(code, KEY, bytes, 0);
	emit_address(code, BPF_REG_1, KEY, bytes);
	emit_address(code, BPF_REG_3, CONTEXT_REGISTER, HIT_AT);
	code.combine(BPF_ADD, BPF_REG_3, BPF_REG_0);
	code.call(BPF_FUNC_probe_read_kernel);
}

Result<Fd> finish(Assembler &code, Label done, const char *name, bpf_prog_type type)
{
	code.place(done);
	// Zero would hide the hit from every perf event on the machine.
	code.return_value(1);
	return code.load_program(name, {type});
}

} // namespace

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
	if (const PidNamespace own = NEE_TRY(PidNamespace::of("self"));
	    own.inode != FIRST_PID_NAMESPACE)
		made.own_namespace_ = own;

	made.tallies_ = NEE_TRY(create_map(BPF_MAP_TYPE_PERCPU_HASH, "nee_tallies",
					   made.key_bytes(), sizeof(Tally), capacity));
	if (timing)
		made.calls_ = NEE_TRY(create_map(BPF_MAP_TYPE_HASH, "nee_calls", WORD,
						 made.key_bytes(), capacity));
	made.losses_ = NEE_TRY(PerCpuValue::create("nee_losses", sources.size() * LOSS_WORDS));
	made.sources_ = std::move(sources);
	return made;
}

// Passes over what does not count, and builds the key on the stack. Returns the way out.
Label Aggregator::emit_start(Assembler &code, size_t source, bool in_any_task) const
{
	const Label done = code.new_label();
	code.combine(BPF_MOV, CONTEXT_REGISTER, BPF_REG_1);
	if (tasks_ && !in_any_task)
		tasks_->emit_check(code, done);
	if (!sources_[source].filter_at_exit)
		emit_filter(code, sources_[source].filter, done);

	emit_address(code, KEY, BPF_REG_10, KEY_END - key_bytes());
	for (int at = 0; at < key_bytes(); at += WORD)
		emit_store(code, KEY, at, at ? 0 : int32_t(source));
	emit_key(code, source, false);
	return done;
}

void Aggregator::emit_key(Assembler &code, size_t source, bool at_exit) const
{
	const std::vector<KeySource> &key = sources_[source].key;
	for (size_t part = 0; part < key.size(); part++) {
		if (key[part].at_exit == at_exit)
			emit_part(code, key[part], part_starts_[part]);
	}
}

void Aggregator::emit_part(Assembler &code, const KeySource &part, int at) const
{
	const Label done = code.new_label();
	const int16_t bytes = at + WORD;
	if (part.kind == Kind::Hit) {
		emit_hit_part(code, part.tag_index, at, done);
		return code.place(done);
	}

	if (part.kind == Kind::Comm) {
		emit_address(code, BPF_REG_1, KEY, bytes);
		code.compute(BPF_MOV, BPF_REG_2, COMM_BYTES);
		code.call(BPF_FUNC_get_current_comm);
	} else if (part.kind == Kind::Cpu) {
		code.call(BPF_FUNC_get_smp_processor_id);
		code.store(KEY, bytes, BPF_REG_0, BPF_W);
	} else if (part.kind != Kind::Record) {
		if (own_namespace_)
			own_namespace_->emit_ids(code, done);
		else
			code.call(BPF_FUNC_get_current_pid_tgid);
		code.compute(BPF_RSH, BPF_REG_0, part.kind == Kind::Pid ? 32 : 0);
		code.store(KEY, bytes, BPF_REG_0, BPF_W);
	} else if (is_text(part.field)) {
		emit_expression(code, part.field.code);
		emit_address(code, BPF_REG_1, KEY, bytes);
		code.compute(BPF_MOV, BPF_REG_2,
			     int32_t(std::min(part.field.type.size, KEY_TEXT_BYTES) + 1));
		code.combine(BPF_MOV, BPF_REG_3, BPF_REG_0);
		emit_read(code, BPF_FUNC_probe_read_kernel_str, BPF_FUNC_probe_read_user_str);
		code.jump_if(BPF_JSLT, BPF_REG_0, 0, done);
	} else {
		emit_expression(code, part.field.code);
		code.store(KEY, bytes, BPF_REG_0);
	}
	emit_store(code, KEY, at, 1);
	code.place(done);
}

// Adds one to a word of losses_, and leaves.
void Aggregator::emit_loss(Assembler &code, size_t word, Label done) const
{
	code.find_value(losses_.map(), done);
	code.compute(BPF_MOV, BPF_REG_2, 1);
	code.add_to(BPF_REG_0, int16_t(word * WORD), BPF_REG_2);
	code.jump_if(BPF_JA, 0, 0, done);
}

// Counts the hit in its key's Tally, which it leaves in r0.
void Aggregator::emit_find_tally(Assembler &code, size_t source, Label full) const
{
	const Label found = code.new_label();
	const auto on_key = [&](bpf_func_id helper) {
		code.load_map(BPF_REG_1, tallies_);
		code.combine(BPF_MOV, BPF_REG_2, KEY);
		code.call(helper);
	};
	on_key(BPF_FUNC_map_lookup_elem);
	code.jump_if(BPF_JNE, BPF_REG_0, 0, found);

	// Another CPU may add the key first, which is as good.
	for (int at = 0; at < int(sizeof(Tally)); at += WORD)
		emit_store(code, BPF_REG_10, SCRATCH + at, 0);
	emit_address(code, BPF_REG_3, BPF_REG_10, SCRATCH);
	code.compute(BPF_MOV, BPF_REG_4, BPF_NOEXIST);
	on_key(BPF_FUNC_map_update_elem);
	on_key(BPF_FUNC_map_lookup_elem);
	code.jump_if(BPF_JNE, BPF_REG_0, 0, found);
	emit_loss(code, source * LOSS_WORDS + WITHOUT_ROOM, full);

	code.place(found);
	code.compute(BPF_MOV, BPF_REG_2, 1);
	code.add_to(BPF_REG_0, offsetof(Tally, count), BPF_REG_2);
}

Result<Fd> Aggregator::counting_program(size_t source, bpf_prog_type type) const
{
	Assembler code;
	const Label done = emit_start(code, source, type != BPF_PROG_TYPE_TRACEPOINT);
	emit_find_tally(code, source, done);
	return finish(code, done, "nee_count_by", type);
}

Result<Fd> Aggregator::entry_program(size_t source) const
{
	Assembler code;
	const Label done = emit_start(code, source, false);
	emit_call_name(code, source);
	code.call(BPF_FUNC_ktime_get_ns);
	code.store(KEY, int16_t(last_word()), BPF_REG_0);
	code.combine(BPF_MOV, BPF_REG_3, KEY);
	code.compute(BPF_MOV, BPF_REG_4, BPF_ANY);
	emit_on_call(code, calls_, BPF_FUNC_map_update_elem);
	code.jump_if(BPF_JEQ, BPF_REG_0, 0, done);
	emit_loss(code, source * LOSS_WORDS + UNTIMED, done);
	return finish(code, done, "nee_enter", BPF_PROG_TYPE_TRACEPOINT);
}

Result<Fd> Aggregator::exit_program(size_t source) const
{
	Assembler code;
	const Label forget = code.new_label(), done = code.new_label();
	code.combine(BPF_MOV, CONTEXT_REGISTER, BPF_REG_1);
	code.call(BPF_FUNC_ktime_get_ns);
	code.combine(BPF_MOV, DURATION, BPF_REG_0);
	emit_call_name(code, source);
	emit_on_call(code, calls_, BPF_FUNC_map_lookup_elem);
	code.jump_if(BPF_JEQ, BPF_REG_0, 0, done);
	code.combine(BPF_MOV, KEY, BPF_REG_0);
	if (sources_[source].filter_at_exit)
		emit_filter(code, sources_[source].filter, forget);

	code.load(BPF_REG_0, KEY, int16_t(last_word()));
	code.combine(BPF_SUB, DURATION, BPF_REG_0);
	emit_log2(code, DURATION);
	code.store(KEY, int16_t(last_word()), BPF_REG_0);
	emit_key(code, source, true);
	emit_find_tally(code, source, forget);
	code.add_to(BPF_REG_0, offsetof(Tally, total_ns), DURATION);
	code.load(BPF_REG_1, BPF_REG_0, offsetof(Tally, max_ns));
	code.jump_if_register(BPF_JGE, BPF_REG_1, DURATION, forget);
	code.store(BPF_REG_0, offsetof(Tally, max_ns), DURATION);

	code.place(forget);
	// A deep filter may have used the name's place on the stack.
	emit_call_name(code, source);
	emit_on_call(code, calls_, BPF_FUNC_map_delete_elem);
	return finish(code, done, "nee_exit", BPF_PROG_TYPE_TRACEPOINT);
}

Result<Fd> Aggregator::forgetting_program(size_t source) const
{
	Assembler code;
	emit_call_name(code, source);
	emit_on_call(code, calls_, BPF_FUNC_map_delete_elem);
	return finish(code, code.new_label(), "nee_forget", BPF_PROG_TYPE_RAW_TRACEPOINT);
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
	}
	return all;
}

uint64_t missed_hits(const Fd &program)
{
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	return bpf_obj_get_info_by_fd(program.get(), &info, &size) ? 0 : info.recursion_misses;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * A breakpoint in data would corrupt the program, so the walk must prove that each exit is code.
 *
 * What jumps alone reach from the entry is certainly code. The bytes after a call may not be,
 * since the callee may never return, and nor may the target of a jump table. Each such place is a
 * lead, and is walked as a trial, which is undone if it meets bytes that no compiler would emit.
 * An exit after a call is accepted only once the stack pointer is back where it was at the entry,
 * because data does not take down a frame by chance.
 *
 * The list is complete if the walk leaves no bytes that could hold another exit.
 */
#include "nee/image/flow/exits.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <map>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/jump_condition.hpp"
#include "nee/arch/x86_64/known_registers.hpp"
#include "nee/base/text.hpp"
#include "nee/image/flow/callees.hpp"
#include "nee/image/flow/function_body.hpp"

namespace nee {
namespace {

constexpr size_t MAX_PARTS = 8;
constexpr uint64_t MAX_TABLE_ENTRIES = 1 << 16;
constexpr uint64_t MAX_CALLEE_BYTES = 16 << 10;
// Trials that are undone can go over the same bytes again.
constexpr uint64_t STEPS_PER_BYTE = 8;

using Mark = FunctionBody::Mark;

struct Path {
	uint64_t address;
	KnownRegisters registers;
	// The last call on this path that may never return, until the frame is taken down.
	std::optional<uint64_t> unproven_call;
};

// Trials go in this order, so that the likeliest path sets what the registers hold.
enum class Lead {
	Entry,
	BoundedTable,
	AfterCall,
	UnboundedTable,
	LandingPad
};

// The code that one lead reaches, up to the next calls and jump tables.
struct Trial {
	std::vector<Path> paths;
	std::vector<Range> claimed;
	std::vector<Exit> exits;
	std::vector<std::pair<Lead, Path>> leads;
	std::string doubt;
	bool implausible = false;
};

struct TableUse {
	bool own = false;   // all its entries are labels of the function
	bool loops = false; // one is the function's first instruction
};

class Walk {
public:
	Walk(const CodeMap &map, Decoder &decoder, const std::vector<Range> &parts,
	     bool checks_callee)
		: map_(map), decoder_(decoder), entry_(parts.front().start),
		  checks_callee_(checks_callee)
	{
		for (const Range &part : parts) {
			bodies_.emplace_back(map, decoder, part);
			steps_left_ += STEPS_PER_BYTE * part.size();
		}
	}

	bool is_readable() const { return bodies_.front().is_whole(); }
	// A part of the function that the walk was not given, and should be repeated with.
	const std::optional<Range> &new_part() const { return new_part_; }

	Exits run()
	{
		leads_.insert({{Lead::Entry, entry_}, {entry_, KnownRegisters::at_entry(), {}}});
		for (const FunctionBody &body : bodies_) {
			for (const uint64_t pad : map_.landing_pads(body.start))
				leads_.insert({{Lead::LandingPad, pad}, {pad, {}, {}}});
		}
		while (!leads_.empty()) {
			const auto lead = leads_.extract(leads_.begin());
			try_lead(lead.key().first, lead.mapped());
		}
		if (map_.is_go(entry_))
			add_recoveries();
		if (!steps_left_)
			found_.doubt = "its control flow is too tangled to follow";
		if (found_.doubt.empty())
			check_unseen();
		if (found_.doubt.empty() && found_.list.empty() && has_unknown_edge_ &&
		    map_.is_generated())
			found_.doubt = "its control flow cannot be followed to an end";
		std::sort(found_.list.begin(), found_.list.end(),
			  [](const Exit &left, const Exit &right) {
				  return left.address < right.address;
			  });
		return std::move(found_);
	}

private:
	FunctionBody *body_at(uint64_t address)
	{
		for (FunctionBody &body : bodies_) {
			if (body.holds(address))
				return &body;
		}
		return nullptr;
	}

	std::string place(uint64_t address) const
	{
		return address < entry_ ? format("-%#" PRIx64, entry_ - address)
					: format("+0x%" PRIx64, address - entry_);
	}

	void doubt(const char *before, uint64_t address, const char *after)
	{
		if (trial_.doubt.empty())
			trial_.doubt = before + place(address) + after;
	}

	void try_lead(Lead lead, const Path &start)
	{
		trial_ = {};
		if (body_at(start.address))
			trial_.paths.push_back(start);
		else if (!adopt(start.address, FrameState::Standing))
			doubt("its exception handler at ", start.address, " is in other code");
		while (!trial_.paths.empty() && (lead == Lead::Entry || !trial_.implausible)) {
			auto path = trial_.paths.back();
			trial_.paths.pop_back();
			while (advance(path))
				;
		}

		if (trial_.implausible && lead != Lead::Entry) {
			for (const Range &range : trial_.claimed)
				body_at(range.start)->mark(range, Mark::Unseen);
			has_unknown_edge_ = true;
			return;
		}
		found_.list.insert(found_.list.end(), trial_.exits.begin(), trial_.exits.end());
		for (const auto &[kind, path] : trial_.leads)
			leads_.insert({{kind, path.address}, path});
		if (found_.doubt.empty())
			found_.doubt = trial_.doubt;
	}

	// Takes one instruction. Returns whether the path goes on.
	bool advance(Path &path)
	{
		FunctionBody &body = *body_at(path.address);
		if (!steps_left_)
			return false;
		steps_left_--;
		const std::optional<Step> step = body.decode(path.address);
		if (step && body.mark_at(path.address) == Mark::Start) {
			// Several tables can share one jump.
			if (step->kind == Step::Kind::Jump && !step->is_direct())
				follow_table(*step, path);
			return false;
		}
		if (!step || step->kind == Step::Kind::Implausible || !body.claim(*step)) {
			trial_.implausible = true;
			doubt("the bytes at ", path.address, " cannot be decoded");
			return false;
		}
		trial_.claimed.push_back({step->address, step->end()});

		switch (step->kind) {
		case Step::Kind::Return:
			trial_.implausible |= !is_proven(*step, path);
			add_exit(*step, path, Exit::Kind::Return, {});
			return false;
		case Step::Kind::Jump:
			step->is_direct() ? jump(*step, path) : jump_indirectly(*step, path);
			return false;
		case Step::Kind::Branch: {
			Path taken = path;
			taken.registers.assume(*step, true);
			jump(*step, taken);
			path.registers.assume(*step, false);
			break;
		}
		case Step::Kind::Call:
		case Step::Kind::Breakpoint:
			call(*step, path);
			return false;
		case Step::Kind::Trap:
			return false;
		default:
			const bool had_frame = path.registers.depth() != 0;
			path.registers.apply(*step);
			if (had_frame && path.registers.depth() == 0)
				path.unproven_call.reset();
		}

		path.address = step->end();
		if (body.holds(path.address))
			return true;
		if (!path.unproven_call && step->kind != Step::Kind::SystemCall)
			doubt("it runs on past its end, at ", path.address, "");
		return false;
	}

	// Some compilers give no unwind rules for an epilogue, so the frame is gone if either the
	// rules or the tracked stack pointer say so.
	FrameState frame_at(const Step &step, const Path &path) const
	{
		const std::optional<int64_t> depth = path.registers.depth();
		if (depth == 0)
			return FrameState::Gone;
		const FrameState ruled = map_.frame_at(step.address);
		return ruled == FrameState::Unknown && depth ? FrameState::Standing : ruled;
	}

	bool is_proven(const Step &step, const Path &path) const
	{
		return !path.unproven_call ||
		       (map_.frame_at(step.address) == FrameState::Gone &&
			map_.frame_at(*path.unproven_call) == FrameState::Standing);
	}

	void add_exit(const Step &step, const Path &path, Exit::Kind kind, Expression condition)
	{
		if (step.kind == Step::Kind::Branch && condition.empty())
			return doubt("its jump at ", step.address, " is not decided by the flags");
		if (!is_proven(step, path))
			return doubt("what looks like an exit at ", step.address, " may be data");
		trial_.exits.push_back(
			{step.address, kind, level_at(step, path), std::move(condition)});
	}

	StackLevel level_at(const Step &step, const Path &path) const
	{
		if (frame_at(step, path) == FrameState::Gone)
			return StackLevel::Same;
		if (step.kind != Step::Kind::Return)
			return StackLevel::Deeper;
		return map_.is_generated() ? StackLevel::Shallower : StackLevel::Same;
	}

	void call(const Step &step, Path path)
	{
		const bool is_call = step.kind == Step::Kind::Call;
		const std::string_view name = is_call ? callee_name(map_, decoder_, step) : "";
		if (never_returns(name))
			return;
		const uint64_t target = is_call && step.is_direct() ? step.first.value : entry_;
		if (target != entry_ && target != step.end() && body_at(target) &&
		    !is_trampoline(target))
			doubt("it calls into its own middle, at ", step.address, "");

		// With no frame to take down, what follows is proven only if the callee can return.
		const bool returns =
			path.registers.depth() == 0 && is_call &&
			(map_.is_go(entry_) || callee_returns(step).value_or(!name.empty()));
		if (!returns)
			path.unproven_call = step.address;
		path.registers.apply(step);
		path.address = step.end();
		if (body_at(step.address)->holds(path.address))
			trial_.leads.emplace_back(Lead::AfterCall, path);
	}

	// HotSpot calls an interpreted method through a load and a jump at the end of the caller.
	bool is_trampoline(uint64_t address)
	{
		const FunctionBody &body = *body_at(address);
		const std::optional<Step> load = body.decode(address);
		const auto jump = load ? body.decode(load->end()) : std::nullopt;
		return map_.is_generated() && jump && load->kind == Step::Kind::Move &&
		       jump->kind == Step::Kind::Jump && jump->is_direct() &&
		       !body_at(jump->first.value);
	}

	// Nothing if the callee's code is not in this map.
	std::optional<bool> callee_returns(const Step &call)
	{
		const auto part = call.is_direct() ? map_.part_at(call.first.value) : std::nullopt;
		if (!part || plt_slot_at(map_, decoder_, call.first.value))
			return std::nullopt;
		if (checks_callee_ || part->size() > MAX_CALLEE_BYTES)
			return false;
		const auto [known, is_new] = callees_.try_emplace(call.first.value);
		if (is_new) {
			Walk walk(map_, decoder_, {{call.first.value, part->end}}, true);
			const std::vector<Exit> exits = walk.run().list;
			known->second =
				std::any_of(exits.begin(), exits.end(), [](const Exit &exit) {
					return exit.kind != Exit::Kind::Loop;
				});
		}
		return known->second;
	}

	void jump(const Step &step, Path path)
	{
		path.address = step.first.value;
		if (path.address == entry_)
			return add_exit(step, path, Exit::Kind::Loop, jump_is_taken(step));
		if (body_at(path.address))
			return trial_.paths.push_back(path);

		const FrameState frame = frame_at(step, path);
		if (adopt(path.address, frame))
			return;
		if (frame == FrameState::Standing && !map_.is_generated()) {
			Step as_call = step;
			as_call.kind = Step::Kind::Call;
			if (!never_returns(callee_name(map_, decoder_, as_call)))
				doubt("it goes on in another function, from ", step.address, "");
			return;
		}
		add_exit(step, path, Exit::Kind::TailCall, jump_is_taken(step));
	}

	// Whether a jump there stays in the function, as one to its cold part does.
	bool adopt(uint64_t target, FrameState frame)
	{
		const std::optional<CodePart> part = map_.part_at(target);
		if (!part || part->size() > MAX_FUNCTION_BYTES || bodies_.size() == MAX_PARTS ||
		    (!part->name.empty() && !part->is_cold()) ||
		    (part->name.empty() && plt_slot_at(map_, decoder_, target)) ||
		    std::any_of(bodies_.begin(), bodies_.end(),
				[&](const Range &body) { return body.overlaps(*part); }))
			return false;

		const bool may_be_function =
			!part->is_cold() && frame != FrameState::Standing && target == part->start;
		if (may_be_function ? !jumps_back(*part)
				    : !FunctionBody(map_, decoder_, *part).is_boundary(target))
			return false;
		if (!new_part_)
			new_part_ = *part;
		return true;
	}

	bool jumps_back(const Range &part)
	{
		const auto [known, is_new] = jumping_back_.try_emplace(part.start);
		bool &found = known->second;
		const auto look = [&](const Step &step) {
			found = (step.kind == Step::Kind::Jump ||
				 step.kind == Step::Kind::Branch) &&
				step.is_direct() && step.first.value != entry_ &&
				body_at(step.first.value);
			return !found;
		};
		if (is_new && part.size() <= MAX_CALLEE_BYTES)
			FunctionBody(map_, decoder_, part).sweep(part, look);
		return found;
	}

	void jump_indirectly(const Step &step, const Path &path)
	{
		has_unknown_edge_ |= !step.first.is_fixed_memory();
		if (follow_table(step, path) || frame_at(step, path) == FrameState::Standing)
			return;
		std::vector<Range> inside(bodies_.begin(), bodies_.end());
		inside.front().start++;
		add_exit(step, path, Exit::Kind::TailCall, jump_lands_outside(step, inside));
	}

	std::optional<uint64_t> target_in(const JumpTable &table, uint64_t index) const
	{
		const uint64_t address = table.address + index * table.width;
		if (table.width == sizeof(uint64_t)) {
			const std::optional<uint64_t> pointer = map_.pointer_at(address);
			return pointer ? std::optional(table.origin + *pointer) : std::nullopt;
		}
		int32_t offset;
		const std::string bytes = map_.read({address, address + sizeof(offset)});
		if (bytes.size() != sizeof(offset))
			return std::nullopt;
		memcpy(&offset, bytes.data(), sizeof(offset));
		return table.origin + offset;
	}

	// Returns whether the jump is through a table of the function's own labels.
	bool follow_table(const Step &step, const Path &path)
	{
		const std::optional<JumpTable> table = path.registers.table_of(step.first);
		if (!table)
			return false;
		const auto [known, is_new] = tables_.try_emplace({table->address, table->entries});
		TableUse &use = known->second;
		if (is_new)
			use = read_table(*table, step, path);
		const auto is_here = [&](const Exit &exit) { return exit.address == step.address; };
		if (use.own && use.loops &&
		    std::none_of(found_.list.begin(), found_.list.end(), is_here) &&
		    std::none_of(trial_.exits.begin(), trial_.exits.end(), is_here)) {
			Expression lands = jump_lands_outside(step, {{entry_, entry_ + 1}});
			lands.push_back({LWFP_OP_LNOT, 0, 0});
			add_exit(step, path, Exit::Kind::Loop, std::move(lands));
		}
		return use.own;
	}

	TableUse read_table(const JumpTable &table, const Step &step, Path path)
	{
		const bool bounded = table.entries, pointers = table.width == sizeof(uint64_t);
		uint64_t index = 0;
		bool any = false, leaves = false, loops = false;
		for (; index < (bounded ? table.entries : MAX_TABLE_ENTRIES) &&
		       index < MAX_TABLE_ENTRIES && steps_left_;
		     index++) {
			const std::optional<uint64_t> target = target_in(table, index);
			if (!target)
				break;
			// clang sends the cases that cannot happen to the end.
			if (!body_at(*target) && body_at(*target - 1))
				continue;
			if (*target == entry_ && frame_at(step, path) != FrameState::Standing) {
				loops = true;
				continue;
			}
			FunctionBody *body = *target == entry_ ? nullptr : body_at(*target);
			if (!body && bounded) {
				leaves |= !adopt(*target, frame_at(step, path));
				continue;
			}
			// What follows a table can look like more of it.
			if (!body || (!bounded && !pointers && !body->is_boundary(*target)))
				break;
			any = true;
			path.address = *target;
			trial_.leads.emplace_back(
				bounded ? Lead::BoundedTable : Lead::UnboundedTable, path);
		}
		if (FunctionBody *holder = body_at(table.address); holder && any)
			holder->mark({table.address, table.address + index * table.width},
				     Mark::Data);
		return {any && !leaves, loops};
	}

	// After a panic, Go's runtime resumes at a call that nothing in the function reaches.
	void add_recoveries()
	{
		FunctionBody &body = bodies_.front();
		for (const Range &gap : body.unseen()) {
			bool resumed = false;
			body.sweep(gap, [&](const Step &step) {
				resumed |=
					step.kind == Step::Kind::Call &&
					callee_name(map_, decoder_, step) == "runtime.deferreturn";
				if (resumed && body.claim(step) && step.kind == Step::Kind::Return)
					found_.list.push_back({step.address,
							       Exit::Kind::Return,
							       StackLevel::Same,
							       {}});
				return true;
			});
		}
	}

	bool may_hide_exit(const FunctionBody &body, const Range &gap)
	{
		bool returns = false;
		const bool harmless = body.sweep(gap, [&](const Step &step) {
			returns = step.kind == Step::Kind::Return;
			const bool jumps =
				step.kind == Step::Kind::Jump || step.kind == Step::Kind::Branch;
			return !returns && (!jumps || map_.is_generated() ||
					    (step.is_direct() && body_at(step.first.value)));
		});
		// Generated code always has stubs and tables that nothing reaches.
		return map_.is_generated() ? returns : !harmless;
	}

	void check_unseen()
	{
		if (!has_unknown_edge_ && !map_.is_generated())
			return;
		for (const FunctionBody &body : bodies_) {
			for (const Range &gap : body.unseen()) {
				if (!may_hide_exit(body, gap))
					continue;
				found_.doubt =
					"the bytes at " + place(gap.start) +
					" may be data, or code that is reached in an unknown way";
				return;
			}
		}
	}

	const CodeMap &map_;
	Decoder &decoder_;
	const uint64_t entry_;
	const bool checks_callee_; // it only asks whether a callee returns, and goes no deeper
	std::vector<FunctionBody> bodies_; // the first starts at the entry
	uint64_t steps_left_ = 0;
	std::map<std::pair<Lead, uint64_t>, Path> leads_;
	std::map<std::pair<uint64_t, uint32_t>, TableUse> tables_;
	std::map<uint64_t, bool> callees_;
	std::map<uint64_t, bool> jumping_back_;
	Trial trial_;
	Exits found_;
	bool has_unknown_edge_ = false; // control may go where the walk has not
	std::optional<Range> new_part_;
};

} // namespace

Result<Exits> find_exits(const CodeMap &map, Range function, std::vector<Range> parts)
{
	NEE_CHECK(check_disassembler());
	if (!parts.empty() && parts.front().size() > MAX_FUNCTION_BYTES)
		parts.clear();
	if (!function.size()) {
		const std::optional<CodePart> part = map.part_at(function.start);
		if (!part)
			return fail("its size is not known, so its exits cannot be found");
		function.end = part->end;
	}
	if (function.size() > MAX_FUNCTION_BYTES || function.end < function.start)
		return fail("exits are not sought in a function of more than %" PRIu64 " MiB",
			    MAX_FUNCTION_BYTES >> 20);

	Decoder decoder{};
	for (parts.insert(parts.begin(), function);;) {
		Walk walk(map, decoder, parts, false);
		if (!walk.is_readable())
			return fail("its code cannot be read to its end");
		auto exits = walk.run();
		if (map.is_go(function.start))
			exits.stack_position = position_in_goroutine();
		if (!walk.new_part())
			return exits;
		parts.push_back(*walk.new_part());
	}
}

} // namespace nee

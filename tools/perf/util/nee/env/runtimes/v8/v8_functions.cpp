// SPDX-License-Identifier: GPL-2.0
/*
 * A function's name is put together as V8's own map would have it:
 *
 *   SharedFunctionInfo --> ScopeInfo   its name, or the name inferred from where it was
 *          |                           assigned, and its offset in the source
 *          '-------------> Script      the file's name, and the source, for its lines
 *
 * The collector may move any of these while they are read. It leaves the old copy whole until
 * every pointer to it has been changed, so what reads the same twice was not torn.
 */
#include "nee/env/runtimes/v8/v8_functions.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/base/utf16.hpp"
#include "nee/env/runtimes/v8/v8_maglev.hpp"

namespace nee {
namespace {

using namespace v8;

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MAX_NAME_UNITS = 4096, MAX_SOURCE_UNITS = 256 << 20;
constexpr size_t MAX_REMEMBERED = 200000, MAX_INLINED = 4096;

constexpr uint32_t SCRIPT_SOURCE = 8, SCRIPT_NAME = 16, SCRIPT_FIRST_LINE = 24;
constexpr uint32_t SCRIPT_FIRST_COLUMN = 32, SCRIPT_ID = 64;
constexpr uint32_t DEBUG_INFO_SCRIPT = 24;

// The slots of a ScopeInfo follow its map, and its flags say which of them it has.
constexpr uint32_t SCOPE_LOCALS = 24, MAX_LISTED_LOCALS = 75;
constexpr uint32_t HAS_CLASS_VARIABLE = 1 << 10, HAS_NAME = 3 << 12, HAS_INFERRED_NAME = 1 << 14;

struct Scope {
	std::u16string name;
	uint32_t start = 0;
};

std::optional<Scope> read_scope(const V8Heap &heap, uint64_t pointer)
{
	const V8Layout &layout = heap.layout();
	const auto info = heap.object(pointer, layout.types.scope_info);
	if (!info)
		return std::nullopt;
	const auto slot = [&](uint64_t index) { return heap.field(pointer, (1 + index) * WORD); };
	const auto flags = info->field<uint32_t>(layout.release->scope_flags);
	const uint64_t locals = uint32_t(info->smi(SCOPE_LOCALS));
	// Each local has a name and a type, but many names go in one hash table.
	uint64_t next = layout.scope_first_slot + (locals < MAX_LISTED_LOCALS ? locals : 1) +
			locals + bool(flags & HAS_CLASS_VARIABLE);
	Scope scope{};

	for (const auto &[flag, slots] :
	     {std::pair(HAS_NAME, 2), std::pair(HAS_INFERRED_NAME, 1)}) {
		if (!(flags & flag))
			continue;
		const uint64_t name = slot(std::exchange(next, next + slots));
		if (!scope.name.empty() || !is_pointer(name) ||
		    heap.object(name, layout.types.oddball))
			continue;
		auto text = heap.string(name, MAX_NAME_UNITS);
		if (!text)
			return std::nullopt;
		scope.name = std::move(*text);
	}
	const uint64_t start =
		slot(layout.release->scope_start_slot ? layout.release->scope_start_slot : next);
	// A CommonJS module's function starts before its source.
	scope.start = std::max(int32_t(start >> SMI_SHIFT), 0);
	return uint32_t(start) ? std::nullopt : std::optional(scope);
}

std::optional<V8Object> script_of(const V8Heap &heap, const V8Object &shared)
{
	const V8Layout &layout = heap.layout();
	auto script = heap.object(shared.field(layout.shared_script));
	if (script && script->type == layout.types.debug_info)
		script = heap.object(script->field(DEBUG_INFO_SCRIPT));
	return script && script->type == layout.types.script ? script : std::nullopt;
}

V8Script identify(const V8Heap &heap, const V8Object &script)
{
	return {script.smi(SCRIPT_ID), heap.field(script.field(SCRIPT_SOURCE), STRING_LENGTH)};
}

// Takes a number of the table of positions: seven bits a byte, with its sign in the lowest.
int64_t take_number(std::string_view &table)
{
	uint64_t bits = 0;
	for (unsigned shift = 0; shift < 64 && !table.empty(); shift += 7) {
		const uint8_t byte = table.front();
		table.remove_prefix(1);
		bits |= uint64_t(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return int64_t(bits >> 1 ^ -(bits & 1));
}

// The inlined call that a source position is in; negative if it is in none.
int call_of(uint64_t position)
{
	constexpr unsigned CALL_SHIFT = 31;
	return int(uint16_t(position >> CALL_SHIFT)) - 1;
}

} // namespace

std::string V8Function::name_in(const V8Code *code) const
{
	const char *mark = !code || code->tier == V8Name::Kind::Other ? "JS:~"
			   : code->tier == V8Name::Kind::Baseline     ? "JS:^"
			   : code->is_maglev			      ? "JS:+"
								      : "JS:*";
	return mark + text;
}

std::string V8Function::short_name() const
{
	const std::string name = name_in(nullptr);
	const std::string_view function = parse_v8_name(name)->function;
	return std::string(
		function.empty()
			? trim(base_name(std::string_view(text).substr(0, text.rfind(':'))))
			: function);
}

const V8Functions::Lines *V8Functions::lines_of(const V8Heap &heap, const V8Object &script)
{
	const uint64_t pointer = script.field(SCRIPT_SOURCE);
	const V8Script key = identify(heap, script);
	if (const auto known = lines_.find(key); known != lines_.end())
		return &known->second;
	const auto source = heap.string(pointer, MAX_SOURCE_UNITS);
	if (!source || heap.field(script.pointer, SCRIPT_SOURCE) != pointer)
		return nullptr;

	Lines &lines = lines_[key] = {0};
	const char16_t *units = source->c_str();
	for (size_t at = 0, size = source->size(); at < size; at++) {
		const char16_t unit = units[at];
		if (unit == '\n' || unit == u'\u2028' || unit == u'\u2029' ||
		    (unit == '\r' && units[at + 1] != '\n'))
			lines.push_back(at + 1);
	}
	return &lines;
}

std::optional<std::string> V8Functions::describe(const V8Heap &heap, uint64_t scope_info,
						 const V8Object &script)
{
	const auto scope = read_scope(heap, scope_info);
	const uint64_t name = heap.field(script.pointer, SCRIPT_NAME);
	const auto file = heap.object(name, heap.layout().types.oddball)
				  ? std::u16string()
				  : heap.string(name, MAX_NAME_UNITS);
	if (!scope || !file)
		return std::nullopt;
	const std::string text = to_utf8(scope->name) + " " + to_utf8(*file);
	const Lines *lines = lines_of(heap, script);
	if (!lines)
		return text + ":0:0";

	const auto next = std::upper_bound(lines->begin(), lines->end(), scope->start);
	const int64_t line = next - lines->begin(), column = scope->start - next[-1] + 1;
	return text + ":" + std::to_string(line + script.smi(SCRIPT_FIRST_LINE)) + ":" +
	       std::to_string(column + (line == 1 ? script.smi(SCRIPT_FIRST_COLUMN) : 0));
}

V8FunctionRef V8Functions::find(const V8Heap &heap, const V8Object &shared)
{
	const auto script = script_of(heap, shared);
	if (!script)
		return nullptr;
	const uint64_t scope_field = heap.layout().shared_scope;
	const uint64_t scope_info = shared.field(scope_field);
	const std::tuple key(shared.pointer, scope_info, script->smi(SCRIPT_ID));
	if (const auto known = functions_.find(key); known != functions_.end())
		return known->second;

	if (functions_.size() >= MAX_REMEMBERED)
		*this = {};
	const auto text = describe(heap, scope_info, *script);
	if (!text || text != describe(heap, heap.field(shared.pointer, scope_field), *script))
		return nullptr;
	return functions_[key] =
		       std::make_shared<V8Function>(V8Function{*text, identify(heap, *script)});
}

V8FunctionRef V8Functions::find(const V8Heap &heap, uint64_t shared)
{
	const auto object = heap.object(shared, heap.layout().types.shared);
	return object ? find(heap, *object) : nullptr;
}

bool is_resumable(const V8Layout &layout, const V8Object &shared)
{
	// V8's FunctionKind lists the async functions and then the generators.
	constexpr uint32_t KIND_MASK = 31, FIRST_ASYNC = 12, LAST_GENERATOR = 21;
	const uint32_t kind = shared.field<uint32_t>(layout.shared_flags) & KIND_MASK;
	return kind >= FIRST_ASYNC && kind <= LAST_GENERATOR;
}

std::optional<V8Inlining> V8Inlining::read(const V8Heap &heap, const V8Code &code,
					   V8Functions &functions)
{
	struct Position {
		uint64_t of_call;
		int32_t function; // an index of the literals, or -1 for the code's own
	};
	const V8Layout &layout = heap.layout();
	const auto data = heap.deoptimisation_data(code);
	if (!data)
		return std::nullopt;
	const uint64_t count = heap.element(*data, layout.inlined_count) >> SMI_SHIFT;
	const auto literals = heap.object(heap.element(*data, layout.literals));
	const auto calls = heap.byte_array(heap.element(*data, layout.inlining_positions));
	if (count > MAX_INLINED || !literals || !calls)
		return std::nullopt;
	V8Inlining inlining{};
	if (calls->empty())
		return inlining;

	std::map<int32_t, V8FunctionRef> by_index;
	for (size_t at = 0; const auto call = value_in<Position>(*calls, at); at += sizeof(*call)) {
		V8FunctionRef &function = by_index[call->function];
		if (!function) {
			function = functions.find(
				heap, call->function < 0 ? heap.shared_of(code)
							 : heap.element(*literals, call->function));
			inlining.functions_.push_back(function);
		}
		if (!function || call_of(call->of_call) >= int(inlining.calls_.size()))
			return std::nullopt;
		inlining.calls_.push_back({function, call_of(call->of_call)});
	}

	if (code.is_maglev) {
		// A caller's address is the last byte of its call.
		for (const auto &[offset, call] : inlined_calls_by_return(heap, code)) {
			if (call >= int(inlining.calls_.size()))
				return std::nullopt;
			inlining.call_from_[offset - 1] = call;
			inlining.call_from_[offset] = -1;
		}
		return inlining;
	}
	const auto table = heap.byte_array(code.object.field(layout.release->code_positions));
	if (!table)
		return std::nullopt;
	uint64_t offset = 0, position = 0;
	int last = -1;
	for (std::string_view rest = *table; !rest.empty();) {
		// The sign of the step tells a statement from an expression.
		const int64_t step = take_number(rest);
		offset += step < 0 ? ~step : step;
		position += take_number(rest);
		if (offset > code.size() || call_of(position) >= int(inlining.calls_.size()))
			return std::nullopt;
		if (std::exchange(last, call_of(position)) != call_of(position))
			inlining.call_from_[offset] = last;
	}
	return inlining;
}

std::vector<V8FunctionRef> V8Inlining::at(uint64_t offset) const
{
	std::vector<V8FunctionRef> chain;
	const auto next = call_from_.upper_bound(offset);
	for (int call = next == call_from_.begin() ? -1 : std::prev(next)->second; call >= 0;
	     call = calls_[call].caller)
		chain.push_back(calls_[call].function);
	return chain;
}

} // namespace nee

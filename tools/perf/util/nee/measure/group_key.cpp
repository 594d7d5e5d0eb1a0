// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/group_key.hpp"

#include <algorithm>
#include <cstring>

#include "nee/base/text.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/measure/hit_stream.hpp"
#include "nee/probe/scope.hpp"

namespace nee {

// An argument's type can differ from site to site, so its tag is an index into one of these.
struct ArgumentTypes {
	std::vector<ValueType> fixed;
	std::vector<Field> dynamic; // those of TaggedValues, whose tags start at FIRST_DYNAMIC_TAG
};

namespace {

using Kind = ValueType::Kind;

constexpr uint64_t FIRST_DYNAMIC_TAG = 1 << 30;

// This prefix selects an argument that is itself called comm, pid, tid, cpu or symbol.
constexpr std::string_view ARGUMENT_PREFIX = "args.";

std::optional<KeySource> built_in(const std::string &name)
{
	constexpr std::pair<const char *, KeySource::Kind> NAMES[] = {
		{"comm", KeySource::Kind::Comm},
		{"pid", KeySource::Kind::Pid},
		{"tid", KeySource::Kind::Tid},
		{"cpu", KeySource::Kind::Cpu}};
	for (const auto &[known, kind] : NAMES) {
		if (lower_case(name) == known)
			return KeySource{kind};
	}
	return std::nullopt;
}

std::string argument_name(std::string_view name)
{
	consume(name, ARGUMENT_PREFIX);
	return std::string(name);
}

bool is_text(const ValueType &type)
{
	return type.kind == Kind::String || type.kind == Kind::Bytes;
}

// Compiles an operand of --fetch, in which the % of a register and the $ of $argN are optional.
Result<Operand> compile_argument(const std::string &text, const Scope *scope)
{
	const Result<Operands> plain = compile_fetch(text, scope);
	for (const Result<Operands> &tried :
	     {plain, compile_fetch("%" + text, scope), compile_fetch("$" + text, scope)}) {
		if (tried && tried->size() == 1)
			return tried->front();
	}
	return fail("--by %s: %s", text.c_str(),
		    plain ? "that is not one value" : plain.error().message.c_str());
}

// A tag tells which type a value has at its site: twice the type's place in `types`, counted
// from one, plus one if it is text.
uint64_t tag_of(const ValueType &type, std::vector<ValueType> &types)
{
	auto known = std::find_if(types.begin(), types.end(), [&](const ValueType &each) {
		return each.kind == type.kind &&
		       (each.size == type.size || (!is_text(type) && type.kind != Kind::Float));
	});
	if (known == types.end())
		known = types.insert(known, type);
	return 2 * (known - types.begin() + 1) + is_text(type);
}

// A site's program has room to follow the pieces of one string, but not those of several.
void add_dynamic_value(Field field, bool alone, ArgumentTypes &types, Operands &values)
{
	values.push_back({{}, {{LWFP_OP_CONST, 0, FIRST_DYNAMIC_TAG + types.dynamic.size()}}});
	for (const Operand &part : field.tagged->parts(alone ? 1 : 0)) {
		field.parts.push_back(part.type);
		values.push_back(part);
	}
	types.dynamic.push_back(std::move(field));
}

Result<Operands> tagged_values(const std::vector<std::string> &arguments, const Scope &scope,
			       const Operands &fetched, ArgumentTypes &types, bool in_kernel)
{
	Operands values;
	for (const std::string &text : arguments) {
		const Operand *named = find_operand(fetched, text);
		Operand value = named ? *named : NEE_TRY(compile_argument(text, &scope));
		if (value.tagged && value.problem.empty()) {
			if (in_kernel)
				return fail("--by %s needs a type, as in %s:string or %s:s64",
					    text.c_str(), text.c_str(), text.c_str());
			add_dynamic_value(value, arguments.size() == 1, types, values);
			continue;
		}
		if (is_text(value.type))
			value.type.size = std::min(value.type.size, KEY_TEXT_BYTES);
		values.push_back({{}, {{LWFP_OP_CONST, 0, tag_of(value.type, types.fixed)}}});
		values.push_back(std::move(value));
	}
	return values;
}

KeyPart number_part(uint64_t number, uint64_t tag = 1)
{
	return {tag, std::string(reinterpret_cast<const char *>(&number), sizeof(number))};
}

// Takes the arguments of a key in turn, from the values of a struct lwfp_hit.
class ArgumentReader {
public:
	explicit ArgumentReader(std::string_view raw) : raw_(raw) {}

	KeyPart take(ArgumentTypes &types)
	{
		const uint64_t tag = take_value(false).number;
		if (tag - FIRST_DYNAMIC_TAG < types.dynamic.size())
			return take_dynamic(types.dynamic[tag - FIRST_DYNAMIC_TAG], types.fixed);
		const TaggedValue::Part value = take_value(tag % 2);
		if (!value.known)
			return {};
		return tag % 2 ? KeyPart{tag, std::string(value.bytes)}
			       : number_part(value.number, tag);
	}

private:
	TaggedValue::Part take_value(bool has_bytes)
	{
		const size_t index = next_++, at = sizeof(lwfp_hit) + index * sizeof(uint64_t);
		lwfp_hit header;
		TaggedValue::Part value{};
		if (index >= LWFP_MAX_VALUES || raw_.size() < at + sizeof(value.number))
			return value;
		memcpy(&header, raw_.data(), sizeof(header));
		memcpy(&value.number, &raw_[at], sizeof(value.number));
		value.known = !(header.faults >> index & 1);
		if (value.known && has_bytes)
			value.bytes =
				raw_.substr(std::min<size_t>(uint32_t(value.number), raw_.size()),
					    value.number >> 32);
		return value;
	}

	KeyPart take_dynamic(const Field &field, std::vector<ValueType> &types)
	{
		std::vector<TaggedValue::Part> parts;
		parts.reserve(field.parts.size());
		for (const ValueType &type : field.parts)
			parts.push_back(take_value(is_text(type)));
		const std::optional<TaggedValue::Decoded> value = field.tagged->decode(parts);
		if (!value || value->is_nil)
			return {};
		if (!is_text(value->type))
			return number_part(value->number, tag_of(value->type, types));
		// A string is shown as cut if it fills its type's size.
		const std::string text = value->text.substr(0, KEY_TEXT_BYTES);
		const uint32_t size = value->truncated ? text.size() : KEY_TEXT_BYTES;
		return {tag_of({Kind::String, size, {}}, types), text};
	}

	std::string_view raw_;
	size_t next_ = 0;
};

} // namespace

Result<std::vector<std::string>> split_key(std::string_view text)
{
	std::vector<std::string> names;
	for (size_t at = 0; !text.empty() && at <= text.size();) {
		const size_t end = std::min(text.find(',', at), text.size());
		const std::string name(trim(text.substr(at, end - at)));
		if (name.empty() || std::count(names.begin(), names.end(), name))
			return fail("--by has an empty or a repeated key");
		if (names.size() == MAX_KEY_PARTS)
			return fail("--by takes at most %zu keys", MAX_KEY_PARTS);
		names.push_back(name);
		at = end + 1;
	}
	return names;
}

bool is_symbol_key(const std::string &name)
{
	return lower_case(name) == "symbol";
}

Result<GroupKey> GroupKey::for_tracepoint(const std::vector<std::string> &names,
					  const Tracepoint &entry, const Tracepoint *exit)
{
	Operands fields = entry.fields;
	if (exit)
		fields.push_back(exit->fields.back());

	GroupKey key;
	key.names_ = names;
	for (const std::string &name : names) {
		const Operand *field = find_operand(fields, argument_name(name));
		if (const auto source = built_in(name)) {
			key.sources_.push_back(*source);
		} else if (field) {
			key.sources_.push_back(
				{KeySource::Kind::Record, *field, exit && field == &fields.back()});
		} else {
			std::string known = "comm, pid, tid, cpu";
			for (const Operand &each : fields)
				known.append(", ")
					.append(built_in(each.name) ? ARGUMENT_PREFIX : "")
					.append(each.name);
			return fail("%s cannot be counted by '%s'; it has %s", entry.name.c_str(),
				    name.c_str(), known.c_str());
		}
	}
	return key;
}

Result<GroupKey> GroupKey::for_probe(const std::vector<std::string> &names, EventSpec &event,
				     bool in_kernel)
{
	GroupKey key;
	key.names_ = names;
	std::vector<std::string> arguments;
	for (const std::string &name : names) {
		if (const auto source = built_in(name)) {
			key.sources_.push_back(*source);
			continue;
		}
		if (is_symbol_key(name)) {
			key.sources_.push_back({KeySource::Kind::Function});
			event.by_function = true;
			continue;
		}
		key.sources_.push_back({KeySource::Kind::Hit, {}, false, 2 * arguments.size()});
		arguments.push_back(argument_name(name));
		NEE_CHECK(compile_argument(arguments.back(), nullptr));
	}

	const auto types = key.arguments_ = std::make_shared<ArgumentTypes>();
	if (arguments.empty())
		return key;
	// A call is known by the arguments that it had at its entry.
	const bool at_entries = event.detail == Detail::Calls;
	event.program_values = [=](const Scope &scope, const Operands &fetched) {
		return at_entries && !scope.site.role.entry
			       ? Operands()
			       : tagged_values(arguments, scope, fetched, *types, in_kernel);
	};
	return key;
}

Key GroupKey::key_of(const Hit *hit, size_t function) const
{
	Key key{};
	ArgumentReader arguments(hit ? hit->raw : std::string_view());
	for (const KeySource &source : sources_) {
		if (source.kind == KeySource::Kind::Function)
			key.push_back(number_part(function, function != NO_FUNCTION));
		else if (!hit)
			key.emplace_back();
		else if (source.kind == KeySource::Kind::Comm)
			key.push_back({1, std::string(hit->comm)});
		else if (source.kind == KeySource::Kind::Pid)
			key.push_back(number_part(hit->pid));
		else if (source.kind == KeySource::Kind::Tid)
			key.push_back(number_part(hit->tid));
		else if (source.kind == KeySource::Kind::Cpu)
			key.push_back(number_part(hit->cpu));
		else
			key.push_back(arguments.take(*arguments_));
	}
	return key;
}

ValueType GroupKey::type_of(const KeySource &source, uint64_t tag) const
{
	if (source.kind == KeySource::Kind::Hit)
		return arguments_->fixed[tag / 2 - 1];
	if (source.kind == KeySource::Kind::Record)
		return source.field.type;
	if (source.kind == KeySource::Kind::Comm)
		return {Kind::String, KEY_TEXT_BYTES, {}};
	return {Kind::Unsigned, sizeof(uint64_t), {}};
}

Group GroupKey::group_of(const Key &key, const FunctionTable *functions) const
{
	auto group = keyless(Group::Kind::Key);
	for (size_t index = 0; index < key.size(); index++) {
		const auto &[tag, bytes] = key[index];
		const bool from_hit = sources_[index].kind == KeySource::Kind::Hit;
		KeyValue &part = group.key[index];
		part.known = from_hit ? tag / 2 - 1 < arguments_->fixed.size() : tag != 0;
		if (!part.known)
			continue;
		part.type = type_of(sources_[index], tag);
		part.type.size = std::min(part.type.size, KEY_TEXT_BYTES);
		memcpy(&part.number, bytes.data(), std::min(bytes.size(), sizeof(part.number)));
		part.bytes = bytes.substr(0, bytes.find_last_not_of('\0') + 1);
		if (part.is_function)
			part = function_key(part.name, functions->name_of(part.number));
	}
	return group;
}

Group GroupKey::keyless(Group::Kind kind) const
{
	Group group{kind, {}};
	for (size_t index = 0; index < names_.size(); index++) {
		KeyValue &part = group.key.emplace_back();
		part.name = names_[index];
		part.is_function = sources_[index].kind == KeySource::Kind::Function;
	}
	return group;
}

void mark_no_room(CountRow &row, uint64_t hits)
{
	row.mark_inexact(hits, "hit",
			 "left without a key, as the map was full; raise --map-nr-entries");
}

} // namespace nee

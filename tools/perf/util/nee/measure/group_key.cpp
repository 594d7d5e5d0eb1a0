// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/group_key.hpp"

#include <algorithm>
#include <cstring>

#include "nee/base/text.hpp"
#include "nee/expr/scanner.hpp"
#include "nee/probe/fetch.hpp"

namespace nee {
namespace {

using Kind = ValueType::Kind;

// Names an argument that is called comm, pid, tid or cpu.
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

// As for --fetch, but a register needs no % and $argN no $.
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

// Twice its place among the types, from one, and odd for text.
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

Result<Operands> tagged_values(const std::vector<std::string> &arguments, const Scope &scope,
			       const Operands &fetched, std::vector<ValueType> &types)
{
	Operands values;
	for (const std::string &text : arguments) {
		const Operand *named = find_operand(fetched, text);
		Operand value = named ? *named : NEE_TRY(compile_argument(text, &scope));
		if (is_text(value.type))
			value.type.size = std::min(value.type.size, KEY_TEXT_BYTES);
		values.push_back({{}, {{LWFP_OP_CONST, 0, tag_of(value.type, types)}}});
		values.push_back(std::move(value));
	}
	return values;
}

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

Result<GroupKey> GroupKey::for_tracepoint(const std::vector<std::string> &names,
					  const Tracepoint &entry, const Tracepoint *exit)
{
	Operands fields = entry.fields;
	if (exit)
		fields.push_back(exit->fields.back());

	GroupKey key;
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

Result<GroupKey> GroupKey::for_probe(const std::vector<std::string> &names, EventSpec &event)
{
	GroupKey key;
	std::vector<std::string> arguments;
	for (const std::string &name : names) {
		if (const auto source = built_in(name)) {
			key.sources_.push_back(*source);
			continue;
		}
		key.sources_.push_back({KeySource::Kind::Hit, {}, false, 2 * arguments.size()});
		arguments.push_back(argument_name(name));
		NEE_CHECK(compile_argument(arguments.back(), nullptr));
	}

	const auto types = key.site_types_ = std::make_shared<std::vector<ValueType>>();
	if (!arguments.empty())
		event.program_values = [arguments, types](const Scope &scope,
							  const Operands &fetched) {
			return tagged_values(arguments, scope, fetched, *types);
		};
	return key;
}

std::pair<Field, Value> GroupKey::decode(size_t index, const KeyPart &part) const
{
	if (!part.tag)
		return {{{}, {}, "unknown"}, {}};

	const KeySource &source = sources_[index];
	ValueType type = {Kind::Unsigned, sizeof(uint64_t), {}};
	if (source.kind == KeySource::Kind::Hit)
		type = (*site_types_)[part.tag / 2 - 1];
	else if (source.kind == KeySource::Kind::Record)
		type = source.field.type;
	else if (source.kind == KeySource::Kind::Comm)
		type = {Kind::String, KEY_TEXT_BYTES, {}};
	type.size = std::min(type.size, KEY_TEXT_BYTES);

	Value value{true, 0, part.bytes};
	memcpy(&value.number, part.bytes.data(), sizeof(value.number));
	value.bytes = value.bytes.substr(0, value.bytes.find_last_not_of('\0') + 1);
	return {{{}, type, {}}, value};
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
/*
 * A Method points to its ConstMethod, which is a header, the bytecode, the line numbers, and then
 * optional tables that are found from its end. Names are Symbols in the class's constant pool.
 */
#include "nee/env/runtimes/hotspot/java_methods.hpp"

#include <algorithm>

#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/java_names.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t MAX_TABLE_BYTES = 1 << 20;
constexpr unsigned MAX_CLASSES = 1 << 21;
constexpr uint32_t MAX_MEMBERS = UINT16_MAX;

// Bits of JavaMethod::tables.
constexpr uint32_t LINES = 0x1, CHECKED_EXCEPTIONS = 0x2, VARIABLES = 0x4, HANDLERS = 0x8,
		   GENERIC_SIGNATURE = 0x10, PARAMETERS = 0x20, ANNOTATIONS = 0x780;

struct Parameter {
	uint16_t name, access;
};

struct Variable {
	uint16_t start, length, name, descriptor, signature, slot;
};

struct Handler {
	uint16_t start, end, handler, type;
};

// Up to JDK 20.
struct FieldRow {
	uint16_t access, name, descriptor, initial, low_offset, high_offset;
};

// Removes the table at the end of `bytes`, whose length comes last.
template <typename Row>
std::vector<Row> take_table(std::string_view &bytes, bool present)
{
	const size_t count =
		present ? value_in<uint16_t>(bytes, bytes.size() - sizeof(uint16_t)).value_or(0)
			: 0;
	const size_t size = present * sizeof(uint16_t) + count * sizeof(Row);
	std::vector<Row> rows;

	for (size_t row = 0; size <= bytes.size() && row < count; row++)
		rows.push_back(*value_in<Row>(bytes, bytes.size() - size + row * sizeof(Row)));
	bytes.remove_suffix(std::min(size, bytes.size()));
	return rows;
}

} // namespace

std::string JavaMethod::full_name() const
{
	return java_method_name(holder, name, descriptor);
}

JavaNumbers::JavaNumbers(const HotspotLayout &layout, std::string_view bytes, uint64_t start)
	: bytes_(bytes), next_(start), least_(layout.version >= 20)
{
}

// Up to five bytes, each worth 64 times the one before. One below 192 is the last.
uint32_t JavaNumbers::number()
{
	uint32_t sum = 0;

	for (unsigned shift = 0; shift <= 24; shift += 6) {
		const uint8_t next = std::max(byte(), least_);

		sum += uint32_t(next - least_) << shift;
		if (next < 192)
			break;
	}
	return sum;
}

int32_t JavaNumbers::signed_number()
{
	const uint32_t folded = number();

	return int32_t(folded >> 1 ^ -(folded & 1));
}

std::string JavaMethods::symbol_at(uint64_t pointer) const
{
	constexpr uint64_t USUAL_BYTES = 128;
	const uint64_t symbol = word_at(process_, pointer), text = symbol + layout_.symbol_text;
	const std::string start = symbol ? process_.read({symbol, text + USUAL_BYTES}) : "";
	const uint64_t length = value_in<uint16_t>(start, layout_.symbol_length).value_or(0);

	if (layout_.symbol_text + length <= start.size())
		return start.substr(layout_.symbol_text, length);
	return length ? process_.read({text, text + length}) : "";
}

std::string JavaMethods::constant(uint64_t pool, uint64_t index) const
{
	return index ? symbol_at(pool + layout_.pool_header_bytes + index * WORD) : "";
}

std::string JavaMethods::class_name(uint64_t klass) const
{
	return symbol_at(klass + layout_.class_name);
}

std::optional<JavaMethod> JavaMethods::method_at(uint64_t address) const
{
	const uint64_t last_field = std::max(
		{layout_.method_constant_part, layout_.method_access, layout_.method_intrinsic});
	const std::string head = process_.read({address, address + last_field + WORD});
	const uint64_t start = value_in<uint64_t>(head, layout_.method_constant_part).value_or(0);
	const uint64_t code = start + layout_.method_header_bytes;
	const std::string header = start && !(start % WORD) ? process_.read({start, code}) : "";
	const auto index = [&](uint64_t offset) {
		return value_in<uint16_t>(header, offset).value_or(0);
	};
	JavaMethod method{address,
			  value_in<uint64_t>(header, layout_.method_pool).value_or(0),
			  {code, code + index(layout_.method_bytecode_size)}};

	if (!method.pool || method.pool % WORD)
		return std::nullopt;
	method.access = value_in<uint16_t>(head, layout_.method_access).value_or(0);
	method.intrinsic = value_in<uint16_t>(head, layout_.method_intrinsic).value_or(0);
	method.tables = index(layout_.method_tables);
	method.tables_end =
		start + value_in<uint32_t>(header, layout_.method_words).value_or(0) * WORD;
	method.descriptor = constant(method.pool, index(layout_.method_descriptor_index));
	if (method.descriptor.substr(0, 1) != "(")
		return std::nullopt;
	method.name = constant(method.pool, index(layout_.method_name_index));
	method.holder = class_name(word_at(process_, method.pool + layout_.pool_holder));
	if (method.name.empty() || method.holder.empty())
		return std::nullopt;
	return method;
}

// Another class that was put in the same place would have to have the same name.
bool JavaMethods::is_unchanged(const JavaMethod &method) const
{
	const uint64_t start = method.bytecode.start - layout_.method_header_bytes;
	const std::string header = process_.read({start, method.bytecode.start});

	return word_at(process_, method.address + layout_.method_constant_part) == start &&
	       value_in<uint64_t>(header, layout_.method_pool) == method.pool &&
	       value_in<uint16_t>(header, layout_.method_bytecode_size) == method.bytecode.size() &&
	       constant(method.pool,
			value_in<uint16_t>(header, layout_.method_name_index).value_or(0)) ==
		       method.name &&
	       class_name(word_at(process_, method.pool + layout_.pool_holder)) == method.holder;
}

std::string JavaMethods::source_file(const JavaMethod &method) const
{
	const std::string name = constant(
		method.pool,
		value_at<uint16_t>(process_, method.pool + layout_.pool_source_file).value_or(0));

	return name.empty() ? name : method.holder.substr(0, method.holder.rfind('/') + 1) + name;
}

// Each row is one byte, with five bits for the step in bytecode and three for that in lines; or
// else 0xff and two numbers.
std::vector<JavaLine> JavaMethods::lines(const JavaMethod &method) const
{
	const Range tables{method.bytecode.end, method.tables_end};
	const std::string bytes = method.tables & LINES && tables.size() <= MAX_TABLE_BYTES
					  ? process_.read(tables)
					  : "";
	JavaNumbers stream(layout_, bytes);
	std::vector<JavaLine> rows;
	JavaLine row{0, 0};

	while (const uint8_t steps = stream.byte()) {
		row.index += steps == 0xff ? stream.signed_number() : steps >> 3;
		row.line += steps == 0xff ? stream.signed_number() : steps & 7;
		rows.push_back(row);
	}
	std::stable_sort(rows.begin(), rows.end(),
			 [](JavaLine one, JavaLine other) { return one.index < other.index; });
	return rows;
}

uint32_t line_at(const std::vector<JavaLine> &lines, uint32_t index)
{
	const auto next = std::partition_point(lines.begin(), lines.end(),
					       [&](JavaLine row) { return row.index <= index; });

	return next == lines.begin() ? 0 : next[-1].line;
}

std::vector<std::string> JavaMethods::parameter_names(const JavaMethod &method,
						      const std::vector<unsigned> &slots) const
{
	const uint32_t has = method.tables;
	const Range tables{method.bytecode.end,
			   method.tables_end - __builtin_popcount(has & ANNOTATIONS) * WORD -
				   (has & GENERIC_SIGNATURE ? sizeof(uint16_t) : 0)};
	const std::string bytes = tables.size() <= MAX_TABLE_BYTES ? process_.read(tables) : "";
	std::string_view rest = bytes;
	const auto parameters = take_table<Parameter>(rest, has & PARAMETERS);

	take_table<uint16_t>(rest, has & CHECKED_EXCEPTIONS);
	take_table<Handler>(rest, has & HANDLERS);
	const auto variables = take_table<Variable>(rest, has & VARIABLES);
	std::vector<std::string> names;

	for (const unsigned slot : slots) {
		uint16_t name =
			parameters.size() == slots.size() ? parameters[names.size()].name : 0;

		for (const Variable &variable : variables) {
			if (variable.slot == slot && !variable.start)
				name = variable.name;
		}
		names.push_back(constant(method.pool, name));
	}
	return names;
}

bool JavaMethods::is_linked(uint64_t klass) const
{
	return value_at<uint8_t>(process_, klass + layout_.class_state) >= CLASS_LINKED;
}

void JavaMethods::for_each_class(const std::function<void(uint64_t)> &visit) const
{
	unsigned steps = 0;

	for (uint64_t loader = word_at(process_, layout_.loaders); loader && steps++ < MAX_CLASSES;
	     loader = word_at(process_, loader + layout_.loader_next)) {
		for (uint64_t klass = word_at(process_, loader + layout_.loader_classes);
		     klass && steps++ < MAX_CLASSES;
		     klass = word_at(process_, klass + layout_.class_next))
			visit(klass);
	}
}

std::vector<uint64_t> JavaMethods::methods_of(uint64_t klass) const
{
	// An array's layout is negative.
	if (value_at<int32_t>(process_, klass + layout_.class_layout).value_or(0) <= 0 ||
	    value_at<uint8_t>(process_, klass + layout_.class_state).value_or(0) < CLASS_LOADED)
		return {};
	const uint64_t array = word_at(process_, klass + layout_.class_methods);
	const uint32_t count =
		std::min(value_at<uint32_t>(process_, array).value_or(0), MAX_MEMBERS);
	const std::string bytes = process_.read({array + WORD, array + WORD + count * WORD});
	std::vector<uint64_t> methods;

	while (const auto method = value_in<uint64_t>(bytes, methods.size() * WORD))
		methods.push_back(*method);
	return methods;
}

uint64_t JavaMethods::field_offset(uint64_t klass, std::string_view name) const
{
	constexpr uint32_t INITIALIZED = 0x1, GENERIC = 0x4, CONTENDED = 0x10;
	constexpr unsigned TAG_BITS = 2;
	const bool has_rows = layout_.version < 21;
	const uint64_t pool = word_at(process_, klass + layout_.class_pool);
	const uint64_t array = word_at(process_, klass + layout_.class_fields);
	const uint64_t data = array + sizeof(uint32_t);
	const uint64_t size =
		std::min(value_at<uint32_t>(process_, array).value_or(0), MAX_MEMBERS) *
		(has_rows ? sizeof(uint16_t) : 1);
	const std::string bytes = process_.read({data, data + size});

	for (size_t at = 0; has_rows && at + sizeof(FieldRow) <= bytes.size();
	     at += sizeof(FieldRow)) {
		const FieldRow row = *value_in<FieldRow>(bytes, at);

		if (constant(pool, row.name) == name)
			return (uint32_t(row.high_offset) << 16 | row.low_offset) >> TAG_BITS;
	}
	JavaNumbers stream(layout_, bytes);
	uint32_t count = has_rows ? 0 : std::min(stream.number(), MAX_MEMBERS);

	for (stream.number(); count; count--) {
		// Its name, descriptor, offset, access, and flags for the numbers that follow.
		const uint32_t row[] = {stream.number(), stream.number(), stream.number(),
					stream.number(), stream.number()};

		if (constant(pool, row[0]) == name)
			return row[2];
		for (const uint32_t flag : {INITIALIZED, GENERIC, CONTENDED}) {
			if (row[4] & flag)
				stream.number();
		}
	}
	return 0;
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/compiled_callers.hpp"

#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/compiled_frames.hpp"
#include "nee/env/runtimes/hotspot/hotspot_unit.hpp"
#include "nee/env/runtimes/hotspot/java_names.hpp"

namespace nee {
namespace {

using Selector = CompiledCallers::Selector;

constexpr uint64_t WORD = sizeof(uint64_t);
constexpr uint64_t CHUNK_BYTES = 4096;
constexpr size_t MAX_CHUNKS = 4096;
constexpr size_t MAX_CALLERS = 100;
// From invokevirtual to invokeinterface.
constexpr uint8_t FIRST_INVOKE = 0xb6, LAST_INVOKE = 0xb9;
// What the interpreter makes of a call of a final method.
constexpr uint8_t FAST_INVOKE = 0xe3;

// Each call takes several small reads of its class's pool, so whole pages are read and kept.
class CallReader {
public:
	CallReader(const Process &process, const HotspotLayout &layout)
		: process_(process), layout_(layout)
	{
	}

	Selector selector_of(uint64_t method)
	{
		const uint64_t header = at<uint64_t>(method + layout_.method_constant_part);
		const uint64_t pool = at<uint64_t>(header + layout_.method_pool);

		return {entry(pool, at<uint16_t>(header + layout_.method_name_index)),
			entry(pool, at<uint16_t>(header + layout_.method_descriptor_index))};
	}

	// A call's operand has been rewritten to an index into the pool's cache. That gives the
	// constant, whose upper half is the index of another, which has those of the name and the
	// descriptor. Operands that look like calls are taken for them, and lead to no method.
	std::set<Selector> calls_in(uint64_t method)
	{
		const uint64_t header = at<uint64_t>(method + layout_.method_constant_part);
		const uint64_t pool = at<uint64_t>(header + layout_.method_pool);
		const uint64_t start = header + layout_.method_header_bytes;
		const std::string code = process_.read(
			{start, start + at<uint16_t>(header + layout_.method_bytecode_size)});
		const uint64_t cache =
			at<uint64_t>(pool + layout_.pool_cache) + layout_.cache_calls;
		const uint64_t calls = layout_.has_offsets ? at<uint64_t>(cache) + WORD : cache;
		std::set<Selector> selectors;

		for (size_t next = 0; next + sizeof(uint16_t) < code.size(); next++) {
			const uint8_t opcode = code[next];

			if ((opcode < FIRST_INVOKE || opcode > LAST_INVOKE) &&
			    opcode != FAST_INVOKE)
				continue;
			const uint64_t call =
				calls + *value_in<uint16_t>(code, next + 1) * layout_.call_bytes;
			const uint64_t member =
				entry(pool, at<uint16_t>(call + layout_.call_constant));
			const uint64_t both = entry(pool, member >> 16);

			selectors.emplace(entry(pool, both), entry(pool, both >> 16));
		}
		return selectors;
	}

private:
	// Zero if it cannot be read. It must be aligned.
	template <typename T>
	T at(uint64_t address)
	{
		const uint64_t start = address & -CHUNK_BYTES;

		if (chunks_.size() == MAX_CHUNKS)
			chunks_.clear();
		const auto [chunk, is_new] = chunks_.try_emplace(start);

		if (is_new)
			chunk->second = process_.read({start, start + CHUNK_BYTES});
		return value_in<T>(chunk->second, address - start).value_or(0);
	}

	uint64_t entry(uint64_t pool, uint16_t index)
	{
		return at<uint64_t>(pool + layout_.pool_header_bytes + index * WORD);
	}

	const Process &process_;
	const HotspotLayout &layout_;
	std::unordered_map<uint64_t, std::string> chunks_;
};

void add_caller(std::set<uint64_t> &callers, uint64_t caller)
{
	if (callers.size() < MAX_CALLERS)
		callers.insert(caller);
}

} // namespace

CompiledCallers::CompiledCallers(const ProcessCode &code)
{
	std::optional<CallReader> reader;
	std::set<uint64_t> searched;

	code.for_each([&](const CodeRef &function) {
		const HotspotUnit *unit = HotspotUnit::of(*function);

		if (!unit || !unit->blob.method || !unit->layout().why_no_details.empty())
			return;
		const uint64_t caller = unit->blob.method;

		if (!reader)
			reader.emplace(code.process(), unit->layout());
		source_ = unit->source;
		for (const uint64_t method :
		     CompiledFrames(code.process(), unit->layout(), unit->blob).methods()) {
			if (method != caller)
				add_caller(by_scope_[method], caller);
		}
		if (!searched.insert(caller).second)
			return;
		for (const Selector &callee : reader->calls_in(caller))
			add_caller(by_call_[callee], caller);
	});
}

CompiledCallers::Callers CompiledCallers::of(const Process &process, const JavaMethod &method) const
{
	if (!source_)
		return {};
	const HotspotLayout &layout = static_cast<const HotspotSource &>(*source_).layout;
	const auto scopes = by_scope_.find(method.address);
	const auto calls = by_call_.find(CallReader(process, layout).selector_of(method.address));
	Callers callers{{}, scopes != by_scope_.end()};

	if (!callers.certain && calls == by_call_.end())
		return {};
	for (const uint64_t address : callers.certain ? scopes->second : calls->second) {
		if (const auto caller = JavaMethods(process, layout).method_at(address))
			callers.names.insert(java_class_name(caller->holder) + "." + caller->name);
	}
	return callers;
}

} // namespace nee

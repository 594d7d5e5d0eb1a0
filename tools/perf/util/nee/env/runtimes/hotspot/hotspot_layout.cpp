// SPDX-License-Identifier: GPL-2.0
/*
 * libjvm exports two tables for its Serviceability Agent: gHotSpotVMStructs has the offset
 * of each field, or the address of a static one, and gHotSpotVMTypes the size of each
 * type. Further gHotSpotVM* variables give the layout of the tables' own entries.
 */
#include "nee/env/runtimes/hotspot/hotspot_layout.hpp"

#include <algorithm>
#include <cerrno>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr std::string_view PREFIX = "gHotSpotVM";
constexpr unsigned MAX_ENTRIES = 10000;
constexpr uint64_t MAX_ENTRY_BYTES = 256;
constexpr uint64_t MAX_TYPE_BYTES = 4096;

using Layout = HotspotLayout;

struct Wanted {
	const char *name;
	uint64_t Layout::*member;
	const char *newer_name = nullptr; // tried if the JVM lacks the first
};

constexpr Wanted FIELDS[] = {
	{"CodeCache::_heaps", &Layout::heaps},
	{"GrowableArrayBase::_len", &Layout::array_length},
	{"GrowableArray<int>::_data", &Layout::array_data},
	{"CodeHeap::_memory", &Layout::heap_memory},
	{"CodeHeap::_segmap", &Layout::heap_segment_map},
	{"CodeHeap::_log2_segment_size", &Layout::heap_segment_shift},
	{"VirtualSpace::_low", &Layout::space_low},
	{"VirtualSpace::_high", &Layout::space_high},
	{"VirtualSpace::_high_boundary", &Layout::space_limit},
	{"HeapBlock::Header::_length", &Layout::block_segments},
	{"HeapBlock::Header::_used", &Layout::block_used},
	{"HeapBlock", &Layout::block_header_bytes},
	{"CodeBlob::_name", &Layout::blob_name},
	{"CodeBlob::_code_begin", &Layout::blob_code_start, "CodeBlob::_code_offset"},
	{"CodeBlob::_code_end", &Layout::blob_code_end, "CodeBlob::_data_offset"},
	{"CompiledMethod::_method", &Layout::nmethod_method, "nmethod::_method"},
	{"nmethod::_state", &Layout::nmethod_state},
	{"nmethod::_compile_id", &Layout::nmethod_id},
	{"nmethod::_entry_bci", &Layout::nmethod_bytecode_index},
	{"nmethod::_verified_entry_point", &Layout::nmethod_verified_entry,
	 "nmethod::_verified_entry_offset"},
	{"nmethod::_osr_entry_point", &Layout::nmethod_loop_entry},
	{"nmethod", &Layout::nmethod_bytes},
	{"Method::_constMethod", &Layout::method_constant_part},
	{"ConstMethod::_constants", &Layout::method_pool},
	{"ConstMethod::_name_index", &Layout::method_name_index},
	{"ConstMethod::_signature_index", &Layout::method_descriptor_index},
	{"Method::_intrinsic_id", &Layout::method_intrinsic},
	{"ConstMethod::_code_size", &Layout::method_bytecode_size},
	{"Method::_access_flags", &Layout::method_access},
	{"ConstMethod", &Layout::method_header_bytes},
	{"JVMFlag::flags", &Layout::flags},
	{"JVMFlag::numFlags", &Layout::flag_count},
	{"JVMFlag::_name", &Layout::flag_name},
	{"JVMFlag::_addr", &Layout::flag_value},
	{"JVMFlag", &Layout::flag_bytes},
	{"ConstantPool::_pool_holder", &Layout::pool_holder},
	{"ConstantPool", &Layout::pool_header_bytes},
	{"Klass::_name", &Layout::class_name},
	{"Symbol::_length", &Layout::symbol_length},
	{"Symbol::_body", &Layout::symbol_text},
};

constexpr Wanted DETAILS[] = {
	{"CodeBlob::_frame_size", &Layout::blob_frame_words},
	{"CodeBlob::_frame_complete_offset", &Layout::blob_frame_complete},
	{"nmethod::_orig_pc_offset", &Layout::nmethod_original_pc},
	{"nmethod::_scopes_pcs_offset", &Layout::nmethod_pcs},
	{"PcDesc", &Layout::pc_bytes},
	{"PcDesc::_pc_offset", &Layout::pc_offset},
	{"PcDesc::_scope_decode_offset", &Layout::pc_scope},
	{"AbstractInterpreter::_code", &Layout::interpreter},
	{"StubRoutines::_call_stub_return_address", &Layout::call_stub_return},
	{"StubQueue::_stub_buffer", &Layout::queue_buffer},
	{"StubQueue::_buffer_limit", &Layout::queue_limit},
	{"StubQueue::_queue_end", &Layout::queue_end},
	{"InterpreterCodelet::_size", &Layout::codelet_bytes},
	{"InterpreterCodelet::_description", &Layout::codelet_description},
	{"ConstMethod::_constMethod_size", &Layout::method_words},
	{"ConstMethod::_flags", &Layout::method_tables, "ConstMethod::_flags._flags"},
	{"ConstantPool::_source_file_name_index", &Layout::pool_source_file},
	{"ConstantPool::_cache", &Layout::pool_cache},
	{"ConstantPoolCache::_resolved_method_entries", &Layout::cache_calls, "ConstantPoolCache"},
	{"ConstantPoolCacheEntry", &Layout::call_bytes, "ResolvedMethodEntry"},
	{"ConstantPoolCacheEntry::_indices", &Layout::call_constant,
	 "ResolvedMethodEntry::_cpool_index"},
	{"ClassLoaderDataGraph::_head", &Layout::loaders},
	{"ClassLoaderData::_next", &Layout::loader_next},
	{"ClassLoaderData::_klasses", &Layout::loader_classes},
	{"Klass::_next_link", &Layout::class_next},
	{"Klass::_layout_helper", &Layout::class_layout},
	{"InstanceKlass::_init_state", &Layout::class_state},
	{"InstanceKlass::_methods", &Layout::class_methods},
	{"InstanceKlass::_constants", &Layout::class_pool},
	{"InstanceKlass::_fields", &Layout::class_fields, "InstanceKlass::_fieldinfo_stream"},
	{"vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]",
	 &Layout::string_class},
	{"CompressedOops::_narrow_oop._base", &Layout::oop_base, "CompressedOops::_base"},
	{"CompressedOops::_narrow_oop._shift", &Layout::oop_shift, "CompressedOops::_shift"},
};

// An nmethod's tables follow its code...
constexpr Wanted DETAILS_WITH_ADDRESSES[] = {
	{"CompiledMethod::_deopt_handler_begin", &Layout::nmethod_deopt_handler},
	{"CompiledMethod::_deopt_mh_handler_begin", &Layout::nmethod_deopt_handle_handler},
	{"CompiledMethod::_scopes_data_begin", &Layout::nmethod_scopes},
	{"nmethod::_dependencies_offset", &Layout::nmethod_pcs_end},
	{"nmethod::_metadata_offset", &Layout::nmethod_metadata},
};

// ...or they are in two blocks of their own.
constexpr Wanted DETAILS_WITH_OFFSETS[] = {
	{"nmethod::_deopt_handler_offset", &Layout::nmethod_deopt_handler},
	{"nmethod::_deopt_mh_handler_offset", &Layout::nmethod_deopt_handle_handler},
	{"nmethod::_scopes_data_offset", &Layout::nmethod_scopes},
	{"nmethod::_scopes_data_offset", &Layout::nmethod_pcs_end},
	{"nmethod::_immutable_data", &Layout::nmethod_constant_data},
	{"nmethod::_immutable_data_size", &Layout::nmethod_constant_bytes},
	{"CodeBlob::_mutable_data", &Layout::blob_mutable_data},
	{"CodeBlob::_mutable_data_size", &Layout::blob_mutable_bytes},
	{"CodeBlob::_relocation_size", &Layout::nmethod_metadata},
};

constexpr uint32_t KNOWN_VERSIONS[] = {17, 21, 25};

constexpr uint64_t Layout::*ADDRESSES[] = {&Layout::heaps,
					   &Layout::flags,
					   &Layout::flag_count,
					   &Layout::interpreter,
					   &Layout::call_stub_return,
					   &Layout::loaders,
					   &Layout::string_class,
					   &Layout::oop_base,
					   &Layout::oop_shift};

constexpr Wanted FLAGS[] = {
	{"UseCompiler", &Layout::use_compiler},
	{"UseCompressedOops", &Layout::compressed_oops},
	{"UseCompressedClassPointers", &Layout::compressed_classes},
	{"UseCompactObjectHeaders", &Layout::compact_headers},
	{"DebugNonSafepoints", &Layout::places_all_code},
	{"FreqInlineSize", &Layout::largest_inlined},
	{"CompactStrings", &Layout::compact_strings},
	{"UseShenandoahGC", &Layout::shenandoah_collector},
	{"UseZGC", &Layout::z_collector},
	{"UseInterpreter", &Layout::use_interpreter},
	{"Inline", &Layout::inline_methods},
	{"PreserveFramePointer", &Layout::preserve_frame_pointer},
};

void find_flags(const Process &process, Layout &layout)
{
	const uint64_t count = std::min<uint64_t>(word_at(process, layout.flag_count), MAX_ENTRIES);
	const uint64_t first = word_at(process, layout.flags);
	const std::string table = process.read({first, first + count * layout.flag_bytes});
	for (uint64_t index = 0; index < count; index++) {
		const auto field = [&](uint64_t offset) {
			return value_in<uint64_t>(table, index * layout.flag_bytes + offset)
				.value_or(0);
		};
		const std::string name = string_at(process, field(layout.flag_name));
		for (const Wanted &flag : FLAGS) {
			if (name == flag.name)
				layout.*flag.member = field(layout.flag_value);
		}
	}
}

template <size_t COUNT>
Status take(const Wanted (&fields)[COUNT], const std::map<std::string, uint64_t> &facts,
	    Layout &layout)
{
	for (const auto &[name, member, newer_name] : fields) {
		const auto fact = facts.find(newer_name && !facts.count(name) ? newer_name : name);
		const bool is_address =
			std::count(std::begin(ADDRESSES), std::end(ADDRESSES), member);
		if (fact == facts.end() || (!is_address && fact->second > MAX_TYPE_BYTES))
			return fail("it has no %s", name);
		layout.*member = fact->second;
	}
	return {};
}

Status take_details(const std::map<std::string, uint64_t> &facts, Layout &layout)
{
	if (!std::count(std::begin(KNOWN_VERSIONS), std::end(KNOWN_VERSIONS), layout.version))
		return fail("only those of JDK 17, 21 and 25 are");
	NEE_CHECK(take(DETAILS, facts, layout));
	return layout.has_offsets ? take(DETAILS_WITH_OFFSETS, facts, layout)
				  : take(DETAILS_WITH_ADDRESSES, facts, layout);
}

} // namespace

std::optional<HotspotTables> HotspotTables::find(const CodeUnit &image)
{
	if (!address_of(image, "gHotSpotVMStructs"))
		return std::nullopt;
	HotspotTables tables;
	for_each_symbol(image, [&](const Symbol &symbol) {
		if (std::string_view name = symbol.name; consume(name, PREFIX))
			tables.variables_.emplace(name, symbol.address);
	});
	return tables;
}

uint64_t HotspotTables::variable(const Process &process, const std::string &name) const
{
	const auto found = variables_.find(name);
	return found == variables_.end() ? 0 : word_at(process, found->second);
}

// `kind` is "Struct", for fields, or "Type".
void HotspotTables::read_table(const Process &process, const std::string &kind, Facts &facts) const
{
	const auto column = [&](const char *name) {
		return variable(process, kind + "Entry" + name + "Offset");
	};
	// The stride is the last to be set.
	const uint64_t stride = variable(process, kind + "EntryArrayStride");
	if (!stride || stride > MAX_ENTRY_BYTES)
		return;
	const uint64_t type = column("TypeName"), size = column("Size"),
		       field = column("FieldName"), is_static = column("IsStatic"),
		       offset = column("Offset"), address = column("Address");

	uint64_t next = variable(process, kind + "s");
	for (unsigned count = 0; count < MAX_ENTRIES; count++, next += stride) {
		const std::string entry = process.read({next, next + stride});
		const auto word = [&](uint64_t at) {
			return value_in<uint64_t>(entry, at).value_or(0);
		};
		const std::string name = string_at(process, word(type));
		if (name.empty())
			return;
		if (kind == "Type")
			facts[name] = word(size);
		else
			facts[name + "::" + string_at(process, word(field))] =
				word(uint32_t(word(is_static)) ? address : offset);
	}
}

Result<HotspotLayout> HotspotTables::read(const Process &process) const
{
	Facts facts{};
	read_table(process, "Type", facts);
	if (!facts.count("CodeBlob"))
		return Error{"it has not started", EAGAIN};
	read_table(process, "Struct", facts);

	HotspotLayout layout{};
	layout.has_offsets = facts.count("nmethod::_verified_entry_offset");
	layout.version = word_at(process, facts["Abstract_VM_Version::_vm_major_version"]);
	const std::string release =
		string_at(process, word_at(process, facts["Abstract_VM_Version::_s_vm_release"]));
	const auto refusal = [&](const Status &status) {
		return format("the layout of HotSpot %s is not known (%s)",
			      release.empty() ? "of this version" : printable(release).c_str(),
			      status.error().message.c_str());
	};

	if (const Status taken = take(FIELDS, facts, layout); !taken)
		return Error{refusal(taken)};
	if (const Status taken = take_details(facts, layout); !taken)
		layout.why_no_details = refusal(taken);
	find_flags(process, layout);
	return layout;
}

} // namespace nee

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_LAYOUT_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_LAYOUT_HPP

#include <map>
#include <string>

#include "nee/env/environment.hpp"

namespace nee {

// Where HotSpot keeps what we read: offsets of fields, unless noted.
struct HotspotLayout {
	uint32_t version; // 17 for JDK 17
	uint64_t heaps;	  // the address of a pointer to an array
	uint64_t array_length, array_data;
	uint64_t heap_memory, heap_segment_map, heap_segment_shift;
	uint64_t space_low, space_high, space_limit;
	uint64_t block_segments, block_used, block_header_bytes;
	// From JDK 23 the code's bounds and entry are stored as offsets, not as addresses.
	bool has_offsets;
	uint64_t blob_name, blob_code_start, blob_code_end;
	uint64_t nmethod_method, nmethod_state, nmethod_id, nmethod_bytecode_index;
	uint64_t nmethod_verified_entry, nmethod_loop_entry, nmethod_bytes;
	uint64_t method_constant_part, method_pool, method_name_index, method_descriptor_index;
	uint64_t method_intrinsic, method_bytecode_size, method_access, method_header_bytes;
	uint64_t pool_holder, pool_header_bytes, class_name, symbol_length, symbol_text;
	uint64_t flags, flag_count; // the addresses of these variables
	uint64_t flag_name, flag_value, flag_bytes;
	// The addresses of flags; zero for one that this JVM lacks.
	uint64_t use_interpreter, use_compiler, inline_methods, preserve_frame_pointer;
	uint64_t compressed_oops, compressed_classes, compact_headers, z_collector;
	uint64_t places_all_code, largest_inlined, compact_strings, shenandoah_collector;

	// The rest is for frames, interpreted calls and values. Those also rest on encodings that
	// the tables do not describe, so they are read only in the versions that we know.
	std::string why_no_details; // empty if they can be read
	uint64_t blob_frame_words, blob_frame_complete;
	uint64_t nmethod_deopt_handler, nmethod_deopt_handle_handler, nmethod_original_pc;
	uint64_t nmethod_pcs, nmethod_pcs_end, nmethod_scopes, nmethod_metadata;
	uint64_t nmethod_constant_data, nmethod_constant_bytes; // with has_offsets only
	uint64_t blob_mutable_data, blob_mutable_bytes;		// likewise
	uint64_t pc_bytes, pc_offset, pc_scope;
	uint64_t interpreter, call_stub_return; // the addresses of these variables
	uint64_t queue_buffer, queue_limit, queue_end, codelet_bytes, codelet_description;
	uint64_t method_words, method_tables, pool_source_file, pool_cache;
	uint64_t cache_calls, call_bytes, call_constant;
	uint64_t loaders, string_class; // the addresses of these variables
	uint64_t loader_next, loader_classes;
	uint64_t class_next, class_layout, class_state, class_methods, class_pool, class_fields;
	uint64_t oop_base, oop_shift; // the addresses of these variables
};

// The tables in which libjvm describes its own types to debuggers.
class HotspotTables {
public:
	// Nothing if the image is not libjvm.
	static std::optional<HotspotTables> find(const CodeUnit &image);

	// Fails with EAGAIN until the library has been initialized. Any other error names the JVM.
	Result<HotspotLayout> read(const Process &process) const;

private:
	using Facts = std::map<std::string, uint64_t>; // by TYPE::FIELD, or for a size TYPE

	uint64_t variable(const Process &process, const std::string &name) const;
	void read_table(const Process &process, const std::string &kind, Facts &facts) const;

	std::map<std::string, uint64_t> variables_; // their addresses
};

} // namespace nee

#endif

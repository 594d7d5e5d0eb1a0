/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_LAYOUT_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_LAYOUT_HPP

#include <map>
#include <string>

#include "nee/env/environment.hpp"

namespace nee {

// Where HotSpot keeps what we read: offsets of fields, unless noted.
struct HotspotLayout {
	uint64_t heaps; // the address of a pointer to an array
	uint64_t array_length, array_data;
	uint64_t heap_memory, heap_segment_map, heap_segment_shift;
	uint64_t space_low, space_high, space_limit;
	uint64_t block_segments, block_used, block_header_bytes;
	// From JDK 23 the code's bounds and entry are stored as offsets, not as addresses.
	bool has_offsets;
	uint64_t blob_name, blob_code_start, blob_code_end;
	uint64_t nmethod_method, nmethod_state, nmethod_id, nmethod_bytecode_index;
	uint64_t nmethod_verified_entry, nmethod_bytes;
	uint64_t method_constant_part, method_pool, method_name_index, method_descriptor_index;
	uint64_t method_intrinsic, method_bytecode_size;
	uint64_t flags, flag_count; // the addresses of these variables
	uint64_t flag_name, flag_value, flag_bytes;
	uint64_t use_interpreter, inline_methods, preserve_frame_pointer; // addresses of flags
	uint64_t pool_holder, pool_header_bytes, class_name, symbol_length, symbol_text;
};

// The tables in which libjvm describes its own types to debuggers.
class HotspotTables {
public:
	// Nothing if the image is not libjvm.
	static std::optional<HotspotTables> find(const CodeUnit &image);

	// Fails with EAGAIN until the library has been initialized.
	Result<HotspotLayout> read(const Process &process) const;

private:
	using Facts = std::map<std::string, uint64_t>; // by TYPE::FIELD, or for a size TYPE

	uint64_t variable(const Process &process, const std::string &name) const;
	void read_table(const Process &process, const std::string &kind, Facts &facts) const;

	std::map<std::string, uint64_t> variables_; // their addresses
};

} // namespace nee

#endif

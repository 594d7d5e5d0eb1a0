/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_COMPILED_FRAMES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_COMPILED_FRAMES_HPP

#include "nee/env/runtimes/hotspot/hotspot_cache.hpp"

namespace nee {

// A method that is running at some instruction, and the index of its bytecode.
struct JavaScope {
	uint64_t method;
	uint32_t index;
};

// Where a frame has its links at some instruction.
struct FrameLinks {
	uint64_t return_offset;	  // of the return address, from the stack pointer
	bool saves_frame_pointer; // just below that; or else the register is still the caller's
};

// A copy of what HotSpot records of a blob's frames. It needs the layout's details.
class CompiledFrames {
public:
	// The layout must outlive it.
	CompiledFrames(const Process &process, const HotspotLayout &layout,
		       const HotspotBlob &blob);

	// With the return address; zero if the blob has no frame of a fixed size.
	uint64_t frame_bytes() const { return frame_bytes_; }
	// Before this address, a method's frame is still being built.
	uint64_t body() const { return body_; }
	// For an instruction of a prologue or an epilogue; otherwise nothing.
	std::optional<FrameLinks> links_at(const Process &process, uint64_t address) const;

	// Deoptimisation changes a frame's return address to that of a handler, and keeps the old
	// one in the frame, at this offset. Nothing if the address is no handler's.
	std::optional<uint64_t> original_return_offset(uint64_t address) const;
	// Whether a record ends exactly there.
	bool has_record(uint64_t end) const;
	// Whether a call of a Java method or of the JVM's runtime returns there.
	bool is_return_address(uint64_t address) const;
	// Innermost first, for the first record that ends at or after the address; may be empty.
	std::vector<JavaScope> scopes_before(uint64_t address) const;
	// Each that is in any scope.
	std::vector<uint64_t> methods() const;

private:
	struct Record {
		uint32_t end; // from the start of the code
		uint32_t scope;
	};

	std::vector<Record>::const_iterator record_from(uint64_t address) const;
	// Sets `offset` to that of its caller, which is zero for the outermost.
	JavaScope read_scope(uint32_t &offset) const;

	const HotspotLayout *layout_;
	uint64_t start_;
	uint64_t frame_bytes_ = 0;
	uint64_t body_ = 0;
	uint64_t handlers_[2] = {};
	uint64_t original_return_offset_ = 0;
	std::vector<Record> records_;
	std::string scopes_, metadata_;
};

} // namespace nee

#endif

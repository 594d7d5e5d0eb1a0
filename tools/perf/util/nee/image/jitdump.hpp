/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_JITDUMP_HPP
#define PERF_NEE_IMAGE_JITDUMP_HPP

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "nee/base/range.hpp"
#include "nee/base/result.hpp"
#include "nee/image/function_copy.hpp"

namespace nee {

// A function that was made or moved. See tools/perf/Documentation/jitdump-specification.txt.
struct JitRecord {
	uint64_t time; // zero if the file does not count in nanoseconds
	uint64_t address;
	uint64_t size;
	std::optional<uint64_t> moved_from;
	// Both are empty for a move.
	std::string_view name;
	std::string_view first_bytes;
	uint64_t code_offset = 0; // in the file
};

// Follows a jitdump file that grows, reading each record once.
class JitdumpReader {
public:
	static constexpr size_t MAX_NAME_BYTES = 64 << 10;
	static constexpr uint32_t MAX_RECORD_BYTES = 1 << 30;
	static constexpr uint64_t MAX_RECORDS = 20000000;
	static constexpr size_t FIRST_BYTES = 64;

	// An error from it is put down to the record.
	using Visitor = std::function<Status(const JitRecord &)>;

	// Visits the whole records that are new since the last call. A broken one is
	// skipped if its size can be believed, and otherwise ends the file for good.
	// The error is the first, and names the record and its offset.
	Status read(int fd, const Visitor &visit);
	// For the visitor: the function's code, with the lines and unwind rules that came before
	// it. Those are left out if they are damaged. Lines' addresses are too high by `line_bias`.
	FunctionCopy copy_of(int fd, const JitRecord &record, uint64_t line_bias) const;
	// Fails if the last call found the file ending in part of a record.
	Status check_end() const;

private:
	Status read_header(int fd);
	Status read_record(int fd, uint32_t kind, uint32_t size, uint64_t time,
			   const Visitor &visit);
	Error at_record(const std::string &cause) const;

	// The bodies of the records that describe the next function, as places in the file.
	Range lines_, unwinding_;
	uint64_t offset_ = 0;
	uint64_t file_size_ = 0;
	uint64_t records_ = 0;
	bool nanoseconds_ = true;
	bool broken_ = false;
};

} // namespace nee

#endif

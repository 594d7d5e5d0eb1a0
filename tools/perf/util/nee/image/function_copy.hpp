/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_FUNCTION_COPY_HPP
#define PERF_NEE_IMAGE_FUNCTION_COPY_HPP

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace nee {

// What a recording needs of a generated function, besides its name, once its process has gone.
struct FunctionCopy {
	// From this byte of the code on, up to the next such.
	struct Line {
		uint32_t offset = 0;
		uint32_t line = 0;
		uint32_t file = 0; // an index into `files`
	};

	// Copies that are alive at once hold no more than this.
	static constexpr size_t MAX_TOTAL_BYTES = 256 << 20;

	std::string code;
	// An .eh_frame that would lie at the first multiple of 8 bytes after the code; or empty.
	std::string eh_frame = {};
	std::vector<Line> lines = {};
	std::vector<std::string> files = {};

	// Whether a copy of about that size can be kept.
	static bool has_room(uint64_t bytes);
	// Null past the limit.
	static std::shared_ptr<const FunctionCopy> keep(FunctionCopy copy);
};

} // namespace nee

#endif

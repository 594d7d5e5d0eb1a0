/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_PERF_MAP_HPP
#define PERF_NEE_IMAGE_PERF_MAP_HPP

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "nee/base/result.hpp"

namespace nee {

struct PerfMapLine {
	uint64_t address;
	uint64_t size;
	std::string_view name;
};

// "ADDRESS SIZE NAME", both numbers in hexadecimal. Nothing for any other line,
// such as the rest of a name that held a newline.
std::optional<PerfMapLine> parse_perf_map_line(std::string_view line);

// Follows a perf map that grows, or is written anew, reading each line once.
class PerfMapReader {
public:
	static constexpr size_t MAX_LINE_BYTES = 64 << 10; // longer lines are skipped
	static constexpr uint64_t MAX_FILE_BYTES = 4ULL << 30;

	using Visitor = std::function<void(const PerfMapLine &)>;

	// Visits the lines that are new since the last call. A last line without
	// its newline waits for it; with `partial_too`, it is visited as it stands,
	// and again only if it grows.
	Status read(int fd, const Visitor &visit, bool partial_too = false);
	// Treats what the file holds now as read.
	void skip(int fd);

private:
	bool rewritten(int fd, uint64_t size, uint64_t modified) const;
	std::string bytes_before_offset(int fd) const;
	void split(std::string_view text, const Visitor &visit);
	void visit_line(const Visitor &visit);

	uint64_t offset_ = 0;
	uint64_t modified_ = 0;
	std::string tail_; // the last bytes read, to tell a rewrite from growth
	std::string line_;
	size_t visited_ = 0; // how much of that line
	bool skipped_ = false;
};

} // namespace nee

#endif

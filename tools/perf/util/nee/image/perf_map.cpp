// SPDX-License-Identifier: GPL-2.0
#include "nee/image/perf_map.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <utility>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t TAIL_BYTES = 256;

uint64_t modified_ns(const struct stat &status)
{
	return status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
}

} // namespace

std::optional<PerfMapLine> parse_perf_map_line(std::string_view line)
{
	consume(line, BYTE_ORDER_MARK);
	const auto address = parse_hex(take_word(line));
	const auto size = parse_hex(take_word(line));
	line = trim(line);
	if (!address || !size || line.empty() || *size >= UINT64_MAX - *address)
		return std::nullopt;
	return PerfMapLine{*address, *size, line};
}

std::string PerfMapReader::bytes_before_offset(int fd) const
{
	std::string bytes(std::min(offset_, TAIL_BYTES), '\0');
	const ssize_t size = pread(fd, bytes.data(), bytes.size(), offset_ - bytes.size());
	bytes.resize(std::max<ssize_t>(size, 0));
	return bytes;
}

void PerfMapReader::skip(int fd)
{
	struct stat status;
	if (fstat(fd, &status))
		return;
	offset_ = status.st_size;
	modified_ = modified_ns(status);
	tail_ = bytes_before_offset(fd);
	skipped_ = true;
}

// A write changes the time before the size, so an unchanged size alone shows a
// rewrite only where nobody was writing.
bool PerfMapReader::rewritten(int fd, uint64_t size, uint64_t modified) const
{
	if (size == offset_ && modified == modified_)
		return false;
	return size < offset_ || (skipped_ && size == offset_) || bytes_before_offset(fd) != tail_;
}

Status PerfMapReader::read(int fd, const Visitor &visit, bool partial_too)
{
	struct stat status;
	if (fstat(fd, &status))
		return fail_errno("fstat");
	const uint64_t size = status.st_size;
	if (size > MAX_FILE_BYTES)
		return fail("it is larger than %u GiB", unsigned(MAX_FILE_BYTES >> 30));
	if (rewritten(fd, size, modified_ns(status)))
		*this = {};
	modified_ = modified_ns(status);

	while (offset_ < size) {
		char block[65536];
		const ssize_t length = pread(fd, block, sizeof(block), offset_);
		if (length < 0)
			return fail_errno("read");
		if (!length)
			break;
		const std::string_view text(block, length);
		offset_ += length;
		skipped_ = false;
		tail_ += text.substr(text.size() - std::min(text.size(), TAIL_BYTES));
		tail_.erase(0, tail_.size() - std::min(tail_.size(), TAIL_BYTES));
		split(text, visit);
	}
	if (partial_too)
		visit_line(visit);
	return {};
}

void PerfMapReader::split(std::string_view text, const Visitor &visit)
{
	while (!text.empty()) {
		const size_t before = text.size();
		const std::string_view piece = take_saved_line(text);
		if (line_.size() <= MAX_LINE_BYTES)
			line_ += piece;
		if (piece.size() < before) {
			visit_line(visit);
			line_.clear();
			visited_ = 0;
		}
	}
}

void PerfMapReader::visit_line(const Visitor &visit)
{
	if (std::exchange(visited_, line_.size()) == line_.size() || line_.size() > MAX_LINE_BYTES)
		return;
	if (const auto line = parse_perf_map_line(line_))
		visit(*line);
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/image/fingerprint.hpp"

#include <algorithm>
#include <bitset>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr uint64_t ANCHOR_BYTES = 32;
constexpr uint64_t ANCHORS_TRIED = 4096;
constexpr uint64_t BLOCK_BYTES = 64 << 10;

size_t variety(std::string_view bytes)
{
	std::bitset<256> seen;
	for (const uint8_t byte : bytes)
		seen.set(byte);
	return seen.count();
}

// Fortanix's converter overwrites or drops the code that is for use outside an enclave.
std::vector<Range> loaded_code(const ElfImage &image)
{
	const std::vector<Section> sections = sections_of(image.handle());
	std::vector<Range> code = image.code_ranges();

	if (const Section *unused = section_named(sections, ".text_no_sgx"))
		code.erase(
			std::remove_if(code.begin(), code.end(),
				       [&](const Range &r) { return r.overlaps(unused->range()); }),
			code.end());
	return code;
}

} // namespace

Result<Fingerprint> Fingerprint::of(const ElfImage &image)
{
	Fingerprint print;
	print.image_ = &image;
	print.code_ = loaded_code(image);
	print.relocated_ = image.relocated_ranges();
	std::sort(print.relocated_.begin(), print.relocated_.end(),
		  [](const Range &a, const Range &b) { return a.end < b.end; });
	for (uint64_t size = ANCHOR_BYTES; size && !print.anchor_.size(); size /= 2)
		print.choose_anchor(size);
	if (!print.anchor_.size())
		return fail("%s holds no code; name the image itself, not its debug file",
			    image.path().c_str());
	return print;
}

bool Fingerprint::relocated(const Range &range) const
{
	const auto next =
		std::partition_point(relocated_.begin(), relocated_.end(),
				     [&](const Range &r) { return r.end <= range.start; });
	return next != relocated_.end() && next->overlaps(range);
}

// Varied bytes are unlikely to be padding, or to occur elsewhere.
void Fingerprint::choose_anchor(uint64_t size)
{
	size_t best = 0;
	for (const Range &code : code_) {
		const uint64_t step = code.size() / ANCHORS_TRIED + 1;
		for (uint64_t start = code.start; start + size <= code.end; start += step) {
			const Range window{start, start + size};
			const size_t score = variety(image_->bytes_at(window));
			if (score > best && !relocated(window)) {
				best = score;
				anchor_ = window;
			}
		}
	}
}

std::optional<uint64_t> Fingerprint::first_difference(uint64_t bias, const Reader &read,
						      std::vector<uint64_t> *breakpoints) const
{
	for (const Range &code : code_) {
		uint64_t after_breakpoint = UINT64_MAX;
		for (uint64_t start = code.start; start < code.end; start += BLOCK_BYTES) {
			const uint64_t end = std::min(start + BLOCK_BYTES, code.end);
			const std::string_view linked = image_->bytes_at({start, end});
			const std::string loaded = read({start + bias, end + bias});
			if (loaded == linked)
				continue;
			for (uint64_t at = start; at < start + loaded.size(); at++) {
				const char byte = loaded[at - start];
				if (byte == linked[at - start] || relocated({at, at + 1}))
					continue;
				// A run of them is filler that has yet to be overwritten.
				if (byte != arch::BREAKPOINT || at == after_breakpoint)
					return at + bias;
				after_breakpoint = at + 1;
				if (breakpoints)
					breakpoints->push_back(at + bias);
			}
			if (loaded.size() < linked.size())
				return start + bias + loaded.size();
		}
	}
	return std::nullopt;
}

} // namespace nee

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_FINGERPRINT_HPP
#define PERF_NEE_IMAGE_FINGERPRINT_HPP

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

// Recognises an ELF file's code in memory, wherever it was put and however it
// was relocated. It refers to the image, which must outlive it.
class Fingerprint {
public:
	using Reader = std::function<std::string(const Range &)>;

	static Result<Fingerprint> of(const ElfImage &image);

	// A short run of code to search for, and the address it was linked at.
	std::string_view anchor() const { return image_->bytes_at(anchor_); }
	uint64_t anchor_address() const { return anchor_.start; }

	// The first address in memory at which a copy moved by `bias` differs.
	// A debugger's breakpoints are not differences; their addresses are added to `breakpoints`.
	std::optional<uint64_t>
	first_difference(uint64_t bias, const Reader &read,
			 std::vector<uint64_t> *breakpoints = nullptr) const;

private:
	bool relocated(const Range &range) const;
	void choose_anchor(uint64_t size);

	const ElfImage *image_ = nullptr;
	std::vector<Range> code_;
	std::vector<Range> relocated_; // in address order
	Range anchor_;
};

} // namespace nee

#endif

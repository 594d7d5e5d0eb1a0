/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every address in a file's code to which the file refers from afar. Nothing is decoded, so a
 * large program takes tens of milliseconds. Bytes that only look like a reference count as one,
 * which costs a jump probe a choice now and then, and never its safety.
 */
#ifndef PERF_NEE_IMAGE_FLOW_FILE_REFERENCES_HPP
#define PERF_NEE_IMAGE_FLOW_FILE_REFERENCES_HPP

#include <vector>

#include "nee/arch/x86_64/address_uses.hpp"
#include "nee/image/elf.hpp"

namespace nee {

// A set of the addresses in one range. Others are ignored.
class AddressSet {
public:
	explicit AddressSet(const Range &range = {}) : range_(range), words_(range.size() / 64 + 1)
	{
	}

	void add(uint64_t address)
	{
		if (const uint64_t offset = address - range_.start; offset < range_.size())
			words_[offset / 64] |= 1ULL << offset % 64;
	}

	bool has(uint64_t address) const
	{
		const uint64_t offset = address - range_.start;
		return offset < range_.size() && words_[offset / 64] >> offset % 64 & 1;
	}

private:
	Range range_;
	std::vector<uint64_t> words_;
};

struct References {
	AddressSet direct; // by a symbol, a branch or an instruction that takes the address
	AddressSet listed; // by a pointer or a jump table
	std::vector<arch::AddressUse> uses = {};
};

// `text` covers all the file's code. Fails if the file cannot be read.
Result<References> references_in(const ElfImage &elf, const Range &text);

} // namespace nee

#endif

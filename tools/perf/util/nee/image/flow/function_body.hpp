/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_FLOW_FUNCTION_BODY_HPP
#define PERF_NEE_IMAGE_FLOW_FUNCTION_BODY_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/image/flow/code_map.hpp"

namespace nee {

// The bytes of one part of a function, and which of them a walk has been through.
class FunctionBody : public Range {
public:
	enum class Mark : uint8_t {
		Unseen,
		Start,	// of an instruction
		Inside, // an instruction
		Data
	};

	FunctionBody(const CodeMap &map, Decoder &decoder, const Range &range);

	// False if some of the bytes could not be read.
	bool is_whole() const { return bytes_.size() == size(); }
	std::optional<Step> decode(uint64_t address) const;

	Mark mark_at(uint64_t address) const { return marks_[address - start]; }
	// False, and nothing is marked, if it overlaps data or another instruction.
	bool claim(const Step &step);
	void mark(const Range &range, Mark mark);
	std::vector<Range> unseen() const;

	// Decodes one instruction after another, without regard to jumps, for as long as
	// `visit` returns true. Returns whether it got to the end of the range.
	bool sweep(const Range &range, const std::function<bool(const Step &)> &visit) const;
	// Whether the part is instructions from end to end, and one starts there.
	bool is_boundary(uint64_t address);

private:
	Decoder *decoder_;
	std::string bytes_;
	std::vector<Mark> marks_;
	std::vector<bool> boundaries_; // empty until it is needed
};

} // namespace nee

#endif

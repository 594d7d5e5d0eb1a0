// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/generated_windows.hpp"

#include "nee/base/system.hpp"

namespace nee {
namespace {

// It is also the map of its one function.
class GeneratedWindows final : public WindowFinder, CodeMap {
public:
	explicit GeneratedWindows(GeneratedFunction function)
		: function_(std::move(function)), text_{function_.start,
							function_.start + function_.code.size()},
		  part_{text_.start, text_.end - function_.spare_bytes}
	{
		if (!function_.rules.allows)
			function_.rules.allows = is_plainly_movable;
	}

	Result<JumpWindow> find(uint64_t site, const WindowLimits &limits) const override
	{
		if (!survey_) {
			const auto view = [this](const Range &range) { return bytes_at(range); };
			survey_ = NEE_TRY(CodeSurvey::create(*this, view, text_, References()));
			survey_->trust(function_.joins);
			survey_->mark({part_.end, text_.end},
				      CodeSurvey::PADDING | CodeSurvey::SURVEYED);
		}
		auto window = NEE_TRY(search_window(*survey_, site, function_.rules, limits));
		window.unrun = function_.unrun;
		return window;
	}

private:
	std::string_view bytes_at(const Range &range) const
	{
		if (!text_.holds(range.start) || range.end > text_.end)
			return {};
		return std::string_view(function_.code)
			.substr(range.start - text_.start, range.size());
	}

	std::string read(const Range &range) const override { return std::string(bytes_at(range)); }
	bool is_generated() const override { return true; }

	std::optional<CodePart> part_at(uint64_t address) const override
	{
		return part_.holds(address) ? std::optional(CodePart{part_, {}}) : std::nullopt;
	}

	GeneratedFunction function_;
	const Range text_, part_;
	mutable std::unique_ptr<CodeSurvey> survey_;
};

class GivenWindows final : public WindowFinder {
public:
	GivenWindows(std::map<uint64_t, Result<JumpWindow>> windows, const char *otherwise)
		: windows_(std::move(windows)), otherwise_(otherwise)
	{
	}

	Result<JumpWindow> find(uint64_t site, const WindowLimits &limits) const override
	{
		const auto given = windows_.find(site);
		if (given == windows_.end())
			return Error{otherwise_};
		auto window = NEE_TRY(given->second);
		if (window.start % PAGE_BYTES + JUMP_BYTES > PAGE_BYTES)
			return fail("there is no room for a jump: it would cross a page");
		if (limits.is_taken && limits.is_taken(window))
			return fail("there is no room for a jump: another probe is too close");
		return window;
	}

private:
	const std::map<uint64_t, Result<JumpWindow>> windows_;
	const char *const otherwise_;
};

} // namespace

bool is_plainly_movable(const arch::Encoding &instruction, uint64_t)
{
	return instruction.shapes_frame() ||
	       (!instruction.may_hold_address() && instruction.kind != arch::Encoding::Kind::Nop);
}

std::shared_ptr<const WindowFinder> windows_in_generated(GeneratedFunction function)
{
	return std::make_shared<GeneratedWindows>(std::move(function));
}

std::shared_ptr<const WindowFinder> given_windows(std::map<uint64_t, Result<JumpWindow>> windows)
{
	return std::make_shared<GivenWindows>(std::move(windows),
					      "it is not a site of its runtime's");
}

std::shared_ptr<const WindowFinder> no_windows(const char *reason)
{
	return std::make_shared<GivenWindows>(std::map<uint64_t, Result<JumpWindow>>(), reason);
}

} // namespace nee

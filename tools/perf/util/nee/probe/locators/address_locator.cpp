// SPDX-License-Identifier: GPL-2.0
// elwfp:0xADDRESS@IMAGE: an instruction, at the address that nm or objdump gives for a file.
#include <algorithm>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/image/dwarf/parameters.hpp"
#include "nee/image/flow/code_map.hpp"
#include "nee/probe/boundary.hpp"
#include "nee/probe/locators/locator.hpp"
#include "nee/probe/locators/site_windows.hpp"

namespace nee {
namespace {

class AddressLocator final : public Locator {
public:
	explicit AddressLocator(const ProbeSpec &spec)
		: address_(*spec.address), image_(spec.image), image_name_(spec.image)
	{
	}

	// The match is the function that holds the address, as far as that is known.
	std::vector<Match> matches(const CodeUnit &unit) override
	{
		const auto &elf = unit.source->elf;
		if (!elf || !image_.admits(*unit.source))
			return {};
		const std::vector<Range> code = elf->code_ranges();
		if (!unit.holds(address_ + unit.bias) ||
		    std::none_of(code.begin(), code.end(),
				 [&](const Range &range) { return range.holds(address_); }))
			return {};
		const CodePart part = map_image(*elf)->part_at(address_).value_or(
			CodePart{{address_, address_}, {}});
		return {{{part.name, {}, part.start + unit.bias, part.size(), Symbol::Kind::Code},
			 Fit::Exact}};
	}

	Result<Plan> plan(const ProcessCode &code, const CodeUnit &unit, const Match &match,
			  bool with_operands) override
	{
		const Symbol &function = match.symbol;
		SitePlan site;
		site.address = address_ + unit.bias;
		site.role.entry = site.address == function.address;
		site.windows = windows_in(code, unit, {site.address});
		NEE_CHECK(check_offset(code.process(), unit, function,
				       site.address - function.address));
		if (with_operands)
			site.operands =
				parameters_at(*unit.source->elf, unit.bias, function, site.address);
		return Plan{{site}, {}};
	}

	std::string why_unknown(const std::vector<const ProcessCode *> &) const override
	{
		return format("%s has no code at %#" PRIx64
			      "; give the address that nm prints, and not an offset in the file",
			      image_name_.c_str(), address_);
	}

private:
	uint64_t address_;
	ImageChoice image_;
	std::string image_name_;
};

} // namespace

std::unique_ptr<Locator> locate_by_address(const ProbeSpec &spec)
{
	return std::make_unique<AddressLocator>(spec);
}

} // namespace nee

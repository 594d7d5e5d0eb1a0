// SPDX-License-Identifier: GPL-2.0
// usdt:PROVIDER:NAME. Each note that fits is one match, with one site.
#include <map>

#include "nee/base/text.hpp"
#include "nee/image/usdt/usdt.hpp"
#include "nee/image/usdt/usdt_pattern.hpp"
#include "nee/probe/locators/locator.hpp"
#include "nee/probe/locators/site_windows.hpp"

namespace nee {
namespace {

// The probes that someone may have meant by one that does not exist.
class NearProbes {
public:
	explicit NearProbes(const std::string &wanted)
		: near_(wanted), name_(lower_case(wanted.substr(wanted.find(':') + 1)))
	{
	}

	void consider(const UsdtNote &note)
	{
		near_.consider({note.full_name, {}, 0, 0, Symbol::Kind::Code});
		if (lower_case(note.name) == name_)
			other_provider_ = note.full_name;
	}

	std::vector<std::string> best() const
	{
		return other_provider_.empty() ? near_.best() : std::vector{other_provider_};
	}

private:
	NearNames near_;
	std::string name_;
	std::string other_provider_;
};

// A match's symbol is PROVIDER:NAME, which tells a glob's hits apart.
class UsdtLocator final : public Locator {
public:
	explicit UsdtLocator(const ProbeSpec &spec) : pattern_(spec.name), image_(spec.image) {}

	std::vector<Match> matches(const CodeUnit &unit) override
	{
		std::vector<Match> found;
		if (!unit.source->elf || !image_.admits(*unit.source))
			return found;
		const auto &elf = unit.source->elf;
		const std::vector<UsdtNote> &notes =
			files_.try_emplace(elf, elf).first->second.notes();
		for (size_t index = 0; index < notes.size(); index++) {
			const UsdtNote &note = notes[index];
			Symbol site{note.full_name, {}, note.address, 1, Symbol::Kind::Code};
			if (const auto fit = pattern_.fit(note.full_name);
			    fit != Fit::None && unit.place(site))
				found.push_back({site, fit, index});
		}
		return found;
	}

	Result<Plan> plan(const ProcessCode &code, const CodeUnit &unit, const Match &match,
			  bool with_operands) override
	{
		const UsdtProbes &probes = files_.at(unit.source->elf);
		const UsdtNote &note = probes.notes()[match.index];
		Plan plan{};
		plan.warnings = probes.problems();
		if (!plan.warnings.empty())
			plan.inexact = {"a USDT note of " +
					std::string(base_name(unit.source->path)) + " is broken"};
		SitePlan &site = plan.sites.emplace_back();
		site.address = match.symbol.address;
		site.windows = windows_in(code, unit, {site.address});
		site.semaphore = note.semaphore ? note.semaphore + unit.bias : 0;
		if (with_operands)
			site.operands = probes.operands(note, unit.bias);
		for (const Operand &operand : site.operands) {
			if (!operand.problem.empty())
				plan.warnings.push_back(operand.name + " of " + note.full_name +
							" cannot be read: " + operand.problem);
		}
		return plan;
	}

	// It suggests names from every file that was seen, even those unmapped since.
	std::string why_unknown(const std::vector<const ProcessCode *> &) const override
	{
		NearProbes near(pattern_.without_dashes());
		bool has_probes = false;
		for (const auto &[elf, probes] : files_) {
			if (!probes.problems().empty())
				return "no USDT probe has that name, but " +
				       probes.problems().front();
			for (const UsdtNote &note : probes.notes())
				near.consider(note);
			has_probes = has_probes || !probes.notes().empty();
		}

		std::string text =
			has_probes ? "no USDT probe has that name" : "the code has no USDT probes";
		if (const std::vector<std::string> names = near.best(); !names.empty())
			return text + did_you_mean(names);
		return text + (has_probes ? "; see perf nee usdt" : "") +
		       "; a loaded image needs --image, and with -p a library yet to be opened needs --wait";
	}

private:
	UsdtPattern pattern_;
	ImageChoice image_;
	// A file's notes are read once, however many processes load it.
	std::map<std::shared_ptr<const ElfImage>, UsdtProbes> files_;
};

} // namespace

std::unique_ptr<Locator> locate_usdt(const EventSpec &event)
{
	return std::make_unique<UsdtLocator>(*event.probe);
}

} // namespace nee

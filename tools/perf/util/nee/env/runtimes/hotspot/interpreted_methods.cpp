// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/interpreted_methods.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/java_names.hpp"
#include "nee/env/runtimes/runtime.hpp"

namespace nee {
namespace {

// Each takes four of a site's operations.
constexpr size_t MAX_METHODS_AT_SITE = 48;
constexpr size_t MAX_METHODS = 100000;

// "org.demo.Sh" for "int org.demo.Sh*.work(int)". Without a dot it might be a result's type.
std::string head_of(std::string_view name)
{
	name = name.substr(0, name.find_first_of("(*?["));
	name.remove_prefix(name.find(' ') + 1);
	return std::string(contains(name, ".") ? name : "");
}

} // namespace

bool may_name_java(const ProbedName &probed)
{
	return probed.name.find_first_of(probed.literal ? "." : ".*?[") != std::string::npos;
}

InterpretedMethods::InterpretedMethods(std::shared_ptr<const HotspotSource> source,
				       InterpreterCode code, const std::vector<ProbedName> &probed)
	: source_(std::move(source)), code_(std::move(code))
{
	for (const ProbedName &asked : probed) {
		if (may_name_java(asked))
			probes_.push_back(
				{asked, {asked.name, asked.literal}, head_of(asked.name)});
	}
}

bool InterpretedMethods::may_be_probed(const std::string &holder) const
{
	const std::string full = java_class_name(holder) + ".";
	const std::string_view simple =
		std::string_view(full).substr(full.rfind('.', full.size() - 2) + 1);

	return std::any_of(probes_.begin(), probes_.end(), [&](const Probe &probe) {
		return starts_with(probe.head, full) || starts_with(full, probe.head) ||
		       starts_with(probe.head, simple);
	});
}

bool InterpretedMethods::is_probed(const std::string &name) const
{
	return std::any_of(probes_.begin(), probes_.end(), [&](const Probe &probe) {
		return probe.pattern.fit_function(name, generated_plain_names) != Fit::None;
	});
}

void InterpretedMethods::scan(const Process &process, bool links_held, Findings &findings)
{
	const JavaMethods metadata(process, source_->layout);

	for (auto next = methods_.begin(); next != methods_.end();) {
		const auto &[address, known] = *next++;

		// An agent that redefines the class gives it new Methods, and no hook tells of
		// that.
		classes_.erase(known.klass);
		// Nothing can be read once the JVM has exited.
		if (!metadata.is_unchanged(*known.unit->java) &&
		    word_at(process, source_->layout.heaps))
			remove(address, findings);
	}
	std::unordered_set<uint64_t> loaded;

	metadata.for_each_class([&](uint64_t klass) {
		loaded.insert(klass);
		if (!classes_.count(klass))
			look_at_class(process, klass, links_held && !metadata.is_linked(klass),
				      findings);
	});
	for (auto next = classes_.begin(); next != classes_.end();)
		next = loaded.count(*next) ? std::next(next) : classes_.erase(next);
	open_.clear();
}

void InterpretedMethods::follow_link(const Process &process, uint64_t klass, Findings &findings)
{
	const JavaMethods metadata(process, source_->layout);

	if (metadata.is_linked(klass))
		return;
	// Its methods may be where those of an unloaded class were.
	for (const uint64_t address :
	     methods_.empty() ? std::vector<uint64_t>() : metadata.methods_of(klass)) {
		const auto known = methods_.find(address);

		if (known != methods_.end() && !metadata.is_unchanged(*known->second.unit->java))
			remove(address, findings);
	}
	look_at_class(process, klass, true, findings);
	open_.clear();
}

void InterpretedMethods::follow_compiled(const Process &process, const HotspotUnit &unit,
					 Findings &findings)
{
	if (methods_.count(unit.method()) || !is_probed(unit.name))
		return;
	if (const auto method = JavaMethods(process, source_->layout).method_at(unit.method()))
		add(*method, 0, false, findings);
	open_.clear();
}

void InterpretedMethods::look_at_class(const Process &process, uint64_t klass, bool held,
				       Findings &findings)
{
	const JavaMethods metadata(process, source_->layout);
	const std::string name = metadata.class_name(klass);

	if (name.empty())
		return;
	const bool wanted = name.front() != '[' && may_be_probed(name);
	const std::vector<uint64_t> methods =
		wanted ? metadata.methods_of(klass) : std::vector<uint64_t>();

	// One that is still being parsed has no methods yet.
	if (!wanted || !methods.empty())
		classes_.insert(klass);
	for (const uint64_t address : methods) {
		const auto method =
			methods_.count(address) ? std::nullopt : metadata.method_at(address);

		if (method && !method->is_abstract())
			add(*method, klass, held, findings);
	}
}

void InterpretedMethods::add(const JavaMethod &method, uint64_t klass, bool held,
			     Findings &findings)
{
	auto unit = std::make_shared<HotspotUnit>();
	bool only_counted = true, with_exit = false;
	Probes probes{};

	unit->name = method.full_name();
	for (size_t index = 0; index < probes_.size(); index++) {
		const Probe &probe = probes_[index];

		if (probe.pattern.fit_function(unit->name, generated_plain_names) == Fit::None)
			continue;
		probes |= Probes(1) << index % 64;
		only_counted &= probe.asked.only_counted;
		with_exit |= probe.asked.with_exits;
	}
	if (!probes || methods_.size() >= MAX_METHODS)
		return;
	const Codelet *entry = code_.entry_for(method),
		      *exit = with_exit ? code_.exit_for(method) : nullptr;
	std::shared_ptr<InterpreterSites> own,
		&sites = only_counted ? open_[{entry, exit, probes}] : own;

	if (!sites || sites->methods.size() == MAX_METHODS_AT_SITE) {
		sites = std::make_shared<InterpreterSites>();
		sites->entry = take_site(entry, entry_sites, probes);
		sites->exit = take_site(sites->entry ? exit : nullptr, exit_sites, probes);
		sites->unwind = take_site(sites->exit ? code_.exception_handler() : nullptr,
					  exit_sites, probes);
	}
	sites->methods.push_back(method.address);
	unit->start = sites->entry ? sites->entry : code_.start;
	unit->end = unit->start + 1;
	unit->source = source_;
	unit->held = held;
	unit->has_own_code = false;
	unit->java = std::make_shared<JavaMethod>(method);
	unit->sites = sites;
	methods_[method.address] = {unit, probes, klass};
	findings.changes.push_back({true, unit});
}

// Zero if there is no codelet, or if the probes have all of its sites.
uint64_t InterpretedMethods::take_site(const Codelet *codelet, SiteFinder *find, Probes probes)
{
	if (!codelet)
		return 0;
	const auto [places, is_new] = places_.try_emplace({codelet, find == entry_sites});

	if (is_new)
		places->second = find(*codelet);
	for (const uint64_t place : places->second) {
		if (!(taken_[place] & probes)) {
			taken_[place] |= probes;
			return place;
		}
	}
	return 0;
}

// A site that it has shared stays taken, since the others may still be armed there.
void InterpretedMethods::remove(uint64_t method, Findings &findings)
{
	const auto node = methods_.extract(method);
	const auto &[unit, probes, klass] = node.mapped();

	if (unit->sites->methods.size() == 1) {
		for (const uint64_t place :
		     {unit->sites->entry, unit->sites->exit, unit->sites->unwind})
			taken_[place] &= ~probes;
	}
	classes_.erase(klass);
	findings.changes.push_back({false, unit});
}

void InterpretedMethods::for_each(const Environment::Visitor &visit) const
{
	for (const auto &[address, known] : methods_)
		visit(known.unit);
}

} // namespace nee

// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/probe_list.hpp"

#include <algorithm>

#include "nee/env/runtimes/runtime.hpp"

namespace nee {
namespace {

bool may_name_generated_code(const ProbeSpec &spec)
{
	return !spec.usdt && !spec.address && may_choose_generated_code(spec.image);
}

bool cannot_work(const Probe &probe)
{
	return probe.unresolvable() || !probe.set().check_room();
}

// Adds the flag that the runtime lacks, where that may be why nothing matched.
Error with_advice(const Probe &probe, Error cause, const ProbeList::Searched &searched)
{
	if (cannot_work(probe) || !may_name_generated_code(probe.spec()))
		return cause;
	for (const ProcessCode *code : searched) {
		if (const std::string advice = how_to_publish(*code); !advice.empty())
			return {cause.message + "; " + advice, cause.code};
	}
	return cause;
}

void append(std::vector<std::string> &lines, const std::vector<std::string> &more)
{
	lines.insert(lines.end(), more.begin(), more.end());
}

} // namespace

Result<ProbeList> ProbeList::create(const std::vector<EventSpec> &events, Router *router,
				    bool inherit)
{
	ProbeList list;
	for (const EventSpec &spec : events) {
		Probe *probe = nullptr;
		if (router && spec.enclave && !list.enclave_events_)
			list.enclave_events_ =
				NEE_TRY(EnclaveEvents::create(*router, events, inherit));
		if (router && spec.probe)
			probe = list.probes_
					.emplace_back(
						NEE_TRY(Probe::create(spec, *router, inherit)))
					.get();
		if (spec.listed)
			list.events_.emplace_back(spec, probe,
						  spec.enclave ? list.enclave_events() : nullptr);
	}
	return list;
}

void ProbeList::choose_sources(EnvironmentSetup &setup) const
{
	if (enclave_events_ && enclave_events_->transitions())
		setup.enclaves->names_wanted = true;
	for (const auto &probe : probes_) {
		setup.enclaves->names_wanted = true;
		setup.runtimes->wanted |= !probe->spec().usdt;
		setup.runtimes->names_probed |= may_name_generated_code(probe->spec());
		if (may_name_generated_code(probe->spec()))
			setup.runtimes->probed.push_back(probe->probed_name());
	}
}

std::vector<std::string> ProbeList::generated_names() const
{
	std::vector<std::string> names;
	for (const auto &probe : probes_) {
		if (may_name_generated_code(probe->spec()))
			names.push_back(probe->spec().name);
	}
	return names;
}

bool ProbeList::all_armed() const
{
	return std::all_of(probes_.begin(), probes_.end(),
			   [](const auto &probe) { return probe->armed(); });
}

Status ProbeList::check_enclave_events() const
{
	for (const Event &event : events_) {
		if (event.enclave() && !event.spec().by_default)
			NEE_CHECK(event.check());
	}
	return {};
}

Status ProbeList::check_attached(const Searched &searched, bool wait, const std::string &hint) const
{
	for (const auto &probe : probes_) {
		const Status usable =
			!wait || cannot_work(*probe) ? probe->check(searched) : Status();
		if (!usable)
			return with_advice(
				*probe,
				{usable.error().message + (hint.empty() ? "" : " (" + hint + ")")},
				searched);
	}
	return wait ? Status() : check_enclave_events();
}

std::vector<Error> ProbeList::errors(const Searched &searched, bool image_missing) const
{
	std::vector<Error> errors;
	for (const auto &probe : probes_) {
		if (image_missing && !cannot_work(*probe))
			continue;
		if (const Status usable = probe->check(searched); !usable)
			errors.push_back(with_advice(*probe, usable.error(), searched));
	}
	if (const Status usable = check_enclave_events(); !usable)
		errors.push_back(usable.error());
	return errors;
}

std::vector<std::string> ProbeList::warnings() const
{
	std::vector<std::string> lines;
	for (const auto &probe : probes_)
		append(lines, probe->warnings());
	return lines;
}

std::vector<std::string> ProbeList::notes(bool verbose) const
{
	std::vector<std::string> lines;
	for (const auto &probe : probes_)
		append(lines, probe->notes(verbose));
	return lines;
}

} // namespace nee

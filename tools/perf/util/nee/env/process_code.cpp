// SPDX-License-Identifier: GPL-2.0
#include "nee/env/process_code.hpp"

#include <algorithm>

#include "nee/env/runtimes/gdb_jit_code.hpp"
#include "nee/env/runtimes/jitdump_code.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/perf_map_code.hpp"
#include "nee/env/runtimes/v8/v8_code.hpp"

namespace nee {

Result<EnvironmentSetup> EnvironmentSetup::load(const std::vector<ImageSpec> &images)
{
	EnvironmentSetup setup;
	for (const ImageSpec &image : images)
		setup.images.push_back(NEE_TRY(ImagePattern::load(image)));
	return setup;
}

std::vector<Error> EnvironmentSetup::missing_images() const
{
	std::vector<Error> errors;
	for (const auto &image : images) {
		if (!image->found)
			errors.push_back(image->not_found());
	}
	return errors;
}

ProcessCode::ProcessCode(Process process, const EnvironmentSetup &setup, bool newborn)
	: process_(std::move(process))
{
	// First, since they reload the mappings when they find new code.
	if (setup.runtimes->wanted) {
		environments_.push_back(follow_perf_map(process_, newborn, setup.runtimes));
		environments_.push_back(follow_jitdump(newborn, *setup.runtimes));
		environments_.push_back(follow_gdb_jit(setup.runtimes));
		for (const Runtime *runtime : known_runtimes()) {
			if (auto own = runtime->follow(setup.runtimes))
				environments_.push_back(std::move(own));
		}
	}
	environments_.push_back(follow_mapped_files(setup.files));
	environments_.push_back(follow_enclaves(setup.enclaves, setup.runtimes, setup.images));
	for (const auto &image : setup.images)
		environments_.push_back(follow_loaded_image(image));
}

ProcessCode ProcessCode::fork(Process child) const
{
	ProcessCode copy(std::move(child));
	for (const auto &environment : environments_)
		copy.environments_.push_back(environment->fork(copy.process_));
	copy.images_ = images_;
	copy.published_ = published_;
	return copy;
}

Findings ProcessCode::refresh(const Range &fresh)
{
	Findings findings{};
	for (const auto &environment : environments_)
		environment->refresh(process_, fresh, findings);
	return follow_images(std::move(findings));
}

Findings ProcessCode::follow_images(Findings findings)
{
	std::vector<CodeChange> images;
	std::copy_if(findings.changes.begin(), findings.changes.end(), std::back_inserter(images),
		     [](const CodeChange &change) { return bool(change.unit->source->elf); });
	for (const auto &[added, image] : images) {
		images_.erase(std::remove(images_.begin(), images_.end(), image), images_.end());
		if (added)
			images_.push_back(image);
		cache_.clear();
	}
	territory_ = {};
	for (const auto &environment : environments_) {
		for (const CodeChange &image : images)
			environment->follow_image(process_, image, findings);
		if (const Range territory = environment->territory(); territory.size())
			territory_ = territory;
	}
	return without_superseded(std::move(findings));
}

Findings ProcessCode::follow_hook(const HookHit &hit)
{
	Findings findings{};
	for (const auto &environment : environments_)
		environment->follow_hook(process_, hit, findings);
	return follow_images(std::move(findings));
}

void ProcessCode::expire()
{
	for (const auto &environment : environments_)
		environment->expire();
}

// Where a runtime's own tables are read, its perf map could only add dead functions.
bool ProcessCode::is_superseded(const CodeUnit &unit) const
{
	return territory_.holds(unit.start) && !unit.source->tells_of_deaths;
}

Findings ProcessCode::without_superseded(Findings findings)
{
	std::vector<CodeChange> &changes = findings.changes;
	changes.erase(std::remove_if(changes.begin(), changes.end(),
				     [&](const CodeChange &c) {
					     return c.added && is_superseded(*c.unit);
				     }),
		      changes.end());
	for (const CodeChange &change : changes)
		published_ |= !change.unit->source->elf && !is_from_v8_heap(*change.unit);
	return findings;
}

void ProcessCode::for_each(const Environment::Visitor &visit) const
{
	for (const auto &environment : environments_) {
		environment->for_each([&](const CodeRef &unit) {
			if (!is_superseded(*unit))
				visit(unit);
		});
	}
}

} // namespace nee

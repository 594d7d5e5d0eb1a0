// SPDX-License-Identifier: GPL-2.0
#include "nee/env/process_code.h"

#include "nee/env/perf_map_code.h"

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
	// First, since it reloads the mappings when it finds new code.
	environments_.push_back(follow_perf_map(process_, newborn));
	environments_.push_back(follow_mapped_files(setup.files));
	environments_.push_back(follow_enclaves(setup.enclaves, setup.images));
	for (const auto &image : setup.images)
		environments_.push_back(follow_loaded_image(image));
}

ProcessCode ProcessCode::fork(Process child) const
{
	ProcessCode copy(std::move(child));
	for (const auto &environment : environments_)
		copy.environments_.push_back(environment->fork(copy.process_));
	return copy;
}

Findings ProcessCode::refresh(const Range &fresh)
{
	Findings findings;
	for (const auto &environment : environments_)
		environment->refresh(process_, fresh, findings);
	return findings;
}

void ProcessCode::for_each(const Environment::Visitor &visit) const
{
	for (const auto &environment : environments_)
		environment->for_each(visit);
}

} // namespace nee
